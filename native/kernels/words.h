// These kernels unpack a block of postings, and score it by BM25.
#define FOUR _Pragma("GCC unroll 4")

namespace {

using Unsigned = uint32_t __attribute__((vector_size(kLanes * 4)));

INLINE Unsigned lane_numbers() {
    static constexpr uint32_t kNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return read<Unsigned>(kNumbers);
}

// Returns the values of `bits` bits each that start with the one numbered `first`.
INLINE Unsigned unpacked(const uint8_t* bytes, uint32_t bits, uint32_t first) {
    // Eight values take whole bytes.
    const Unsigned places = lane_numbers() * bits + (kLanes % 8 ? first * bits % 8 : 0);
    const Ints words = read<Ints>(bytes + first * bits / 8), word = Ints(places / 32);
    const Unsigned low = Unsigned(permuted(words, word)) >> places % 32;
    const Unsigned high = Unsigned(permuted(words, word + 1)) << 1 << (31 - places % 32);
    return (low | high) & ((1u << bits) - 1);
}

void unpack_repeats(const uint8_t* bytes, uint32_t bits, uint32_t count, uint32_t* out) {
    for (uint32_t first = 0; first < count; first += kLanes) {
        const Unsigned repeats = unpacked(bytes, bits, first) + 1;
        __builtin_memcpy(out + first, &repeats, sizeof repeats);
    }
}

bool unpack_documents(const uint8_t* bytes, uint32_t bits, uint32_t count, uint32_t start,
                      uint32_t bound, uint32_t* out) {
    const Unsigned lanes = lane_numbers();
    Unsigned before = Unsigned{} + (start - 1), beyond = {};
    for (uint32_t first = 0; first < count; first += kLanes) {
        Unsigned sums = unpacked(bytes, bits, first) + 1;
        UNROLL for (uint32_t step = 1; step < kLanes; step *= 2) sums +=
            Unsigned(permuted(Ints(sums), Ints(lanes - step)) & (lanes >= step));
        const Unsigned documents = before + sums;
        before += Unsigned(permuted(Ints(sums), Ints{} + int32_t(kLanes - 1)));
        beyond |= Unsigned((documents >= bound) & (lanes + first < count));
        __builtin_memcpy(out + first, &documents, sizeof documents);
    }
    return !greater(Floats{}, to_floats(Ints(beyond)));
}

// Returns the document, in a way that keeps its loop scalar. The vector instructions that gather
// and scatter are slower than plain loads and stores on most processors.
INLINE size_t one_at_a_time(size_t document) {
    asm("" : "+r"(document));
    return document;
}

// Appends the values whose flags are above 0. The flags are readable up to a multiple of kLanes.
INLINE uint32_t* append_flagged(const uint32_t* values, const float* flags, size_t count,
                                uint32_t* out) {
    for (size_t first = 0; first < count; first += 64) {
        uint64_t chosen = 0;
        for (size_t at = first; at < first + 64 && at < count; at += kLanes)
            chosen |= uint64_t(greater(load(flags + at), Floats{})) << (at - first);
        if (count - first < 64) chosen &= (uint64_t(1) << (count - first)) - 1;
        for (; chosen; chosen &= chosen - 1) *out++ = values[first + __builtin_ctzll(chosen)];
    }
    return out;
}

// Loads, arithmetic and stores each have a loop of their own, so that the loads overlap and the
// arithmetic is in vectors.
void add_postings(eigenpack::TermSums& term, const uint32_t* documents, const uint32_t* repeats,
                  size_t count) {
    constexpr size_t kMost = eigenpack::kBlock;
    double sums[kMost];
    int32_t words[kMost];
    float is_new[kMost], leads[kMost];
    const size_t whole = (count + kLanes - 1) / kLanes * kLanes;
    const eigenpack::TermSums t = term;
    FOUR for (size_t i = 0; i < count; ++i) {
        const size_t document = one_at_a_time(documents[i]);
        sums[i] = t.sums[document - t.begin], words[i] = int32_t(t.lengths[document]);
    }
    for (size_t i = count; i < whole; ++i) sums[i] = 0, words[i] = 0;
    if (t.allowed) {
        for (size_t i = 0; i < count; ++i) sums[i] -= 1e300 * !t.allowed[documents[i]];
    }
    for (size_t first = 0; first < whole; first += kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane) {
            const size_t i = first + lane;
            const double times = int32_t(repeats[i]), old = sums[i];
            const double sum =
                old +
                t.weight * times / (times + t.saturation.base + t.saturation.slope * words[i]);
            const bool stays = sum >= t.least;
            sums[i] = stays ? sum : 0;
            is_new[i] = (stays & (old == 0)) ? 1.0f : 0.0f,
            leads[i] = ((sum > t.bar) & (old <= t.bar)) ? 1.0f : 0.0f;
        }
    }
    FOUR for (size_t i = 0; i < count; ++i) t.sums[one_at_a_time(documents[i]) - t.begin] = sums[i];
    term.candidates = append_flagged(documents, is_new, count, t.candidates);
    term.leaders = append_flagged(documents, leads, count, t.leaders);
}

size_t keep_reaching(double* sums, uint32_t begin, uint32_t* documents, size_t count,
                     double least) {
    uint32_t* out = documents;
    for (size_t first = 0; first < count; first += 64) {
        const size_t size = count - first < 64 ? count - first : 64;
        const uint32_t* some = documents + first;
        double own[64];
        float stays[64] = {};
        FOUR for (size_t i = 0; i < size; ++i) own[i] = sums[one_at_a_time(some[i]) - begin];
        for (size_t i = 0; i < size; ++i)
            stays[i] = own[i] >= least ? 1.0f : 0.0f, own[i] = own[i] >= least ? own[i] : 0;
        FOUR for (size_t i = 0; i < size; ++i) sums[one_at_a_time(some[i]) - begin] = own[i];
        out = append_flagged(some, stays, size, out);
    }
    return size_t(out - documents);
}

}  // namespace
