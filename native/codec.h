// A fitted codec over arrays that Python owns. docs/format.md says what each array means.
#pragma once

#include "panels.h"
#include "query.h"

namespace eigenpack {

constexpr float kBasisUnit = 1.f / 32767;

struct CodecArrays {
    View<int16_t> basis;
    View<int8_t> centres;
    View<float> centre_scales, spread, linear, quintic, importance, gains, head_weights,
        head_errors;
    View<uint8_t> bits;
    View<uint16_t> fields;
    bool by_direction;  // how a row's cell is chosen
};

struct Bit {
    uint32_t direction, shift;  // bit `shift` of that direction's level number
};

class Codec {
public:
    Codec(const Space& space, const CodecArrays& arrays);
    Codec(const Codec&) = delete;

    Centre centre(size_t cell) const {
        return {arrays.centres.data + cell * width, arrays.centre_scales[cell], arrays.spread.data};
    }
    void write_centre(size_t cell, float* out) const;
    // From the first `ranked` values of a rotated point to half its squared distance from each
    // centre, less half its own square. Under dot, to minus its product with each.
    const ByteMatrix& centres() const { return centres_; }
    // From (count, space.stride()) to (count, width).
    void rotate(const float* points, size_t count, float* out) const;

    // What rows are ranked by, lowest first: the squared distance from the query in units of the
    // scale (to the row at unit length, under cosine), or -2 query . row under dot. `outside` is
    // the query's squared length outside the basis, `shortfall` is 1 - |query|^2 before centring.
    float key(const uint8_t* code, size_t cell, size_t gain, const float* query, float outside,
              float shortfall) const;
    // Under cosine, the lowest gain marks a row of zeros.
    bool is_zero_row(size_t gain) const { return space.metric == Metric::cosine && gain == 0; }
    // Under cosine: 1 - |mean + scale * point|^2.
    float shortfall(const float* point) const;

    const Space space;
    const CodecArrays arrays;
    const size_t width, cells, head;
    size_t code_bytes, ranked;
    Codebook book;
    std::vector<Bit> layout;

private:
    void lay_out_fields();
    void round_centres();

    ByteMatrix centres_;
    std::vector<Field> fields_;
    std::vector<uint32_t> first_field_;
    Buffer<float> step_, shift_;
    float mean_excess_;  // |mean|^2 - 1
};

}  // namespace eigenpack
