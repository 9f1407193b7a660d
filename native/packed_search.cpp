#include "packed_search.h"

#include <cstring>

namespace eigenpack {
namespace {

constexpr size_t kBatch = 12;     // queries that share one pass over the basis and the centres
constexpr size_t kStretch = 256;  // rows scanned before the threshold is renewed
constexpr size_t kFewRows = 3;    // a cell with no more selected rows is refined without a scan
constexpr size_t kMaxWaiting = 8192;

// Orders cells by key, to within 2% of their distance from the best: a counting sort on float bits.
void rank_cells(float* keys, size_t count, uint16_t* buckets, uint32_t* order) {
    constexpr int32_t kBuckets = 768, kDropped = 18;
    float lows[8];
    std::fill_n(lows, 8, kInfinity);
    for (size_t i = 0; i + 8 <= count; i += 8) {
        for (size_t j = 0; j < 8; ++j) lows[j] = std::min(lows[j], keys[i + j]);
    }
    for (size_t i = count / 8 * 8; i < count; ++i) lows[0] = std::min(lows[0], keys[i]);
    const float low = *std::min_element(lows, lows + 8);
    const auto coarse = [&](size_t i) {
        const float gap = keys[i] - low;
        uint32_t bits;
        std::memcpy(&bits, &gap, 4);
        return uint16_t(bits >> kDropped);
    };
    int16_t top = 0;
    for (size_t i = 0; i < count; ++i) top = std::max(top, int16_t(buckets[i] = coarse(i)));
    const int16_t floor = int16_t(top - kBuckets + 1);
    for (size_t i = 0; i < count; ++i)
        buckets[i] = std::max<int16_t>(0, int16_t(buckets[i] - floor));
    uint32_t starts[kBuckets] = {};
    for (size_t i = 0; i < count; ++i) ++starts[buckets[i]];
    uint32_t total = 0;
    for (uint32_t& start : starts) total += std::exchange(start, total);
    for (size_t i = 0; i < count; ++i) order[starts[buckets[i]]++] = uint32_t(i);
}

struct Query {
    double length, along_mean;
    float outside;
};

struct Likely {
    float estimate, bound;
    uint32_t position;
};

struct Waiting {
    float bound;
    uint32_t pick, cell, position;
};

class Worker {
public:
    Worker(const Codec& codec, const std::vector<Pick>& picks, Effort effort, const Hidden& hidden,
           size_t batch, Results results)
        : codec_(codec),
          picks_(picks),
          effort_(effort),
          hidden_(hidden),
          results_(results),
          metric_(codec.space.metric),
          width_(codec.width),
          key_stride_(padded(codec.cells, 4)),
          reader_(codec.space),
          best_(results.k),
          points_(batch * codec.space.stride()),
          rotated_(batch * width_),
          spread_(batch * width_),
          keys_(batch * key_stride_),
          weights_(codec.head * 8),
          tables_(codec.head * 32),
          code_(codec.code_bytes + 4),
          buckets_(codec.cells),
          order_(codec.cells) {
        waiting_.reserve(1024);
    }

    void search(const Matrix& matrix, size_t first, size_t count) {
        Query queries[kBatch];
        for (size_t q = 0; q < count; ++q)
            queries[q] = place(matrix, first + q, &points_[q * codec_.space.stride()]);
        codec_.rotate(points_.data(), count, rotated_.data());
        for (size_t q = 0; q < count; ++q) {
            for (size_t j = 0; j < width_; ++j)
                spread_[q * width_ + j] = rotated_[q * width_ + j] * codec_.arrays.spread[j];
        }
        kernels().multiply_bytes(spread_.data(), count, codec_.arrays.centres.data, codec_.cells,
                                 width_, keys_.data(), key_stride_);
        for (size_t q = 0; q < count; ++q) {
            point_ = &rotated_[q * width_];
            query_ = queries[q], number_ = first + q;
            const bool complete = width_ >= codec_.space.width();
            query_.outside =
                complete ? 0 : std::max(0.f, query_.outside - squared_length(point_, width_));
            search_one(&keys_[q * key_stride_]);
            write(first + q);
        }
    }

private:
    Query place(const Matrix& matrix, size_t row, float* point) {
        reader_.read(matrix, row);
        reader_.check();
        if (metric_ != Metric::dot) {
            return {reader_.length, 0,
                    float(std::min(reader_.place(point), kMaxLength * kMaxLength))};
        }
        const double unit = reader_.unit();
        for (size_t j = 0; j < matrix.width; ++j) point[j] = float(reader_.values[j] * unit);
        return {reader_.length, reader_.along_mean(), 0};
    }

