// A short list keeps the entries with the lowest keys, and those that are nearly as low. Entries
// are appended in bulk, and the list is cut back from time to time.
#pragma once

#include <cmath>

#include "query.h"

namespace eigenpack {

// A tolerance says how much worse than the last of the best rows another may seem, and still be
// worth a look. It is a share of that row's half squared distance, because the heads' errors grow
// with the distance. Under dot they do not, and it is a constant. So a query with many rows about
// equally near looks at them all, and one whose hits stand out looks at few.
class Tolerance {
public:
    Tolerance() = default;
    Tolerance(float share, const Query& query, Metric metric)
        : share_(share), half_square_(query.half_square), is_constant_(metric == Metric::dot) {}

    // Returns the highest key that is worth a look, if the last of the best has the key `last`.
    float bar(float last) const {
        // A near copy's estimated distance is all error, and may be negative.
        constexpr float kLeastDistance = 1e-3f;
        if (share_ == 0) return last;
        return last + share_ * (is_constant_ ? 1 : std::max(last + half_square_, kLeastDistance));
    }

private:
    float share_ = 0, half_square_ = 0;
    bool is_constant_ = true;
};

// A quota is the best `least` rows and those within the tolerance of them, up to `most` in all.
struct Quota {
    size_t least = 0, most = 0;
    Tolerance tolerance;
};

class Shortlist {
public:
    static constexpr size_t kMostAdded = kScanTiles * kTile;

    // Returns the number of entries that the memory of a list of that length must hold.
    static size_t capacity(size_t length) { return limit(length) + kMostAdded + kGroup; }

    Shortlist() = default;
    Shortlist(int64_t* memory, const Quota& quota)
        : entries_(memory), quota_(quota), cut_at_(quota.least) {}

    int64_t* begin() const { return entries_; }
    int64_t* end() const { return entries_ + size_; }
    size_t size() const { return size_; }
    // Returns the value that a key must be below to enter. It is just above the worst key that may
    // be kept, so that ties enter, and the order of arrival does not matter.
    float threshold() const { return threshold_; }

    // Takes in up to kMostAdded entries that were written at end().
    void grow(size_t added) {
        size_ += added;
        if (size_ >= cut_at_) cut();
    }

    // Takes over `size` entries that are already sorted at begin().
    void adopt(size_t size) {
        size_ = size;
        if (size_ >= quota_.least) cut_sorted();
    }

    // Drops the entries that are not in the quota.
    void cut() {
        if (size_ < quota_.least) return;
        if (size_ <= kFew) return sort(), cut_sorted();
        float bar = kInfinity;
        if (size_ >= quota_.most) {
            std::nth_element(begin(), begin() + quota_.most - 1, end());
            size_ = quota_.most, bar = key_of(entries_[quota_.most - 1]);
        }
        if (quota_.least == quota_.most) return close_at(bar);
        std::nth_element(begin(), begin() + quota_.least - 1, end());
        bar = std::min(bar, quota_.tolerance.bar(key_of(entries_[quota_.least - 1])));
        const auto is_past = [=](int64_t entry) { return key_of(entry) > bar; };
        size_ = size_t(std::remove_if(begin() + quota_.least, end(), is_past) - begin());
        close_at(bar);
    }

    void sort() {
        if (size_ > kFew) return std::sort(begin(), end());
        int64_t sorted[kFew];
        kernels().sort_few(entries_, size_, sorted);
        std::copy_n(sorted, size_, entries_);
    }

private:
    // Up to this many entries, comparing all pairs is faster than a sort that branches.
    static constexpr size_t kFew = 192;

    // Returns the size at which a list of `kept` entries is cut again. A higher limit would cut
    // less often, but would let more entries in between cuts.
    static size_t limit(size_t kept) { return kept + std::max<size_t>(kept / 2, 12); }

    void cut_sorted() {
        float bar = quota_.tolerance.bar(key_of(entries_[quota_.least - 1]));
        if (size_ >= quota_.most)
            size_ = quota_.most, bar = std::min(bar, key_of(entries_[quota_.most - 1]));
        while (size_ > quota_.least && key_of(entries_[size_ - 1]) > bar) --size_;
        close_at(bar);
    }

    void close_at(float bar) {
        threshold_ = std::nextafter(bar, kInfinity);
        cut_at_ = limit(size_);
    }

    int64_t* entries_ = nullptr;
    Quota quota_;
    size_t size_ = 0, cut_at_ = 0;
    float threshold_ = kInfinity;
};

}  // namespace eigenpack
