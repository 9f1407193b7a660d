"""GloVe on the dictionary, 50 wide, beside gensim's skip-gram and its evaluation.

Usage: python benchmarks/glove.py [quality] [memory]
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath
from measure import Kept, fastest, print_table, watched

import eigenpack as ep

QUESTIONS, COMMONEST = datapath("questions-words.txt"), 30_000


def halves(folder: Path) -> list[Path]:
    """Alternate questions. The defaults were chosen on the first half."""
    questions = [line for line in Path(QUESTIONS).read_text().splitlines() if line[0] != ":"]
    paths = [folder / "first.txt", folder / "second.txt"]
    for half, path in enumerate(paths):
        path.write_text("\n".join(questions[half::2]))
    return paths


def scores(vectors: ep.Vectors, folder: Path) -> Iterator[Any]:
    for path in (*halves(folder), QUESTIONS):
        yield ep.evaluate(vectors, analogies=path, vocabulary=COMMONEST).analogy_accuracy
    for name in ("wordsim353.tsv", "simlex999.txt"):
        yield ep.evaluate(vectors, pairs=datapath(name)).pair_spearman
    yield ep.pack(vectors, exact=True).analogy(["king", "woman"], ["man"]).keys[0]


def quality(folder: Path) -> None:
    corpus = corpora.dictionary()
    trainings = (
        Kept(lambda: Word2Vec(corpus_file=str(corpus), vector_size=50, sg=1, epochs=5, workers=2)),
        Kept(lambda: ep.GloVe(classic=True).fit(corpus).vectors_),
        Kept(lambda: ep.GloVe().fit(corpus).vectors_),
    )
    peer, classic, defaults = fastest(*trainings, rounds=1)
    skip_gram = trainings[0].result.wv
    runs = {
        "gensim's skip-gram": (peer, ep.Vectors(skip_gram.vectors, keys=skip_gram.index_to_key)),
        "GloVe, classic": (classic, trainings[1].result),
        "GloVe, defaults": (defaults, trainings[2].result),
    }
    header = ("Analogy, first half", "Second half", "All", "WordSim-353", "SimLex-999")
    print_table(
        "Word vectors",
        ("Vectors", "Seconds", "Speed over skip-gram", *header, "king - man + woman"),
        ((name, s, peer / s, *scores(vectors, folder)) for name, (s, vectors) in runs.items()),
    )

    vectors, theirs = runs["GloVe, defaults"][1], KeyedVectors(50)
    theirs.add_vectors(vectors.keys.tolist(), vectors.matrix)
    by_gensim = Kept(lambda: theirs.evaluate_word_analogies(QUESTIONS, COMMONEST)[0])
    by_us = Kept(lambda: ep.evaluate(vectors, analogies=QUESTIONS, vocabulary=COMMONEST))
    slow, fast = fastest(by_gensim, by_us, rounds=2)
    ours, accuracy = by_us.result.analogy_accuracy, by_gensim.result
    header = ("Our accuracy", "gensim's", "Speed over gensim")
    print_table("Scoring analogies", header, [(f"{ours:.6f}", f"{accuracy:.6f}", slow / fast)])


def memory(folder: Path) -> None:
    """Ten copies, each with its words in another order, so that the pairs grow in number too."""
    lines = [line.split() for line in corpora.dictionary().read_text().splitlines()]
    rng = np.random.default_rng(0)
    with open(path := folder / "tenfold.txt", "w") as stream:
        for _ in range(10):
            stream.writelines(" ".join(rng.permutation(np.array(w, object))) + "\n" for w in lines)
    del lines
    seconds, peak, model = watched(lambda: ep.GloVe(classic=True, epochs=1).fit(path))
    row = (len(model.vectors_), seconds, round(peak / 1e6))
    print_table("Ten times the corpus, classic, one epoch", ("Words", "Seconds", "Peak MB"), [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (quality, memory):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(scratch))
