// PackedRows holds a run of packed rows, sorted by cell. A row's position is its place in that
// order.
#pragma once

#include <memory>

#include "codec.h"

namespace eigenpack {

// These values unpack the 32-bit terms of a cell's rows. See Scan.
struct CellTerms {
    float offset, offset_step, gain_step;
};

// A selection is the rows that a search may return.
struct Selection {
    std::vector<uint16_t> positions;  // This has a bit for each position.
    std::vector<uint32_t> counts;     // This counts the selected rows in each cell.
};

class PackedRows {
public:
    PackedRows(const Codec& codec, View<uint8_t> tags, size_t rows, View<uint8_t> heads,
               View<uint8_t> tails);

    size_t begin(size_t cell) const { return starts_[cell]; }
    size_t end(size_t cell) const { return starts_[cell + 1]; }
    uint32_t row_at(size_t position) const;
    size_t cell_of(size_t row) const;
    // Returns a row's cell and position.
    std::pair<size_t, size_t> place_of(size_t row) const;
    const uint8_t* heads() const { return heads_.data; }
    const uint32_t* terms() const { return terms_.data(); }
    size_t gain_at(size_t position) const { return terms_[position] & 255; }
    // Copies a row's code to `out`, which must hold code_bytes + 4 bytes.
    void copy_code(size_t position, uint8_t* out) const;
    void prefetch(size_t position) const;

    // Returns a cell's terms. They are computed on first use, so that loading an index stays quick.
    const CellTerms& open(size_t cell) const {
        if (!ready_[cell].load(std::memory_order_acquire)) prepare(cell);
        return cell_terms_[cell];
    }

    Selection select(View<bool> allowed) const;
    // Writes centre + gain * levels, or NaN for a row of zeros.
    void decode(View<int64_t> wanted, float* out) const;

    const Codec& codec;
    const size_t rows;

private:
    uint32_t tag(size_t row) const;
    void prepare(size_t cell) const;

    View<uint8_t> tags_, heads_, tails_;
    size_t tag_bytes_, order_bytes_;
    std::vector<uint32_t> starts_;
    std::vector<uint8_t> order_;
    mutable Buffer<uint32_t> terms_;
    mutable std::vector<CellTerms> cell_terms_;
    mutable std::vector<std::atomic<bool>> ready_;
    mutable std::mutex lock_;
};

}  // namespace eigenpack
