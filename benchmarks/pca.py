"""PCA's accuracy, speed and memory beside scikit-learn's, for 50 components of float32 data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table, timed, watched
from scipy import sparse
from sklearn import decomposition
from sklearn.feature_extraction.text import CountVectorizer

import eigenpack as ep

K = 50
Rows = Iterator[tuple[Any, ...]]


def true_variances(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    square = centred.T @ centred if len(rows) > rows.shape[1] else centred @ centred.T
    return np.linalg.eigvalsh(square)[::-1][:K] / (len(rows) - 1)


def error(model: Any, truth: np.ndarray) -> str:
    return f"{np.abs(model.explained_variance_ / truth - 1).max():.0e}"


def tall() -> Rows:
    for name, mapped in (
        ("fashion", corpora.fashion_pixels()[:60_000]),
        ("words", corpora.word_vectors()),
    ):
        rows, ours, theirs = np.array(mapped), ep.PCA(K), decomposition.PCA(K)
        times = fastest(
            *(lambda f=f, r=rows: f(r) for f in (ours.fit, theirs.fit, lambda x: x.T @ x)), rounds=7
        )
        plain = error(ours, true_variances(rows))
        truth = true_variances(shifted := rows + 10_000)
        _, peak, _ = watched(lambda m=mapped: ep.PCA(K).fit(m))
        from_disk, incremental = fastest(
            lambda m=mapped: ep.PCA(K).fit(m),
            lambda m=mapped: decomposition.IncrementalPCA(K).fit(m),
            rounds=2,
        )
        errors = plain, error(ours.fit(shifted), truth), error(theirs.fit(shifted), truth)
        yield (
            name,
            *errors,
            times[1] / times[0],
            times[2] / times[0],
            incremental / from_disk,
            round(peak / 1e6),
        )


def other_shapes() -> Rows:
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((2000, 300), np.float32) / np.sqrt(
        np.arange(1, 301, dtype=np.float32)
    )
    wide = wide @ rng.standard_normal((300, 50_000), np.float32) + rng.standard_normal(
        (2000, 50_000), np.float32
    )
    yield against(
        "2,000 x 50,000 dense, synthetic", wide, true_variances(wide), ("randomized", "arpack")
    )

    counts = sparse.csr_array(
        CountVectorizer(min_df=5).fit_transform(corpora.dictionary().read_text().splitlines()),
        dtype=np.float64,
    )
    truth = decomposition.PCA(K, svd_solver="arpack").fit(counts).explained_variance_
    label = f"{counts.shape[0]:,} x {counts.shape[1]:,} sparse, the dictionary"
    yield against(label, counts.astype(np.float32), truth, ("arpack",), double=counts)


def against(
    label: str, rows: Any, truth: np.ndarray, solvers: tuple[str, ...], double: Any = None
) -> tuple[Any, ...]:
    """Beside scikit-learn's fastest way to come within 1e-5, in float32 or else in float64."""
    ours, accurate = ep.PCA(K), []
    for data in (rows, rows.astype(np.float64) if double is None else double):
        for solver in solvers:
            seconds, model = timed(
                lambda s=solver, d=data: decomposition.PCA(K, svd_solver=s, random_state=0).fit(d)
            )
            if np.abs(model.explained_variance_ / truth - 1).max() <= 1e-5:
                accurate.append((seconds, model, data))
    _, peer, data = min(accurate, key=lambda each: each[0])
    times = fastest(lambda: ours.fit(rows), lambda: peer.fit(data), rounds=3)
    return (
        label,
        ours.solver_,
        error(ours, truth),
        f"{peer.svd_solver}, {data.dtype}",
        times[1] / times[0],
    )


if __name__ == "__main__":
    errors = ("Error", "Error, shifted", "scikit-learn's, shifted")
    speeds = (
        "Speed over scikit-learn",
        "Over X'X alone",
        "From disk, over IncrementalPCA",
        "From disk, MB",
    )
    print_table("Tall data", ("Data", *errors, *speeds), tall())
    print_table(
        "Wide and sparse data",
        ("Data", "Solver", "Error", "scikit-learn's best", "Speed over it"),
        other_shapes(),
    )
