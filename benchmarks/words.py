"""The nDCG at 10 of vectors, keywords and hybrid search, beside bm25s and reciprocal rank fusion.

The exit status is 1 if keywords are over 0.01 under bm25s, if hybrid search is over 0.015 under
the better of its sides, or if it misses identifiers.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from typing import Any

import bm25s
import numpy as np
import Stemmer
from judged import SETS, Judged
from measure import print_table

import eigenpack as ep
from eigenpack._judging.measures import figures

K, POOL = 10, 100
BEHIND_PEER, BEHIND_SIDE = 0.01, 0.015
IDENTIFIERS_ALONE, IDENTIFIERS_INSIDE, WITHOUT_LANGUAGE = 0.9, 0.8, 0.8
STOP_WORDS = {"english": "en", "german": "de", "russian": "ru"}


def ndcg(judged: Judged, lists: list[list[Any]]) -> float:
    grades = [{str(row): grade for row, grade in each.items()} for each in judged.grades]
    return float(figures([list(map(str, each)) for each in lists], grades, K)[0].mean())


def by_bm25s(judged: Judged) -> float:
    """The best of bm25s with the same stemmer, with and without stop words, at two values of k1."""
    stemmer, found = judged.language and Stemmer.Stemmer(judged.language), []
    for stop_words in {None, STOP_WORDS.get(judged.language or "")}:
        options = {"stopwords": stop_words, "stemmer": stemmer, "show_progress": False}
        texts, asked = (
            bm25s.tokenize(each, **options) for each in (judged.texts, judged.questions)
        )
        for k1 in (1.2, 1.5):
            peer = bm25s.BM25(k1=k1, backend="numba")
            peer.index(texts, show_progress=False)
            rows, scores = peer.retrieve(asked, k=K, show_progress=False)
            found.append(ndcg(judged, np.where(scores > 0, rows, -1).tolist()))
    return max(found)


def by_reciprocal_ranks(*sides: list[Any]) -> list[Any]:
    scores = Counter[Any]()
    for side in sides:
        scores.update({row: 1 / (61 + rank) for rank, row in enumerate(side) if row is not None})
    return [row for row, _ in scores.most_common(K)]


def case(name: str, indexes: dict[Any, ep.Index]) -> tuple[Any, ...]:
    judged = SETS[name]()
    if (same := (judged.texts[0], float(judged.matrix[0, 0]))) not in indexes:
        indexes[same] = ep.pack(judged.matrix, metadata={"text": judged.texts}, recall=0.95)
    index = indexes[same]

    def lists(mode: str, k: int = K) -> list[list[Any]]:
        return index.search(judged.queries, k, text=judged.questions, mode=mode).keys.tolist()

    index.index_keywords("text")
    unstemmed = ndcg(judged, lists("keywords"))
    index.index_keywords("text", language=judged.language)
    vectors, keywords, hybrid = (ndcg(judged, lists(m)) for m in ("vectors", "keywords", "hybrid"))
    ranks = map(by_reciprocal_ranks, lists("vectors", POOL), lists("keywords", POOL))
    # bm25s has no phrases, so it is also compared with a search that has none.
    unquoted = [re.sub('["\u201c-\u201e]', " ", text) for text in judged.questions]
    plain = ndcg(judged, index.search(text=unquoted, k=K, mode="keywords").keys.tolist())
    peer = by_bm25s(judged)
    misses = {"bm25s": max(keywords, plain) < peer - BEHIND_PEER}
    misses["side"] = hybrid < max(vectors, keywords) - BEHIND_SIDE
    if "identifiers" in name:
        least = IDENTIFIERS_ALONE if name.endswith("alone") else IDENTIFIERS_INSIDE
        misses["identifiers"] = hybrid < least
    misses["language"] = name.startswith("xquad-") and unstemmed <= WITHOUT_LANGUAGE
    fails = ", ".join(what for what, missed in misses.items() if missed)
    fused = ndcg(judged, list(ranks))
    return name, vectors, keywords, hybrid, fused, peer, plain, unstemmed, fails


def main(names: list[str]) -> None:
    indexes: dict[Any, ep.Index] = {}
    rows = [case(name, indexes) for name in names or SETS]
    header = ("Queries", "Vectors", "Keywords", "Hybrid", "RRF", "bm25s")
    header += ("Keywords, without quotation marks", "Keywords, with no language", "Fails")
    print_table("nDCG at 10", header, rows)
    if any(row[-1] for row in rows):
        sys.exit("Some cases fail.")


if __name__ == "__main__":
    main(sys.argv[1:])
