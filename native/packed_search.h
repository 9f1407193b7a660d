// Search on packed codes, in three stages: rank the cells, scan the heads, refine a few rows.
#pragma once

#include "best.h"
#include "segment.h"

namespace eigenpack {

struct Part {
    const Segment* segment;
    const Selection* selection;  // null for all rows
};

struct Effort {
    double rows;    // cells are opened until this many rows have been scanned
    double margin;  // standard errors by which a head's estimate may miss; infinity refines all
};

// Rows are numbered through the parts in turn. At least k of them must be selected.
void search_packed(const Codec& codec, const std::vector<Part>& parts, const Matrix& queries,
                   Effort effort, size_t threads, Results results);

}  // namespace eigenpack
