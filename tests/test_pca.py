import numpy as np
import pandas as pd
import pytest
from oracles import clustered
from scipy import sparse
from sklearn import decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import eigenpack as ep

SOLVERS = ["covariance_eigh", "gram", "full", "krylov"]
ROWS = clustered(500, 12, dtype="f8") + 3
close = np.testing.assert_allclose


def reference(rows, k):
    centred = rows.astype("f8") - rows.mean(axis=0, dtype="f8")
    _, singular, directions = np.linalg.svd(centred, full_matrices=False)
    return singular[:k] ** 2 / (len(rows) - 1), directions[:k]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([ep.PCA(), ep.PCA(1, whiten=True, standardize=True, svd_solver="krylov")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_pandas_output():
    table = pd.DataFrame(ROWS, columns=list("abcdefghijkl"))
    labels = ROWS @ reference(ROWS, 3)[1][2] > ROWS.mean(axis=0) @ reference(ROWS, 3)[1][2]
    search = GridSearchCV(
        make_pipeline(ep.PCA(), LogisticRegression()), {"pca__n_components": [1, 4]}
    )
    assert search.fit(table, labels).best_params_ == {"pca__n_components": 4}
    assert list(ep.PCA(2).set_output(transform="pandas").fit_transform(table)) == ["pca0", "pca1"]


@pytest.mark.parametrize("n_components", [None, 3, 0.8, "mle"])
def test_it_equals_scikit_learn(n_components):
    ours, theirs = (kind(n_components).fit(ROWS) for kind in (ep.PCA, decomposition.PCA))
    for name in vars(theirs):
        if name.endswith("_") and name[0] != "_":
            close(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    for method in ("transform", "score_samples", "score"):
        close(getattr(ours, method)(ROWS), getattr(theirs, method)(ROWS), atol=1e-8)
    close(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    close(ours.get_precision(), theirs.get_precision(), atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_mle_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((60, 5)) * rng.random(5) @ rng.standard_normal(
        (5, 14)
    ) + rng.standard_normal((60, 14))
    assert ep.PCA("mle").fit(rows).n_components_ == decomposition.PCA("mle").fit(rows).n_components_


def test_four_points_by_hand():
    points = np.array([[5, 6], [1, 2], [4, 3], [2, 5]])
    close(ep.PCA().fit(points).singular_values_ ** 2, [16, 4])
    pca = ep.PCA(1).fit(points)
    close(pca.mean_, [3, 4])
    close(pca.components_, [[0.5**0.5] * 2])
    close(pca.explained_variance_ratio_, [0.8])
    close(code := pca.transform([[4, 3]]), 0, atol=1e-12)
    close(pca.inverse_transform(code), [[3, 4]])
    close(pca.reconstruction_error(points), [0, 0, 2, 2], atol=1e-12)
    close(pca.tail_energy_, [20, 4, 0])
    summary = pca.summary_
    assert (summary.error, summary.numbers_stored, summary.numbers_original, summary.saves) == (
        pytest.approx(4),
        8,
        8,
        False,
    )


def test_low_rank_by_hand():
    points = np.array([[-3, 9], [1, -3], [2, -6], [0, 0]])
    factors = ep.low_rank(points, rank=1)
    close(factors.left @ factors.right, points, atol=1e-12)
    assert (factors.error, factors.numbers_stored, factors.numbers_original) == (
        pytest.approx(0),
        6,
        8,
    )
    close(np.array([1, -2]) @ factors.right.T @ factors.right, [0.7, -2.1])


@pytest.mark.parametrize("shape", [(300, 20), (20, 1500)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_low_rank_is_the_truncated_svd(shape, kind):
    matrix = np.random.default_rng(0).random(shape)
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    factors = ep.low_rank(kind(matrix), rank=4)
    close(factors.left @ factors.right, left[:, :4] * singular[:4] @ right[:4], atol=1e-8)
    close(factors.error, (singular[4:] ** 2).sum())


@pytest.mark.parametrize("seed", range(10))
def test_properties(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(6, 40, 2)
    rows, k = (
        rng.standard_normal((count, width)) * rng.uniform(0.2, 3, width) + 50,
        int(rng.integers(1, 5)),
    )
    pca = ep.PCA(k).fit(rows)
    residuals = rows - pca.inverse_transform(pca.transform(rows))
    close((residuals**2).sum(), pca.tail_energy_[k])
    close(residuals @ pca.components_.T, 0, atol=1e-10)
    rest = rows
    for component in pca.components_:
        one = ep.PCA(1).fit(rest)
        close(one.components_[0], component, atol=1e-7)
        rest = rest - one.inverse_transform(one.transform(rest))
    centred = rows - pca.mean_
    for size in (1e-3, 0.1, 10):
        codes = centred @ (pca.components_.T + size * rng.standard_normal((width, k)))
        assert (
            (centred - codes @ np.linalg.lstsq(codes, centred)[0]) ** 2
        ).sum() >= pca.tail_energy_[k]


@pytest.mark.parametrize("solver", SOLVERS)
def test_float32_far_from_the_origin(solver):
    points = (np.linspace(-5, 5, 50)[:, None] * [3, 4] + 50_000).astype("f4")
    pca = ep.PCA(1, svd_solver=solver).fit(points)
    close(pca.components_, [[0.6, 0.8]], atol=1e-4)
    close(pca.transform(points)[:, 0], np.linspace(-25, 25, 50), atol=5e-3)


@pytest.mark.parametrize("shape", [(30_000, 200), (700, 2500)])
@pytest.mark.parametrize("decay", [0.97, 0.5])
def test_the_float32_route_is_within_its_tolerance_or_not_taken(shape, decay):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((shape[1], 100)))[0].T
    rows = (
        rng.standard_normal((shape[0], 100)) * 1000 * decay ** np.arange(100) @ turn + 10_000
    ).astype("f4")
    close(ep.PCA(12).fit(rows).explained_variance_, reference(rows, 12)[0], rtol=1e-5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(700, 400), (300, 500)])
def test_every_route_gives_the_same_components_and_signs(shape, standardize, tmp_path):
    rows = clustered(*shape, dtype="f8")
    rows[np.abs(rows) < 0.15] = 0
    rows[:, 3] += 1e7
    scale = rows.std(axis=0, ddof=1) if standardize else 1
    variances, directions = reference(rows / scale, 8)

    def make(solver="auto"):
        return ep.PCA(8, svd_solver=solver, standardize=standardize, tol=1e-9)

    fits = [make(solver).fit(rows) for solver in SOLVERS]
    fits += [
        make(solver).fit(sparse.csc_matrix(rows))
        for solver in ("covariance_eigh", "krylov", "full")
    ]
    parts = np.array_split(rows, [1, 5, 200])
    for solver in ("auto", "full"):
        fits.append(stepwise := make(solver))
        for part in parts:
            with pytest.warns() if standardize and len(part) == 4 else np.errstate():
                stepwise.partial_fit(part)
    fits.append(
        make().fit(rows[:100]).merge(make("full").fit(rows[100:150]), make().fit(rows[150:]))
    )
    np.save(tmp_path / "rows.npy", rows)
    fits.append(make().fit(tmp_path / "rows.npy"))
    close(np.abs(fits[0].components_), np.abs(directions), atol=1e-6)
    for fit in fits:
        close(fit.explained_variance_, variances, rtol=1e-7)
        close(fit.components_, fits[0].components_, atol=1e-6)
        close(fit.tail_energy_[:9], fits[0].tail_energy_[:9], rtol=1e-7)
    close(fits[0].transform(sparse.csr_array(rows)), fits[0].transform(rows), atol=1e-6)
    close(
        fits[0].reconstruction_error(sparse.csr_array(rows)),
        fits[0].reconstruction_error(rows),
        rtol=1e-6,
    )


def test_krylov_finds_repeated_variances_and_shares():
    one_hot = sparse.csr_array(np.repeat(np.eye(400), [9] * 30 + [1] * 370, axis=0))
    close(
        ep.PCA(20, svd_solver="krylov").fit(one_hot).explained_variance_,
        reference(one_hot.toarray(), 20)[0],
    )
    rows = clustered(700, 500)
    assert (
        ep.PCA(0.6, svd_solver="arpack").fit(rows).n_components_
        == ep.PCA(0.6).fit(rows).n_components_
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_tied_entries_give_the_same_signs(solver, sign):
    rows = np.column_stack([ROWS[:, 0], sign * ROWS[:, 0] * 7 + ROWS[:, 1]]).astype("f4")
    close(
        ep.PCA(svd_solver=solver, standardize=True).fit(rows).components_ * 2**0.5,
        [[1, sign], [1, -sign]],
        rtol=1e-5,
    )


def test_tiny_components_take_the_stable_route():
    rng = np.random.default_rng(0)
    rows = (
        rng.standard_normal((400, 4))
        * [1, 1e-3, 1e-6, 1e-9]
        @ np.linalg.qr(rng.standard_normal((4, 4)))[0]
    )
    pca = ep.PCA().fit(rows)
    close(pca.explained_variance_, reference(rows, 4)[0], rtol=1e-5)
    assert (pca.solver_, ep.PCA(2).fit(rows).solver_) == ("full", "covariance_eigh")
    with pytest.warns(UserWarning, match="From component 3"):
        ep.PCA(svd_solver="covariance_eigh").fit(rows)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_whitening_an_empty_direction_gives_zeros(dtype):
    rows = ROWS[:, :3].astype(dtype)
    rows[:, 2] = rows[:, 0] + rows[:, 1]
    with pytest.warns(UserWarning, match="3 hold no variance"):
        codes = (pca := ep.PCA(whiten=True)).fit_transform(rows)
    close(codes.std(axis=0, ddof=1), [1, 1, 0], atol=1e-5)
    close(pca.inverse_transform(codes), rows, atol=1e-5)


def test_fit_transform_is_fit_then_transform():
    noise = np.random.default_rng(0).standard_normal((600, 60))
    np.testing.assert_array_equal(
        ep.PCA(3).fit_transform(noise), ep.PCA(3).fit(noise).transform(noise)
    )


def test_a_float16_file_is_read_block_by_block(tmp_path):
    import tracemalloc

    np.save(tmp_path / "a.npy", np.tile(rows := clustered(1000, 64, dtype="f2"), (400, 1)))
    pca = ep.PCA(3)
    tracemalloc.start()
    pca.fit(tmp_path / "a.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * rows.nbytes / 5
    close(pca.explained_variance_, reference(rows, 3)[0] * 0.999, rtol=2e-5)


def test_degenerate_input():
    with pytest.warns(UserWarning, match="'x1' are constant"):
        codes = ep.PCA(standardize=True).fit_transform(
            np.column_stack([ROWS[:, 0], np.full(500, 0.1)])
        )
    close(codes.std(axis=0, ddof=1), [1, 0], atol=1e-12)
    with pytest.raises(ep.InputError, match="at least 2 rows"):
        ep.PCA().fit(ROWS[:1])
    for solver in SOLVERS:
        with pytest.warns(UserWarning, match="All rows are equal"):
            close(ep.PCA(2, whiten=True, svd_solver=solver).fit_transform(np.full((9, 4), 0.3)), 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_missing_values_are_refused_with_their_place(solver):
    rows = ROWS.copy()
    rows[123, 4] = np.nan
    for given in (rows, sparse.csr_array(rows)):
        with pytest.raises(ep.InputError, match="NaN at row 123, column 4"):
            ep.PCA(2, svd_solver=solver).fit(given)


def test_imputation_recovers_a_low_rank_table():
    rng = np.random.default_rng(0)
    whole = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 10)) + 5
    gappy = np.where(rng.random(whole.shape) < 0.15, np.nan, whole)
    pca = ep.PCA(2, missing="impute").fit(gappy)
    close(pca.impute(gappy), whole, atol=1e-3)
    close(pca.transform(gappy), ep.PCA(2).fit_transform(whole), atol=1e-3)


def test_loadings_are_correlations_and_varimax_finds_simple_structure():
    rng = np.random.default_rng(0)
    rows = np.repeat(
        rng.standard_normal((4000, 2)) @ [[1, 0.1], [0, 1]], 3, axis=1
    ) + 0.3 * rng.standard_normal((4000, 6))
    pca = ep.PCA(2, standardize=True).fit(rows)
    close(pca.loadings_, np.corrcoef(rows.T, pca.transform(rows).T)[:6, 6:])
    turned, turn = pca.varimax()
    close(pca.loadings_ @ turn, turned)
    assert np.abs(pca.loadings_).min() > 0.5
    close(np.sort(turned, axis=1), [[0.05, 0.97]] * 6, atol=0.03)


def test_a_saved_model_gives_the_same_codes_and_goes_on_learning(tmp_path):
    table = pd.DataFrame(ROWS, columns=list("abcdefghijkl"))
    pca = ep.PCA(3, whiten=True, standardize=True).fit(table[:300])
    pca.save(tmp_path / "m.epk")
    again = ep.load(tmp_path / "m.epk")
    np.testing.assert_array_equal(again.transform(table), pca.transform(table))
    close(again.partial_fit(table[300:]).transform(table), pca.fit_transform(table), atol=1e-9)


def test_pytorchs_cpu_device_gives_the_same():
    torch = pytest.importorskip("torch")
    rows = (ROWS + 10_000).astype("f4")
    close(
        ep.PCA(3, device=torch.device("cpu")).fit_transform(torch.tensor(rows)),
        ep.PCA(3).fit_transform(rows),
        atol=1e-5,
    )
    with pytest.raises(ep.InputError, match="GPUs"):
        ep.PCA(device="cuda:99").fit(rows)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(("shape", "count"), [((300, 900), 3), ((900, 300), 11)])
def test_sparse_rows_with_unsorted_and_repeated_entries(index_type, shape, count):
    rng = np.random.default_rng(0)
    places = (rng.random(shape[0] * 40) ** 4 * shape[1]).astype(index_type)
    starts = np.arange(shape[0] + 1, dtype=index_type) * 40
    matrix = sparse.csr_array((rng.random(len(places)), places.copy(), starts), shape)
    centred = matrix.toarray() - matrix.toarray().mean(axis=0)
    pca = ep.PCA(count, svd_solver="krylov").fit(matrix)
    truth = np.linalg.svd(centred, compute_uv=False) ** 2
    assert pca.singular_values_**2 == pytest.approx(truth[:count], rel=1e-6)
    assert pca.explained_variance_ratio_ == pytest.approx(truth[:count] / truth.sum(), rel=1e-6)
    assert np.allclose(pca.transform(matrix), centred @ pca.components_.T)
    assert np.array_equal(matrix.indices, places)


@pytest.mark.parametrize("shift", [0, 10_000])
def test_rows_enough_for_every_thread(monkeypatch, shift):
    monkeypatch.setattr("eigenpack._linear.moments.thread_count", lambda: 2)
    rows = (np.random.default_rng(0).normal(size=(40_000, 5)) + shift).astype(np.float32)
    truth = np.linalg.eigvalsh(np.cov(rows.T.astype(np.float64)))[::-1]
    assert ep.PCA().fit(rows).explained_variance_ == pytest.approx(truth, rel=1e-6)
