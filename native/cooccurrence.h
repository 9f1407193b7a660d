// Counting the contexts of one stripe of the vocabulary: the words whose number leaves the same
// remainder. Each word's counts are finished before the next word's start, so nothing is merged.
#pragma once

#include "kernels.h"
#include "support.h"

namespace eigenpack {

struct Counting {
    View<int32_t> tokens;                // negative where a line ends
    size_t vocabulary, stripes, window;  // stripes is a power of two
    double x_max, exponent;
    uint64_t seed;
};

// The stripe's pairs, tile by tile (by the context's stripe), each tile in a seeded random order.
// Writes where each tile starts, and then the total.
std::vector<WordPair> count_stripe(const Counting& counting, size_t stripe, int64_t* starts);

}  // namespace eigenpack
