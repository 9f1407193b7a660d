// Fast search, in three stages: choose cells, scan their heads for a short list, score its bodies.
#pragma once

#include "best.h"
#include "fast_rows.h"
#include "routing.h"

namespace eigenpack {

class FastSearch {
public:
    FastSearch(const FastCodec& codec, const std::vector<const FastPick*>& picks);

    // At least k rows must be picked. `listed` rows are scored in full.
    void search(const Matrix& queries, Reach reach, double listed, const Hidden& hidden,
                size_t threads, Results results) const;

    const FastCodec& codec;
    const std::vector<const FastPick*> picks;
    CellSizes sizes;
};

}  // namespace eigenpack
