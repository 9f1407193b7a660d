// These are the functions that each instruction set must supply. This version uses the compiler's
// own vector types, and runs on any processor.
namespace {

// A vector holds kLanes floats. The other three say how many queries, and how many vectors of rows,
// a kernel keeps in registers at once.
constexpr size_t kLanes = 4, kFloatQueries = 2, kByteQueries = 2, kByteVectors = 2;
constexpr int kProbeLimit = 127;
// Sketches store value + 128. This much of that offset remains in the rows that dot4 multiplies.
constexpr int kRowOffset = 128;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats load(const int8_t* p) {
    return Floats{1.f * p[0], 1.f * p[1], 1.f * p[2], 1.f * p[3]};
}
inline Floats load(const int16_t* p) {
    return Floats{1.f * p[0], 1.f * p[1], 1.f * p[2], 1.f * p[3]};
}

// Returns 1 / sqrt(a), accurate to 11 bits or more.
inline Floats inverse_root(Floats a) {
    for (size_t lane = 0; lane < kLanes; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
    return 1.f / a;
}

inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }

// Returns those lanes of `a`. A lane's number is taken modulo kLanes.
inline Ints permuted(Ints a, Ints lanes) {
    return Ints{a[lanes[0] & 3], a[lanes[1] & 3], a[lanes[2] & 3], a[lanes[3] & 3]};
}

// Returns a mask with a bit set for each lane in which a > b.
inline unsigned greater(Floats a, Floats b) {
    const Ints bits = (a > b) & Ints{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}

// Returns a + b in the lanes whose bit is set, and a in the others.
inline Floats add_where(unsigned lanes, Floats a, Floats b) {
    return (Ints{1, 2, 4, 8} & int32_t(lanes)) != 0 ? a + b : a;
}

// Writes the sum of the lanes of each of four vectors.
inline void sum4(Floats a, Floats b, Floats c, Floats d, float* out) {
    const Floats all[] = {a, b, c, d};
    for (int i = 0; i < 4; ++i) out[i] = (all[i][0] + all[i][1]) + (all[i][2] + all[i][3]);
}

// Returns a vector with the same four bytes in every lane.
inline Ints repeat4(const int8_t* p) {
    int32_t four;
    __builtin_memcpy(&four, p, 4);
    return Ints{} + four;
}

// Adds, in each lane, the products of four unsigned bytes of rows and four signed bytes of probe.
inline Ints dot4(Ints sum, Ints rows, Ints probe) {
    using Shorts = int16_t __attribute__((vector_size(16)));
    using Words = uint16_t __attribute__((vector_size(16)));
    using Wide = uint32_t __attribute__((vector_size(16)));
    const Ints even = (Ints)((Shorts)((Words)rows & 255) * ((Shorts)((Words)probe << 8) >> 8));
    const Ints odd = (Ints)((Shorts)((Words)rows >> 8) * ((Shorts)probe >> 8));
    return sum + (even >> 16) + (odd >> 16) + ((Ints)((Wide)even << 16) >> 16) +
           ((Ints)((Wide)odd << 16) >> 16);
}

// Does what dot4 does, for two signed shorts of each.
inline Ints dot2(Ints sum, Ints a, Ints b) {
    using Wide = uint32_t __attribute__((vector_size(16)));
    const auto lower = [](Ints both) { return (Ints)((Wide)both << 16) >> 16; };
    return (Ints)((Wide)sum + (Wide)((a >> 16) * (b >> 16)) + (Wide)(lower(a) * lower(b)));
}

// This sums as dot4 does, for rows of half bytes. The low halves are multiplied by `first`, and the
// high halves by `second`.
struct HalfSums {
    // A total must be taken after at most this many steps.
    static constexpr size_t kMostSteps = 4096;
    Ints low = {}, high = {};

    void add(Ints rows, Ints first, Ints second) {
        low = dot4(low, rows & 0x0F0F0F0F, first), high = dot4(high, rows & ~0x0F0F0F0F, second);
    }
    Ints total() const { return low + (high >> 4); }
};

// For each of a tile's 16 rows, sums one table entry for each of the row's half bytes. The tile
// consists of columns of 16 bytes. `tables` holds 16 entries for each column's low halves, and then
// the same for the high halves. Entries are under 128, so that the sum of two fits in a byte.
inline void look_up(const uint8_t* tile, const uint8_t* tables, size_t bytes, Floats* sums) {
    for (size_t row = 0; row < 16; ++row) {
        unsigned sum = 0;
        for (size_t at = 0; at < bytes; at += 16) {
            const unsigned code = tile[at + row];
            sum += tables[at + (code & 15)] + tables[bytes + at + (code >> 4)];
        }
        sums[row / kLanes][row % kLanes] = float(sum);
    }
}

}  // namespace
