// Exact search: every row that a sketch cannot rule out is scored in float64.
#pragma once

#include "best.h"
#include "sketch.h"

namespace eigenpack {

struct ExactRows {
    Matrix matrix;
    View<uint8_t> values;  // the sketch; if empty, every row is scored
    View<float> terms;
    View<bool> allowed;  // empty for all rows; at least k must be allowed
};

// Returns the number of rows that it scored in float64.
size_t search_exact(const Sketcher& sketcher, const ExactRows& rows, const Matrix& queries,
                    size_t threads, Results results);

// The scores of results.k given rows for each query.
void score_rows(const Space& space, const Matrix& rows, const Matrix& queries, size_t threads,
                Results results);

}  // namespace eigenpack
