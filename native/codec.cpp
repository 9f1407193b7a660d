#include "codec.h"

#include <array>

namespace eigenpack {
namespace {

// The trellis is linear, so 16 steps are the XOR of three look-ups: by the state, and by each
// byte of the inputs. An entry holds the 16 parities, and the next state above them.
const uint32_t* parity_tables() {
    static const auto tables = [] {
        std::array<uint32_t, 3 * 256> entries{};
        for (uint32_t i = 0; i < entries.size(); ++i) {
            const uint32_t start = (i % 256) << (i / 256 * 8), inputs = start >> 8;
            uint32_t state = start & 255;
            for (uint32_t step = 0; step < kGroup; ++step) {
                entries[i] |= (state & 1) << step;
                state =
                    (state ^ (state & 1 ? kCheck0 : 0) ^ (inputs >> step & 1 ? kCheck1 : 0)) >> 1;
            }
            entries[i] |= state << 16;
        }
        return entries;
    }();
    return tables.data();
}

}  // namespace

Codec::Codec(const Space& space_in, const CodecArrays& a)
    : space(space_in),
      arrays(a),
      width(a.bits.size),
      cells(a.centre_scales.size),
      head(a.head_weights.size / 8),
      step_(width),
      shift_(width) {
    require(width && width % kGroup == 0 && a.basis.size == width * space.stride(), "basis");
    require(cells && a.centres.size == cells * width, "centres");
    for (const View<float>& each : {a.spread, a.linear, a.quintic, a.importance, a.head_errors}) {
        require(each.size == width, "one value a direction");
    }
    require(a.gains.size >= 2 && a.gains.size <= 256, "gains");
    require(
        a.bits[0] <= kMaxBits && std::is_sorted(a.bits.data, a.bits.data + width, std::greater<>()),
        "bits");
    lay_out_fields();
    code_bytes = pieces(layout.size(), 8);
    require(a.head_weights.size % 32 == 0 && head <= kMaxHead && head * 8 <= layout.size(), "head");

    size_t coded = 0;
    for (size_t i = 0; i < width; ++i) {
        step_[i] = std::ldexp(1.f, -a.bits[i]);
        coded += a.bits[i] > 0;
    }
    book = {width / kGroup,      coded,          a.bits.data,       a.linear.data,
            a.quintic.data,      step_.data(),   a.importance.data, fields_.data(),
            first_field_.data(), parity_tables()};

    Buffer<float> point(std::max(width, space.stride()));
    if (space.metric == Metric::cosine) {
        for (size_t i = 0; i < space.width(); ++i)
            point[i] = float(2 * space.mean[i] / space.scale);
        rotate(point.data(), 1, shift_.data());
    }
    mean_excess_ = float(kernels().dot(space.mean.data, space.mean.data, space.width()) - 1);
    Buffer<int8_t> rounded(cells * width);
    std::vector<float> scales(cells);
    for (size_t cell = 0; cell < cells; ++cell) {
        write_centre(cell, point.data());
        scales[cell] = kernels().quantise(point.data(), width, 127, &rounded[cell * width]).first;
    }
    centres_ = ByteMatrix({rounded.data(), rounded.size()}, {scales.data(), cells},
                          space.metric != Metric::dot);
}

void Codec::lay_out_fields() {
    const View<uint8_t>& bits = arrays.bits;
    std::vector<std::vector<Field>> groups(width / kGroup);
    for (size_t i = 0; i < arrays.fields.size; ++i) {
        const size_t group = arrays.fields[i];
        require(group < groups.size() && groups[group].size() < bits[group * kGroup], "fields");
        const uint32_t plane = uint32_t(groups[group].size());
        Field field{uint32_t(layout.size() / 8), uint32_t(layout.size() % 8), 0, 0,
                    std::ldexp(1.f, -int(plane))};
        for (uint32_t lane = 0; lane < kGroup && bits[group * kGroup + lane] > plane; ++lane) {
            const uint32_t direction = uint32_t(group * kGroup + lane),
                           shift = bits[direction] - plane;
            field.mask |= 1u << lane;
            field.last |= uint32_t(shift == 1) << lane;
            layout.push_back({direction, shift});
        }
        groups[group].push_back(field);
    }
    first_field_.push_back(0);
    for (size_t group = 0; group < groups.size(); ++group) {
        require(groups[group].size() == bits[group * kGroup], "fields");
        fields_.insert(fields_.end(), groups[group].begin(), groups[group].end());
        first_field_.push_back(uint32_t(fields_.size()));
    }
}

void Codec::write_centre(size_t cell, float* __restrict out) const {
    const Centre c = centre(cell);
    for (size_t i = 0; i < width; ++i) out[i] = c.values[i] * (c.spread[i] * c.scale);
}

void Codec::rotate(const float* points, size_t count, float* out) const {
    kernels().multiply_shorts(points, count, arrays.basis.data, width, space.stride(), out, width);
    for (size_t i = 0; i < count * width; ++i) out[i] *= kBasisUnit;
}

float Codec::shortfall(const float* point) const {
    double sum = 0;
    for (size_t i = 0; i < width; ++i) sum += point[i] * (point[i] + shift_[i]);
    return -float(mean_excess_ + sum * space.scale * space.scale);
}

float Codec::key(const uint8_t* code, size_t cell, size_t gain, const float* query, float outside,
                 float shortfall) const {
    const float area = float(space.scale * space.scale);
    if (is_zero_row(gain)) return zero_row_key(space);
    const Pair sums = kernels().refine(book, code, centre(cell), arrays.gains[gain], query,
                                       shift_.data(), space.metric);
    if (space.metric == Metric::dot) return -2 * sums.first;
    if (space.metric == Metric::euclidean) return sums.first;
    return unit_key(sums.first + outside, mean_excess_ + sums.second * area, shortfall, area);
}

}  // namespace eigenpack
