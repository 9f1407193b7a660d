// The two stages of fast search: estimates from heads of half bytes, and keys from whole bytes.
namespace eigenpack {
namespace {

template <size_t Tiles>
INLINE size_t scan_together(const NibbleScan& s, size_t tile, int64_t* out) {
    // Enough sums are kept apart that none waits for its last addition.
    constexpr size_t kVectors = Tiles * kParts, kSteps = kVectors <= 2 ? 2 : 1;
    const size_t bytes = tile_bytes(s.width), steps = s.width / 8;
    const uint8_t* tiles = s.tiles + tile * bytes;
    const auto place = [&](size_t v) {
        return tiles + v / kParts * bytes + v % kParts * kLanes * 4;
    };
    Ints sums[kVectors] = {};
    for (size_t step = 0; step < steps;) {
        constexpr size_t kRun = kSteps * HalfSums::kMostSteps;
        HalfSums run[kSteps][kVectors];
        for (const size_t end = step + kRun < steps ? step + kRun : steps; step < end;
             step += kSteps) {
            UNROLL for (size_t i = 0; i < kSteps; ++i) {
                const Ints first = Ints{} + read<int32_t>(s.probe->values + 8 * (step + i));
                const Ints second = Ints{} + read<int32_t>(s.probe->values + 8 * (step + i) + 4);
                UNROLL for (size_t v = 0; v < kVectors; ++v) {
                    run[i][v].add(read<Ints>(place(v) + (step + i) * 4 * kTile), first, second);
                }
            }
        }
        UNROLL for (size_t at = 0; at < kSteps * kVectors; ++at) {
            sums[at % kVectors] += run[at / kVectors][at % kVectors].total();
        }
    }
    const float centring = 7.5f * float(s.probe->sum);
    alignas(64) float keys[Tiles * kTile];
    uint64_t wanted = 0;
    UNROLL for (size_t v = 0; v < kVectors; ++v) {
        const Floats gain = read<Floats>(place(v) + steps * 4 * kTile);
        Floats key = read<Floats>(place(v) + (steps + 1) * 4 * kTile) -
                     gain * ((to_floats(sums[v]) - centring) * s.probe->scale);
        Floats base = splat(s.base);
        for (size_t lane = 0; s.cells && lane < kLanes; ++lane)
            base[lane] = s.bases[s.cells[tile * kTile + v * kLanes + lane]];
        key += base;
        store(keys + v * kLanes, key);
        wanted |= uint64_t(greater(splat(s.threshold), key)) << v * kLanes;
    }
    if (!wanted) return 0;
    if (s.allowed) {
        uint64_t allowed = 0;
        __builtin_memcpy(&allowed, s.allowed + tile, 2 * Tiles);
        wanted &= allowed;
    }
    size_t found = 0;
    for (; wanted; wanted &= wanted - 1) {
        const unsigned lane = __builtin_ctzll(wanted);
        out[found++] = entry_of(keys[lane], uint32_t(s.first_slot + tile * kTile + lane));
    }
    return found;
}

size_t scan_nibbles(const NibbleScan& s, size_t tile, size_t count, int64_t* out) {
    if constexpr (kParts == 1) {
        if (count == 4) return scan_together<4>(s, tile, out);
        if (count == 3) return scan_together<3>(s, tile, out);
    }
    size_t found = 0;
    for (; count >= 2; count -= 2, tile += 2) found += scan_together<2>(s, tile, out + found);
    return count ? found + scan_together<1>(s, tile, out + found) : found;
}

template <Metric metric>
INLINE Pair rescore_by(const int8_t* body, float step, Centre centre, const float* query,
                       const float* shift, size_t width) {
    Floats first[2] = {}, second[2] = {};
    const auto add = [&](size_t at, size_t i) {
        const Floats row = load(centre.spread + at) *
                           (load(centre.values + at) * centre.scale + load(body + at) * step);
        const Floats gap = load(query + at) - row;
        first[i] += metric == Metric::dot ? load(query + at) * row : gap * gap;
        if (metric == Metric::cosine) second[i] += row * (row + load(shift + at));
    };
    size_t at = 0;
    for (; at + 2 * kLanes <= width; at += 2 * kLanes) add(at, 0), add(at + kLanes, 1);
    if (at < width) add(at, 0);
    return sum2(first[0] + first[1], second[0] + second[1]);
}

Pair rescore(const int8_t* body, float step, Centre centre, const float* query, const float* shift,
             size_t width, Metric metric) {
    if (metric == Metric::cosine)
        return rescore_by<Metric::cosine>(body, step, centre, query, shift, width);
    if (metric == Metric::dot)
        return rescore_by<Metric::dot>(body, step, centre, query, shift, width);
    return rescore_by<Metric::euclidean>(body, step, centre, query, shift, width);
}

}  // namespace
}  // namespace eigenpack
