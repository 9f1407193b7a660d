// Choosing the rows that a row links to.
#pragma once

#include "fast_rows.h"

namespace eigenpack {

// For each of `rows`, writes `degree` of its candidates, nearest first, then -1. Candidates may
// repeat, or be -1. One is passed over if a chosen one is nearer to it than the row is, since a
// walk reaches it from there; with `fill`, such ones take the places that are left.
//
// A row that `stand_ins` marks is never the reason: it will be hidden to measure recall, and the
// graph must then be as it would be without it. An empty view marks none.
void choose_links(const FastRows& run, View<int64_t> rows, View<int32_t> candidates,
                  View<bool> stand_ins, bool fill, size_t degree, size_t threads, int32_t* links);

}  // namespace eigenpack
