"""Analyses that once gave a wrong or a useless answer, each with the right one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import eigenpack as ep

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(200, 6)) + 5
WINE = load_wine(as_frame=True).data


def test_a_probe_finds_one_telling_column_among_many():
    rows, classes = np.random.default_rng(0).normal(size=(500, 384)), np.arange(500) % 2
    rows[:, 7] += 6 * classes
    assert ep.evaluate(rows, labels=classes).probe_accuracy > 0.97


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_without_chains_every_dropped_row_is_near_a_kept_one(metric):
    angles = np.random.default_rng(0).uniform(0, 3, 1500)
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    threshold, distance = (0.999, 0.001) if metric == "cosine" else (0.04, 0.04)
    with pytest.warns(ep.Notice, match="Groups chain.*chain=False"):
        assert ep.duplicates(rows, threshold, metric=metric).keep == [0]
    keep = ep.duplicates(rows, threshold, metric=metric, chain=False).keep
    between = cdist(rows, rows[keep], metric)
    assert between.min(axis=1).max() <= distance * 1.001
    assert np.sort(between[keep], axis=1)[:, 1].min() > distance * 0.999


def test_scikit_learn_takes_vectors_with_keys():
    vectors = ep.Vectors(ROWS, keys=[f"k{row}" for row in range(200)])
    ours, plain = (KMeans(3, random_state=0).fit(each).labels_ for each in (vectors, ROWS))
    np.testing.assert_array_equal(ours, plain)
    np.testing.assert_array_equal(train_test_split(vectors, shuffle=False)[1], ROWS[150:])


def test_a_pca_names_both_models(tmp_path):
    ep.PCA(2).fit(ep.Vectors(ROWS, model="first")).save(tmp_path / "pca.epk")
    (pca := ep.load(tmp_path / "pca.epk")).transform(ep.Vectors(ROWS, model="first"))
    with pytest.warns(ep.Notice, match="model second.*those of first"):
        pca.transform(ep.Vectors(ROWS, model="second"))


def test_a_linear_autoencoder_on_a_hand_worked_case():
    points = np.array([[5.0, 6], [1, 2], [4, 3], [2, 5]])
    model = ep.LinearAutoencoder(1).fit(points)
    assert model.reconstruction_error(points).sum() == pytest.approx(4, rel=0.01)
    assert model.summary_.value == pytest.approx(model.summary_.baseline_value, rel=0.01)
    assert "Too few examples were held out" in str(
        ep.Autoencoder(1, epochs=2).fit(ROWS[:20]).summary_
    )


def test_compare_counts_equal_rows_and_lists_those_that_moved():
    changed, rows = WINE.copy(), np.arange(5, 178, 18)
    changed.iloc[rows] *= np.random.default_rng(0).choice([0.7, 1.3], (10, 13))
    found = ep.compare(WINE, changed)
    assert found.equal == 168
    assert sorted(row["key"] for row in found.moved) == rows.tolist()
    assert {row["key"] for row in found.changed} <= set(rows)
    gaps = np.linalg.norm(changed - WINE, axis=1) / np.sqrt(changed.var(ddof=0).sum())
    np.testing.assert_allclose(found.movement, gaps, rtol=1e-6)


def test_compare_finds_a_few_moved_keys_after_a_rotation():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(12_000, 8))
    new = old @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    new[::400] = rng.normal(size=(30, 8))
    assert sorted(row["key"] for row in ep.compare(old, new).moved) == list(range(0, 12_000, 400))


def test_compare_says_that_a_column_swamps_the_rest():
    changed = WINE.copy()
    changed.loc[:9, "hue"] += 3
    assert "'proline' alone" in str(found := ep.compare(WINE, changed))
    assert "equal in 168 rows, and different in 10" in str(found)
    scaled = ep.compare(WINE, changed, standardize=True)
    assert scaled.movement[:10].min() > 100 * found.movement.max()


@pytest.mark.parametrize("solver", ["auto", "full", "gram", "krylov"])
def test_an_uncentred_pca_is_the_truncated_svd(solver, tmp_path):
    ep.PCA(2, center=False, svd_solver=solver).fit(ROWS).save(tmp_path / "pca.epk")
    pca, (left, sizes, right) = ep.load(tmp_path / "pca.epk"), np.linalg.svd(ROWS, False)
    assert not pca.mean_.any()
    np.testing.assert_allclose(pca.singular_values_, sizes[:2])
    rebuilt = pca.inverse_transform(pca.transform(ROWS))
    np.testing.assert_allclose(rebuilt, left[:, :2] * sizes[:2] @ right[:2], atol=1e-6)
    assert pca.summary_.kept == pytest.approx((sizes[:2] ** 2).sum() / (ROWS**2).sum())


def test_an_uncentred_pca_can_be_fitted_in_parts():
    whole, parts = ep.PCA(2, center=False).fit(ROWS), ep.PCA(2, center=False)
    parts.partial_fit(ROWS[:50]).partial_fit(ROWS[50:])
    np.testing.assert_allclose(parts.components_, whole.components_, atol=1e-9)
    with pytest.raises(ep.InputError, match="center is False"):
        ep.PCA(2, center=False, standardize=True).fit(ROWS)
