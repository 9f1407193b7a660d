#include "packed_search.h"

#include "thread_pool.h"
#include "waves.h"

namespace eigenpack {
namespace {

// This many queries share one pass over the basis and the centres.
constexpr size_t kTogether = 12;
constexpr size_t kMostQueries = 128;  // A block has at most this many queries.
constexpr size_t kStretch = 256;      // The threshold is updated after this many rows are scanned.
// If a cell has at most this many selected rows, they are decoded and scored without a scan.
constexpr size_t kFewRows = 3;
constexpr size_t kMaxWaiting = 1024;
constexpr uint32_t kNoCell = ~0u;
// More waves would leave fewer rows to decode, but would read the heads more often.
constexpr size_t kWaves = 6;
constexpr Waves<kWaves>::Ends kWaveEnds = {0, 0.2f, 0.4f, 0.6f, 0.8f};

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
    size_t depth;
    Reach reach;
    double margin;
    const Hidden& hidden;
    Results results;
};

// This is the state of one query during its search.
struct Asked {
    Query query;
    size_t number;
    const float* point;
    const uint8_t* tables;
    Pair lookup;
    Best<float> best{0};
    std::vector<Waiting> waiting;
};

struct Scratch {
    Buffer<float> points, rotated, keys, weights;
    Buffer<int8_t> rounded;
    Buffer<uint8_t> tables, code;
    std::vector<Asked> asked;
    Waves<kWaves> waves;
};

class Worker {
public:
    Worker(const Plan& plan, size_t block)
        : plan_(plan),
          codec_(plan.search.codec),
          picks_(plan.search.picks),
          s_(*scratch_),
          metric_(codec_.space.metric),
          width_(codec_.width),
          key_stride_(padded(codec_.cells, kPanel)),
          reader_(codec_.space) {
        const size_t together = std::min(block, kTogether);
        s_.points.assign(together * codec_.space.stride(), 0);
        hold(s_.rotated, block * width_), hold(s_.rounded, together * width_);
        hold(s_.keys, together * key_stride_), hold(s_.weights, codec_.head * 8);
        hold(s_.tables, block * codec_.head * 32), hold(s_.code, codec_.code_bytes + 4);
        hold(s_.asked, block);
    }

    void search(size_t first, size_t count) {
        s_.waves.clear();
        for (size_t q = 0; q < count; q += kTogether) {
            place(first, q, std::min(kTogether, count - q));
            open(q, std::min(kTogether, count - q), plan_.reach);
        }
        visit(count);
        for (size_t q = 0; q < count; ++q) {
            settle(s_.asked[q]);
            if (!s_.asked[q].best.full()) {  // Too many rows were hidden.
                s_.waves.clear();
                open(q, 1, kEveryCell);
                visit(1);
                settle(s_.asked[q]);
            }
            write(s_.asked[q]);
        }
    }

    void inspect(size_t first, size_t count, const int64_t* rows, size_t each, Inspected* out) {
        place(first, 0, count);
        for (size_t at = first * each; at < (first + count) * each; ++at)
            out[at] = inspect_row(s_.asked[at / each - first], size_t(rows[at]));
    }

private:
    // Rotates some of the block's queries into the basis, and builds their look-up tables.
    void place(size_t block, size_t first, size_t count) {
        for (size_t i = 0; i < count; ++i) {
            Asked& asked = s_.asked[first + i];
            asked.number = block + first + i;
            asked.query = place_query(codec_.space, reader_, plan_.queries, asked.number,
                                      &s_.points[i * codec_.space.stride()]);
        }
        codec_.rotate(s_.points.data(), count, &s_.rotated[first * width_]);
        for (size_t q = first; q < first + count; ++q) {
            Asked& asked = s_.asked[q];
            const float* point = asked.point = &s_.rotated[q * width_];
            float& outside = asked.query.outside;
            const bool complete = width_ >= codec_.space.width();
            outside = complete ? 0 : std::max(0.f, outside - squared_length(point, width_));
            for (size_t bit = 0; bit < codec_.head * 8; ++bit) {
                s_.weights[bit] =
                    -2 * codec_.arrays.head_weights[bit] * point[codec_.layout[bit].direction];
            }
            uint8_t* tables = s_.tables.data() + q * codec_.head * 32;
            asked.tables = tables;
            asked.lookup = kernels().tabulate(s_.weights.data(), codec_.head, tables);
        }
    }

