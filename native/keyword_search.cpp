#include "keyword_search.h"

#include "thread_pool.h"

namespace eigenpack {
namespace {

// Documents are scored this many at a time. More know a good bar sooner, and fit a slower cache.
constexpr size_t kWindow = 1 << 17;
// Looking a document up in a list costs as much as reading this many of its postings.
constexpr size_t kLookUpCost = 20;
constexpr double kRounding = 1 + 1e-12;  // A sum of bounds is raised by this, and so stays a bound.

struct Scratch {
    std::vector<Cursor> cursors;
    std::vector<double> weights;
    std::vector<double> rest;  // The terms from each one on can add at most this to a score.
    // These are for one window.
    std::vector<double> sums;          // Only a candidate's is not 0.
    std::vector<uint32_t> candidates;  // These documents may yet be hits.
    std::vector<uint32_t> leaders;     // These may be hits, and have sums above the bar.
    std::vector<double> leading;
};

// A worker adds one term after another to a window's sums, the heaviest first. The k-th best sum so
// far is a bar that every hit reaches. Once the remaining terms cannot lift a new document to it,
// their lists are read only at the candidates. Terms are always added in one order and by one
// kernel, so a score does not depend on k, even by rounding.
class Worker {
public:
    Worker(Saturation saturation, size_t k)
        : saturation_(saturation), k_(k), s_(*scratch_), best_(k) {
        // The last search with this scratch may have ended in an error, and left sums behind.
        if (!s_.rest.empty()) s_.sums.clear();
    }

    void search(const std::vector<KeywordPick>& picks, const KeywordQuery& query,
                View<int64_t> excluded, size_t number, Results results) {
        best_.clear(), bar_ = 0, excluded_ = excluded;
        for (const KeywordPick& pick : picks) {
            open(pick, query);
            for (uint32_t from = 0; (begin_ = next_window(from)) != kNoDocument; from = end_) {
                end_ = uint32_t(std::min(begin_ + kWindow, pick.postings->lengths.size));
                search_window();
            }
        }
        s_.rest.clear();
        size_t at = number * results.k;
        for (const auto& [key, row] : best_.sorted())
            results.rows[at] = row, results.scores[at++] = -key;
        results.pad(number, best_.size());
    }

private:
    void open(const KeywordPick& pick, const KeywordQuery& query) {
        pick_ = &pick;
        s_.cursors.clear(), s_.weights.clear();
        for (const auto& [term, weight] : query) {
            s_.cursors.push_back(pick.postings->open(term));
            s_.cursors.back().count ? s_.weights.push_back(weight) : s_.cursors.pop_back();
        }
        s_.rest.assign(s_.cursors.size() + 1, 0);
        for (size_t term = s_.cursors.size(); term--;) {
            const Cursor& cursor = s_.cursors[term];
            const double most = s_.weights[term] / (1 + saturation_.base / cursor.most_repeats +
                                                    saturation_.slope * cursor.fewest_words);
            s_.rest[term] = (s_.rest[term + 1] + most) * kRounding;
        }
        const size_t window = std::min(kWindow, pick.postings->lengths.size);
        if (s_.sums.size() < window) s_.sums.resize(window);
    }

    // Returns the least sum that can still become a hit, before `term` is added.
    double least_before(size_t term) const { return bar_ / kRounding - s_.rest[term]; }

    // Returns the first document from `from` on that can be a hit.
    uint32_t next_window(uint32_t from) {
        uint32_t first = kNoDocument;
        for (size_t term = 0; term < s_.cursors.size() && least_before(term) <= 0; ++term) {
            s_.cursors[term].seek(from);
            first = std::min(first, s_.cursors[term].document());
        }
        return first;
    }

    void search_window() {
        const size_t documents = pick_->postings->lengths.size;
        count_ = 0, s_.leaders.clear();
        for (size_t term = 0; term < s_.cursors.size(); ++term) {
            const bool admits = least_before(term) <= 0;
            const size_t postings = s_.cursors[term].count * (end_ - begin_) / documents;
            if (!admits && postings > count_) prune(least_before(term));
            if (admits || postings < kLookUpCost * count_) {
                add_all(term);
            } else if (count_) {
                add_to_candidates(term);
            }
            raise_bar();
        }
        prune(bar_);
        for (size_t i = 0; i < count_; ++i) {
            const double sum = std::exchange(sum_of(s_.candidates[i]), 0);
            if (-sum > best_.threshold()) continue;
            const int64_t row = pick_->row_of(s_.candidates[i]);
            if (!Excluded::has(excluded_, row)) best_.offer(-sum, row);
        }
        if (best_.full()) bar_ = std::max(bar_, -best_.threshold());
    }

    void add_all(size_t term) {
        Cursor& cursor = s_.cursors[term];
        cursor.seek(begin_);
        for (Cursor::Run run; (run = cursor.run_before(end_)).size; cursor.pass(run)) {
            cursor.unpack_repeats(repeats_);
            add(term, run.documents, repeats_ + run.first, run.size);
        }
    }

