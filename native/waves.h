// Waves list the cells that a block of queries opens, in the order in which they are scanned.
//
// Near cells come in an earlier wave than far ones, so that they tighten a query's threshold before
// the rest are read. Within a wave the order is by cell, so that a cell is read from memory once
// for all the queries that open it. A query meets its cells in the same order in any block.
#pragma once

#include <numeric>

#include "routing.h"

namespace eigenpack {

struct Visit {
    uint32_t query, cell;
    float key;
};

// Returns the number of queries in a block. A larger block reads less from memory, until its
// queries' state no longer fits in the cache. `each` is the bytes of state for one query. Blocks
// are about equal in size, and each thread gets about the same number of them.
inline size_t block_size(size_t queries, size_t threads, size_t each, size_t most) {
    constexpr size_t kMostBytes = size_t(16) << 20;
    const size_t limit = std::clamp<size_t>(kMostBytes / each, 1, most);
    const size_t blocks = padded(std::max<size_t>(1, pieces(queries, limit)), threads);
    return std::max<size_t>(1, pieces(queries, blocks));
}

// Returns the number of threads that are worth using.
inline size_t threads_for(size_t queries, size_t threads) {
    constexpr size_t kFewestForAThread = 2;  // One query takes less time than waking a thread.
    return std::clamp<size_t>(queries / kFewestForAThread, 1, threads);
}

template <size_t Count>
class Waves {
public:
    // These say where each wave but the last ends, as a share of the way from the best key to the
    // last key.
    using Ends = float[Count - 1];

    void add(size_t query, const float* keys, const CellSizes& sizes, KeyRange range,
             const Ends& ends) {
        hold(cells_, sizes.selected.size());
        const size_t count = kernels().list_up_to(keys, sizes.selected.data(),
                                                  sizes.selected.size(), range.last, cells_.data());
        Ends edges;
        for (size_t i = 0; i < Count - 1; ++i)
            edges[i] = range.best + ends[i] * (range.last - range.best);
        for (size_t at = 0; at < count; ++at) {
            const float key = keys[cells_[at]];
            size_t wave = 0;
            for (const float edge : edges) wave += key > edge;
            waves_[wave].push_back({uint32_t(query), cells_[at], key});
        }
    }

    void clear() {
        for (std::vector<Visit>& wave : waves_) wave.clear();
    }

    // Calls use(first, end, following) for each run of visits to one cell. `following` is the cell
    // that comes next.
    template <class Use>
    void for_cells(size_t queries, size_t cells, Use use) {
        constexpr size_t kFewestSorted = 24;  // Fewer queries share too few cells to repay sorting.
        order_.clear();
        for (const std::vector<Visit>& wave : waves_) {
            const size_t before = order_.size();
            order_.insert(order_.end(), wave.begin(), wave.end());
            if (queries < kFewestSorted) continue;
            cells_.assign(cells + 1, 0);
            for (const Visit& visit : wave) ++cells_[visit.cell + 1];
            std::partial_sum(cells_.begin(), cells_.end(), cells_.begin());
            for (const Visit& visit : wave) order_[before + cells_[visit.cell]++] = visit;
        }
        const Visit* const end = order_.data() + order_.size();
        for (const Visit *first = order_.data(), *next = first; first < end; first = next) {
            while (next < end && next->cell == first->cell) ++next;
            use(first, next, (next < end ? next : first)->cell);
        }
    }

private:
    std::vector<Visit> waves_[Count], order_;
    std::vector<uint32_t> cells_;
};

}  // namespace eigenpack
