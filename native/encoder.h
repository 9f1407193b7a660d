// Turns rows into cells and codes.
#pragma once

#include "codec.h"
#include "panels.h"

namespace eigenpack {

// For each row: its residual's length, its levels' length, and the cosine between the two.
// A row of zeros under cosine has a length of -1.
enum Fit { kResidual, kLevels, kAgreement, kFits };

class Encoder {
public:
    // With `snaps`, a residual is coded in units of the nearest gain and not of its own length, so
    // that the code takes up what rounding the gain would lose.
    Encoder(const Codec& codec, bool snaps);
    void encode(const Matrix& rows, size_t threads, uint32_t* cells, uint8_t* codes,
                float* fits) const;

    const Codec& codec;

private:
    CentreFinder finder_;
    bool snaps_;
};

}  // namespace eigenpack