    void add_to_candidates(size_t term) {
        Cursor& cursor = s_.cursors[term];
        const auto first = s_.candidates.begin(), last = first + ptrdiff_t(count_);
        if (!std::is_sorted(first, last)) std::sort(first, last);
        for (size_t i = 0, count = count_; i < count;) {
            uint32_t having[kBlock];
            size_t found = 0;
            for (; i < count && found < kBlock; ++i) {
                cursor.seek(having[found] = s_.candidates[i]);
                if (cursor.document() == having[found]) repeats_[found++] = cursor.repeats();
            }
            add(term, having, repeats_, found);
        }
    }

    void add(size_t term, const uint32_t* documents, const uint32_t* repeats, size_t count) {
        if (s_.candidates.size() < count_ + count) s_.candidates.resize(2 * count_ + count);
        uint32_t leaders[kBlock];
        TermSums sums{s_.weights[term],
                      saturation_,
                      pick_->postings->lengths.data,
                      pick_->allowed.size ? pick_->allowed.data : nullptr,
                      s_.sums.data(),
                      begin_,
                      std::max(0.0, least_before(term + 1)),
                      bar_,
                      s_.candidates.data() + count_,
                      leaders};
        kernels().add_postings(sums, documents, repeats, count);
        count_ = size_t(sums.candidates - s_.candidates.data());
        for (const uint32_t* leader = leaders; leader < sums.leaders; ++leader) {
            if (!excluded_.size || !Excluded::has(excluded_, pick_->row_of(*leader)))
                s_.leaders.push_back(*leader);
        }
        if (s_.leaders.size() >= 2 * k_) raise_bar();
    }

    double& sum_of(uint32_t document) { return s_.sums[document - begin_]; }

    void prune(double least) {
        count_ =
            kernels().keep_reaching(s_.sums.data(), begin_, s_.candidates.data(), count_, least);
    }

    void raise_bar() {
        if (s_.leaders.size() < k_) return;
        s_.leading.clear();
        for (const uint32_t at : s_.leaders) s_.leading.push_back(sum_of(at));
        const auto kth = s_.leading.end() - ptrdiff_t(k_);
        std::nth_element(s_.leading.begin(), kth, s_.leading.end());
        bar_ = std::max(bar_, *kth);
        size_t kept = 0;
        for (const uint32_t at : s_.leaders) s_.leaders[kept] = at, kept += sum_of(at) > bar_;
        s_.leaders.resize(kept);
    }

    const Saturation saturation_;
    const size_t k_;
    Reused<Scratch> scratch_;
    Scratch& s_;
    Best<double, int64_t> best_;
    View<int64_t> excluded_;
    const KeywordPick* pick_ = nullptr;
    uint32_t begin_ = 0, end_ = 0;  // The window has these documents.
    size_t count_ = 0;              // It has this many candidates.
    double bar_ = 0;
    uint32_t repeats_[kBlock + kGroup] = {};  // The kernels read and write past a block's end.
};

}  // namespace

void search_keywords(const std::vector<KeywordPick>& picks, std::vector<KeywordQuery> queries,
                     Saturation saturation, const Excluded& excluded, size_t threads,
                     Results results) {
    require(results.k > 0, "k");
    for (KeywordQuery& query : queries) {
        for (const auto& [term, weight] : query)
            require(weight > 0 && weight < kInfinity, "weights");
        std::sort(query.begin(), query.end(), [](const auto& a, const auto& b) {
            return a.second != b.second ? a.second > b.second : a.first > b.first;
        });
    }
    run_tasks(queries.size(), threads, [&] {
        return [&, worker = Worker(saturation, results.k)](size_t query) mutable {
            worker.search(picks, queries[query], excluded.of(query), query, results);
        };
    });
}

size_t count_documents(const Postings& postings, uint64_t term, View<int64_t> removed) {
    if (!removed.size) return postings.count(term);
    Cursor cursor = postings.open(term);
    size_t count = cursor.count;
    const int64_t *at = removed.data, *const end = at + removed.size;
    while (at < end && cursor.document() != kNoDocument) {
        if (*at < cursor.document()) {
            at = std::lower_bound(at + 1, end, int64_t(cursor.document()));
        } else {
            cursor.seek(uint32_t(*at));
            count -= cursor.document() == *at++;
        }
    }
    return count;
}

std::vector<int64_t> rows_having(const std::vector<KeywordPick>& picks,
                                 const std::vector<uint64_t>& terms) {
    std::vector<int64_t> rows;
    std::vector<Cursor> cursors;
    for (const KeywordPick& pick : picks) {
        cursors.clear();
        for (const uint64_t term : terms) cursors.push_back(pick.postings->open(term));
        for (uint32_t document = 0; document < pick.postings->lengths.size;) {
            const uint32_t tried = document;
            for (Cursor& cursor : cursors) cursor.seek(document), document = cursor.document();
            if (document != tried) continue;
            if (pick.allows(document)) rows.push_back(pick.row_of(document));
            ++document;
        }
    }
    return rows;
}

}  // namespace eigenpack