    void search_one(float* __restrict keys) {
        const float *squares = codec_.centre_squares.data(),
                    *scales = codec_.arrays.centre_scales.data;
        for (size_t cell = 0; cell < codec_.cells; ++cell)
            keys[cell] = squares[cell] - 2 * keys[cell] * scales[cell];
        rank_cells(keys, codec_.cells, buckets_.data(), order_.data());
        for (size_t bit = 0; bit < weights_.size(); ++bit) {
            weights_[bit] =
                -2 * codec_.arrays.head_weights[bit] * point_[codec_.layout[bit].direction];
        }
        lookup_ = kernels().tabulate(weights_.data(), codec_.head, tables_.data());
        best_.clear();
        double scanned = 0;
        for (size_t rank = 0; rank < codec_.cells && (scanned < effort_.rows || !best_.full());
             ++rank) {
            const uint32_t next = order_[std::min(rank + 1, codec_.cells - 1)];
            for (size_t at = 0; at < width_; at += 64)
                __builtin_prefetch(codec_.centre(next).values + at);
            for (uint32_t pick = 0; pick < picks_.size(); ++pick)
                scanned += search_cell(pick, order_[rank], next);
            if (waiting_.size() > kMaxWaiting) settle();
        }
        settle();
    }

    // Returns the number of selected rows in the cell.
    size_t search_cell(uint32_t pick, uint32_t cell, uint32_t next) {
        const auto [packed, selection, first] = picks_[pick];
        const size_t begin = packed->begin(cell), end = packed->end(cell);
        const size_t count = selection ? selection->counts[cell] : end - begin;
        if (!count) return 0;
        const CellTerms& terms = packed->open(cell);
        const uint16_t* allowed = selection ? selection->positions.data() : nullptr;
        if (count <= kFewRows || std::isinf(effort_.margin)) {
            for (size_t at = begin; at < end; ++at) {
                if (!allowed || allowed[at / kTile] >> at % kTile & 1) refine(pick, cell, at);
            }
            return count;
        }

        const Pair gap = kernels().approach(codec_.centre(cell), point_,
                                            codec_.arrays.head_errors.data, width_, metric_);
        const float base = metric_ == Metric::dot      ? -2 * gap.first
                           : metric_ == Metric::cosine ? gap.first + query_.outside
                                                       : gap.first;
        const float rounding = lookup_.first * lookup_.first * float(codec_.head) / 6;
        const float margin =
            float(effort_.margin) * std::sqrt(4 * gap.second + rounding) * terms.gain_step;
        Scan scan{packed->heads(),
                  tables_.data(),
                  packed->terms(),
                  allowed,
                  codec_.head,
                  begin,
                  begin,
                  0,
                  base + terms.offset,
                  terms.offset_step,
                  lookup_.first * terms.gain_step,
                  lookup_.second * terms.gain_step - margin,
                  0};
        for (; scan.begin < end; scan.begin = scan.end) {
            scan.end = std::min(end, scan.begin / kTile * kTile + kStretch);
            scan.next = scan.end < end ? scan.end : packed->begin(next);
            scan.threshold = best_.threshold();
            const size_t found = kernels().scan(scan, found_);
            // A row that looks like a hit is refined now, which tightens the threshold. One that
            // is only within the margin waits, and the final threshold rules most of those out.
            size_t likely = 0;
            for (size_t i = 0; i < found; ++i) {
                const Candidate& c = found_[i];
                const float root = float(packed->terms()[c.row] >> 8 & 255);
                const Likely row{c.bound + root * root * margin, c.bound, c.row};
                if (row.estimate > best_.threshold()) {
                    waiting_.push_back({c.bound, pick, cell, c.row});
                } else {
                    likely_[likely++] = {row.estimate == row.estimate ? row.estimate : 0, c.bound,
                                         c.row};
                }
            }
            const size_t soon = std::min(likely, results_.k);
            if (soon < likely) {
                std::nth_element(
                    likely_, likely_ + soon, likely_ + likely,
                    [](const Likely& a, const Likely& b) { return a.estimate < b.estimate; });
            }
            for (size_t i = 0; i < soon; ++i) packed->prefetch(likely_[i].position);
            for (size_t i = 0; i < likely; ++i) {
                if (i < soon) {
                    refine(pick, cell, likely_[i].position);
                } else {
                    waiting_.push_back({likely_[i].bound, pick, cell, likely_[i].position});
                }
            }
        }
        return count;
    }

