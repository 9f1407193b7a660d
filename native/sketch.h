// Sketches: a byte for each of a row's leading coordinates, and what makes a sure bound of them.
//
// For points q and z, with a their coordinates in an orthonormal basis and t the length of the
// rest, q . z <= a_q . a_z + t_q t_z. Rounding a to bytes, and float32 arithmetic, add the slack.
#pragma once

#include "panels.h"

namespace eigenpack {

struct Sketcher {
    Space space;
    View<float> basis;  // (width, space.stride()); empty to keep the coordinates as they are

    size_t width() const { return basis.size ? basis.size / space.stride() : space.stride(); }
    void check() const { require(basis.size % (kGroup * space.stride()) == 0, "sketch basis"); }

    // Twice the worst float32 error of a point's coordinates, for each unit of its length.
    double rounding() const {
        const double steps = basis.size ? std::sqrt(double(width())) * (space.stride() / 4 + 8) : 8;
        return (steps + double(width()) / 4) * 1.2e-7;
    }

    // Returns the points themselves where there is no basis.
    const float* project(const float* points, size_t count, float* out) const {
        if (!basis.size) return points;
        kernels().multiply_floats(points, count, basis.data, width(), space.stride(), out, width());
        return out;
    }

    // At least the length of the part of a point that its coordinates leave out.
    float tail(double square, double inside) const {
        return basis.size
                   ? float(std::sqrt(std::max(0.0, square - inside) + 2 * rounding() * square))
                   : 0;
    }
};

// A row's slack is the greater of its rounding error and its length over this ratio, so that one
// number covers both its own rounding and the query's.
constexpr float kSlackRatio = 128;

void sketch_rows(const Sketcher& sketcher, const Matrix& rows, size_t threads, uint8_t* values,
                 float* terms);

}  // namespace eigenpack
