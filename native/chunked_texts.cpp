#include "chunked_texts.h"

#include <array>
#include <numeric>

namespace eigenpack {
namespace {

// These must agree with CHUNK in _keywords/words.py. A joiner can stand only inside a word.
enum class Kind : uint8_t { gap, joiner, letter };

constexpr std::array<Kind, 256> kKinds = [] {
    std::array<Kind, 256> kinds{};
    for (size_t c = 0; c < kinds.size(); ++c) {
        const bool is_alphabetic = (c | 32) >= 'a' && (c | 32) <= 'z';
        if (is_alphabetic || (c >= '0' && c <= '9') || c == '_' || c >= 128)
            kinds[c] = Kind::letter;
    }
    for (const char c : std::string_view(".,;:'\"")) kinds[size_t(c)] = Kind::joiner;
    return kinds;
}();

Kind kind_of(char c) { return kKinds[uint8_t(c)]; }

}  // namespace

ChunkedTexts::ChunkedTexts(const std::vector<std::string_view>& texts) : slots_(64) {
    require(texts.size() >> 31 == 0, "texts");
    for (const std::string_view text : texts) {
        for (size_t at = 0; at < text.size(); ++at) {
            if (kind_of(text[at]) != Kind::letter) continue;
            const size_t begin = at;
            while (at < text.size() && kind_of(text[at]) != Kind::gap) ++at;
            size_t end = at;
            while (kind_of(text[end - 1]) == Kind::joiner) --end;
            chunks_.push_back(number_of(text.substr(begin, end - begin)));
        }
        ends_.push_back(chunks_.size());
    }
}

uint32_t ChunkedTexts::number_of(std::string_view chunk) {
    const uint32_t hash = uint32_t(std::hash<std::string_view>()(chunk));
    size_t at = hash;
    for (; slots_[at &= slots_.size() - 1].number != kNoDocument; ++at) {
        const Slot& slot = slots_[at];
        if (slot.hash == hash && distinct[slot.number] == chunk) return slot.number;
    }
    slots_[at] = {hash, uint32_t(distinct.size())};
    distinct.push_back(chunk);
    if (2 * distinct.size() > slots_.size()) {
        std::vector<Slot> larger(4 * slots_.size());
        for (const Slot& slot : slots_) {
            if (slot.number == kNoDocument) continue;
            for (at = slot.hash; larger[at &= larger.size() - 1].number != kNoDocument;) ++at;
            larger[at] = slot;
        }
        slots_ = std::move(larger);
    }
    return uint32_t(distinct.size() - 1);
}

PostingArrays ChunkedTexts::inverted(View<uint64_t> analysis) const {
    struct Chunk {
        uint32_t begin, end, words;  // Its terms are those from `begin` to `end` in `numbers`.
    };
    std::vector<Chunk> entries;
    std::vector<std::pair<uint64_t, uint32_t>> uses;  // This has each term with its place.
    require(analysis.size >> 32 == 0, "analysis");
    for (size_t at = 0; at < analysis.size;) {
        const uint64_t sizes = analysis[at++];
        const uint32_t count = uint32_t(sizes), begin = uint32_t(uses.size());
        require(count <= analysis.size - at, "analysis");
        entries.push_back({begin, begin + count, uint32_t(sizes >> 32)});
        for (uint32_t i = 0; i < count; ++i)
            uses.emplace_back(analysis[at++] << (64 - 8 * kTermBytes), begin + i);
    }
    require(entries.size() == distinct.size(), "analysis");

    // The terms are numbered in the order of their hashes, in which their lists are written.
    std::sort(uses.begin(), uses.end());
    std::vector<uint64_t> terms;
    std::vector<uint32_t> numbers(uses.size());
    for (const auto& [shifted, place] : uses) {
        const uint64_t term = shifted >> (64 - 8 * kTermBytes);
        if (terms.empty() || terms.back() != term) terms.push_back(term);
        numbers[place] = uint32_t(terms.size() - 1);
    }

    // Each term gets room for a posting each time that it occurs, and fills one for each document.
    std::vector<size_t> occurrences(distinct.size()), starts(terms.size() + 1);
    for (const uint32_t chunk : chunks_) ++occurrences[chunk];
    for (size_t chunk = 0; chunk < entries.size(); ++chunk) {
        for (size_t i = entries[chunk].begin; i < entries[chunk].end; ++i)
            starts[numbers[i] + 1] += occurrences[chunk];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Posting> postings(starts.back());
    std::vector<size_t> ends(starts);
    std::vector<uint32_t> lengths(ends_.size());
    for (size_t document = 0, at = 0; document < ends_.size(); ++document) {
        for (; at < ends_[document]; ++at) {
            const Chunk& chunk = entries[chunks_[at]];
            lengths[document] += chunk.words;
            for (size_t i = chunk.begin; i < chunk.end; ++i) {
                size_t& end = ends[numbers[i]];
                if (end == starts[numbers[i]] || postings[end - 1].document != document)
                    postings[end++].document = uint32_t(document);
                ++postings[end - 1].repeats;
            }
        }
    }
    PostingsWriter writer(std::move(lengths));
    for (size_t term = 0; term < terms.size(); ++term)
        writer.add(terms[term], &postings[starts[term]], ends[term] - starts[term]);
    return writer.finish();
}

}  // namespace eigenpack
