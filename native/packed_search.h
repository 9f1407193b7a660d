// Search on packed codes, in three stages: rank the cells, scan the heads, refine a few rows.
#pragma once

#include "best.h"
#include "packed_rows.h"

namespace eigenpack {

struct Pick {
    const PackedRows* packed;
    const Selection* selection;  // null for all rows
    uint32_t first;              // the number that its first row has in the results
};

struct Effort {
    double rows;    // cells are opened until this many rows have been scanned
    double margin;  // standard errors by which a head's estimate may miss; infinity refines all
};

// At least k rows must be selected.
void search_packed(const Codec& codec, const std::vector<Pick>& picks, const Matrix& queries,
                   Effort effort, const Hidden& hidden, size_t threads, Results results);

}  // namespace eigenpack
