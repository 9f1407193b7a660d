#include "packed_rows.h"

#include <cstring>

namespace eigenpack {
namespace {

uint32_t read_little(const uint8_t* p, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes; ++i) value |= uint32_t(p[i]) << 8 * i;
    return value;
}

// Rounds down to a whole number from 0 to `highest`. NaN gives 0.
uint32_t whole(float value, uint32_t highest) {
    return value > 0 ? uint32_t(std::min(value, float(highest))) : 0;
}

}  // namespace

PackedRows::PackedRows(const Codec& codec_in, View<uint8_t> tags, size_t count, View<uint8_t> heads,
                       View<uint8_t> tails)
    : codec(codec_in),
      rows(count),
      tags_(tags),
      heads_(heads),
      tails_(tails),
      tag_bytes_(count ? tags.size / count : 1),
      order_bytes_(count >> 24 ? 4 : 3),
      starts_(codec.cells + 1),
      cell_terms_(codec.cells),
      ready_(codec.cells) {
    require(rows >> 31 == 0 && tag_bytes_ >= 1 && tag_bytes_ <= 3 && tags.size == rows * tag_bytes_,
            "tags");
    require(heads.size == padded(rows, kTile) * codec.head, "heads");
    require(tails.size == rows * (codec.code_bytes - codec.head), "tails");
    const uint32_t gains = uint32_t(codec.arrays.gains.size);
    for (size_t row = 0; row < rows; ++row) {
        const size_t cell = tag(row) / gains;
        require(cell < codec.cells, "tags");
        ++starts_[cell + 1];
    }
    for (size_t cell = 0; cell < codec.cells; ++cell) starts_[cell + 1] += starts_[cell];
    order_.resize(rows * order_bytes_);
    terms_.resize(padded(rows, kTile));
    std::vector<uint32_t> next(starts_);
    for (size_t row = 0; row < rows; ++row) {
        const uint32_t position = next[tag(row) / gains]++;
        for (size_t i = 0; i < order_bytes_; ++i)
            order_[position * order_bytes_ + i] = uint8_t(row >> 8 * i);
    }
}

uint32_t PackedRows::tag(size_t row) const {
    return read_little(tags_.data + row * tag_bytes_, tag_bytes_);
}

uint32_t PackedRows::row_at(size_t position) const {
    return read_little(&order_[position * order_bytes_], order_bytes_);
}

size_t PackedRows::cell_of(size_t row) const {
    require(row < rows, "row");
    return tag(row) / codec.arrays.gains.size;
}

std::pair<size_t, size_t> PackedRows::place_of(size_t row) const {
    const size_t cell = cell_of(row);
    size_t low = begin(cell);
    for (size_t high = end(cell); high - low > 1;) {
        const size_t middle = (low + high) / 2;
        (row_at(middle) <= row ? low : high) = middle;
    }
    return {cell, low};
}

void PackedRows::copy_code(size_t position, uint8_t* __restrict out) const {
    const size_t head = codec.head, tail = codec.code_bytes - head;
    const uint8_t* column = heads_.data + position / kTile * kTile * head + position % kTile;
    for (size_t i = 0; i < head; i += 4, column += 4 * kTile) {
        const uint32_t four = column[0] | column[kTile] << 8 | column[2 * kTile] << 16 |
                              uint32_t(column[3 * kTile]) << 24;
        std::memcpy(out + i, &four, 4);
    }
    std::copy_n(tails_.data + position * tail, tail, out + head);
}

void PackedRows::prefetch(size_t position) const {
    const size_t tail = codec.code_bytes - codec.head;
    fetch(tails_.data + position * tail, tail);
    __builtin_prefetch(&order_[position * order_bytes_]);
}

