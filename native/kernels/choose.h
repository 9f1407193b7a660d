// These kernels select among keys without a full sort, and avoid branches that depend on a key.
namespace eigenpack {
namespace {

Spread spread_of(const float* keys, size_t count) {
    Floats least = splat(keys[0]), negated = -least, sums = {};
    size_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
        const Floats some = load(keys + at);
        least = lesser(least, some), negated = lesser(negated, -some), sums += some;
    }
    for (size_t lane = 0; at + lane < count; ++lane) {
        const float key = keys[at + lane];
        least = lesser(least, splat(key)), negated = lesser(negated, splat(-key));
        sums[lane] += key;
    }
    Spread spread{least[0], sum2(sums, sums).first / float(count), -negated[0]};
    for (size_t lane = 1; lane < kLanes; ++lane) {
        spread.least = least[lane] < spread.least ? least[lane] : spread.least;
        spread.most = -negated[lane] > spread.most ? -negated[lane] : spread.most;
    }
    return spread;
}

float weigh(const float* keys, const float* weights, size_t count, float last) {
    Floats sums[4] = {};
    const auto add = [&](Floats& sum, size_t at) {
        sum += load(keys + at) <= last ? load(weights + at) : Floats{};
    };
    size_t at = 0;
    for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
        UNROLL for (size_t i = 0; i < 4; ++i) add(sums[i], at + i * kLanes);
    }
    for (; at < count; at += kLanes) add(sums[0], at);
    const Pair halves = sum2(sums[0] + sums[1], sums[2] + sums[3]);
    return halves.first + halves.second;
}

size_t list_up_to(const float* keys, const float* weights, size_t count, float last,
                  uint32_t* out) {
    size_t found = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t chosen = 0;
        for (size_t at = first; at < first + 64 && at < count; at += kLanes) {
            const unsigned beyond = greater(load(keys + at), splat(last));
            chosen |= uint64_t(greater(load(weights + at), Floats{}) & ~beyond) << (at - first);
        }
        for (; chosen; chosen &= chosen - 1)
            out[found++] = uint32_t(first + __builtin_ctzll(chosen));
    }
    return found;
}

void sort_few(const int64_t* entries, size_t count, int64_t* __restrict out) {
    using Longs = int64_t __attribute__((vector_size(kLanes * 4)));
    constexpr size_t kEach = kLanes / 2, kAtOnce = kGroup / kEach < 4 ? kGroup / kEach : 4;
    for (size_t first = 0; first < count; first += kAtOnce * kEach) {
        Longs own[kAtOnce], ranks[kAtOnce] = {};
        UNROLL for (size_t v = 0; v < kAtOnce; ++v) own[v] =
            read<Longs>(entries + first + v * kEach);
        for (size_t other = 0; other < count; ++other) {
            UNROLL for (size_t v = 0; v < kAtOnce; ++v) {
                // Only AVX-512 has masks. Elsewhere a comparison gives -1, which is quicker to use.
                if constexpr (kLanes < 16) ranks[v] -= own[v] > entries[other];
                if constexpr (kLanes == 16)
                    ranks[v] = own[v] > entries[other] ? ranks[v] + 1 : ranks[v];
            }
        }
        int64_t places[kAtOnce * kEach];
        __builtin_memcpy(places, ranks, sizeof places);
        for (size_t i = 0; i < kAtOnce * kEach && first + i < count; ++i)
            out[places[i]] = entries[first + i];
    }
}

}  // namespace
}  // namespace eigenpack
