#include "exact_search.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

constexpr size_t kBatch = 240;  // This many queries share one pass over the sketch.
// One call of the kernel takes this many queries and this many rows.
constexpr size_t kProbes = 12, kStretch = 4 * kPanel;
constexpr size_t kMaxWaiting = 2048;

// Returns the squared distance or the negated similarity, so that a lower key is better.
double rank_key(Metric metric, const double* query, double query_length, const double* row,
                size_t width) {
    if (metric == Metric::euclidean) return kernels().squared_distance(query, row, width);
    const double product = kernels().dot(query, row, width);
    if (metric == Metric::dot) return -product;
    const double lengths = query_length * std::sqrt(kernels().dot(row, row, width));
    return lengths > 0 ? -product / lengths : 0;
}

double score_of(Metric metric, double key) {
    if (metric == Metric::euclidean) return std::sqrt(key);
    return metric == Metric::cosine ? std::clamp(0 - key, -1.0, 1.0) : 0 - key;
}

struct Query {
    Buffer<double> values;
    double length;
    Best<double> best;
    std::vector<Candidate> waiting;
    double slope, intercept, doubt;
    View<int64_t> excluded;

    // Returns the k-th best key in the sketch's units, rounded up. The sketch bounds the value bias
    // - query . point, which equals slope * key + intercept.
    float threshold() const {
        const double part = slope * best.threshold(), value = part + intercept;
        const double above =
            value + 1e-6 * std::abs(value) + 1e-11 * (std::abs(part) + doubt) + 1e-25;
        return above < 1e37 ? float(std::max(above, -1e37)) : kInfinity;
    }
};

class Worker {
public:
    Worker(const Sketcher& sketcher, const ExactRows& rows, size_t k)
        : sketcher_(sketcher),
          space_(sketcher.space),
          rows_(rows),
          k_(k),
          reader_(space_),
          row_(space_.width()),
          found_(kProbes * kStretch) {}

    void search(const Matrix& matrix, size_t first, size_t count, size_t begin, size_t end) {
        prepare(matrix, first, count);
        if (!rows_.values.size) {
            for (size_t row = begin; row < end; ++row) {
                if (!allowed(row)) continue;
                rows_.matrix.widen(row, row_.data());
                for (Query& query : queries) {
                    if (!Excluded::has(query.excluded, int64_t(row))) offer(query, row);
                }
            }
            return;
        }
        const size_t width = sketcher_.width();
        for (size_t start = begin; start < end; start += kStretch) {
            const Panels panels{rows_.values.data + start * width,
                                rows_.terms.data + start * kTerms, width,
                                pieces(std::min(kStretch, end - start), kPanel)};
            for (size_t q = 0; q < count; q += kProbes) {
                const size_t found = kernels().sift(panels, &probes_[q],
                                                    std::min(kProbes, count - q), found_.data());
                for (size_t i = 0; i < found; ++i) {
                    const size_t row = start + found_[i].row;
                    if (row < end && allowed(row))
                        consider(q + found_[i].query, row, found_[i].bound);
                }
            }
        }
        for (size_t q = 0; q < count; ++q) settle(q, 0);
    }

    std::vector<Query> queries;
    size_t scored = 0;

private:
    bool allowed(size_t row) const { return !rows_.allowed.size || rows_.allowed[row]; }

    void prepare(const Matrix& matrix, size_t first, size_t count) {
        const size_t width = sketcher_.width(), stride = space_.stride();
        const double area = space_.scale * space_.scale;
        const double mean_square =
            kernels().dot(space_.mean.data, space_.mean.data, space_.width());
        Buffer<float> points(count * stride), projected(count * width);
        std::vector<double> squares(count);
        queries.clear();
        for (size_t q = 0; q < count; ++q) {
            reader_.read(matrix, first + q);
            reader_.check();
            Query query{reader_.values, reader_.length, Best<double>(k_), {}, 0, 0, 0, {}};
            query.excluded = rows_.excluded.of(first + q);
            if (space_.metric == Metric::dot) {
                // A query's length does not change its ranking, so the query is scaled to the
                // length of a typical row.
                const double factor = std::sqrt(mean_square + area) * reader_.unit();
                squares[q] = reader_.place(&points[q * stride], factor);
                query.slope = factor / area;
                query.intercept = factor * reader_.along_mean() / area;
                query.doubt = 1 + mean_square / area;
            } else {
                const bool cosine = space_.metric == Metric::cosine;
                squares[q] = reader_.place(&points[q * stride]);
                query.slope = (cosine ? 1 : 0.5) / area;
                query.intercept = (cosine ? 1 / area : 0) - squares[q] / 2;
                query.doubt = (cosine ? 1 / area : 0) + squares[q];
            }
            if (squares[q] >= kMaxLength * kMaxLength) query.intercept = kInfinity, squares[q] = 0;
            queries.push_back(std::move(query));
        }
        rounded_.resize(count * width);
        probes_.resize(count);
        const float* coordinates = sketcher_.project(points.data(), count, projected.data());
        for (size_t q = 0; q < count; ++q, coordinates += width) {
            Probe& probe = probes_[q] = make_probe(coordinates, width, &rounded_[q * width]);
            probe.slack = float((std::sqrt(squares[q]) + probe.slack * kSlackRatio) *
                                (1 + sketcher_.rounding()));
            probe.tail = sketcher_.tail(squares[q], squared_length(coordinates, width));
        }
    }

