"""A study of a table: its gaps, its categories, and what the components mean."""

import numpy as np
import pandas as pd
import polars as pl
import prince
import pytest
from samples import mixed_table
from scipy import sparse
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import eigenpack as ep

TABLE, KINDS = mixed_table(), ["kind", "side"]
NUMBERS, WINE = TABLE[[*"abc"]], datasets.load_wine().data


def close(ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs, float), atol=1e-8)


def errors_over_the_means(data, seed, *imputers):
    rng = np.random.default_rng(seed)
    rows = data[rng.choice(len(data), 60, replace=False)]
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    gappy = np.where(hidden := rng.random(rows.shape) < 0.25, np.nan, rows)
    of_means = ((np.nanmean(gappy, axis=0) - rows)[hidden] ** 2).mean()
    return [((impute(gappy) - rows)[hidden] ** 2).mean() / of_means for impute in imputers]


def impute(rows, rank=2):
    return ep.PCA(rank, missing="impute").fit(rows).impute(rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_imputation_beats_the_means_and_a_peer():
    tables = (WINE, datasets.load_breast_cancer().data, datasets.load_iris().data)
    peer = IterativeImputer().fit_transform
    errors = np.array([errors_over_the_means(data, 0, impute, peer) for data in tables])
    assert errors[:, 0].max() <= 0.78
    assert errors[:, 0].mean() <= errors[:, 1].mean()
    noise = np.random.default_rng(0).normal(size=(200, 10))
    assert max(errors_over_the_means(noise, seed, impute)[0] for seed in range(5)) <= 1.05


def test_imputation_is_the_same_at_any_rank_and_invents_no_correlation():
    rng = np.random.default_rng(1)
    rows = np.column_stack([NUMBERS[:60], np.exp(rng.normal(size=(60, 2)))])
    gappy = np.where((rng.random(rows.shape) < 0.3) & [False, True, True, True, True], np.nan, rows)
    for rank in (1, 0.9, None):
        close(impute(gappy, rank), impute(gappy))
    assert np.abs(np.corrcoef(impute(gappy).T) - pd.DataFrame(gappy).corr().to_numpy()).max() < 0.2
    summary = ep.PCA(2, missing="impute").fit(WINE * np.where(np.eye(178, 13), np.nan, 1)).summary_
    assert (summary.imputation.cells, "against 1.0" in str(summary)) == (13, True)
    assert summary.imputation.error < 0.7 * summary.imputation.error_of_means


def test_dropped_rows_are_named_and_keep_their_places(tmp_path):
    gappy = NUMBERS.set_axis([f"r{row}" for row in range(120)])
    gappy.iloc[[3, 7], 1] = np.nan
    with pytest.warns(ep.Notice, match="2 row.* dropped: 'r3', 'r7'"):
        ep.PCA(2, missing="drop").fit(gappy).save(tmp_path / "a.epk")
    pca, codes = ep.load(tmp_path / "a.epk"), ep.PCA(2).fit_transform(gappy.dropna())
    assert pca.summary_.dropped == ["r3", "r7"]
    close(pca.transform(gappy), np.insert(codes, [3, 6], np.nan, axis=0))
    assert pca.transform(ep.read(gappy)).keys.tolist() == gappy.dropna().index.tolist()


def test_contributions_and_cos2_against_prince():
    ours, theirs = ep.PCA(2, standardize=True).fit(NUMBERS), prince.PCA(n_components=2).fit(NUMBERS)
    close(ours.contributions_, theirs.column_contributions_)
    close(ours.cos2_, theirs.column_cosine_similarities_)
    close(ours.contributions(NUMBERS), theirs.row_contributions_)
    close(ours.cos2(NUMBERS), theirs.row_cosine_similarities(NUMBERS))


def test_mixed_data_against_prince():
    ours, theirs = ep.PCA(3, categorical=KINDS).fit(TABLE), prince.FAMD(n_components=6).fit(TABLE)
    close(ours.explained_variance_, theirs.eigenvalues_[:3])
    coordinates = theirs.row_coordinates(TABLE).to_numpy()
    close(np.abs(ours.transform(TABLE)) * np.sqrt(120 / 119), np.abs(coordinates[:, :3]))
    names = [name.replace("=", "_") for name in ours.columns_]
    close(ours.contributions_, theirs.column_contributions_.loc[names].iloc[:, :3])
    close(ours.contributions(TABLE), theirs.row_contributions_.iloc[:, :3])
    close(ours.cos2(TABLE), (coordinates**2 / (coordinates**2).sum(axis=1)[:, None])[:, :3])


def test_a_mixed_table_however_it_comes(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    ep.PCA(categorical=KINDS).fit(TABLE).save(tmp_path / "a.epk")
    pca = ep.load(tmp_path / "a.epk")
    codes = pca.transform(TABLE)
    for table, kinds in (
        (tmp_path / "a.csv", KINDS),
        (pl.DataFrame(TABLE.to_dict("list")), KINDS),
        (TABLE.astype({"kind": "category", "a": "Float64"}), ["Kind", 4]),
        (TABLE.to_numpy(), [1, 4]),
    ):
        close(pca.transform(table), codes)
        close(np.abs(ep.PCA(3, categorical=kinds).fit_transform(table)), np.abs(codes[:, :3]))
    assert pca.inverse_transform(codes)[:, 1].tolist() == TABLE["kind"].tolist()


def test_a_category_is_imputed_and_bad_ones_are_named():
    gappy = TABLE.assign(kind=TABLE["kind"].mask(TABLE.index % 4 == 0))
    filled = ep.PCA(2, categorical=KINDS, missing="impute").fit(gappy).impute(gappy)
    hidden = TABLE["kind"][::4]
    assert (filled[::4, 1] == hidden).mean() > hidden.value_counts(normalize=True).max() + 0.1
    many = pd.DataFrame({"a": np.arange(3000.0), "kind": np.arange(3000), "side": "l"})
    for table, cause in (
        (gappy, "row 1, column 'kind'"),
        (TABLE.assign(kind=None), "'kind' has no values"),
        (many, "3,000 levels"),
        (TABLE.assign(note="text"), "'note' is not numbers"),
    ):
        with pytest.raises(ep.InputError, match=cause):
            ep.PCA(2, categorical=KINDS).fit(table)
    with pytest.raises(ep.InputError, match="'c' have no values"):
        ep.PCA(2, missing="impute").fit(NUMBERS.assign(c=np.nan))
    pca, new = ep.PCA(2, categorical=KINDS).fit(TABLE), TABLE[:1].assign(kind="w")
    with pytest.raises(ep.InputError, match="'w', which fit did not see"):
        pca.transform(new)
    with pytest.warns(ep.Notice, match="count as missing"):
        assert np.isfinite(pca.set_params(missing="impute").transform(new)).all()


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_advice_finds_the_planted_rank(rank):
    rng = np.random.default_rng(rank)
    rows = rng.normal(size=(300, rank)) @ rng.normal(size=(rank, 20)) + rng.normal(size=(300, 20))
    rows *= 10.0 ** rng.integers(-3, 3, 20)
    assert ep.PCA(1).fit(rows).advice(rows).components == rank


@pytest.mark.parametrize("value", [0.1, 3e9])
def test_a_column_of_rounding_is_constant(value):
    steps = np.where(np.arange(120) % 2, np.float32(value), np.nextafter(np.float32(value), 1e10))
    table, expected = NUMBERS.assign(d=steps.astype("f4")), ep.PCA(standardize=True).fit(NUMBERS)
    for rows in (table, table.to_numpy("f4")):
        with pytest.warns(ep.Notice, match="constant"):
            shares = ep.PCA(3, standardize=True).fit(rows).explained_variance_ratio_
        np.testing.assert_allclose(shares, expected.explained_variance_ratio_, rtol=1e-5)


def test_lossless_codes_are_explained():
    found = ep.evaluate(ep.PCA(standardize=True).fit_transform(WINE), original=WINE)
    assert (found.recall < 0.3, found.rescaled_recall) == (True, 1)
    assert "scaling of the original's columns" in str(found)
    assert ep.evaluate(ep.PCA(2, standardize=True).fit_transform(WINE), WINE).rescaled_recall > 0.3
    assert ep.evaluate(ep.PCA(2).fit_transform(WINE), WINE).rescaled_recall is None
    compared = str(ep.compare(WINE, ep.PCA().fit_transform(WINE)))
    assert "cosine does not survive a shift. By the metric 'euclidean', all" in compared


def test_what_scikit_learns_users_expect():
    none = ep.PCA(0).fit(WINE)
    close(none.inverse_transform(none.transform(WINE[:2])), [WINE.mean(axis=0)] * 2)
    close(none.noise_variance_, WINE.var(axis=0, ddof=1).mean())
    assert np.isfinite(none.score(WINE))
    rows = sparse.random_array((400, 300), density=0.1, random_state=0)
    close(ep.PCA(2, svd_solver="arpack").fit(rows).components_, ep.PCA(2).fit(rows).components_)
    for setting in ({"whiten": "no"}, {"n_oversamples": 0}, {"iterated_power": "x"}, {"tol": -1}):
        with pytest.raises(ep.InputError, match=next(iter(setting))):
            ep.PCA(2, **setting).fit(WINE)


def test_reduce_on_a_file_with_gaps_and_text(cli):
    TABLE.assign(kind=TABLE["kind"].mask(TABLE.index == 5)).to_csv(
        "a.csv", index=False, na_rep="NA"
    )
    words = ("reduce", "a.csv", "-k", 2, "--categorical", "kind,side")
    assert "column 'kind'" in cli(*words, fails=True).err
    ran = cli(
        *words, "--missing", "drop", "--contributions", "-o", "b.csv", "--save-model", "m.epk"
    )
    assert ("dropped: 5." in ran.out, "Keep 1 component" in ran.out) == (True, True)
    written = pd.read_csv("b.csv")
    assert (len(written), written["contribution_pc2"].sum()) == (119, pytest.approx(1))
    cli("reduce", "b.csv", "--model", "m.epk", "--reconstruct", "-o", "c.csv")
    assert (pd.read_csv("c.csv")["side"] == written["side"]).mean() > 0.7


def test_dropping_goes_on_through_batches_and_advice():
    rows = np.where(np.arange(120)[:, None] * [0, 0, 1] > 49, np.nan, NUMBERS)
    with pytest.warns(ep.Notice, match="dropped"):
        pca = ep.PCA(2, missing="drop").partial_fit(rows[:55]).partial_fit(rows[55:])
    assert (pca.n_samples_, len(pca.summary_.dropped), pca.advice(rows).count) == (50, 70, 50)
