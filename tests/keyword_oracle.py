"""BM25 in plain Python, for texts of plain words, and texts to try it on."""

import math
from collections import Counter

import numpy as np

K1, B = 1.2, 0.75


def bm25(texts, query):
    """The score of each key of `texts` that has any of the query's words."""
    counts = {key: Counter(text.lower().split()) for key, text in texts.items()}
    usual = sum(words.total() for words in counts.values()) / max(1, len(counts))
    scores = Counter()
    for word in query.lower().split():
        having = [key for key, words in counts.items() if word in words]
        rarity = math.log(1 + (len(counts) - len(having) + 0.5) / (len(having) + 0.5))
        for key in having:
            repeats, length = counts[key][word], counts[key].total()
            scores[key] += rarity * repeats / (repeats + K1 * (1 - B + B * length / usual))
    return dict(scores)


def check_hits(hits, expected, k):
    """The hits are k of the best, in order, each with its own score."""
    keys, scores = hits if isinstance(hits, tuple) else (hits.keys.tolist(), hits.scores)
    assert len(set(keys)) == len(keys) == min(k, len(expected))
    np.testing.assert_allclose(scores, [expected[key] for key in keys], rtol=1e-9)
    np.testing.assert_allclose(scores, sorted(expected.values(), reverse=True)[:k], rtol=1e-9)


def word(number):
    return "".join("bcdfghjklm"[int(digit)] for digit in str(number)) + "o"


def prose(count, seed=0, longest=30, vocabulary=3000):
    """Texts whose words follow Zipf's law. A few are empty."""
    rng, words = np.random.default_rng(seed), list(map(word, range(vocabulary)))
    lengths = rng.integers(0, longest, count)
    drawn = np.split((rng.zipf(1.2, lengths.sum()) - 1) % vocabulary, lengths.cumsum()[:-1])
    return [" ".join(words[number] for number in each) for each in drawn][:count]