    // Clears those queries' results, and chooses the cells that each will scan.
    void open(size_t first, size_t count, Reach reach) {
        Probe probes[kTogether];
        for (size_t i = 0; i < count; ++i)
            probes[i] =
                make_probe(s_.asked[first + i].point, codec_.ranked, &s_.rounded[i * width_]);
        codec_.centres().multiply(probes, count, s_.keys.data(), key_stride_);
        const CellSizes& sizes = plan_.search.sizes;
        const float* leans = plan_.search.leans.data();
        for (size_t i = 0; i < count; ++i) {
            s_.asked[first + i].best.restart(plan_.depth);
            s_.asked[first + i].waiting.clear();
            float* __restrict keys = &s_.keys[i * key_stride_];
            for (size_t cell = 0; cell < codec_.cells; ++cell) keys[cell] += leans[cell];
            const Asked& asked = s_.asked[first + i];
            const auto range_for = [&](Reach own) {
                return cells_to_open(keys, codec_.cells, sizes, own, double(plan_.depth),
                                     asked.query, metric_);
            };
            KeyRange range = range_for(reach);
            if (const View<int64_t> excluded = plan_.hidden.excluded.of(asked.number);
                excluded.size) {
                const auto cell = [this](int64_t row) { return cell_of(row); };
                range =
                    range_for(reach * exclusion_stretch(excluded, cell, keys, range, plan_.depth));
            }
            s_.waves.add(first + i, keys, sizes, range, kWaveEnds);
        }
    }

    int64_t cell_of(int64_t row) const {
        for (const Pick& pick : picks_) {
            const size_t own = size_t(row - pick.first);
            if (own < pick.packed->rows) return int64_t(pick.packed->cell_of(own));
        }
        return -1;
    }

    void visit(size_t queries) {
        s_.waves.for_cells(queries, codec_.cells, [&](auto first, auto end, uint32_t following) {
            fetch(codec_.centre(following).values, width_);
            for (const Visit* each = first; each < end; ++each) {
                Asked& asked = s_.asked[each->query];
                for (uint32_t pick = 0; pick < picks_.size(); ++pick)
                    search_cell(asked, pick, each->cell, each == first ? following : kNoCell);
                if (asked.waiting.size() > kMaxWaiting) settle(asked);
            }
        });
    }

    // Returns a scan from the start of a cell, whose bounds are the heads' estimates. Also returns
    // the standard error of those estimates, in units of a row's gain.
    std::pair<Scan, float> scan_of(const Asked& asked, const PackedRows& packed,
                                   size_t cell) const {
        const CellTerms& terms = packed.open(cell);
        const Pair gap = kernels().approach(codec_.centre(cell), asked.point,
                                            codec_.arrays.head_errors.data, width_, metric_);
        const float base = metric_ == Metric::dot      ? -2 * gap.first
                           : metric_ == Metric::cosine ? gap.first + asked.query.outside
                                                       : gap.first;
        const float rounding = asked.lookup.first * asked.lookup.first * float(codec_.head) / 6;
        Scan scan{};
        scan.heads = packed.heads(), scan.tables = asked.tables, scan.terms = packed.terms();
        scan.head = codec_.head, scan.begin = scan.end = packed.begin(cell), scan.next = kNoNext;
        scan.base = base + terms.offset, scan.offset_step = terms.offset_step;
        scan.slope = asked.lookup.first * terms.gain_step;
        scan.intercept = asked.lookup.second * terms.gain_step, scan.threshold = kInfinity;
        return {scan, std::sqrt(4 * gap.second + rounding) * terms.gain_step};
    }

    Inspected inspect_row(const Asked& asked, size_t row) {
        const PackedRows& packed = *picks_[0].packed;
        const auto [cell, position] = packed.place_of(row);
        auto [scan, error] = scan_of(asked, packed, cell);
        scan.begin = position, scan.end = position + 1;
        const float estimate = kernels().scan(scan, found_) ? found_[0].bound : kInfinity;
        const float root = float(packed.terms()[position] >> 8 & 255);
        return {key_at(asked, packed, cell, position), estimate, root * root * error};
    }

    float key_at(const Asked& asked, const PackedRows& packed, size_t cell, size_t position) {
        packed.copy_code(position, s_.code.data());
        return codec_.key(s_.code.data(), cell, packed.gain_at(position), asked.point,
                          asked.query.outside, 0);
    }

    void search_cell(Asked& asked, uint32_t pick, uint32_t cell, uint32_t next) {
        const auto [packed, selection, first] = picks_[pick];
        const size_t begin = packed->begin(cell), end = packed->end(cell);
        const size_t count = selection ? selection->counts[cell] : end - begin;
        if (!count) return;
        packed->open(cell);
        const uint16_t* allowed = selection ? selection->positions.data() : nullptr;
        if (count <= kFewRows || std::isinf(plan_.margin)) {
            for (size_t at = begin; at < end; ++at) {
                if (!allowed || allowed[at / kTile] >> at % kTile & 1)
                    refine(asked, pick, cell, at);
            }
            return;
        }

        auto [scan, error] = scan_of(asked, *packed, cell);
        const float margin = float(plan_.margin) * error;
        scan.allowed = allowed, scan.intercept -= margin;
        for (; scan.begin < end; scan.begin = scan.end) {
            scan.end = std::min(end, scan.begin / kTile * kTile + kStretch);
            scan.next = next == kNoCell ? kNoNext : scan.end < end ? scan.end : packed->begin(next);
            scan.threshold = asked.best.threshold();
            const size_t found = kernels().scan(scan, found_);
            // A row that looks like a hit is refined now, which tightens the threshold. One that
            // is only within the margin waits, and the final threshold rules most of those out.
            size_t likely = 0;
            for (size_t i = 0; i < found; ++i) {
                const Candidate& c = found_[i];
                const float root = float(packed->terms()[c.row] >> 8 & 255);
                const Likely row{c.bound + root * root * margin, c.bound, c.row};
                if (row.estimate > asked.best.threshold()) {
                    asked.waiting.push_back({c.bound, pick, cell, c.row});
                } else {
                    likely_[likely++] = {row.estimate == row.estimate ? row.estimate : 0, c.bound,
                                         c.row};
                }
            }
            const size_t soon = std::min(likely, plan_.depth);
            if (soon < likely) {
                std::nth_element(
                    likely_, likely_ + soon, likely_ + likely,
                    [](const Likely& a, const Likely& b) { return a.estimate < b.estimate; });
            }
            for (size_t i = 0; i < soon; ++i) packed->prefetch(likely_[i].position);
            for (size_t i = 0; i < likely; ++i) {
                if (i < soon) {
                    refine(asked, pick, cell, likely_[i].position);
                } else {
                    asked.waiting.push_back({likely_[i].bound, pick, cell, likely_[i].position});
                }
            }
        }
    }

