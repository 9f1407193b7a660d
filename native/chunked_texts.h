// This turns texts into postings, with the words left to libraries that only Python can call.
//
// Texts are cut into chunks, at the ASCII characters at which Unicode's rules always end a word.
// Most chunks are one word, and most come many times. So Python finds the terms of each distinct
// chunk once, and all the work that grows with the texts' length is done here.
#pragma once

#include <string_view>

#include "postings.h"

namespace eigenpack {

class ChunkedTexts {
public:
    // The texts are UTF-8, and must outlive this.
    explicit ChunkedTexts(const std::vector<std::string_view>& texts);

    // `analysis` has an entry for each distinct chunk, in order. An entry is the chunk's number of
    // terms, plus its number of words times 2^32, and then the hash of each term.
    PostingArrays inverted(View<uint64_t> analysis) const;

    std::vector<std::string_view> distinct;

private:
    uint32_t number_of(std::string_view chunk);

    struct Slot {
        uint32_t hash = 0, number = kNoDocument;
    };
    std::vector<Slot> slots_;
    std::vector<uint32_t> chunks_;  // This has the number of every chunk of every text.
    std::vector<size_t> ends_;      // Each text's chunks end here.
};

}  // namespace eigenpack
