"""For an NLP researcher: train word vectors, test them, and see what a second seed changes.

Usage: python examples/researcher.py [CORPUS QUESTIONS]
It needs the extra `report`.
If no files are given, the script makes up a tiny language. It writes words.html.
"""

import sys
from pathlib import Path

import numpy as np

import eigenpack as ep

if sys.argv[1:]:
    corpus, questions, width = sys.argv[1], sys.argv[2], 50
else:
    # Each sentence has a noun, a word for the noun's gender and a word for its rank. The last
    # word is drawn from all words, because GloVe learns nothing from a pair that never occurs.
    nouns = [("man", "woman"), ("king", "queen"), ("boy", "girl"), ("uncle", "aunt")]
    ranks = [["works", "town"], ["rules", "crown"], ["plays", "school"], ["visits", "family"]]
    genders = [["he", "his"], ["she", "her"]]
    rng, every = np.random.default_rng(0), np.ravel([*nouns, *ranks, *genders])
    corpus = [
        [rng.choice(some) for some in (genders[gender], [nouns[rank][gender]], ranks[rank], every)]
        for rank, gender in rng.integers((4, 2), size=(5000, 2))
    ]
    questions, width = Path("questions.txt"), 12
    questions.write_text(
        ": gender\n" + "".join(f"{a} {b} {c} {d}\n" for a, b in nouns for c, d in nouns if a != c)
    )

# The made-up language has few pairs of words, so it needs more epochs. All its words are common,
# so subsampling is switched off.
settings = {} if sys.argv[1:] else {"epochs": 200, "subsample": 0}
first, second = (ep.GloVe(width, random_state=seed, **settings).fit(corpus) for seed in (0, 1))
print(first.summary_, ep.evaluate(first.vectors_, analogies=questions), sep="\n\n", end="\n\n")
print(ep.pack(first.vectors_, exact=True).analogy(["king", "woman"], ["man"], k=3), end="\n\n")
print("Two seeds give spaces that are", ep.compare(first.vectors_, second.vectors_).verdict)
ep.report(first, "words.html", analogy=("man", "king", "woman"))
