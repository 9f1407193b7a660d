// Exact search scores, in float64, every row that the sketch cannot rule out.
#pragma once

#include "best.h"
#include "sketch.h"

namespace eigenpack {

struct ExactRows {
    Matrix matrix;
    View<uint8_t> values;  // This is the sketch. If it is empty, every row is scored.
    View<float> terms;
    View<bool> allowed;  // If this is empty, all rows are allowed. At least k rows must be allowed.
    Excluded excluded;   // A query that is left with fewer than k rows has its list padded.
};

// Returns the number of rows that it scored in float64.
size_t search_exact(const Sketcher& sketcher, const ExactRows& rows, const Matrix& queries,
                    size_t threads, Results results);

// Scores each query against its own list of results.k rows.
void score_rows(const Space& space, const Matrix& rows, const Matrix& queries, size_t threads,
                Results results);

}  // namespace eigenpack
