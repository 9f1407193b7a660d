// This is for NEON, which every 64-bit Arm processor has. portable.h says what each function does.
#include <arm_neon.h>

namespace {

constexpr size_t kLanes = 4, kFloatQueries = 5, kByteQueries = 4, kByteVectors = 4;
constexpr int kProbeLimit = 127, kRowOffset = 0;

using Floats = float32x4_t;
using Ints = int32x4_t;

inline Floats load(const int8_t* p) {
    int32_t word;
    __builtin_memcpy(&word, p, 4);
    const int16x8_t shorts = vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(shorts)));
}
inline Floats load(const int16_t* p) { return vcvtq_f32_s32(vmovl_s16(vld1_s16(p))); }
inline Floats inverse_root(Floats a) {
    const Floats rough = vrsqrteq_f32(a);
    return rough * vrsqrtsq_f32(a * rough, rough);
}
inline Floats lesser(Floats a, Floats b) { return vminq_f32(a, b); }
inline Ints permuted(Ints a, Ints lanes) {
    const Ints bytes = (lanes & 3) * 0x04040404 + 0x03020100;
    return vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(bytes)));
}
inline unsigned greater(Floats a, Floats b) {
    return vaddvq_u32(vcgtq_f32(a, b) & uint32x4_t{1, 2, 4, 8});
}
inline Floats add_where(unsigned lanes, Floats a, Floats b) {
    return vbslq_f32(vtstq_u32(vdupq_n_u32(lanes), uint32x4_t{1, 2, 4, 8}), a + b, a);
}

inline void sum4(Floats a, Floats b, Floats c, Floats d, float* out) {
    vst1q_f32(out, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}

inline Ints repeat4(const int8_t* p) {
    int32_t four;
    __builtin_memcpy(&four, p, 4);
    return Ints{} + four;
}

inline Ints dot4(Ints sum, Ints rows, Ints probe) {
    const int8x16_t a = vreinterpretq_s8_s32(rows) ^ vdupq_n_s8(-128);
    const int8x16_t b = vreinterpretq_s8_s32(probe);
    return vpadalq_s16(sum,
                       vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
}

inline Ints dot2(Ints sum, Ints a, Ints b) {
    const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(x), vget_low_s16(y)), x, y);
}

struct HalfSums {
    static constexpr size_t kMostSteps = 8;
    int16x8_t front = {}, back = {};

    void add(Ints rows, Ints first, Ints second) {
        const uint8x16_t both = vreinterpretq_u8_s32(rows);
        add(vreinterpretq_s8_u8(both & vdupq_n_u8(15)), vreinterpretq_s8_s32(first));
        add(vreinterpretq_s8_u8(vshrq_n_u8(both, 4)), vreinterpretq_s8_s32(second));
    }
    void add(int8x16_t halves, int8x16_t probe) {
        front = vmlal_s8(front, vget_low_s8(halves), vget_low_s8(probe));
        back = vmlal_high_s8(back, halves, probe);
    }
    Ints total() const { return vpaddq_s32(vpaddlq_s16(front), vpaddlq_s16(back)); }
};

inline void look_up(const uint8_t* tile, const uint8_t* tables, size_t bytes, Floats* sums) {
    uint16x8_t first = vdupq_n_u16(0), last = first;
    for (size_t at = 0; at < bytes; at += 16) {
        const uint8x16_t code = vld1q_u8(tile + at);
        const uint8x16_t low = vqtbl1q_u8(vld1q_u8(tables + at), code & vdupq_n_u8(15));
        const uint8x16_t high = vqtbl1q_u8(vld1q_u8(tables + bytes + at), vshrq_n_u8(code, 4));
        first = vaddw_u8(first, vget_low_u8(low + high)), last = vaddw_high_u8(last, low + high);
    }
    sums[0] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(first)));
    sums[1] = vcvtq_f32_u32(vmovl_high_u16(first));
    sums[2] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(last)));
    sums[3] = vcvtq_f32_u32(vmovl_high_u16(last));
}

}  // namespace
