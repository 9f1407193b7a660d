// Fast search ranks the cells, and finds a short list from the heads by a scan or a walk. It then
// scores the short list from the bodies.
#pragma once

#include "best.h"
#include "fast_rows.h"
#include "routing.h"

namespace eigenpack {

// This counts the rows that searches scanned, met on a walk, and scored from their bodies.
struct Work {
    size_t scanned = 0, walked = 0, scored = 0;
};

// A tally adds up the work of several threads.
struct Tally {
    void add(const Work& work) {
        scanned += work.scanned, walked += work.walked, scored += work.scored;
    }

    std::atomic<size_t> scanned{0}, walked{0}, scored{0};
};

class FastSearch {
public:
    // A query does not walk if its best cell is one of the far cells or of the scanned cells.
    FastSearch(const FastCodec& codec, const std::vector<const FastPick*>& picks,
               const CellList& far_cells, const CellList& scanned_cells, Tally* tally);

    // At least k rows must be picked. `settings.care` is the number of rows to score in full.
    void search(const Matrix& queries, const Settings& settings, const Hidden& hidden,
                size_t threads, Results results) const;

    const FastCodec& codec;
    const std::vector<const FastPick*> picks;
    Tally* const tally;  // Unless it is null, searches add their work to it.
    CellSizes sizes;
    std::vector<uint8_t> walks_from;  // This says, for each cell, whether a walk may start there.
    // This is true if the first pick has links, and few of its rows are filtered out.
    bool walkable = false;
};

}  // namespace eigenpack
