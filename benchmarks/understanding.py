"""topics, audit, drift and coreset, each beside its peers on the same vectors.

Usage: python benchmarks/understanding.py [topics] [labels] [outliers] [growth] [drift] [coreset]
"""

from __future__ import annotations

import contextlib
import functools
import io
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import corpora
import numpy as np
from measure import Kept, fastest, print_table, timed, watched
from scipy.ndimage import zoom
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import eigenpack as ep

TEXTS = 40_000
TESTED = 10_000
SIDE = 5_000
SPLITS = 200


class Labelled(NamedTuple):
    rows: np.ndarray
    classes: np.ndarray
    metric: str


@functools.cache
def labelled(name: str) -> Labelled:
    if name == "fashion":
        return Labelled(
            np.array(corpora.fashion_pixels()[:60_000]), corpora.fashion_classes(), "euclidean"
        )
    texts = (definition for _, definition, _ in corpora.wordnet())
    category_of = dict(zip(texts, corpora.wordnet_categories(), strict=True))
    some = np.random.default_rng(0).permutation(len(category_of))[:TEXTS]
    return Labelled(corpora.definitions()[some], np.array([*category_of.values()])[some], "cosine")


SETS = ("fashion", "categories")


def topics() -> Iterator[tuple[Any, ...]]:
    """BERTopic's own settings, with its least size of a topic and its use of outliers tuned."""
    from hdbscan import HDBSCAN
    from umap import UMAP

    for name in SETS:
        rows, classes, metric = labelled(name)
        umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric=metric)
        umap.fit(rows[:5000])  # This compiles it.
        reducing, points = timed(functools.partial(umap.fit_transform, rows))
        tried = []
        for size in (10, 50, 200, 500):
            peer = HDBSCAN(size, min(size, 50), core_dist_n_jobs=-1)
            seconds, found = timed(functools.partial(peer.fit_predict, points))
            known = KNeighborsClassifier().fit(points[found >= 0], found[found >= 0])
            placed = np.where(found >= 0, found, known.predict(points))
            best = max(adjusted_mutual_info_score(classes, each) for each in (found, placed))
            tried.append((best, int(found.max()) + 1, reducing + seconds))
        ours = Kept(functools.partial(ep.topics, rows, metric=metric))
        [seconds], (best, count, theirs) = fastest(ours, rounds=2), max(tried)
        score = adjusted_mutual_info_score(classes, ours.result.labels)
        yield (
            name,
            score,
            len(ours.result.rows),
            best,
            count,
            tried[0][0],
            seconds,
            seconds / theirs,
        )


def with_wrong_labels(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rng, count = np.random.default_rng(1), int(classes.max()) + 1
    is_wrong = rng.permutation(len(classes)) < 0.05 * len(classes)
    others = (classes + rng.integers(1, count, len(classes))) % count
    return np.where(is_wrong, others, classes), is_wrong


def labels() -> Iterator[tuple[Any, ...]]:
    """cleanlab is given two classifiers' cross-validated beliefs, their mean, and the vectors."""
    from cleanlab import Datalab
    from cleanlab.rank import get_label_quality_scores

    def datalab(rows: np.ndarray, given: np.ndarray) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):
            lab = Datalab({"label": given}, label_name="label", verbosity=0)
            lab.find_issues(features=rows)
        return lab.get_issues("label")["label_score"].to_numpy()

    for name in SETS:
        rows, classes, metric = labelled(name)
        given, is_wrong = with_wrong_labels(classes)
        theirs, own_scores = timed(functools.partial(datalab, rows, given))
        ours = Kept(functools.partial(ep.audit, rows, given, metric=metric))
        [seconds], codes = fastest(ours, rounds=2), PCA(128, random_state=0).fit_transform(rows)
        models = LogisticRegression(max_iter=200), KNeighborsClassifier(30, weights="distance")
        codes *= 4 / np.linalg.norm(codes, axis=1).mean()
        beliefs = [cross_val_predict(m, codes, given, method="predict_proba") for m in models]
        ranked = [
            get_label_quality_scores(given, each, method=method)
            for each in (*beliefs, np.mean(beliefs, axis=0))
            for method in ("self_confidence", "normalized_margin")
        ]
        listed = [row["key"] for row in ours.result.doubtful]
        yield (
            name,
            average_precision_score(is_wrong, ours.result.doubts),
            average_precision_score(is_wrong, -own_scores),
            max(average_precision_score(is_wrong, -scores) for scores in ranked),
            float(is_wrong[listed].mean()),
            float(is_wrong[listed].sum() / is_wrong.sum()),
            len(ep.audit(rows, classes, metric=metric).doubtful),
            seconds,
            seconds / theirs,
        )


