// This is for AVX-512 (BW, DQ, VL), with or without VNNI. portable.h says what each function does.
#include <immintrin.h>

namespace {

constexpr size_t kLanes = 16, kFloatQueries = 6, kByteQueries = 6, kByteVectors = 4;
#ifdef __AVX512VNNI__
constexpr int kProbeLimit = 127;
#else
constexpr int kProbeLimit = 63;  // The sum of two products must fit in a signed 16-bit integer.
#endif
constexpr int kRowOffset = 128;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

inline Floats load(const int8_t* p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i*)p)));
}
inline Floats load(const int16_t* p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i*)p)));
}
inline Floats inverse_root(Floats a) { return _mm512_rsqrt14_ps(a); }
inline Floats lesser(Floats a, Floats b) { return _mm512_min_ps(a, b); }
inline Ints permuted(Ints a, Ints lanes) {
    return (Ints)_mm512_permutexvar_epi32((__m512i)lanes, (__m512i)a);
}
inline unsigned greater(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
inline Floats add_where(unsigned lanes, Floats a, Floats b) {
    return _mm512_mask_add_ps(a, __mmask16(lanes), a, b);
}

inline void sum4(Floats a, Floats b, Floats c, Floats d, float* out) {
    const __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    const __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    const __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    const __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(out, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

inline Ints repeat4(const int8_t* p) {
    int32_t four;
    __builtin_memcpy(&four, p, 4);
    return Ints{} + four;
}

inline Ints dot4(Ints sum, Ints rows, Ints probe) {
#ifdef __AVX512VNNI__
    // This is assembly, because GCC copies the accumulator around the intrinsic.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(rows), "v"(probe));
    return sum;
#else
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)rows, (__m512i)probe);
    return sum + (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#endif
}

inline Ints dot2(Ints sum, Ints a, Ints b) {
#ifdef __AVX512VNNI__
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}

#ifdef __AVX512VNNI__
struct HalfSums {
    static constexpr size_t kMostSteps = 4096;
    Ints low = {}, high = {};

    void add(Ints rows, Ints first, Ints second) {
        low = dot4(low, rows & 0x0F0F0F0F, first), high = dot4(high, rows & ~0x0F0F0F0F, second);
    }
    Ints total() const { return low + (high >> 4); }
};
#else
struct HalfSums {
    static constexpr size_t kMostSteps = 8;
    __m512i pairs = {};

    void add(Ints rows, Ints first, Ints second) {
        const __m512i low = _mm512_maddubs_epi16((__m512i)(rows & 0x0F0F0F0F), (__m512i)first);
        const __m512i high =
            _mm512_maddubs_epi16((__m512i)(rows >> 4 & 0x0F0F0F0F), (__m512i)second);
        pairs = _mm512_add_epi16(pairs, _mm512_add_epi16(low, high));
    }
    Ints total() const { return (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)); }
};
#endif

inline void look_up(const uint8_t* tile, const uint8_t* tables, size_t bytes, Floats* sums) {
    const __m512i nibble = _mm512_set1_epi8(15);
    using Words = uint16_t __attribute__((vector_size(64)));
    Words both = {}, odd = {};
    _Pragma("GCC unroll 2") for (size_t at = 0; at < bytes; at += 64) {
        __m512i code = _mm512_loadu_si512(tile + at);
        asm("" : "+v"(code));  // Without this, GCC loads the code twice.
        const __m512i low = _mm512_shuffle_epi8(_mm512_loadu_si512(tables + at), code & nibble);
        const __m512i high = _mm512_shuffle_epi8(_mm512_loadu_si512(tables + bytes + at),
                                                 _mm512_srli_epi16(code, 4) & nibble);
        const Words sum = (Words)low + (Words)high;
        both += sum, odd += sum >> 8;
    }
    const __m512i even = (__m512i)(both - (odd << 8));
    const __m512i first = _mm512_unpacklo_epi16(even, (__m512i)odd),
                  last = _mm512_unpackhi_epi16(even, (__m512i)odd);
    const __m512i pairs = _mm512_add_epi16(_mm512_shuffle_i64x2(first, last, 0x44),
                                           _mm512_shuffle_i64x2(first, last, 0xEE));
    const __m512i rows = _mm512_add_epi16(_mm512_shuffle_i64x2(pairs, pairs, 0x08),
                                          _mm512_shuffle_i64x2(pairs, pairs, 0x0D));
    sums[0] = _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm512_castsi512_si256(rows)));
}

}  // namespace
