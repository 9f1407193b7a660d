// These functions choose the cells that a query scans. docs/method.md gives the reasons.
#pragma once

#include <cmath>

#include "best.h"
#include "query.h"

namespace eigenpack {

// A hard query scans more rows than a typical one. There are two signs of a hard query: many rows
// lie in cells that are nearly as good as its best, and that best cell hardly stands out.
struct Reach {
    double rows;  // A typical query scans this many rows.
    // A cell is nearly as good if its key is within this share of the way from the best key to the
    // mean key. A window of 0 ignores that sign.
    float window;
    float usual;  // This is the square of a typical query's stretch, before it is divided by that.
    float
        power;  // The stretch grows with this power of `hardness`. A power of 0 ignores that sign.

    Reach operator*(double stretch) const { return {rows * stretch, window, usual, power}; }
};

struct Settings {
    size_t k;
    // The search is that for this many hits, and returns the first k. So asking for fewer hits does
    // not make the best ones less sure.
    size_t depth;
    Reach reach;
    // This sets how many rows are scored in full. It is the margin in a packed index, and the
    // least length of the short list in a fast index.
    double care;
    double beam;  // A walk follows at least this many of the best rows. A beam of 0 means a scan.
    // The short list and the beam also take the rows within these tolerances: see shortlist.h.
    float list_tolerance, walk_tolerance;
};

using CellList = std::vector<uint32_t>;

// Returns 1 for each listed cell and 0 for the others, or nothing if the list is empty.
inline Buffer<float> cell_flags(const CellList& listed, size_t cells) {
    Buffer<float> flags(listed.empty() ? 0 : padded(cells, kGroup));
    for (const uint32_t cell : listed) {
        require(cell < cells, "cells");
        flags[cell] = 1;
    }
    return flags;
}

// This counts the rows in each cell. The arrays are padded with zeros to a multiple of kGroup.
struct CellSizes {
    CellSizes(size_t cells, const CellList& far_cells)
        : stored(padded(cells, kGroup)), selected(stored), far(cell_flags(far_cells, cells)) {}

    void add(size_t cell, size_t stored_rows, size_t selected_rows) {
        stored[cell] += float(stored_rows), selected[cell] += float(selected_rows);
        all_stored += double(stored_rows), all_selected += double(selected_rows);
    }

    // Returns whether any query can be far.
    bool has_far() const { return all_selected < all_stored || !far.empty(); }

    Buffer<float> stored, selected;
    Buffer<float> far;  // This flags the cells whose queries are far even without a filter.
    double all_stored = 0, all_selected = 0;
};

// The cells to open are those with keys from `best` to `last`.
struct KeyRange {
    float best, last;
};

constexpr Reach kEveryCell{kInfinity, 0, 1, 0};

// If a filter or a removal takes out a query's own neighbourhood, many rows in many cells lie about
// equally far from it. Such a query is far: it scans this many times as many rows, and its short
// list is this many times as long.
constexpr size_t kFarStretch = 8;
constexpr size_t kFurthestStretch = 24;  // It scans this many times as many if much was taken out.

// Returns the multiple of the usual rows that a query must scan, because its best cell is flagged
// as far, or passes a smaller share of its rows than other cells do, by more than chance explains.
inline size_t far_stretch(const float* keys, size_t cells, const CellSizes& sizes) {
    // The cell must lack this share of its rows, or this many. Less makes more queries far.
    constexpr double kLeastShare = 0.1, kFewestRows = 4;
    constexpr double kVariances = 6;     // The lack's square must be this many times its variance.
    constexpr double kLargeShare = 0.5;  // Much was taken out if the cell lacks this share.
    if (!sizes.has_far()) return 1;
    const float best = kernels().spread_of(keys, cells).least;
    const auto rows = [&](const Buffer<float>& each) {
        return kernels().weigh(keys, each.data(), each.size(), best);
    };
    if (!sizes.far.empty() && rows(sizes.far) > 0) return kFurthestStretch;
    const double passing = sizes.all_selected / sizes.all_stored;
    const double expected = passing * rows(sizes.stored), lack = expected - rows(sizes.selected);
    if (lack <= std::min(kLeastShare * expected, kFewestRows)) return 1;
    if (lack * lack <= kVariances * expected * (1 - passing)) return 1;
    return lack > kLargeShare * expected ? kFurthestStretch : kFarStretch;
}

// Returns the query's distance from its best cell, over that cell's lead on the mean cell. Under
// dot there is no distance, and only the lead counts.
inline double hardness(const Spread& keys, const Query& query, Metric metric) {
    constexpr double kLeast = 1e-6;
    const double distance = metric == Metric::dot ? 1 : double(keys.least) + query.half_square;
    return std::max(distance, kLeast) / std::max(double(keys.mean) - keys.least, kLeast);
}

// Returns the range of keys whose cells are scanned. Those cells hold at least `fewest` selected
// rows. `keys` must be readable up to a multiple of kGroup.
inline KeyRange cells_to_open(const float* keys, size_t cells, const CellSizes& sizes, Reach reach,
                              double fewest, const Query& query, Metric metric) {
    // A query scans at least and at most these multiples of a typical query's rows.
    constexpr double kLeastStretch = 0.25, kMostStretch = 12;
    constexpr double kCloseEnough = 0.04;  // The rows opened may exceed those wanted by this share.
    constexpr int kMostSteps = 24;
    const size_t count = sizes.stored.size();
    const Spread spread = kernels().spread_of(keys, cells);
    double near = 1;
    if (reach.window > 0) {
        const float edge = spread.least + reach.window * (spread.mean - spread.least);
        near = kernels().weigh(keys, sizes.stored.data(), count, edge) / sizes.all_stored;
    }
    const double stretch =
        std::sqrt(near / reach.usual) * std::pow(hardness(spread, query, metric), reach.power);
    reach.rows *= std::clamp(stretch, kLeastStretch, kMostStretch);
    reach.rows *= double(far_stretch(keys, cells, sizes));
    const double wanted = std::max(reach.rows, fewest);
    if (!(wanted < sizes.all_selected)) return {spread.least, spread.most};

    const double close = std::max(kCloseEnough * wanted, sizes.all_selected / double(cells) / 2);
    float low = spread.least, high = spread.most;
    float middle = (spread.least + spread.mean) / 2;
    double below = 0, above = sizes.all_selected;
    for (int step = 0; step < kMostSteps && above - wanted > close && above - below > 3 * close;
         ++step, middle = (low + high) / 2) {
        const double rows = kernels().weigh(keys, sizes.selected.data(), count, middle);
        const bool enough = rows >= wanted;
        (enough ? high : low) = middle, (enough ? above : below) = rows;
    }
    return {spread.least, high};
}

// Returns the multiple of the usual work that a query needs, because the rows that it excludes
// include some of its nearest. Its hits are then about as deep as those rows are many, so this
// counts the ones in the cells of `range`. `cell_of(row)` gives a row's cell, or -1 if it has none.
template <class CellOf>
double exclusion_stretch(View<int64_t> excluded, CellOf cell_of, const float* keys, KeyRange range,
                         size_t depth) {
    constexpr double kExponent = 0.75;  // More is slower and surer.
    size_t near = 0;
    for (size_t i = 0; i < excluded.size; ++i) {
        const int64_t cell = cell_of(excluded[i]);
        near += cell >= 0 && keys[cell] <= range.last;
    }
    return std::pow(1 + double(near) / double(depth), kExponent);
}

}  // namespace eigenpack
