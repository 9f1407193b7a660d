// Packed search ranks the cells, scans their heads, and then refines (decodes and scores) a few
// rows.
#pragma once

#include "best.h"
#include "packed_rows.h"
#include "routing.h"

namespace eigenpack {

struct Pick {
    const PackedRows* packed;
    const Selection* selection;  // If this is null, all rows are selected.
    uint32_t first;              // The results number the run's rows from here.
};

// This is what a search would learn of a row: its key, its head's estimate of that key, and the
// standard error of the estimate.
struct Inspected {
    float key, estimate, error;
};

class PackedSearch {
public:
    // `leans` holds a bias for each cell, which is added to its key. It may be empty.
    PackedSearch(const Codec& codec, const std::vector<Pick>& picks, View<float> leans,
                 const CellList& far_cells);

    // At least k rows must be selected. `settings.care` is the margin: the number of standard
    // errors by which a head's estimate may be wrong. If it is infinite, every row of the opened
    // cells is refined.
    void search(const Matrix& queries, const Settings& settings, const Hidden& hidden,
                size_t threads, Results results) const;
    // Inspects `each` rows for each query, which `rows` lists. There must be a single pick.
    void inspect(const Matrix& queries, const int64_t* rows, size_t each, size_t threads,
                 Inspected* out) const;

    const Codec& codec;
    const std::vector<Pick> picks;
    Buffer<float> leans;
    CellSizes sizes;
};

}  // namespace eigenpack
