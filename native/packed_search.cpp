#include "packed_search.h"

#include <cstring>

namespace eigenpack {
namespace {

constexpr size_t kBatch = 12;     // queries that share one pass over the basis and the centres
constexpr size_t kStretch = 256;  // rows scanned before the threshold is renewed
constexpr size_t kFewRows = 3;    // a cell with no more selected rows is refined without a scan
constexpr size_t kMaxWaiting = 8192;

// Orders some cells by key, to within a 64th of the keys' range: a counting sort.
void order_cells(const float* keys, const uint32_t* cells, size_t count, uint32_t* order) {
    constexpr size_t kBuckets = 64;
    float low = kInfinity, high = -kInfinity;
    for (size_t i = 0; i < count; ++i)
        low = std::min(low, keys[cells[i]]), high = std::max(high, keys[cells[i]]);
    const float scale = kBuckets / (high - low);
    const auto bucket = [&](size_t i) {
        const float place = (keys[cells[i]] - low) * scale;
        return place < kBuckets - 1 ? size_t(place) : kBuckets - 1;
    };
    uint32_t starts[kBuckets + 1] = {};
    for (size_t i = 0; i < count; ++i) ++starts[bucket(i) + 1];
    std::partial_sum(starts, starts + kBuckets, starts);
    for (size_t i = 0; i < count; ++i) order[starts[bucket(i)]++] = cells[i];
}

struct Likely {
    float estimate, bound;
    uint32_t position;
};

struct Waiting {
    float bound;
    uint32_t pick, cell, position;
};

struct Plan {
    const PackedSearch& search;
    const Matrix& queries;
    Reach reach;
    double margin;
    const Hidden& hidden;
    Results results;
};

// A thread keeps this between calls, since allocating it would take as long as a query.
struct Scratch {
    Buffer<float> points, rotated, keys, weights;
    Buffer<int8_t> rounded;
    Buffer<uint8_t> tables, code;
    std::vector<uint32_t> cells, order;
    std::vector<Waiting> waiting;
};

class Worker {
public:
    Worker(const Plan& plan, size_t batch, Scratch& scratch)
        : plan_(plan),
          codec_(plan.search.codec),
          picks_(plan.search.picks),
          s_(scratch),
          metric_(codec_.space.metric),
          width_(codec_.width),
          key_stride_(padded(codec_.cells, kPanel)),
          reader_(codec_.space),
          best_(plan.results.k) {
        s_.points.assign(batch * codec_.space.stride(), 0);
        hold(s_.rotated, batch * width_), hold(s_.rounded, batch * width_);
        hold(s_.keys, batch * key_stride_), hold(s_.weights, codec_.head * 8);
        hold(s_.tables, codec_.head * 32), hold(s_.code, codec_.code_bytes + 4);
        hold(s_.cells, codec_.cells), hold(s_.order, codec_.cells);
        s_.waiting.clear();
    }

    void search(size_t first, size_t count) {
        Query queries[kBatch];
        Probe probes[kBatch];
        for (size_t q = 0; q < count; ++q) {
            queries[q] = place_query(codec_.space, reader_, plan_.queries, first + q,
                                     &s_.points[q * codec_.space.stride()]);
        }
        codec_.rotate(s_.points.data(), count, s_.rotated.data());
        for (size_t q = 0; q < count; ++q)
            probes[q] = make_probe(&s_.rotated[q * width_], width_, &s_.rounded[q * width_]);
        codec_.centres().multiply(probes, count, s_.keys.data(), key_stride_);
        for (size_t q = 0; q < count; ++q) {
            point_ = &s_.rotated[q * width_];
            query_ = queries[q], number_ = first + q;
            const bool complete = width_ >= codec_.space.width();
            query_.outside =
                complete ? 0 : std::max(0.f, query_.outside - squared_length(point_, width_));
            search_one(&s_.keys[q * key_stride_]);
            write(first + q);
        }
    }

private:
    void search_one(float* __restrict keys) {
        const float* leans = plan_.search.leans.data();
        for (size_t cell = 0; cell < codec_.cells; ++cell) keys[cell] += leans[cell];
        for (size_t bit = 0; bit < codec_.head * 8; ++bit) {
            s_.weights[bit] =
                -2 * codec_.arrays.head_weights[bit] * point_[codec_.layout[bit].direction];
        }
        lookup_ = kernels().tabulate(s_.weights.data(), codec_.head, s_.tables.data());
        const double fewest = double(plan_.results.k);
        search_up_to(
            keys, cells_to_open(keys, codec_.cells, plan_.search.sizes, plan_.reach, fewest).last);
        if (!best_.full()) search_up_to(keys, kInfinity);  // too many rows were hidden
    }

    void search_up_to(const float* keys, float last) {
        const Buffer<float>& sizes = plan_.search.sizes.selected;
        const size_t count =
            kernels().list_up_to(keys, sizes.data(), sizes.size(), last, s_.cells.data());
        order_cells(keys, s_.cells.data(), count, s_.order.data());
        best_.clear();
        for (size_t rank = 0; rank < count; ++rank) {
            const uint32_t next = s_.order[std::min(rank + 1, count - 1)];
            for (size_t at = 0; at < width_; at += 64)
                __builtin_prefetch(codec_.centre(next).values + at);
            for (uint32_t pick = 0; pick < picks_.size(); ++pick)
                search_cell(pick, s_.order[rank], next);
            if (s_.waiting.size() > kMaxWaiting) settle();
        }
        settle();
    }