// The scan estimates a key as |query - centre|^2 - 2 gain (query - centre) . head + |row -
// centre|^2, so that its error shrinks with the query's distance from the centre. This computes
// each row's offset, which is the part of that estimate that does not depend on the query. Under
// dot there is no offset.
void PackedRows::prepare(size_t cell) const {
    const size_t first = begin(cell), count = end(cell) - first;
    const View<float>& gains = codec.arrays.gains;
    std::vector<uint32_t> terms(count);
    std::vector<float> offsets(count);
    float largest = 0;
    for (size_t i = 0; i < count; ++i) {
        terms[i] = tag(row_at(first + i)) % gains.size;
        largest = std::max(largest, gains[terms[i]]);
    }
    CellTerms unpack{0, 0, largest / (255 * 255)};
    for (uint32_t& term : terms)
        term |= whole(std::sqrt(gains[term] / unpack.gain_step) + 0.5f, 255) << 8;

    if (codec.space.metric != Metric::dot && count) {
        Buffer<float> centre(codec.width);
        Buffer<uint8_t> code(codec.code_bytes + 4);
        codec.write_centre(cell, centre.data());
        const float shortfall = codec.shortfall(centre.data());
        // For each half byte of the head, this lists what each value adds to centre . head.
        std::vector<float> shares(codec.head * 32);
        for (size_t bit = 0; bit < codec.head * 8; ++bit) {
            const float weight =
                codec.arrays.head_weights[bit] * centre[codec.layout[bit].direction];
            for (size_t value = 0; value < 16; ++value) {
                shares[bit / 4 * 16 + value] += weight * (float(value >> bit % 4 & 1) - 0.5f);
            }
        }
        for (size_t i = 0; i < count; ++i) {
            const size_t gain = terms[i] & 255, root = terms[i] >> 8;
            if (codec.is_zero_row(gain)) continue;
            copy_code(first + i, code.data());
            float along = 0;
            for (size_t j = 0; j < codec.head; ++j) {
                along += shares[32 * j + (code[j] & 15)] + shares[32 * j + 16 + (code[j] >> 4)];
            }
            offsets[i] = codec.key(code.data(), cell, gain, centre.data(), 0, shortfall) +
                         2 * float(root * root) * unpack.gain_step * along;
        }
        const auto [low, high] = std::minmax_element(offsets.begin(), offsets.end());
        unpack.offset = *low, unpack.offset_step = (*high - *low) / 65535;
        for (size_t i = 0; i < count; ++i) {
            terms[i] |= whole((offsets[i] - unpack.offset) / unpack.offset_step, 65535) << 16;
        }
    }

    const std::lock_guard<std::mutex> guard(lock_);
    if (ready_[cell].load(std::memory_order_relaxed)) return;
    std::copy(terms.begin(), terms.end(), terms_.begin() + first);
    cell_terms_[cell] = unpack;
    ready_[cell].store(true, std::memory_order_release);
}

Selection PackedRows::select(View<bool> allowed) const {
    require(allowed.size == rows, "mask");
    Selection selection{std::vector<uint16_t>(pieces(rows, kTile)),
                        std::vector<uint32_t>(codec.cells)};
    for (size_t cell = 0; cell < codec.cells; ++cell) {
        for (size_t position = begin(cell); position < end(cell); ++position) {
            const unsigned passes = allowed[row_at(position)];
            selection.positions[position / kTile] |= uint16_t(passes << position % kTile);
            selection.counts[cell] += passes;
        }
    }
    return selection;
}

void PackedRows::decode(View<int64_t> wanted, float* out) const {
    Buffer<uint8_t> code(codec.code_bytes + 4);
    Buffer<float> levels(codec.width);
    for (size_t i = 0; i < wanted.size; ++i, out += codec.width) {
        const size_t row = size_t(wanted[i]);
        const auto [cell, position] = place_of(row);
        const size_t gain = tag(row) % codec.arrays.gains.size;
        copy_code(position, code.data());
        kernels().decode(codec.book, code.data(), levels.data());
        codec.write_centre(cell, out);
        const float factor = codec.is_zero_row(gain) ? std::nanf("") : codec.arrays.gains[gain];
        for (size_t j = 0; j < codec.width; ++j) out[j] += factor * levels[j];
    }
}

}  // namespace eigenpack