def strangers(rows: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Several kinds of image that are not clothes as fashion shows them."""
    rng = np.random.default_rng(2)
    images = rows[-count:].reshape(count, 28, 28)
    digits = zoom(load_digits().images[:count], (1, 3.5, 3.5), order=1) * 255 / 16
    kinds = {
        "handwritten digits": digits,
        "turned on their side": np.rot90(images, axes=(1, 2)),
        "inverted": 255 - images,
        "with shuffled pixels": rng.permuted(images.reshape(count, -1), axis=1),
        "with added noise": np.clip(images + rng.normal(0, 40, images.shape), 0, 255),
    }
    return {name: each.reshape(count, -1).astype(np.float32) for name, each in kinds.items()}


def outliers() -> Iterator[tuple[Any, ...]]:
    """cleanlab's detector has the better of its two metrics. A row in 200 is planted."""
    from cleanlab.outlier import OutOfDistribution

    fashion, texts = labelled("fashion").rows, labelled("categories").rows
    cases = {f"fashion, {k}": (fashion, v, "euclidean") for k, v in strangers(fashion, 50).items()}
    code = np.asarray(ep.embed(corpora.judged_texts("code", "corpus")[::250][:50]))
    cases["categories, snippets of code"] = texts, code, "cosine"
    for name, (usual, planted, metric) in cases.items():
        rows = np.vstack([usual[:10_000], planted])
        is_planted, found, theirs = (
            np.arange(len(rows)) >= 10_000,
            ep.audit(rows, metric=metric),
            [],
        )
        for measure in ("cosine", "euclidean"):
            knn = NearestNeighbors(n_neighbors=10, metric=measure, n_jobs=-1).fit(rows)
            scores = OutOfDistribution({"knn": knn}).fit_score(features=rows, verbose=False)
            theirs.append(average_precision_score(is_planted, -scores))
        listed = is_planted[[row["key"] for row in found.outliers]]
        ours = average_precision_score(is_planted, found.outlier_scores)
        yield name, ours, *theirs, int(listed.sum()), int((~listed).sum())


def growth() -> Iterator[tuple[Any, ...]]:
    """The larger sets add copies of fashion that are shifted by a pixel or two."""
    rows, classes, _ = labelled("fashion")
    codes = PCA(256, random_state=0).fit(rows[:10_000])
    shifts = [(0, 0), *((a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b), (2, 0)]
    moved = (np.roll(rows.reshape(-1, 28, 28), shift, (1, 2)).reshape(-1, 784) for shift in shifts)
    many = np.vstack([codes.transform(each) for each in moved])
    given = with_wrong_labels(np.tile(classes, len(shifts)))[0]
    for count in (6_000, 60_000, 600_000):
        seconds, peak, _ = watched(functools.partial(ep.audit, many[:count], given[:count]))
        yield count, seconds, 1e6 * seconds / count, peak / 1e6


def drift() -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(3)
    for name in SETS:
        rows, classes, metric = labelled(name)
        alarms = np.zeros((3, 2))
        for _ in range(SPLITS):
            some = rng.permutation(len(rows))[:2000]
            # Rows of every third class have up to ten copies.
            times = np.where(classes[some[:1000]] % 3, 1, rng.integers(1, 11, 1000))
            copied = np.repeat(some[:1000], times)
            splits = [
                (some, 1000),
                (rng.permutation(copied), len(copied) // 2),
                (copied, times[:500].sum()),
            ]
            for place, (order, cut) in enumerate(splits):
                found = ep.drift(rows[order[:cut]], rows[order[cut:]], metric=metric)
                alarms[place] += found.drifted, found.p_value <= 0.05
        large = np.flatnonzero(np.bincount(classes) > 0.05 * len(classes))
        hits = np.zeros(2)
        for halved in (tries := np.resize(large, 60)):
            order = rng.permutation(len(rows))
            old, rest = order[:SIDE], order[SIDE:]
            new = rest[(classes[rest] != halved) | (rng.random(len(rest)) < 0.5)][:SIDE]
            found = ep.drift(rows[old], rows[new], metric=metric)
            shrunk = [topic for topic in found.topics if topic.change < 0]
            is_named = (
                bool(shrunk) and np.bincount(classes[old[shrunk[0].examples]]).argmax() == halved
            )
            hits += found.drifted, found.drifted and is_named
        shares = (f"{drifted:.1%}, {low:.1%}" for drifted, low in alarms / SPLITS)
        yield name, *shares, *(f"{share:.0%}" for share in hits / len(tries))


def coreset() -> Iterator[tuple[Any, ...]]:
    """Each classifier learns from a hundredth of the rows, and is tested on 10,000 others."""
    for name in SETS:
        rows, classes, metric = labelled(name)
        if name == "fashion":
            tests, answers = corpora.fashion_pixels()[60_000:], corpora.fashion_classes("t10k")
        else:
            (tests, rows), (answers, classes) = (np.split(a, [TESTED]) for a in (rows, classes))
        count, scale = len(rows) // 100, np.linalg.norm(rows - rows.mean(axis=0), axis=1).mean() / 4

        def by_k_means(seed: int, rows: np.ndarray = rows, count: int = count) -> np.ndarray:
            centres = KMeans(count, random_state=seed).fit(rows).cluster_centers_
            return NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(centres)[1][:, 0]

        seconds, ours = timed(functools.partial(ep.coreset, rows, count, metric=metric))
        theirs = [timed(functools.partial(by_k_means, seed)) for seed in range(3)]
        randoms = [np.random.default_rng(seed).permutation(len(rows))[:count] for seed in range(10)]
        for model in (KNeighborsClassifier(1), LogisticRegression(max_iter=500)):
            scores = [
                np.mean(
                    [
                        model.fit(rows[c] / scale, classes[c]).score(tests / scale, answers)
                        for c in each
                    ]
                )
                for each in ([ours.keys], [chosen for _, chosen in theirs], randoms)
            ]
            yield (
                name,
                type(model).__name__,
                *map(float, scores),
                seconds / min(t for t, _ in theirs),
            )


TABLES = {
    topics: "Data, Ours, Topics, Peer, Its topics, Its default, Seconds, Over the peer's",
    labels: "Data, Ours, Datalab, cleanlab, Right, Found, Listed if clean, Seconds, Over Datalab's",
    outliers: "Planted, Ours, cleanlab by cosine, By distance, Listed of 50, Others listed",
    growth: "Rows, Seconds, µs a row, Peak MB",
    drift: "Data, Plain, With copies, With copies on one side, Halved class found, And named",
    coreset: "Data, Classifier, Ours, k-means, Random, Time over k-means'",
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table, header in TABLES.items():
        if table.__name__ in (sys.argv[1:] or [table.__name__]):
            print_table(table.__name__, header.split(", "), table())
