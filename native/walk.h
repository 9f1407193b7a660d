// A walk is a best-first search along a run's links, which starts from the rows of one cell.
#pragma once

#include "fast_rows.h"
#include "shortlist.h"

namespace eigenpack {

class Walk {
public:
    // This is a sorted list of entries, with room for `length` of them.
    struct List {
        int64_t* entries;
        size_t size, length;
    };

    // Starts a walk. `list` holds the best rows of `cell`, and `bases` holds a value for each cell.
    // The walk ends when it has followed the links of every row in the quota `beam`. Its list then
    // holds the quota `listed` too.
    void start(const FastRows& run, const Probe& probe, const float* bases, size_t cell, List list,
               const Quota& beam, const Quota& listed) {
        run_ = &run, list_ = list, beam_ = beam, listed_ = listed, next_ = scored_ = 0;
        tighten();
        forget_all_but(cell);
        hold(met_, 1), hold(keys_, run.degree + 4), hold(better_, run.degree);
        const size_t width = run.codec.width, bytes = node_bytes(width);
        halves_.assign(2 * bytes, 0);
        for (size_t at = 0; at < width; at += 8) {
            std::memcpy(&halves_[at / 2], probe.values + at, 4);
            std::memcpy(&halves_[bytes + at / 2], probe.values + at + 4, 4);
        }
        scan_ = {run.nodes.data, &probe, halves_.data(), bases, width, run.codec.cells};
        for (size_t i = 0; i < list.size; ++i) list.entries[i] &= ~kFollowed;
        for (size_t i = 0; i < std::min(list.size, beam.most); ++i) fetch_links(list.entries[i]);
    }

    // Prefetches one row's neighbours, and scores the neighbours that the previous step fetched.
    // Returns false once the walk has ended. Rows for which absent(slot) is true are ignored.
    template <class Absent>
    bool step(Absent absent) {
        const size_t fetched = met_count_, end = std::min(list_.size, beam_.most);
        while (next_ < end && list_.entries[next_] & kFollowed) ++next_;
        if (next_ < end && key_of(list_.entries[next_]) <= follow_bar_) {
            follow(uint32_t(list_.entries[next_] |= kFollowed));
        } else if (scored_ == fetched) {
            return false;
        }
        const size_t count = score(scored_, fetched);
        for (size_t i = 0; i < count; ++i) {
            if (!absent(uint32_t(better_[i]))) insert(better_[i]);
        }
        if (count) tighten();
        scored_ = fetched;
        return true;
    }

    size_t size() const { return list_.size; }
    size_t rows_met() const { return met_count_; }

    // Returns whether the best `wanted` entries include many equal keys, which suggest copies.
    // Copies of a row all link to the same few copies, so a walk that finds those can miss the
    // rest.
    bool may_miss_copies(size_t wanted) const {
        const size_t few = run_->degree / 2;
        for (size_t i = few; wanted > few && i < std::min(list_.size, wanted); ++i) {
            if (list_.entries[i] >> 33 == list_.entries[i - few] >> 33) return true;
        }
        return false;
    }

private:
    // This flag, the lowest bit of an entry's key, marks a row whose links have been followed.
    static constexpr int64_t kFollowed = int64_t(1) << 32;

    // Returns the highest key that is in a quota so far.
    float bar_of(const Quota& quota) const {
        if (list_.size < quota.least) return kInfinity;
        return quota.tolerance.bar(key_of(list_.entries[quota.least - 1] | kFollowed));
    }

    // Lowers the bars after new rows have entered, and drops the entries that are past both.
    void tighten() {
        follow_bar_ = bar_of(beam_), list_bar_ = std::max(follow_bar_, bar_of(listed_));
        while (list_.size > beam_.least && key_of(list_.entries[list_.size - 1]) > list_bar_)
            --list_.size;
        if (list_.size == list_.length) list_bar_ = key_of(list_.entries[list_.size - 1]);
    }

    void forget_all_but(size_t cell) {
        const TileOrder& order = run_->order;
        for (size_t i = 0; i < met_count_; ++i) seen_[met_[i] / kTile] = 0;
        std::fill(seen_.begin() + first_tile_, seen_.begin() + end_tile_, 0);
        hold(seen_, order.tiles());
        met_count_ = 0, first_tile_ = order.starts[cell], end_tile_ = order.starts[cell + 1];
        std::fill(seen_.begin() + first_tile_, seen_.begin() + end_tile_, 0xFFFF);
    }

    void fetch_links(int64_t entry) const {
        fetch(run_->links.data + uint32_t(entry) * run_->degree, 4 * run_->degree);
    }

    void follow(uint32_t slot) {
        const size_t degree = run_->degree, slots = run_->order.rows.size();
        if (met_.size() <= met_count_ + degree) met_.resize(2 * (met_count_ + degree));
        const uint32_t* links = run_->links.data + slot * degree;
        uint32_t* const met = met_.data();
        uint16_t* const seen = seen_.data();
        size_t count = met_count_;
        for (size_t i = 0; i < degree && links[i] < slots; ++i) {
            const uint32_t link = met[count] = links[i];
            count += ~seen[link / kTile] >> link % kTile & 1;
        }
        const size_t bytes = node_bytes(scan_.width);
        for (size_t i = met_count_; i < count; ++i) {
            fetch(scan_.nodes + met[i] * bytes, bytes);
            seen[met[i] / kTile] |= uint16_t(1 << met[i] % kTile);
        }
        met_count_ = count;
    }

    // Scores the slots met_[begin] to met_[end - 1]. Writes those that can enter the list to
    // better_, and returns their number.
    size_t score(size_t begin, size_t end) {
        const uint32_t* slots = &met_[begin];
        const float* keys = keys_.data();
        int64_t* const better = better_.data();
        kernels().score_nodes(scan_, slots, end - begin, keys_.data());
        const float bar = list_bar_;
        size_t count = 0;
        for (size_t i = 0; i < end - begin; ++i) {
            better[count] = entry_of(keys[i], slots[i]) & ~kFollowed;
            count += keys[i] < bar;
        }
        return count;
    }

    void insert(int64_t entry) {
        int64_t* const entries = list_.entries;
        if (list_.size == list_.length && entry > entries[list_.size - 1]) return;
        size_t at = list_.size < list_.length ? list_.size++ : list_.size - 1;
        for (; at && entries[at - 1] > entry; --at) entries[at] = entries[at - 1];
        entries[at] = entry, next_ = std::min(next_, at);
        if (at < beam_.most) fetch_links(entry);
    }

    const FastRows* run_ = nullptr;
    NodeScan scan_{};
    List list_{};
    Quota beam_, listed_;
    float follow_bar_ = 0, list_bar_ = 0;
    size_t next_ = 0;  // All entries before next_ have been followed.
    // A slot's bit is set if it is in the first cell, or has been met.
    std::vector<uint16_t> seen_;
    std::vector<uint32_t> met_;
    size_t met_count_ = 0, scored_ = 0, first_tile_ = 0, end_tile_ = 0;
    Buffer<int8_t> halves_;
    std::vector<float> keys_;
    std::vector<int64_t> better_;
};

}  // namespace eigenpack
