// Best keeps the k rows with the lowest keys. If keys are equal, the lower row number wins,
// whatever the order of arrival.
#pragma once

#include <utility>

#include "support.h"

namespace eigenpack {

template <class Key, class Row = uint32_t>
class Best {
public:
    using Entry = std::pair<Key, Row>;

    explicit Best(size_t k) : k_(k) { heap_.reserve(k); }

    void clear() { heap_.clear(), threshold_ = kInfinity; }
    void restart(size_t k) { k_ = k, clear(); }
    size_t size() const { return heap_.size(); }
    bool full() const { return heap_.size() == k_; }
    Key threshold() const { return threshold_; }

    void offer(Key key, Row row) {
        const Entry entry{key == key ? key : Key(kInfinity), row};
        if (full()) {
            if (!(entry < heap_.front())) return;
            std::pop_heap(heap_.begin(), heap_.end());
            heap_.pop_back();
        }
        heap_.push_back(entry);
        std::push_heap(heap_.begin(), heap_.end());
        if (full()) threshold_ = heap_.front().first;
    }

    // Sorts the rows, best first. After this, no row may be offered until the next clear().
    const std::vector<Entry>& sorted() {
        std::sort(heap_.begin(), heap_.end());
        return heap_;
    }

private:
    size_t k_;
    Key threshold_ = kInfinity;
    std::vector<Entry> heap_;
};

// These are the rows that each query leaves out. If `starts` is empty, no query leaves out any.
struct Excluded {
    View<int64_t> starts;  // Each query's rows start here. The last entry is their total number.
    View<int64_t> rows;    // Each query's rows rise.

    View<int64_t> of(size_t query) const {
        if (!starts.size) return {};
        return {rows.data + starts[query], size_t(starts[query + 1] - starts[query])};
    }

    static bool has(View<int64_t> listed, int64_t row) {
        if (!listed.size) return false;
        const int64_t* at = listed.data;  // This bisection has no branch to mispredict.
        for (size_t size = listed.size; size > 1; size -= size / 2)
            at += at[size / 2] <= row ? size / 2 : 0;
        return *at == row;
    }
};

// A row is hidden from a query if it is excluded, or if its group is in that query's list.
struct Hidden {
    View<int32_t> groups;
    View<int64_t> lists;
    size_t width = 0;
    Excluded excluded;

    bool any() const { return width || excluded.starts.size; }

    bool hides(size_t query, size_t row) const {
        if (!width) return Excluded::has(excluded.of(query), int64_t(row));
        require(row < groups.size, "hidden");
        const int64_t* list = lists.data + query * width;
        return std::find(list, list + width, groups[row]) != list + width;
    }
};

// A search writes k rows and k scores here for each query.
struct Results {
    size_t k;
    int64_t* rows;
    double* scores;

    // Ends a list that has only `found` hits with rows of -1 and scores of NaN.
    void pad(size_t query, size_t found) const {
        for (size_t at = query * k + found; at < (query + 1) * k; ++at)
            rows[at] = -1, scores[at] = std::numeric_limits<double>::quiet_NaN();
    }
};

}  // namespace eigenpack
