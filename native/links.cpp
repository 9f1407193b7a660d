#include "links.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

constexpr size_t kRowsATask = 64;
constexpr size_t kAhead = 4;  // This many bodies are prefetched while one is decoded.

class Chooser {
public:
    Chooser(const FastRows& run, View<bool> stand_ins, size_t most)
        : run_(run),
          stand_ins_(stand_ins),
          stride_(run.codec.stride),
          points_((most + 1) * stride_),
          chosen_points_((most + 1) * stride_),
          toward_mean_(stride_),
          biases_(most + 1),
          products_(most + 5) {
        const Space& space = run.codec.space;
        for (size_t j = 0; j < space.width(); ++j)
            toward_mean_[j] = float(-space.mean[j] / space.scale);
    }

    void choose(size_t row, const int32_t* candidates, size_t count, bool fill, size_t degree,
                int32_t* out) {
        rows_.clear();
        for (const int32_t* each = candidates; each < candidates + count; ++each) {
            if (*each >= 0 && size_t(*each) != row && !is_listed(*each)) rows_.push_back(*each);
        }
        std::fill_n(out, degree, -1);
        if (fill && rows_.size() <= degree) return void(std::copy(rows_.begin(), rows_.end(), out));

        rank(row);
        chosen_.clear(), passed_.clear();
        for (size_t i = 0; i < order_.size() && chosen_.size() < degree; ++i) {
            const uint32_t at = uint32_t(order_[i]);
            if (is_reached(at, key_of(order_[i]))) {
                passed_.push_back(at);
                continue;
            }
            std::copy_n(&points_[at * stride_], stride_, &chosen_points_[chosen_.size() * stride_]);
            chosen_.push_back(at);
        }
        if (fill) chosen_.insert(chosen_.end(), passed_.begin(), passed_.end());
        for (size_t i = 0; i < std::min(degree, chosen_.size()); ++i) out[i] = rows_[chosen_[i]];
    }

private:
    // The loop does not end early, so that it can be vectorised.
    bool is_listed(int32_t row) const {
        int matches = 0;
        for (const int32_t each : rows_) matches += each == row;
        return matches;
    }

    // Decodes a row into place `at`, and computes its bias. Two rows are compared by the sum of
    // their biases minus their dot product. That is half their squared distance. Under dot, it is
    // minus the dot product of the uncentred rows, up to a scale and a constant.
    void decode(size_t row, size_t at) {
        require(row < run_.labels.size, "links");
        const int8_t* __restrict body = run_.body(row);
        const Centre centre = run_.codec.anchor(run_.labels[row]);
        float* __restrict point = &points_[at * stride_];
        kernels().restore(body, std::abs(run_.codec.step(body)), centre, stride_, point);
        const bool dot = run_.codec.space.metric == Metric::dot;
        float sums[4];
        kernels().multiply_floats(point, 1, dot ? toward_mean_.data() : point, 1, stride_, sums, 4);
        biases_[at] = dot ? sums[0] : sums[0] / 2;
    }

    void rank(size_t row) {
        const size_t count = rows_.size();
        for (size_t i = 0; i < count + kAhead; ++i) {
            if (i < count) {
                require(size_t(rows_[i]) < run_.labels.size, "links");
                fetch(run_.body(rows_[i]), run_.codec.body_bytes);
                __builtin_prefetch(&run_.labels[rows_[i]]);
            }
            if (i >= kAhead) decode(rows_[i - kAhead], i - kAhead);
        }
        decode(row, count);
        kernels().multiply_floats(&points_[count * stride_], 1, points_.data(), count, stride_,
                                  products_.data(), 0);
        order_.clear();
        for (size_t i = 0; i < count; ++i)
            order_.push_back(entry_of(biases_[count] + biases_[i] - products_[i], uint32_t(i)));
        std::sort(order_.begin(), order_.end());
    }

    bool is_reached(size_t at, float apart) {
        for (size_t first = 0; first < chosen_.size(); first += 4) {
            const size_t count = std::min<size_t>(4, chosen_.size() - first);
            kernels().multiply_floats(&points_[at * stride_], 1, &chosen_points_[first * stride_],
                                      count, stride_, products_.data(), 0);
            for (size_t i = 0; i < count; ++i) {
                const uint32_t by = chosen_[first + i];
                if (stand_ins_.size && stand_ins_[rows_[by]]) continue;
                if (biases_[at] + biases_[by] - products_[i] < apart) return true;
            }
        }
        return false;
    }

    const FastRows& run_;
    const View<bool> stand_ins_;
    const size_t stride_;
    Buffer<float> points_, chosen_points_, toward_mean_;
    std::vector<float> biases_, products_;
    std::vector<int32_t> rows_;
    std::vector<int64_t> order_;
    std::vector<uint32_t> chosen_, passed_;  // These are positions in rows_.
};

}  // namespace

void choose_links(const FastRows& run, View<int64_t> rows, View<int32_t> candidates,
                  View<bool> stand_ins, bool fill, size_t degree, size_t threads, int32_t* links) {
    require(rows.size && candidates.size % rows.size == 0, "candidates");
    require(!stand_ins.size || stand_ins.size == run.labels.size, "stand-ins");
    const size_t each = candidates.size / rows.size;
    run_ranges(rows.size, kRowsATask, threads, [&] {
        return [&, chooser = Chooser(run, stand_ins, each)](size_t first, size_t count) mutable {
            for (size_t i = first; i < first + count; ++i)
                chooser.choose(rows[i], candidates.data + i * each, each, fill, degree,
                               links + i * degree);
        };
    });
}

}  // namespace eigenpack
