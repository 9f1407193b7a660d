#include "fast_codec.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

constexpr size_t kBatch = 48;
// This is the best step between 16 evenly spaced levels for a Gaussian, in standard deviations.
constexpr float kHeadStep = 0.335f;
// A head leaves out part of its row. This share of that part's squared length is added to the row's
// distance. The share is under 1, because a near neighbour resembles the query in that part too.
constexpr float kTailShare = 0.6f;

}  // namespace

FastCodec::FastCodec(const Space& space_in, const FastArrays& a)
    : space(space_in),
      arrays(a),
      stride(space.stride()),
      body_bytes(stride + 4),
      width(a.basis_scales.size),
      cells(a.anchor_scales.size),
      inverse_spread(stride),
      shift_(stride) {
    require(cells && cells <= 65536 && a.anchors.size == cells * stride && a.spread.size == stride,
            "anchors");
    require(width && width % kGroup == 0 && a.basis.size == width * stride, "basis");
    require(
        a.centres.size == cells * width && a.centre_scales.size == cells && a.leans.size == cells,
        "centres");
    basis = ByteMatrix(a.basis, a.basis_scales, false);
    centres = ByteMatrix(a.centres, a.centre_scales, space.metric != Metric::dot);
    for (size_t cell = 0; cell < cells; ++cell) centres.bias(cell) += a.leans[cell];
    for (size_t j = 0; j < stride; ++j) inverse_spread[j] = 1 / a.spread[j];
    for (size_t j = 0; j < space.width(); ++j) shift_[j] = float(2 * space.mean[j] / space.scale);
    mean_excess_ = float(kernels().dot(space.mean.data, space.mean.data, space.width()) - 1);
}

float FastCodec::key(const int8_t* body, size_t cell, const float* query) const {
    if (step(body) < 0) return zero_row_key(space);
    const Pair sums = kernels().rescore(body, step(body), anchor(cell), query, shift_.data(),
                                        stride, space.metric);
    if (space.metric == Metric::dot) return -2 * sums.first;
    if (space.metric == Metric::euclidean) return sums.first;
    const float area = float(space.scale * space.scale);
    return unit_key(sums.first, mean_excess_ + sums.second * area, 0, area);
}

const CentreFinder& FastCodec::finder() const {
    std::call_once(found_, [&] {
        Buffer<float> points(cells * stride);
        for (size_t at = 0; at < points.size(); ++at) {
            points[at] =
                arrays.anchors[at] * arrays.anchor_scales[at / stride] * arrays.spread[at % stride];
        }
        finder_ = std::make_unique<CentreFinder>(points.data(), cells, stride, arrays.by_direction);
    });
    return *finder_;
}

void FastCodec::encode(const Matrix& rows, bool assigned, size_t threads, uint16_t* labels,
                       int8_t* bodies, float* errors) const {
    require(rows.width == space.width(), "width");
    for (size_t row = 0; assigned && row < rows.rows; ++row) require(labels[row] < cells, "cells");
    const CentreFinder& nearest = finder();
    run_ranges(rows.rows, kBatch, threads, [&] {
        return [&, reader = Reader(space), points = Buffer<float>(kBatch * stride),
                rounded = Buffer<int8_t>(kBatch * stride)](size_t first, size_t count) mutable {
            Probe probes[kBatch];
            uint32_t found[kBatch];
            bool zero[kBatch];
            for (size_t i = 0; i < count; ++i) {
                reader.read(rows, first + i);
                reader.check();
                reader.place(&points[i * stride]);
                zero[i] = reader.length == 0 && space.metric == Metric::cosine;
                probes[i] = make_probe(&points[i * stride], stride, &rounded[i * stride]);
            }
            if (assigned) {
                std::copy_n(labels + first, count, found);
            } else {
                nearest.find(probes, count, found);
            }
            for (size_t i = 0; i < count; ++i) {
                float* __restrict residual = &points[i * stride];
                const Centre centre = anchor(labels[first + i] = uint16_t(found[i]));
                for (size_t j = 0; j < stride; ++j)
                    residual[j] = residual[j] * inverse_spread[j] - centre.values[j] * centre.scale;
                int8_t* body = bodies + (first + i) * body_bytes;
                const float step = kernels().quantise(residual, stride, 127, body).first;
                const float marked = zero[i] ? -step : step;
                std::memcpy(body + stride, &marked, 4);
                for (size_t j = 0; j < stride; ++j)
                    residual[j] = (residual[j] - body[j] * step) * centre.spread[j];
                errors[first + i] = squared_length(residual, stride);
            }
        };
    });
}

// Let r be a row's residual in the head's directions, l its levels, and g = |r|^2 / (r . l) its
// gain. Half the squared distance is then about |q - centre|^2 / 2 - g (q - centre) . l + |r|^2 /
// 2. With this gain, the coding error is orthogonal to r, so it barely affects a query near the
// row.
void FastCodec::write_tile(const int8_t* const* bodies, size_t count, size_t cell, float* scratch,
                           uint8_t* tile) const {
    float *points = scratch, *heads = scratch + kTile * stride;
    const Centre from = anchor(cell);
    for (size_t i = 0; i < count; ++i) {
        const float size = std::abs(step(bodies[i]));
        float* __restrict point = points + i * stride;
        for (size_t j = 0; j < stride; ++j)
            point[j] = from.values[j] * from.scale + bodies[i][j] * size;
    }
    kernels().multiply_bytes(points, count, arrays.basis.data, width, stride, heads, width);

    float gains[kTile] = {}, biases[kTile];
    std::fill_n(biases, kTile, kInfinity);
    std::fill_n(tile, tile_bytes(width), 0);
    const int8_t* centre = arrays.centres.data + cell * width;
    const float centre_scale = arrays.centre_scales[cell];
    for (size_t i = 0; i < count; ++i) {
        float* __restrict point = points + i * stride, * __restrict head = heads + i * width;
        for (size_t j = 0; j < stride; ++j) point[j] *= from.spread[j];
        for (size_t j = 0; j < width; ++j) head[j] *= arrays.basis_scales[j];
        const float tail = squared_length(point, stride) - squared_length(head, width);
        for (size_t j = 0; j < width; ++j) head[j] -= centre[j] * centre_scale;
        const float square = squared_length(head, width);
        const float inverse = square > 1e-30f ? std::sqrt(float(width) / square) / kHeadStep : 0;
        float* __restrict levels = point;
        for (size_t j = 0; j < width; ++j)
            levels[j] = float(int(std::min(15.f, std::max(0.f, head[j] * inverse + 8)))) - 7.5f;
        for (size_t j = 0; j < width; j += 8) {
            for (size_t b = 0; b < 4; ++b) {
                tile[j * 8 + i * 4 + b] = uint8_t(levels[j + b] + 16 * levels[j + 4 + b] + 127.5f);
            }
        }
        float along[4], along_centre[4];
        kernels().multiply_floats(levels, 1, head, 1, width, along, 4);
        kernels().multiply_bytes(levels, 1, centre, 1, width, along_centre, 4);
        gains[i] = inverse > 0 ? square / along[0] : 0;
        biases[i] = 0;
        if (space.metric == Metric::dot) continue;
        biases[i] = (square + (width < space.width() ? kTailShare * std::max(tail, 0.f) : 0)) / 2 +
                    gains[i] * along_centre[0] * centre_scale;
        if (step(bodies[i]) < 0) biases[i] += zero_row_key(space) / 4;
    }
    std::memcpy(tile + width * 8, gains, sizeof gains);
    std::memcpy(tile + width * 8 + sizeof gains, biases, sizeof biases);
}

}  // namespace eigenpack
