// Keyword search finds the documents with the best BM25 scores, and skips those that cannot be
// among them (MaxScore, of Turtle and Flood).
#pragma once

#include "best.h"
#include "postings.h"

namespace eigenpack {

// This is one set of postings in a search, and how the results number its documents.
struct KeywordPick {
    int64_t row_of(size_t document) const {
        return first + (rows.size ? rows[document] : int64_t(document));
    }
    bool allows(size_t document) const { return !allowed.size || allowed[document]; }

    const Postings* postings;
    View<int64_t> rows;  // If this is empty, a document's row is its number.
    int64_t first;       // This is added to each row.
    View<bool> allowed;  // If this is empty, all documents are allowed.
};

// A query is its terms, each with a weight above 0. A document's score is the sum over them.
using KeywordQuery = std::vector<std::pair<uint64_t, double>>;

// A query that matches fewer than k documents has its list padded, as `Results` describes.
void search_keywords(const std::vector<KeywordPick>& picks, std::vector<KeywordQuery> queries,
                     Saturation saturation, const Excluded& excluded, size_t threads,
                     Results results);

// Returns the number of documents that have the term, and are not among the rising `removed`.
size_t count_documents(const Postings& postings, uint64_t term, View<int64_t> removed);

// Returns the rows of the allowed documents that have all the terms.
std::vector<int64_t> rows_having(const std::vector<KeywordPick>& picks,
                                 const std::vector<uint64_t>& terms);

}  // namespace eigenpack