    // A row that looks like a hit is scored now, which tightens the threshold. The others wait,
    // and the final threshold rules most of them out.
    void consider(size_t q, size_t row, float bound) {
        const Probe& probe = probes_[q];
        if (bound > probe.threshold || Excluded::has(queries[q].excluded, int64_t(row))) return;
        const float estimate = bound + term(rows_.terms.data, row, kSlack) * probe.slack +
                               0.75f * term(rows_.terms.data, row, kTail) * probe.tail;
        if (!(estimate > probe.threshold)) return score(q, row);
        queries[q].waiting.push_back({0, uint32_t(row), bound});
        if (queries[q].waiting.size() >= kMaxWaiting) settle(q, kMaxWaiting / 2);
    }

    // Drops the waiting rows that are ruled out, and scores the rest if more than `room` remain.
    void settle(size_t q, size_t room) {
        std::vector<Candidate>& waiting = queries[q].waiting;
        const auto ruled_out = [&](const Candidate& c) { return c.bound > probes_[q].threshold; };
        waiting.erase(std::remove_if(waiting.begin(), waiting.end(), ruled_out), waiting.end());
        if (waiting.size() <= room) return;
        for (size_t i = 0; i < waiting.size(); ++i) {
            if (i + 1 < waiting.size()) {
                const char* next = rows_.matrix.row(waiting[i + 1].row);
                for (size_t at = 0; at < rows_.matrix.row_bytes; at += 64)
                    __builtin_prefetch(next + at);
            }
            if (!ruled_out(waiting[i])) score(q, waiting[i].row);
        }
        waiting.clear();
    }

    void score(size_t q, size_t row) {
        rows_.matrix.widen(row, row_.data());
        offer(queries[q], row);
        probes_[q].threshold = queries[q].threshold();
    }

    void offer(Query& query, size_t row) {
        ++scored;
        query.best.offer(
            rank_key(space_.metric, query.values.data(), query.length, row_.data(), row_.size()),
            uint32_t(row));
    }

    const Sketcher& sketcher_;
    const Space& space_;
    const ExactRows& rows_;
    const size_t k_;
    Reader reader_;
    Buffer<double> row_;
    Buffer<int8_t> rounded_;
    std::vector<Probe> probes_;
    std::vector<Candidate> found_;
};

}  // namespace

size_t search_exact(const Sketcher& sketcher, const ExactRows& rows, const Matrix& queries,
                    size_t threads, Results results) {
    const size_t count = rows.matrix.rows, k = results.k, width = sketcher.space.width();
    require(k > 0 && count >= k && count >> 31 == 0 && queries.width == width &&
                rows.matrix.width == width,
            "width");
    require(!rows.allowed.size || rows.allowed.size == count, "mask");
    require(!rows.values.size || (rows.values.size == padded(count, kPanel) * sketcher.width() &&
                                  rows.terms.size == padded(count, kPanel) * kTerms),
            "sketch");
    if (!queries.rows) return 0;

    // With few queries, the threads divide the rows. With many, they divide the queries.
    const bool by_rows = queries.rows < kProbes * threads;
    const size_t shares =
        by_rows ? std::clamp<size_t>(count * width * queries.rows >> 21, 1, threads) : 1;
    const size_t share = padded(pieces(count, shares), kPanel);
    const size_t batches = by_rows ? 1 : padded(pieces(queries.rows, kBatch), threads);
    const size_t batch = padded(pieces(queries.rows, batches), kProbes / 2);

    std::vector<Best<double>> merged(shares > 1 ? queries.rows : 0, Best<double>(k));
    std::mutex lock;
    std::atomic<size_t> scored{0};
    const auto write = [&](size_t query, Best<double>& best) {
        require(best.full() || rows.excluded.starts.size, "fewer rows than k");
        results.pad(query, best.size());
        size_t at = query * k;
        for (const auto& [key, row] : best.sorted()) {
            results.rows[at] = row, results.scores[at++] = score_of(sketcher.space.metric, key);
        }
    };
    run_tasks(pieces(queries.rows, batch) * shares, threads, [&] {
        return [&, worker = Worker(sketcher, rows, k)](size_t task) mutable {
            const size_t first = task / shares * batch,
                         size = std::min(batch, queries.rows - first);
            const size_t begin = std::min(count, task % shares * share);
            worker.search(queries, first, size, begin, std::min(count, begin + share));
            scored += std::exchange(worker.scored, 0);
            for (size_t q = 0; q < size; ++q) {
                if (shares == 1) {
                    write(first + q, worker.queries[q].best);
                    continue;
                }
                const std::lock_guard<std::mutex> guard(lock);
                for (const auto& [key, row] : worker.queries[q].best.sorted())
                    merged[first + q].offer(key, row);
            }
        };
    });
    for (size_t q = 0; q < merged.size(); ++q) write(q, merged[q]);
    return scored;
}

void score_rows(const Space& space, const Matrix& rows, const Matrix& queries, size_t threads,
                Results results) {
    require(rows.width == space.width() && queries.width == space.width(), "width");
    run_ranges(queries.rows, 8, threads, [&] {
        return [&, query = Reader(space), row = Reader(space)](size_t first, size_t count) mutable {
            for (size_t q = first; q < first + count; ++q) {
                query.read(queries, q);
                for (size_t at = q * results.k; at < (q + 1) * results.k; ++at) {
                    require(size_t(results.rows[at]) < rows.rows, "row");
                    row.read(rows, size_t(results.rows[at]));
                    row.check();
                    results.scores[at] = score_of(
                        space.metric, rank_key(space.metric, query.values.data(), query.length,
                                               row.values.data(), rows.width));
                }
            }
        };
    });
}

}  // namespace eigenpack
