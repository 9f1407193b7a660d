#include "fast_rows.h"

#include "thread_pool.h"

namespace eigenpack {

TileOrder::TileOrder(View<uint16_t> labels, size_t cells) : starts(cells + 1), counts(cells) {
    require(labels.size >> 31 == 0, "cells");
    for (size_t row = 0; row < labels.size; ++row) {
        require(labels[row] < cells, "cells");
        ++counts[labels[row]];
    }
    std::vector<uint32_t> next(cells);
    for (size_t cell = 0; cell < cells; ++cell) {
        next[cell] = starts[cell] * uint32_t(kTile);
        starts[cell + 1] = starts[cell] + uint32_t(pieces(counts[cell], kTile));
    }
    rows.assign(tiles() * kTile, kNoRow);
    for (size_t row = 0; row < labels.size; ++row) rows[next[labels[row]]++] = uint32_t(row);
}

void write_heads(const FastCodec& codec, View<uint16_t> labels, View<int8_t> bodies, size_t threads,
                 uint8_t* heads, size_t size) {
    constexpr size_t kTilesATask = 32;
    const TileOrder order(labels, codec.cells);
    const size_t bytes = tile_bytes(codec.width);
    require(bodies.size == labels.size * codec.body_bytes && codec.width <= codec.stride, "bodies");
    require(size == order.tiles() * bytes, "heads");
    run_ranges(order.tiles(), kTilesATask, threads, [&] {
        return [&, scratch = Buffer<float>(kTile * (codec.stride + codec.width))](
                   size_t first, size_t count) mutable {
            for (size_t tile = first; tile < first + count; ++tile) {
                const uint32_t* rows = &order.rows[tile * kTile];
                const int8_t* own[kTile];
                size_t filled = 0;
                for (; filled < kTile && rows[filled] != kNoRow; ++filled)
                    own[filled] = bodies.data + rows[filled] * codec.body_bytes;
                codec.write_tile(own, filled, labels[rows[0]], scratch.data(),
                                 heads + tile * bytes);
            }
        };
    });
}

FastRows::FastRows(const FastCodec& codec_in, View<uint16_t> labels_in, View<int8_t> bodies_in,
                   View<uint8_t> heads_in, View<uint8_t> nodes_in, View<uint32_t> links_in)
    : codec(codec_in),
      labels(labels_in),
      bodies(bodies_in),
      heads(heads_in),
      nodes(nodes_in),
      links(links_in),
      order(labels, codec.cells),
      degree(links.size / std::max<size_t>(order.rows.size(), 1)) {
    require(links.size == degree * order.rows.size(), "links");
    require(nodes.size == (degree ? order.rows.size() * node_bytes(codec.width) : 0), "nodes");
    require(bodies.size == labels.size * codec.body_bytes, "bodies");
    require(heads.size == order.tiles() * tile_bytes(codec.width), "heads");
}

FastPick::FastPick(const FastRows& run_in, View<bool> passes, uint32_t first_in)
    : run(run_in), first(first_in) {
    if (!passes.size) return;
    require(passes.size == run.labels.size, "mask");
    const TileOrder& order = run.order;
    allowed_.resize(order.tiles());
    counts_.resize(run.codec.cells);
    for (size_t cell = 0; cell < run.codec.cells; ++cell) {
        const size_t begin = order.starts[cell] * kTile;
        for (size_t slot = begin; slot < begin + order.counts[cell]; ++slot) {
            const unsigned chosen = passes[order.rows[slot]];
            allowed_[slot / kTile] |= uint16_t(chosen << slot % kTile);
            counts_[cell] += chosen;
        }
    }
}

const Gathered& FastPick::gathered() const {
    std::call_once(once_, [&] {
        std::vector<uint32_t> slots;
        for (uint32_t slot = 0; slot < run.order.rows.size(); ++slot) {
            const bool passes = !allowed() || allowed_[slot / kTile] >> slot % kTile & 1;
            if (passes && run.order.rows[slot] != kNoRow) slots.push_back(slot);
        }
        const size_t bytes = tile_bytes(run.codec.width), room = padded(slots.size(), kTile);
        const auto lane = [&](size_t slot) { return slot / kTile * bytes + slot % kTile * 4; };
        Gathered& out = gathered_;
        out.heads.assign(room / kTile * bytes, 0);
        out.cells.assign(room, 0), out.rows.assign(room, kNoRow);
        for (size_t i = 0; i < slots.size(); ++i) {
            out.cells[i] = run.labels[out.rows[i] = run.order.rows[slots[i]]];
            for (size_t at = 0; at < bytes; at += 4 * kTile)
                std::memcpy(&out.heads[lane(i) + at], run.heads.data + lane(slots[i]) + at, 4);
        }
        for (size_t i = slots.size(); i < room; ++i)
            std::memcpy(&out.heads[lane(i) + bytes - 4 * kTile], &kInfinity, 4);
    });
    return gathered_;
}

}  // namespace eigenpack
