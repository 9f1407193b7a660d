#include "postings.h"

#include <queue>

namespace eigenpack {
namespace {

constexpr uint64_t kTermMask = (uint64_t(1) << 8 * kTermBytes) - 1;
constexpr size_t kBucketTerms = 4;  // A bucket has about this many terms or up to twice as many.
constexpr uint8_t kSaturated = 255;

uint64_t read_number(const uint8_t*& at, const uint8_t* end) {
    uint64_t value = 0;
    for (size_t shift = 0;; shift += 7) {
        require(at < end && shift < 64, "postings");
        value |= uint64_t(*at & 127) << shift;
        if (*at++ < 128) return value;
    }
}

// Writes seven bits to a byte, lowest first. The top bit says that another byte follows.
void write_number(std::vector<uint8_t>& out, uint64_t value) {
    for (; value >= 128; value >>= 7) out.push_back(uint8_t(value | 128));
    out.push_back(uint8_t(value));
}

size_t bits_for(const uint32_t* values, size_t count) {
    uint32_t all = 0;
    for (size_t i = 0; i < count; ++i) all |= values[i];
    return all ? size_t(32 - __builtin_clz(all)) : 0;
}

void write_bits(std::vector<uint8_t>& out, const uint32_t* values, size_t count, size_t bits) {
    const size_t start = out.size(), size = pieces(count * bits, 8);
    out.resize(start + size + sizeof(uint64_t));
    uint8_t* at = &out[start];
    uint64_t held = 0;
    for (size_t i = 0, filled = 0; i < count; ++i) {
        held |= uint64_t(values[i]) << filled, filled += bits;
        std::memcpy(at, &held, sizeof held);
        at += filled / 8, held >>= filled / 8 * 8, filled %= 8;
    }
    out.resize(start + size);
}

// A term's bucket is given by the top bits of its hash. `buckets` is a power of two.
size_t bucket_of(uint64_t term, size_t buckets) {
    return size_t(term >> (8 * kTermBytes - size_t(__builtin_ctzll(buckets))));
}

}  // namespace

Cursor::Cursor(TermList list, size_t documents) : end_(list.end), bound_(documents) {
    if (list.begin) {
        skips_ = list.begin, unread_ = count = read_number(skips_, end_);
        require(count <= documents, "postings");
        const size_t table = count / kBlock * kSkipBytes;
        if (table) {
            require(size_t(end_ - skips_) >= 2 + table, "postings");
            most_repeats = skips_[0] == kSaturated ? kInfinity : skips_[0];
            fewest_words = skips_[1], skips_ += 2;
        }
        blocks_ = skips_ + table;
    }
    open_block(0);
}

void Cursor::open_block(uint32_t target) {
    for (; unread_ >= kBlock && load<uint32_t>(skips_) < target; skips_ += kSkipBytes) {
        const size_t last = load<uint32_t>(skips_), size = load<uint16_t>(skips_ + 4);
        require(last >= first_ && size <= size_t(end_ - blocks_), "postings");
        first_ = last + 1, blocks_ += size, unread_ -= kBlock;
    }
    at_ = 0, size_ = std::min(unread_, kBlock), unread_ -= size_;
    if (size_) {
        const uint64_t widths = read_number(blocks_, end_);
        const size_t bits = widths % 32, gap_bytes = pieces(size_ * bits, 8);
        require(widths < 32 * 32, "postings");
        repeat_bits_ = widths / 32;
        const size_t bytes = gap_bytes + pieces(size_ * repeat_bits_, 8);
        require(bytes <= size_t(end_ - blocks_), "postings");
        require(first_ <= bound_ &&
                    kernels().unpack_documents(blocks_, uint32_t(bits), uint32_t(size_),
                                               uint32_t(first_), uint32_t(bound_), documents_),
                "postings");
        const uint64_t next = uint64_t(documents_[size_ - 1]) + 1;
        first_ = next, repeats_ = blocks_ + gap_bytes, blocks_ += bytes;
        if (size_ == kBlock) {
            require(load<uint32_t>(skips_) == next - 1, "postings");
            skips_ += kSkipBytes;
        }
        if (next <= target) size_ = 0;  // The last block ends before the target.
    }
    std::fill(documents_ + size_, documents_ + kBlock, kNoDocument);
    if (!size_) size_ = 1;  // The list ends with kNoDocument.
}

Postings::Postings(View<uint64_t> buckets, View<uint8_t> data, View<uint32_t> lengths_in)
    : lengths(lengths_in), buckets_(buckets), data_(data) {
    require(buckets.size && !(buckets.size & (buckets.size - 1)), "buckets");
    require(data.size >= kPadding && lengths.size >> 31 == 0, "postings");
}

TermList Postings::list_at(size_t place) const {
    const size_t size = data_.size - kPadding;
    if (place >= size) return {};
    require(size - place > kTermBytes, "postings");
    const uint8_t *at = data_.data + place + kTermBytes, *end = data_.data + size;
    const uint64_t bytes = read_number(at, end);
    require(bytes <= size_t(end - at), "postings");
    return {load<uint64_t>(data_.data + place) & kTermMask, at, at + bytes};
}

size_t Postings::count(uint64_t term) const {
    TermList list = find(term);
    return list.begin ? std::min<size_t>(read_number(list.begin, list.end), lengths.size) : 0;
}

TermList Postings::find(uint64_t term) const {
    term &= kTermMask;
    TermList list = list_at(buckets_[bucket_of(term, buckets_.size)]);
    while (list.begin && list.term < term) list = list_at(place_after(list));
    return list.term == term ? list : TermList{};
}

void PostingsWriter::add(uint64_t term, const Posting* postings, size_t count) {
    if (!count) return;
    list_.clear();
    write_number(list_, count);
    if (count >= kBlock) {
        uint32_t most_repeats = 0, fewest_words = kSaturated;
        for (size_t i = 0; i < count; ++i) {
            const auto [document, repeats] = postings[i];
            most_repeats = std::max(most_repeats, repeats);
            if (out_.lengths[document] < uint64_t(fewest_words) * repeats)
                fewest_words = out_.lengths[document] / repeats;
        }
        list_.push_back(uint8_t(std::min<uint32_t>(most_repeats, kSaturated)));
        list_.push_back(uint8_t(fewest_words));
    }
    size_t skip = list_.size();
    list_.resize(skip + count / kBlock * kSkipBytes);
    uint32_t gaps[kBlock], repeats[kBlock], next = 0;
    for (size_t first = 0; first < count; first += kBlock) {
        const size_t size = std::min(kBlock, count - first), start = list_.size();
        for (size_t i = 0; i < size; ++i) {
            const Posting& posting = postings[first + i];
            gaps[i] = posting.document - next, repeats[i] = posting.repeats - 1;
            next = posting.document + 1;
        }
        const size_t gap_bits = bits_for(gaps, size), repeat_bits = bits_for(repeats, size);
        write_number(list_, gap_bits + 32 * repeat_bits);
        write_bits(list_, gaps, size, gap_bits), write_bits(list_, repeats, size, repeat_bits);
        if (size == kBlock) {
            const uint64_t entry = (next - 1) | uint64_t(list_.size() - start) << 32;
            std::memcpy(&list_[skip], &entry, kSkipBytes);
            skip += kSkipBytes;
        }
    }
    places_.emplace_back(term, out_.data.size());
    for (size_t i = 0; i < kTermBytes; ++i) out_.data.push_back(uint8_t(term >> 8 * i));
    write_number(out_.data, list_.size());
    out_.data.insert(out_.data.end(), list_.begin(), list_.end());
}

PostingArrays PostingsWriter::finish() {
    size_t buckets = 1;
    while (2 * buckets * kBucketTerms <= places_.size()) buckets *= 2;
    for (const auto& [term, place] : places_)
        out_.buckets.resize(std::max(out_.buckets.size(), bucket_of(term, buckets) + 1), place);
    out_.buckets.resize(buckets, out_.data.size());
    out_.data.resize(out_.data.size() + kPadding);
    out_.data.shrink_to_fit();
    return std::move(out_);
}

PostingArrays merge_postings(const std::vector<const Postings*>& sources,
                             const std::vector<View<int64_t>>& numbers, size_t count) {
    require(sources.size() == numbers.size() && count >> 31 == 0, "numbers");
    std::vector<uint32_t> lengths(count);
    std::vector<TermList> lists;
    using Head = std::pair<uint64_t, size_t>;  // This is a source's next term, and that source.
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
    for (size_t s = 0; s < sources.size(); ++s) {
        require(sources[s] && numbers[s].size == sources[s]->lengths.size, "numbers");
        for (size_t document = 0; document < numbers[s].size; ++document) {
            const int64_t number = numbers[s][document];
            require(number < int64_t(count), "numbers");
            if (number >= 0) lengths[size_t(number)] = sources[s]->lengths[document];
        }
        lists.push_back(sources[s]->list_at(0));
        if (lists[s].begin) heads.emplace(lists[s].term, s);
    }
    PostingsWriter writer(std::move(lengths));
    std::vector<Posting> postings;
    while (!heads.empty()) {
        const uint64_t term = heads.top().first;
        size_t kept = 0;
        while (!heads.empty() && heads.top().first == term) {
            const size_t s = heads.top().second;
            heads.pop();
            Cursor cursor(lists[s], numbers[s].size);
            hold(postings, kept + cursor.count + 1);
            for (; cursor.document() != kNoDocument; cursor.next()) {
                const int64_t number = numbers[s][cursor.document()];
                postings[kept] = {uint32_t(number), cursor.repeats()};
                kept += number >= 0;
            }
            lists[s] = sources[s]->list_at(sources[s]->place_after(lists[s]));
            require(!lists[s].begin || lists[s].term > term, "postings");
            if (lists[s].begin) heads.emplace(lists[s].term, s);
        }
        const auto end = postings.begin() + ptrdiff_t(kept);
        if (!std::is_sorted(postings.begin(), end)) std::sort(postings.begin(), end);
        writer.add(term, postings.data(), kept);
    }
    return writer.finish();
}

}  // namespace eigenpack
