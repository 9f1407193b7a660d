"""Aligning two GloVe models by a dictionary, beside SciPy's Procrustes with plain neighbours.

Each is trained on alternate lines of the dictionary corpus, and the second has its words renamed.

Usage: python benchmarks/translation.py
"""

from __future__ import annotations

import corpora
import numpy as np
from measure import print_table
from scipy.linalg import orthogonal_procrustes

import eigenpack as ep

COMMONEST, PAIRS, ASKED = 10_000, 3000, 3000


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def main() -> None:
    lines = corpora.dictionary().read_text().splitlines()
    source, other = (ep.GloVe(random_state=half).fit(lines[half::2]).vectors_ for half in (0, 1))
    target = ep.Vectors(other.matrix, keys=[f"{word}_2" for word in other])
    shared = [word for word in source.keys[:COMMONEST] if word in other]
    words = np.random.default_rng(0).permutation(shared).tolist()
    given, asked = words[:PAIRS], words[PAIRS : PAIRS + ASKED]
    right = np.array([f"{word}_2" for word in asked], object)[:, None]

    mapping = ep.align(source, target, pairs=[(word, f"{word}_2") for word in given])
    turn = orthogonal_procrustes(unit(source[given]), unit(other[given]))[0]
    cosines = unit(source[asked]) @ turn @ unit(target.matrix).T
    answers = {
        "align and translate": mapping.translate(asked, source, target),
        "SciPy, plain neighbours": target.keys[np.argsort(-cosines, axis=1)[:, :10]],
    }
    rows = [
        (name, float((keys[:, :1] == right).mean()), float((keys == right).any(axis=1).mean()))
        for name, keys in answers.items()
    ]
    rows.append(("as align states", mapping.precision_at_1, mapping.precision_at_10))
    print_table(f"Among {len(target):,} words", ("Method", "Precision at 1", "At 10"), rows)


if __name__ == "__main__":
    main()
