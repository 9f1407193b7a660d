#include "encoder.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

constexpr size_t kBatch = 3 * kTile;
// If a residual is scaled further than this from unit length, the levels fit it worse.
constexpr float kMostStretch = 0.03f;

CentreFinder finder_for(const Codec& codec) {
    Buffer<float> centres(codec.cells * codec.width);
    for (size_t cell = 0; cell < codec.cells; ++cell)
        codec.write_centre(cell, &centres[cell * codec.width]);
    return CentreFinder(centres.data(), codec.cells, codec.width, codec.arrays.by_direction);
}

class Worker {
public:
    Worker(const Codec& codec, const CentreFinder& finder, bool snaps)
        : codec_(codec),
          finder_(finder),
          snaps_(snaps),
          width_(codec.width),
          reader_(codec.space),
          points_(kBatch * codec.space.stride()),
          residuals_(kBatch * width_),
          row_(width_),
          values_(codec.book.coded * kTile),
          costs_(2 * kStates * kTile),
          rounded_(kBatch * width_),
          choices_(codec.book.coded * kStates),
          levels_(codec.book.coded * kTile),
          code_(codec.code_bytes + 4) {}

    void encode(const Matrix& rows, size_t first, size_t count, uint32_t* cells, uint8_t* codes,
                float* fits) {
        take_residuals(rows, first, count, cells, fits);
        for (size_t done = 0; done < count; done += kTile) {
            code_tile(&residuals_[done * width_], std::min(kTile, count - done),
                      codes + done * codec_.code_bytes, fits + done * kFits);
        }
    }

private:
    // Returns the length to which a residual is scaled before it is coded.
    float stretch(float length) const {
        if (!snaps_) return 1;
        const View<float>& gains = codec_.arrays.gains;
        const float* above = std::lower_bound(gains.data + 1, gains.data + gains.size - 1, length);
        const float ratio = length / (2 * length > above[0] + above[-1] ? above[0] : above[-1]);
        return std::abs(ratio - 1) <= kMostStretch ? ratio : 1;
    }

    // Finds each row's cell and residual, and scales the residual to the length that `stretch`
    // gives. A residual's length includes its part outside the basis.
    void take_residuals(const Matrix& rows, size_t first, size_t count, uint32_t* cells,
                        float* fits) {
        float squares[kBatch];
        bool zero[kBatch];
        Probe probes[kBatch];
        const size_t stride = codec_.space.stride();
        for (size_t i = 0; i < count; ++i) {
            reader_.read(rows, first + i);
            reader_.check();
            squares[i] =
                float(std::min(reader_.place(&points_[i * stride]), kMaxLength * kMaxLength));
            zero[i] = reader_.length == 0 && codec_.space.metric == Metric::cosine;
        }
        codec_.rotate(points_.data(), count, residuals_.data());
        for (size_t i = 0; i < count; ++i) {
            probes[i] = make_probe(&residuals_[i * width_], width_, &rounded_[i * width_]);
        }
        finder_.find(probes, count, cells);
        for (size_t i = 0; i < count; ++i) {
            float* residual = &residuals_[i * width_];
            // The basis is rounded to 16 bits, so a relative difference under 1e-4 counts as 0.
            const float outside =
                std::max(0.f, squares[i] * (1 - 1e-4f) - squared_length(residual, width_));
            codec_.write_centre(cells[i], row_.data());
            for (size_t j = 0; j < width_; ++j) residual[j] -= row_[j];
            const float length = std::sqrt(squared_length(residual, width_) + outside);
            const float inverse = length > 1e-18f ? stretch(length) / length : 0;
            for (size_t j = 0; j < width_; ++j) residual[j] *= inverse;
            fits[i * kFits + kResidual] = zero[i] ? -1 : length;
        }
    }

    void code_tile(const float* residuals, size_t count, uint8_t* codes, float* fits) {
        const size_t bytes = codec_.code_bytes;
        for (size_t i = 0; i < count; ++i) {
            for (size_t j = 0; j < codec_.book.coded; ++j)
                values_[j * kTile + i] = residuals[i * width_ + j];
        }
        kernels().viterbi(codec_.book, values_.data(), costs_.data(), choices_.data(),
                          levels_.data());
        for (size_t byte = 0; byte < bytes; ++byte) {
            using Column = uint16_t __attribute__((vector_size(2 * kTile)));
            Column column = {}, numbers;
            for (size_t at = 8 * byte; at < std::min(8 * byte + 8, codec_.layout.size()); ++at) {
                const Bit bit = codec_.layout[at];
                std::memcpy(&numbers, &levels_[bit.direction * kTile], sizeof numbers);
                column |= (numbers >> bit.shift & 1) << at % 8;
            }
            for (size_t i = 0; i < count; ++i) codes[i * bytes + byte] = uint8_t(column[i]);
        }
        for (size_t i = 0; i < count; ++i) {
            std::copy_n(codes + i * bytes, bytes, code_.data());
            kernels().decode(codec_.book, code_.data(), row_.data());
            float products[4];
            kernels().multiply_floats(row_.data(), 1, residuals + i * width_, 1, width_, products,
                                      4);
            const float length = std::sqrt(squared_length(row_.data(), width_));
            fits[i * kFits + kLevels] = length;
            fits[i * kFits + kAgreement] =
                length > 0 ? products[0] / length / stretch(fits[i * kFits + kResidual]) : 0;
        }
    }

    const Codec& codec_;
    const CentreFinder& finder_;
    const bool snaps_;
    const size_t width_;
    Reader reader_;
    Buffer<float> points_, residuals_, row_, values_, costs_;
    Buffer<int8_t> rounded_;
    Buffer<uint16_t> choices_, levels_;
    Buffer<uint8_t> code_;
};

}  // namespace

Encoder::Encoder(const Codec& codec_in, bool snaps)
    : codec(codec_in), finder_(finder_for(codec)), snaps_(snaps) {}

void Encoder::encode(const Matrix& rows, size_t threads, uint32_t* cells, uint8_t* codes,
                     float* fits) const {
    require(rows.width == codec.space.width(), "width");
    run_ranges(rows.rows, kBatch, threads, [&] {
        return [&, worker = Worker(codec, finder_, snaps_)](size_t first, size_t count) mutable {
            worker.encode(rows, first, count, cells + first, codes + first * codec.code_bytes,
                          fits + first * kFits);
        };
    });
}

}  // namespace eigenpack
