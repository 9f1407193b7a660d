// These functions turn a query into a centred and scaled point, and a key back into a score.
#pragma once

#include "space.h"

namespace eigenpack {

struct Query {
    double length, along_mean;
    float outside;      // This is the part of its squared length that the keys leave out.
    float half_square;  // Added to a key for a cell or a head, this gives half a squared distance.
};

// Writes the query as a centred and scaled point or, under dot, as a unit vector. `outside` starts
// as the point's whole squared length, or as 0 under dot.
inline Query place_query(const Space& space, Reader& reader, const Matrix& matrix, size_t row,
                         float* point) {
    reader.read(matrix, row);
    reader.check();
    if (space.metric != Metric::dot) {
        const float square = float(std::min(reader.place(point), kMaxLength * kMaxLength));
        return {reader.length, 0, square, square / 2};
    }
    const double unit = reader.unit();
    for (size_t j = 0; j < matrix.width; ++j) point[j] = float(reader.values[j] * unit);
    return {reader.length, reader.along_mean(), 0, 0};
}

// Returns the key that a row of zeros has under cosine.
inline float zero_row_key(const Space& space) { return 2 / float(space.scale * space.scale); }

// Converts the squared distance to a stored row into the squared distance to that row at unit
// length, as cosine needs. `excess` is |row|^2 - 1, and `shortfall` is 1 - |query|^2. With s the
// row's length, |q - x/s|^2 = (|q - x|^2 - (s - 1)(s - |q|^2)) / s. Unlike a plain dot product,
// this keeps its precision when all rows point nearly the same way.
inline float unit_key(float square, float excess, float shortfall, float area) {
    const float length = std::sqrt(std::max(1 + excess, 1e-12f)), over = excess / (length + 1);
    return (square - over * (over + shortfall) / area) / length;
}

inline double score_of(const Space& space, const Query& query, double key) {
    const double scale = space.scale;
    if (space.metric == Metric::dot) return query.along_mean - key / 2 * scale * query.length;
    if (space.metric == Metric::euclidean) return std::sqrt(key + query.outside) * scale;
    if (query.length == 0 || key == zero_row_key(space)) return 0;
    return std::clamp(1 - key * scale * scale / 2, -1.0, 1.0);
}

}  // namespace eigenpack