    void settle(Asked& asked) {
        size_t kept = 0;
        for (const Waiting& row : asked.waiting) {
            asked.waiting[kept] = row;
            kept += !(row.bound > asked.best.threshold());
        }
        for (size_t i = 0; i < kept; ++i) {
            if (i + 4 < kept)
                picks_[asked.waiting[i + 4].pick].packed->prefetch(asked.waiting[i + 4].position);
            const Waiting& row = asked.waiting[i];
            if (!(row.bound > asked.best.threshold()))
                refine(asked, row.pick, row.cell, row.position);
        }
        asked.waiting.clear();
    }

    void refine(Asked& asked, uint32_t pick, size_t cell, size_t position) {
        const PackedRows& packed = *picks_[pick].packed;
        const auto row = [&] { return picks_[pick].first + packed.row_at(position); };
        if (plan_.hidden.any() && plan_.hidden.hides(asked.number, row())) return;
        const float key = key_at(asked, packed, cell, position);
        if (!(key > asked.best.threshold())) asked.best.offer(key, row());
    }

    void write(Asked& asked) {
        const auto& hits = asked.best.sorted();
        const size_t k = plan_.results.k, out = asked.number * k;
        require(hits.size() >= k || plan_.hidden.excluded.starts.size, "fewer rows than k");
        plan_.results.pad(asked.number, hits.size());
        for (size_t i = 0; i < std::min(k, hits.size()); ++i) {
            plan_.results.rows[out + i] = hits[i].second;
            plan_.results.scores[out + i] = score_of(codec_.space, asked.query, hits[i].first);
        }
    }

    const Plan& plan_;
    const Codec& codec_;
    const std::vector<Pick>& picks_;
    Reused<Scratch> scratch_;
    Scratch& s_;
    const Metric metric_;
    const size_t width_, key_stride_;
    Reader reader_;
    Candidate found_[kStretch];
    Likely likely_[kStretch];
};

}  // namespace

PackedSearch::PackedSearch(const Codec& codec_in, const std::vector<Pick>& picks_in,
                           View<float> leans_in, const CellList& far_cells)
    : codec(codec_in), picks(picks_in), leans(codec.cells), sizes(codec.cells, far_cells) {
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

void PackedSearch::search(const Matrix& queries, const Settings& settings, const Hidden& hidden,
                          size_t threads, Results results) const {
    require(queries.width == codec.space.width() && results.k > 0, "queries");
    const Reach reach = settings.reach;
    const size_t depth = std::max(results.k, std::min(settings.depth, size_t(sizes.all_selected)));
    const Plan plan{*this, queries, depth, reach, settings.care, hidden, results};
    const double opened = std::min(1.0, reach.rows / sizes.all_selected) * double(codec.cells);
    const size_t each = 4 * codec.width + 32 * codec.head + 8 * depth +
                        kMaxWaiting * sizeof(Waiting) + size_t(2 * sizeof(Visit) * opened);
    threads = threads_for(queries.rows, threads);
    const size_t block = block_size(queries.rows, threads, each, kMostQueries);
    run_ranges(queries.rows, block, threads, [&] {
        return [worker = Worker(plan, block)](size_t first, size_t count) mutable {
            worker.search(first, count);
        };
    });
}

void PackedSearch::inspect(const Matrix& queries, const int64_t* rows, size_t each, size_t threads,
                           Inspected* out) const {
    require(queries.width == codec.space.width() && picks.size() == 1, "queries");
    const Hidden none;
    const Plan plan{*this, queries, 0, kEveryCell, 0, none, {}};
    run_ranges(queries.rows, kTogether, threads, [&] {
        return [&, worker = Worker(plan, kTogether)](size_t first, size_t count) mutable {
            worker.inspect(first, count, rows, each, out);
        };
    });
}

}  // namespace eigenpack