    void search_cell(uint32_t pick, uint32_t cell, uint32_t next) {
        const auto [packed, selection, first] = picks_[pick];
        const size_t begin = packed->begin(cell), end = packed->end(cell);
        const size_t count = selection ? selection->counts[cell] : end - begin;
        if (!count) return;
        const CellTerms& terms = packed->open(cell);
        const uint16_t* allowed = selection ? selection->positions.data() : nullptr;
        if (count <= kFewRows || std::isinf(plan_.margin)) {
            for (size_t at = begin; at < end; ++at) {
                if (!allowed || allowed[at / kTile] >> at % kTile & 1) refine(pick, cell, at);
            }
            return;
        }

        const Pair gap = kernels().approach(codec_.centre(cell), point_,
                                            codec_.arrays.head_errors.data, width_, metric_);
        const float base = metric_ == Metric::dot      ? -2 * gap.first
                           : metric_ == Metric::cosine ? gap.first + query_.outside
                                                       : gap.first;
        const float rounding = lookup_.first * lookup_.first * float(codec_.head) / 6;
        const float margin =
            float(plan_.margin) * std::sqrt(4 * gap.second + rounding) * terms.gain_step;
        Scan scan{packed->heads(),
                  s_.tables.data(),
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
                    s_.waiting.push_back({c.bound, pick, cell, c.row});
                } else {
                    likely_[likely++] = {row.estimate == row.estimate ? row.estimate : 0, c.bound,
                                         c.row};
                }
            }
            const size_t soon = std::min(likely, plan_.results.k);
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
                    s_.waiting.push_back({likely_[i].bound, pick, cell, likely_[i].position});
                }
            }
        }
    }

    void settle() {
        size_t kept = 0;
        for (const Waiting& row : s_.waiting) {
            s_.waiting[kept] = row;
            kept += !(row.bound > best_.threshold());
        }
        for (size_t i = 0; i < kept; ++i) {
            if (i + 4 < kept)
                picks_[s_.waiting[i + 4].pick].packed->prefetch(s_.waiting[i + 4].position);
            const Waiting& row = s_.waiting[i];
            if (!(row.bound > best_.threshold())) refine(row.pick, row.cell, row.position);
        }
        s_.waiting.clear();
    }

    void refine(uint32_t pick, size_t cell, size_t position) {
        const PackedRows& packed = *picks_[pick].packed;
        packed.copy_code(position, s_.code.data());
        const float key =
            codec_.key(s_.code.data(), cell, packed.gain_at(position), point_, query_.outside, 0);
        if (key > best_.threshold()) return;
        const uint32_t row = picks_[pick].first + packed.row_at(position);
        if (!plan_.hidden.hides(number_, row)) best_.offer(key, row);
    }

    void write(size_t query) {
        require(best_.full(), "fewer rows than k");
        size_t at = query * plan_.results.k;
        for (const auto& [key, row] : best_.sorted())
            plan_.results.rows[at] = row,
            plan_.results.scores[at++] = score_of(codec_.space, query_, key);
    }

    const Plan& plan_;
    const Codec& codec_;
    const std::vector<Pick>& picks_;
    Scratch& s_;
    const Metric metric_;
    const size_t width_, key_stride_;
    Reader reader_;
    Best<float> best_;
    Candidate found_[kStretch];
    Likely likely_[kStretch];
    const float* point_ = nullptr;
    Query query_{};
    size_t number_ = 0;
    Pair lookup_{};
};

}  // namespace

PackedSearch::PackedSearch(const Codec& codec_in, const std::vector<Pick>& picks_in,
                           View<float> leans_in)
    : codec(codec_in), picks(picks_in), leans(codec.cells), sizes(codec.cells) {
    require(!leans_in.size || leans_in.size == codec.cells, "leans");
    std::copy_n(leans_in.data, leans_in.size, leans.begin());
    for (const auto& [packed, selection, first] : picks) {
        require(&packed->codec == &codec, "packed");
        require(!selection || (selection->counts.size() == codec.cells &&
                               selection->positions.size() == pieces(packed->rows, kTile)),
                "selection");
        for (size_t cell = 0; cell < codec.cells; ++cell) {
            const size_t stored = packed->end(cell) - packed->begin(cell);
            sizes.add(cell, stored, selection ? selection->counts[cell] : stored);
        }
    }
}

void PackedSearch::search(const Matrix& queries, Reach reach, double margin, const Hidden& hidden,
                          size_t threads, Results results) const {
    require(queries.width == codec.space.width() && results.k > 0, "queries");
    const Plan plan{*this, queries, reach, margin, hidden, results};
    const size_t batch = std::clamp<size_t>(pieces(queries.rows, threads), 1, kBatch);
    run_ranges(queries.rows, batch, threads, [&] {
        static thread_local Scratch scratch;
        return [worker = Worker(plan, batch, scratch)](size_t first, size_t count) mutable {
            worker.search(first, count);
        };
    });
}

}  // namespace eigenpack
