// Float queries times a matrix of bytes, in 16-bit integers. AVX2 multiplies twice as many of
// those at once as floats, and widens a byte to one in a single step.
namespace eigenpack {
namespace {

constexpr size_t kRun = 1024;  // columns that share a unit; no 32-bit sum over them can overflow

// Returns the unit.
INLINE float round_to_shorts(const float* values, size_t count, int16_t* out) {
    Floats least = splat(-1e-30f);
    for (size_t at = 0; at < count; at += kLanes)
        least = lesser(least, lesser(load(values + at), -load(values + at)));
    float largest = 0;
    for (size_t lane = 0; lane < kLanes; ++lane)
        largest = -least[lane] > largest ? -least[lane] : largest;
    for (size_t at = 0; at < count; at += kLanes) {
        const __m256i whole = _mm256_cvtps_epi32(load(values + at) * (32767 / largest));
        _mm_storeu_si128((__m128i*)(out + at), _mm_packs_epi32(_mm256_castsi256_si128(whole),
                                                               _mm256_extracti128_si256(whole, 1)));
    }
    return largest / 32767;
}

template <size_t Queries>
void multiply_run(const float* queries, const int8_t* matrix, size_t height, size_t width,
                  size_t run, float* out, size_t stride) {
    alignas(32) int16_t rounded[Queries][kRun];
    float units[Queries];
    for (size_t q = 0; q < Queries; ++q)
        units[q] = round_to_shorts(queries + q * width, run, rounded[q]);
    for (size_t first = 0; first < height; first += 4) {
        Ints sums[Queries][4] = {};
        for (size_t at = 0; at < run; at += 16) {
            UNROLL for (size_t r = 0; r < 4; ++r) {
                const int8_t* row = matrix + (first + r < height ? first + r : first) * width;
                const __m256i values = _mm256_cvtepi8_epi16(read<__m128i>(row + at));
                UNROLL for (size_t q = 0; q < Queries; ++q) {
                    sums[q][r] += (Ints)_mm256_madd_epi16(values, read<__m256i>(rounded[q] + at));
                }
            }
        }
        UNROLL for (size_t q = 0; q < Queries; ++q) {
            float four[4];
            sum4(to_floats(sums[q][0]), to_floats(sums[q][1]), to_floats(sums[q][2]),
                 to_floats(sums[q][3]), four);
            UNROLL for (size_t r = 0; r < 4; ++r) out[q * stride + first + r] += four[r] * units[q];
        }
    }
}

void multiply_rounded(const float* queries, size_t count, const int8_t* matrix, size_t height,
                      size_t width, float* out, size_t stride) {
    for (size_t q = 0; q < count; ++q)
        __builtin_memset(out + q * stride, 0, (height + 3) / 4 * 4 * sizeof(float));
    for (size_t at = 0; at < width; at += kRun) {
        const size_t run = width - at < kRun ? width - at : kRun;
        for (size_t q = 0; q < count; q += 2) {
            (q + 1 < count ? multiply_run<2> : multiply_run<1>)(queries + q * width + at,
                                                                matrix + at, height, width, run,
                                                                out + q * stride, stride);
        }
    }
}

}  // namespace
}  // namespace eigenpack
