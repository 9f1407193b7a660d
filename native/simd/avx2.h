// This is for AVX2 with FMA, with or without VNNI. portable.h says what each function does.
#include <immintrin.h>

namespace {

constexpr size_t kLanes = 8, kFloatQueries = 2, kByteQueries = 4, kByteVectors = 2;
#ifdef __AVXVNNI__
constexpr int kProbeLimit = 127;
#else
constexpr int kProbeLimit = 63;  // The sum of two products must fit in a signed 16-bit integer.
#endif
constexpr int kRowOffset = 128;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

inline Floats load(const int8_t* p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i*)p)));
}
inline Floats load(const int16_t* p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i*)p)));
}
inline Floats inverse_root(Floats a) { return _mm256_rsqrt_ps(a); }
inline Floats lesser(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Ints permuted(Ints a, Ints lanes) {
    return (Ints)_mm256_permutevar8x32_epi32((__m256i)a, (__m256i)lanes);
}
inline unsigned greater(Floats a, Floats b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
}
inline Floats add_where(unsigned lanes, Floats a, Floats b) {
    const __m256i signs = _mm256_sllv_epi32(_mm256_set1_epi32(lanes),
                                            _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
    return a + _mm256_and_ps(b, (__m256)_mm256_srai_epi32(signs, 31));
}

inline void sum4(Floats a, Floats b, Floats c, Floats d, float* out) {
    const __m256 all = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    _mm_storeu_ps(out, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

// This broadcasts floats: on AMD's processors only that form takes no arithmetic unit.
inline Ints repeat4(const int8_t* p) {
    float four;
    __builtin_memcpy(&four, p, 4);
    return (Ints)_mm256_set1_ps(four);
}

#ifdef __AVXVNNI__
// These are assembly, because GCC copies the accumulator around the intrinsics.
inline Ints dot4(Ints sum, Ints rows, Ints probe) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(rows), "x"(probe));
    return sum;
}

inline Ints dot2(Ints sum, Ints a, Ints b) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

struct HalfSums {
    static constexpr size_t kMostSteps = 4096;
    Ints sum = {};

    void add(Ints rows, Ints first, Ints second) {
        sum = dot4(dot4(sum, rows & 0x0F0F0F0F, first), rows >> 4 & 0x0F0F0F0F, second);
    }
    Ints total() const { return sum; }
};
#else
inline Ints dot4(Ints sum, Ints rows, Ints probe) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)rows, (__m256i)probe);
    return sum + (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

inline Ints dot2(Ints sum, Ints a, Ints b) {
    return sum + (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

struct HalfSums {
    static constexpr size_t kMostSteps = 8;
    using Shorts = int16_t __attribute__((vector_size(32)));
    Shorts pairs = {};

    void add(Ints rows, Ints first, Ints second) {
        Shorts sum =
            pairs + (Shorts)_mm256_maddubs_epi16((__m256i)(rows & 0x0F0F0F0F), (__m256i)first);
        asm("" : "+x"(sum));  // Without this, GCC reorders the sums and runs out of registers.
        pairs =
            sum + (Shorts)_mm256_maddubs_epi16((__m256i)(rows >> 4 & 0x0F0F0F0F), (__m256i)second);
    }
    Ints total() const { return (Ints)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1)); }
};
#endif

inline void look_up(const uint8_t* tile, const uint8_t* tables, size_t bytes, Floats* sums) {
    const auto read = [](const uint8_t* p) { return _mm256_loadu_si256((const __m256i*)p); };
    const auto fold = [](__m256i v) -> Floats {
        const __m128i rows =
            _mm_add_epi16(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
        return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(rows));
    };
    const __m256i nibble = _mm256_set1_epi8(15);
    using Words = uint16_t __attribute__((vector_size(32)));
    Words both = {}, odd = {};
    _Pragma("GCC unroll 2") for (size_t at = 0; at < bytes; at += 32) {
        const __m256i code = read(tile + at);
        const __m256i low = _mm256_shuffle_epi8(read(tables + at), code & nibble);
        const __m256i high =
            _mm256_shuffle_epi8(read(tables + bytes + at), _mm256_srli_epi16(code, 4) & nibble);
        const Words sum = (Words)low + (Words)high;
        both += sum, odd += sum >> 8;
    }
    const __m256i even = (__m256i)(both - (odd << 8));
    sums[0] = fold(_mm256_unpacklo_epi16(even, (__m256i)odd));
    sums[1] = fold(_mm256_unpackhi_epi16(even, (__m256i)odd));
}

}  // namespace
