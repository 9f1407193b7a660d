// Postings say which documents have each term, and how often. docs/format.md has their layout.
//
// The bytes come from a file, so every size and every document's number is checked as it is read.
#pragma once

#include <cstring>

#include "kernels.h"
#include "support.h"

namespace eigenpack {

constexpr size_t kTermBytes = 7;  // A term is known by a hash of this many bytes.
constexpr size_t kSkipBytes = 6;  // A full block's last document and its size take this many.
constexpr size_t kPadding = 64;   // These bytes end the data, so that any load can be of a vector.
constexpr uint32_t kNoDocument = ~0u;

template <class T>
T load(const uint8_t* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

// This is one term's list, still compressed. It is empty if no document has the term.
struct TermList {
    uint64_t term = 0;
    const uint8_t *begin = nullptr, *end = nullptr;
};

// This reads a term's documents in rising order.
class Cursor {
public:
    Cursor(TermList list, size_t documents);

    uint32_t document() const { return documents_[at_]; }  // It is kNoDocument at the end.
    uint32_t repeats() const { return unpacked(repeats_, repeat_bits_, at_) + 1; }
    void next() {
        if (++at_ == size_) open_block(0);
    }
    // Moves on to the first document that is not before `target`.
    void seek(uint32_t target) {
        if (documents_[at_] >= target) return;
        if (documents_[size_ - 1] < target) open_block(target);
        at_ = place_of(target);
    }

    // These are some documents of one block, from the cursor's on.
    struct Run {
        const uint32_t* documents;
        size_t first, size;  // `first` is the place in the block of the first one.
    };
    Run run_before(uint32_t end) const {
        const size_t stop = documents_[size_ - 1] < end ? size_ : std::max(at_, place_of(end));
        return {documents_ + at_, at_, stop - at_};
    }
    // Writes the repeats of all the documents of the cursor's block.
    void unpack_repeats(uint32_t* out) const {
        kernels().unpack_repeats(repeats_, uint32_t(repeat_bits_), uint32_t(size_), out);
    }
    void pass(const Run& run) {
        if ((at_ += run.size) == size_) open_block(0);
    }

    size_t count = 0;  // This is the number of documents in the list.
    // No document repeats the term more often, or has fewer words for each repeat.
    double most_repeats = kInfinity, fewest_words = 0;

private:
    // Returns the first place whose document is not before `target`. The block must have one.
    size_t place_of(uint32_t target) const {
        size_t place = 0;  // This bisection has no branch to mispredict.
        for (size_t step = kBlock / 2; step; step /= 2)
            place += step & -size_t(documents_[place + step - 1] < target);
        return place;
    }

    static uint32_t unpacked(const uint8_t* bytes, size_t bits, size_t place) {
        const size_t bit = place * bits;
        return uint32_t(load<uint64_t>(bytes + bit / 8) >> bit % 8) & ((1u << bits) - 1);
    }
    // Decodes the next block that has a document from `target` on.
    void open_block(uint32_t target);

    const uint8_t *skips_ = nullptr, *blocks_ = nullptr, *end_, *repeats_ = nullptr;
    size_t bound_, unread_ = 0, repeat_bits_ = 0, at_ = 0, size_ = 0;
    uint64_t first_ = 0;          // The next block's documents are counted from here.
    uint32_t documents_[kBlock];  // Those past `size_` are kNoDocument.
};

class Postings {
public:
    // `lengths` has the number of words in each document.
    Postings(View<uint64_t> buckets, View<uint8_t> data, View<uint32_t> lengths);

    Cursor open(uint64_t term) const { return {find(term), lengths.size}; }
    size_t count(uint64_t term) const;  // This returns the number of documents with the term.
    // Returns the list that is stored at `place`, or an empty one past the last. The first is at 0.
    TermList list_at(size_t place) const;
    size_t place_after(TermList list) const { return size_t(list.end - data_.data); }

    const View<uint32_t> lengths;

private:
    TermList find(uint64_t term) const;

    const View<uint64_t> buckets_;
    const View<uint8_t> data_;
};

struct Posting {
    uint32_t document, repeats;
    bool operator<(const Posting& other) const { return document < other.document; }
};

// These are the arrays that `Postings` reads.
struct PostingArrays {
    std::vector<uint64_t> buckets;
    std::vector<uint8_t> data;
    std::vector<uint32_t> lengths;
};

// This compresses lists, which must come in the order of their terms.
class PostingsWriter {
public:
    explicit PostingsWriter(std::vector<uint32_t> lengths) { out_.lengths = std::move(lengths); }

    void add(uint64_t term, const Posting* postings, size_t count);
    PostingArrays finish();

private:
    PostingArrays out_;
    std::vector<uint8_t> list_;
    std::vector<std::pair<uint64_t, size_t>> places_;  // This has each term, and where it starts.
};

// Joins several postings into one of `count` documents. `numbers` has, for each source, the new
// number of each of its documents, or -1 to leave it out.
PostingArrays merge_postings(const std::vector<const Postings*>& sources,
                             const std::vector<View<int64_t>>& numbers, size_t count);

}  // namespace eigenpack