    void settle() {
        size_t kept = 0;
        for (const Waiting& row : waiting_) {
            waiting_[kept] = row;
            kept += !(row.bound > best_.threshold());
        }
        for (size_t i = 0; i < kept; ++i) {
            if (i + 4 < kept)
                picks_[waiting_[i + 4].pick].packed->prefetch(waiting_[i + 4].position);
            const Waiting& row = waiting_[i];
            if (!(row.bound > best_.threshold())) refine(row.pick, row.cell, row.position);
        }
        waiting_.clear();
    }

    void refine(uint32_t pick, size_t cell, size_t position) {
        const PackedRows& packed = *picks_[pick].packed;
        packed.copy_code(position, code_.data());
        const float key =
            codec_.key(code_.data(), cell, packed.gain_at(position), point_, query_.outside, 0);
        if (key > best_.threshold()) return;
        const uint32_t row = picks_[pick].first + packed.row_at(position);
        if (!hidden_.hides(number_, row)) best_.offer(key, row);
    }

    double score(double key) const {
        const double scale = codec_.space.scale;
        if (metric_ == Metric::dot) return query_.along_mean - key / 2 * scale * query_.length;
        if (metric_ == Metric::euclidean) return std::sqrt(key + query_.outside) * scale;
        if (query_.length == 0 || key == 2 / float(scale * scale)) return 0;
        return std::clamp(1 - key * scale * scale / 2, -1.0, 1.0);
    }

    void write(size_t query) {
        require(best_.full(), "fewer rows than k");
        size_t at = query * results_.k;
        for (const auto& [key, row] : best_.sorted())
            results_.rows[at] = row, results_.scores[at++] = score(key);
    }

    const Codec& codec_;
    const std::vector<Pick>& picks_;
    const Effort effort_;
    const Hidden& hidden_;
    const Results results_;
    const Metric metric_;
    const size_t width_, key_stride_;
    Reader reader_;
    Best<float> best_;
    Buffer<float> points_, rotated_, spread_, keys_, weights_;
    Buffer<uint8_t> tables_, code_;
    std::vector<uint16_t> buckets_;
    std::vector<uint32_t> order_;
    std::vector<Waiting> waiting_;
    Candidate found_[kStretch];
    Likely likely_[kStretch];
    const float* point_ = nullptr;
    Query query_{};
    size_t number_ = 0;
    Pair lookup_{};
};

}  // namespace

void search_packed(const Codec& codec, const std::vector<Pick>& picks, const Matrix& queries,
                   Effort effort, const Hidden& hidden, size_t threads, Results results) {
    require(queries.width == codec.space.width() && results.k > 0, "queries");
    for (const auto& [packed, selection, first] : picks) {
        require(&packed->codec == &codec, "packed");
        require(!selection || (selection->counts.size() == codec.cells &&
                               selection->positions.size() == pieces(packed->rows, kTile)),
                "selection");
    }
    const size_t batch = std::clamp<size_t>(pieces(queries.rows, threads), 1, kBatch);
    run_ranges(queries.rows, batch, threads, [&] {
        return [&, worker = Worker(codec, picks, effort, hidden, batch, results)](
                   size_t first, size_t count) mutable { worker.search(queries, first, count); };
    });
}

}  // namespace eigenpack
