import pickle

import numpy as np
import pytest
from oracles import clustered, neighbours, recall, scores
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.manifold import TSNE, Isomap
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import eigenpack as ep

ROWS = clustered(150, 6, dtype=np.float64)


@parametrize_with_checks([ep.NeighborsTransformer(3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_graph_is_scikit_learns(mode, metric):
    ours = ep.NeighborsTransformer(5, mode=mode, metric=metric).fit(ROWS)
    theirs = KNeighborsTransformer(n_neighbors=5, mode=mode, metric=metric).fit(ROWS)
    for rows in (ROWS, clustered(20, 6, 1, np.float64)):
        found, expected = ours.transform(rows), theirs.transform(rows)
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.data, expected.data, atol=1e-7)


@pytest.mark.parametrize(
    "user",
    [
        TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"),
        DBSCAN(1.0, metric="precomputed"),
        SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0),
        KNeighborsClassifier(metric="precomputed"),
    ],
    ids=lambda user: type(user).__name__,
)
def test_estimators_run_on_it_as_on_scikit_learns(user):
    def result(transformer):
        line = make_pipeline(transformer, user)
        if isinstance(user, KNeighborsClassifier):
            return line.fit(ROWS, ROWS[:, 0] > 0).predict(ROWS + 0.3)
        return (
            line.fit_transform(ROWS) if isinstance(user, TSNE | Isomap) else line.fit_predict(ROWS)
        )

    ours, theirs = (
        result(ep.NeighborsTransformer(20)),
        result(KNeighborsTransformer(n_neighbors=20)),
    )
    np.testing.assert_allclose(np.abs(ours * 1.0), np.abs(theirs * 1.0), atol=1e-3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_among_many_rows_it_keeps_its_recall_and_true_distances(metric):
    rows = clustered(10_000, 20)
    fitted = pickle.loads(pickle.dumps(ep.NeighborsTransformer(9, metric=metric).fit(rows)))
    assert not fitted._search._find.args[0].quality.exact
    graph, table = fitted.transform(rows[:300]), scores(rows, rows[:300], metric)
    near = graph.indices.reshape(300, 10)
    assert recall(near, neighbours(rows, rows[:300], metric)[0]) > 0.98
    true = np.take_along_axis(table if metric == "euclidean" else 1 - table, near, 1)
    np.testing.assert_allclose(graph.data.reshape(300, 10), np.sort(true), atol=1e-9)
