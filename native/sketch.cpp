#include "sketch.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

// Returns a row's bias, rounded down. The row's key is bias - query . point. See Query::threshold
// in exact_search.cpp.
double bias_of(const Space& space, const Reader& reader, double square, Buffer<double>& moved) {
    const double area = space.scale * space.scale;
    if (space.metric != Metric::dot) {
        const bool zero = space.metric == Metric::cosine && reader.length == 0;
        return (square / 2 + (zero ? 0.5 / area : 0)) * (1 - 1e-6);
    }
    for (size_t i = 0; i < space.width(); ++i) moved[i] = reader.values[i] - space.mean[i];
    const double bias = -kernels().dot(moved.data(), space.mean.data, space.width()) / area;
    return bias - 1e-6 * std::abs(bias);
}

}  // namespace

void sketch_rows(const Sketcher& sketcher, const Matrix& rows, size_t threads, uint8_t* values,
                 float* terms) {
    const Space& space = sketcher.space;
    const size_t width = sketcher.width(), stride = space.stride();
    require(rows.width == space.width(), "width");
    run_ranges(rows.rows, kPanel, threads, [&] {
        return [&, reader = Reader(space), points = Buffer<float>(kPanel * stride),
                projected = Buffer<float>(kPanel * width), scratch = Buffer<int8_t>(width),
                moved = Buffer<double>(space.width())](size_t first, size_t count) mutable {
            std::fill_n(values + first * width, kPanel * width, uint8_t{128});
            std::fill_n(terms + first * kTerms, kPanel * kTerms, 0.f);
            double squares[kPanel];
            for (size_t i = 0; i < count; ++i) {
                reader.read(rows, first + i);
                reader.check();
                squares[i] = reader.place(&points[i * stride]);
                const double bias = bias_of(space, reader, squares[i], moved);
                const bool bounded = squares[i] < kMaxLength * kMaxLength && std::abs(bias) < 1e30;
                term(terms, first + i, kBias) = bounded ? float(bias) : -kInfinity;
                if (!bounded) squares[i] = 0;
            }
            const float* coordinates = sketcher.project(points.data(), count, projected.data());
            for (size_t i = 0; i < count; ++i, coordinates += width) {
                const float error =
                    store_row(coordinates, width, first + i, scratch.data(), values, terms);
                const float inside = squared_length(coordinates, width);
                term(terms, first + i, kSlack) =
                    std::max(error, (std::sqrt(inside) + error) / kSlackRatio) +
                    float(2 * sketcher.rounding() * std::sqrt(squares[i]));
                term(terms, first + i, kTail) = sketcher.tail(squares[i], inside);
            }
        };
    });
}

}  // namespace eigenpack
