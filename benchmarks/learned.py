"""The learners at their default settings, each beside its baselines.

Usage: python benchmarks/learned.py [linear] [autoencoder] [views] [adapter] [tuning] [language]
"""

from __future__ import annotations

import gzip
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import corpora
import numpy as np
from measure import print_table, timed
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eigenpack as ep
from eigenpack._learn.ngrams import kneser_ney_loss

Rows = Iterator[tuple[Any, ...]]


def fashion() -> list[np.ndarray]:
    return np.split(corpora.fashion_pixels().reshape(-1, 28, 28) / 255, [60_000])


def accuracy(embed: Callable[[np.ndarray], np.ndarray]) -> str:
    """Of 10 nearest neighbours, on the test images."""
    files = (corpora.FASHION / f"{split}-labels-idx1-ubyte.gz" for split in ("train", "t10k"))
    known, asked = (
        np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=8) for file in files
    )
    train, test = fashion()
    return f"{KNeighborsClassifier(10).fit(embed(train), known).score(embed(test), asked):.4f}"


def flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1)


def linear() -> Rows:
    seconds, model = timed(lambda: ep.LinearAutoencoder(32).fit(fashion()[0]))
    yield "Linear autoencoder, 32: error above the tail energy", f"{model.excess_:.3%}", "", seconds


def autoencoder() -> Rows:
    train, test = fashion()
    for width in (8, 32):
        seconds, model = timed(lambda width=width: ep.Autoencoder(width).fit(train))
        pca = ep.PCA(width).fit(flat(train))
        ours, theirs = (each.reconstruction_error(flat(test)).mean() / 784 for each in (model, pca))
        yield f"Autoencoder, {width}: test error", f"{ours:.4f}", f"PCA {theirs:.4f}", seconds
        baseline = accuracy(lambda images, pca=pca: pca.transform(flat(images)))
        yield (
            f"Autoencoder, {width}: neighbour accuracy",
            accuracy(model.transform),
            f"PCA {baseline}",
            "",
        )


def views() -> Rows:
    seconds, model = timed(lambda: ep.Contrastive().fit(fashion()[0]))
    yield (
        "Contrastive on views: neighbour accuracy",
        accuracy(model.transform),
        f"pixels {accuracy(flat)}",
        seconds,
    )


def word_pairs() -> tuple[list[str], list[str]]:
    """44,000 distinct words, each with a definition of its own. The last 4,000 are held out."""
    pairs = list(
        {d: w for w, d in {word: text for word, text, _ in corpora.wordnet()}.items()}.items()
    )
    chosen = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))[:44_000]]
    return [word for _, word in chosen], [text for text, _ in chosen]


@corpora.cached
def word_pair_vectors() -> np.ndarray:
    row_of = {
        text: row for row, text in enumerate(dict.fromkeys(d for _, d, _ in corpora.wordnet()))
    }
    words, texts = word_pairs()
    return np.stack([corpora.embed(words), corpora.definitions()[[row_of[text] for text in texts]]])


def gain(label: str, tuned: list[np.ndarray], seconds: float) -> tuple[Any, ...]:
    """Recall at 10 of each held-out word's definition, among the held-out definitions."""

    def found(queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        scores = queries @ documents.T
        return ((scores > scores.diagonal()[:, None]).sum(axis=1) < 10).astype(float)

    before, after = found(*word_pair_vectors()[:, -4000:]), found(*tuned)
    margin = (
        f"{(after - before).mean():+.3f} ± {1.96 * (after - before).std() / math.sqrt(4000):.3f}"
    )
    return (
        f"{label}: recall at 10",
        f"{after.mean():.3f} ({margin})",
        f"untouched {before.mean():.3f}",
        seconds,
    )


def adapter() -> Rows:
    sides = np.array(word_pair_vectors())
    seconds, model = timed(lambda: ep.Contrastive().fit(*sides[:, :40_000]))
    yield gain(
        "Adapter, 40,000 pairs", [model.transform(side) for side in sides[:, -4000:]], seconds
    )


def tuning() -> Rows:
    sides = word_pairs()
    seconds, model = timed(lambda: ep.Contrastive().fit(*(side[:12_000] for side in sides)))
    yield gain(
        "Low-rank tuning, 12,000 pairs", [model.transform(side[-4000:]) for side in sides], seconds
    )


def language() -> Rows:
    seconds, model = timed(lambda: ep.Autoregressive().fit(corpora.dictionary()))
    untrained = ep.Autoregressive()
    windows = untrained._prepare(corpora.dictionary())
    training, held = untrained._split(len(windows))
    trigram = math.exp(kneser_ney_loss(windows[training], windows[held], 3, len(model.vectors_)))
    baselines = f"Kneser-Ney bigram {model.summary_.baseline_value:.1f}, trigram {trigram:.1f}"
    yield "Autoregressive: held-out perplexity", f"{model.summary_.value:.1f}", baselines, seconds

    entries = list(zip(corpora.wordnet(), corpora.wordnet_categories(), strict=True))
    chosen = [entries[i] for i in np.random.default_rng(0).permutation(len(entries))[:25_000]]
    texts, labels = (
        [corpora.plain_words(entry[1]) for entry, _ in chosen],
        [label for _, label in chosen],
    )

    def probe(vectors: np.ndarray) -> str:
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300))
        classifier.fit(vectors[:20_000], labels[:20_000])
        return f"{classifier.score(vectors[20_000:], labels[20_000:]):.3f}"

    counted = make_pipeline(TfidfVectorizer(), TruncatedSVD(128, random_state=0)).fit_transform(
        texts
    )
    baselines = f"untrained {probe(untrained._embed(texts))}, TF-IDF with SVD {probe(counted)}"
    yield (
        "Autoregressive: a definition's category, by a linear probe",
        probe(model.transform(texts)),
        baselines,
        "",
    )


if __name__ == "__main__":
    parts = [
        p
        for p in (linear, autoencoder, views, adapter, tuning, language)
        if p.__name__ in sys.argv or not sys.argv[1:]
    ]
    print_table(
        "Learned embeddings",
        ("Figure", "eigenpack", "Baseline", "Seconds"),
        (row for part in parts for row in part()),
    )
