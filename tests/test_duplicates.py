import numpy as np
import pytest
from oracles import METRICS, clustered, scores, unit
from scipy.sparse.csgraph import connected_components

import eigenpack as ep

pytestmark = pytest.mark.filterwarnings("ignore:Groups chain")


def components(rows, metric, threshold):
    table = scores(rows, rows, metric)
    labels = connected_components(
        table <= threshold if metric == "euclidean" else table >= threshold
    )[1]
    groups = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    return sorted(group for group in groups if len(group) > 1), sorted(g[0] for g in groups)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_groups_are_the_components(metric, seed):
    rng, rows = np.random.default_rng(seed), clustered(500, 6, seed, np.float64)
    rows[:60], rows[60:64] = rows[rng.integers(100, 120, 60)], 0
    rows[64:100] = rows[100:136] * rng.uniform(0.9, 1.1, (36, 1))
    rows = rng.permutation(rows) * [1, 1e-9, 1e9, 1][seed] + (seed == 3) * 1e4
    pairs = np.sort(scores(rows, rows, metric)[np.triu_indices(500, 1)])
    best_first = pairs if metric == "euclidean" else pairs[::-1]
    # Equal rows tie, and rounding decides a tie. So each threshold lies in a gap between scores.
    gaps = np.flatnonzero(np.abs(np.diff(best_first)) > 2e-13 * np.abs(best_first[1:]))
    for count in (400, 800, 20_000):
        gap = gaps[gaps >= count][0]
        bar = best_first[gap : gap + 2].mean()
        found = ep.duplicates(rows, bar, metric=metric)
        assert (found.groups, found.keep) == components(rows, metric, bar)
        assert found.exact


def test_past_ten_thousand_rows_it_misses_little_and_joins_nothing_falsely():
    rng, rows = np.random.default_rng(0), unit(clustered(12_000, 48))
    rows[-1000:] = unit(rows[:1000] + 0.2 * unit(clustered(1000, 48, 1)) * rng.random((1000, 1)))
    true = {(row, 11_000 + row) for row in range(1000) if rows[row] @ rows[11_000 + row] >= 0.99}
    found = ep.duplicates(rows, 0.99)
    assert not found.exact
    assert set(map(tuple, found.groups)) <= true
    assert len(found.groups) >= 0.99 * len(true) > 500


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_crowd_is_one_group(noise):
    rows = 1 + noise * np.random.default_rng(0).standard_normal((100_000, 8), np.float32)
    rows[7] *= -1
    found = ep.duplicates(rows, 0.95)
    assert (len(found.groups[0]), found.keep) == (99_999, [0, 7])
    assert found.exact  # The threshold spans the whole crowd, so no cell can be skipped.


def test_sources_and_refusals(cli, tmp_path):
    rows = ep.Vectors([[1, 0], [0, 1], [2, 0]], keys=list("abc"), metadata={"n": [1, 2, 3]})
    assert ep.duplicates(rows, 1).groups == [["a", "c"]]
    assert ep.duplicates(np.empty((0, 2)), 1).keep == []
    ep.Collection("docs", metric="euclidean").add(rows)
    assert cli("duplicates", "docs", "--threshold", 0.9, "--json").json()["groups"] == []
    assert "'a', 'c'" in cli("duplicates", "docs", "--metric", "cosine", "-o", "b.parquet").out
    assert ep.read("b.parquet").metadata["n"].to_pylist() == [1, 2]
    with pytest.raises(ep.InputError, match="threshold is 95"):
        ep.duplicates(rows, 95)
    with pytest.raises(ep.InputError, match="NaN at row 1"):
        ep.duplicates([[1, 0], [0, np.nan]], 0.9)
    with pytest.warns(ep.Notice, match="Give the originals"):
        ep.duplicates(ep.pack(clustered(400, 8), bytes_per_vector=4), 0.9)
