"""The contract of the back end for GPUs, against NumPy in float64 and against our native code.

It runs on PyTorch's CPU device, or on the one that `EIGENPACK_TEST_DEVICE` names.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from oracles import clustered
from samples import blobs, sentences
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import eigenpack as ep
from eigenpack._codec.cells import run_kmeans
from eigenpack._core.offloading import using
from eigenpack._devices import block, memory
from eigenpack._engines.fast import link_candidates

DEVICE = torch.device(os.environ.get("EIGENPACK_TEST_DEVICE", "cpu"))
METRICS = pytest.mark.parametrize("metric", ["cosine", "dot", "euclidean"])
ROWS, QUERIES = np.split(clustered(2040, 24), [2000])


def true_keys(rows, queries, metric):
    """Lower is better."""
    rows, queries = np.asarray(rows, float), np.asarray(queries, float)
    if metric == "euclidean":
        return cdist(queries, rows)
    if metric == "cosine":
        rows, queries = (
            x / np.maximum(np.linalg.norm(x, axis=1)[:, None], 1e-300) for x in (rows, queries)
        )
    return -(queries[:, None] * rows).sum(axis=2)


def check_exact(index, rows, queries, k=10):
    hits, keys = index.search(queries, k), true_keys(rows, queries, index.metric)
    best, sign = np.sort(keys, axis=1)[:, :k], 1 if index.metric == "euclidean" else -1
    close = {"rtol": 1e-11, "atol": 1e-13 * np.abs(keys).max()}
    np.testing.assert_allclose(sign * hits.scores, best, **close)
    np.testing.assert_allclose(np.take_along_axis(keys, hits.keys, 1), best, **close)
    assert (np.diff(np.sort(hits.keys, axis=1)) > 0).all()


@pytest.fixture(autouse=True)
def no_default_device(request):
    """A tensor that is made without naming its device then fails, as it would beside a GPU's."""
    with torch.device("cpu" if "sentence_model" in request.fixturenames else "meta"):
        yield


@pytest.fixture
def small_memory(monkeypatch):
    """The rows then take a dozen blocks, of which some do not stay."""
    monkeypatch.setattr(memory, "free_bytes", lambda device: 300_000)


AWKWARD = {
    "plain": lambda x: x,
    "far from the origin": lambda x: x.astype(float) + 1e6,
    "tiny": lambda x: x.astype(float) * 1e-25,
    "one huge row": lambda x: np.vstack([x[:1] * 1e9, x[1:]]),
    "heavy-tailed lengths": lambda x: x * np.exp(3 * x[:, :1] / x[:, 0].std()),
    "within rounding of each other": lambda x: np.repeat(x[::170], 170, 0) + 1e-5 * x,
    "bytes with ties": lambda x: (x > 0).astype(np.uint8),
    "unsigned": lambda x: (100 * np.abs(x)).astype(np.uint16),
    "halves, and zeros": lambda x: (x * (x[:, :1] > x[:, 1:2])).astype(np.float16),
}


@METRICS
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.filterwarnings("ignore:.*all zeros")
def test_an_exact_index_stays_exact(kind, metric):
    rows, queries = np.split(AWKWARD[kind](np.vstack([ROWS, QUERIES])), [2000])
    check_exact(ep.pack(rows, metric=metric, exact=True).to(DEVICE), rows, queries)


@METRICS
def test_the_rough_scores_are_upper_bounds_and_mostly_prove_the_first_list(metric, monkeypatch):
    held = block.Block(torch.tensor(ROWS, device=DEVICE), metric)
    asked, offsets, factors = held._asking(torch.tensor(QUERIES, device=DEVICE).double())
    keys = true_keys(ROWS, QUERIES, metric) ** (2 if metric == "euclidean" else 1)
    true = offsets.cpu().numpy()[:, None] - factors.cpu().numpy()[:, None] * keys
    assert ((asked @ held._rough.T).cpu().numpy() > true).all()
    counts, highest = [], block._highest
    monkeypatch.setattr(block, "_highest", lambda b, n: counts.append(len(b)) or highest(b, n))
    ep.pack(ROWS, metric=metric, exact=True).to(DEVICE).search(QUERIES)
    assert counts[0] == 40 > 4 * sum(counts[1:])


@METRICS
def test_copies_come_in_the_order_of_their_rows(metric, small_memory):
    rows = np.where(np.arange(2000)[:, None] % 4 == 1, 9 * ROWS[0], ROWS)
    index = ep.pack(rows, metric=metric, exact=True).to(DEVICE)
    assert index.search(rows[1], 60, exclude=[0]).keys.tolist() == list(range(1, 240, 4))
    check_exact(index, rows, QUERIES[:5], k=700)


@pytest.mark.parametrize("is_small", [False, True])
def test_every_option_answers_as_on_the_cpu_after_changes(is_small, request):
    if is_small:
        request.getfixturevalue("small_memory")
    fields = {"n": np.arange(2000) % 50, "text": sentences(2000)}
    vectors = ep.Vectors(ROWS, keys=[f"k{row}" for row in range(2000)], metadata=fields)
    first = vectors.take(np.arange(2000) < 1900)
    plain, moved = (ep.pack(first, exact=True, keywords="text") for _ in range(2))
    moved.to(DEVICE).search(QUERIES)
    for index in (plain, moved):
        index.add(vectors.take(np.arange(2000) >= 1900))
        index.remove(where={"n": 3})
        index.update("k4", metadata={"n": 7})
    some, nearest = QUERIES[:4], plain.search(QUERIES[:4], 300).keys.tolist()
    for options in (
        {},
        {"where": {"n": 7}, "offset": 35},
        {"where": [{"n": 1}, None, {"n": 3}, {"n": {">": 40}}]},
        {"allow": ["k5", "k1999"]},
        {"exclude": nearest},
        {"group_by": "n"},
        {"diversity": 0.5},
        {"rerank": vectors},
        {"text": ["whale", "cow", "moon", "salt"]},
    ):
        expected = plain.search(some, **options).to_arrow()
        for queries in (some, torch.tensor(some, device=DEVICE)):
            found = moved.search(queries, **options).to_arrow()
            assert found.drop_columns("score") == expected.drop_columns("score")
            np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-9)
    for call in (
        lambda index: index.neighbors("k9"),
        lambda index: index.analogy(["k1", "k2"], ["k8"], method="mul"),
        lambda index: index.within(some[0], 0.5),
    ):
        assert call(moved).keys.tolist() == call(plain).keys.tolist()


def test_a_tensor_on_the_device_is_not_copied_back(monkeypatch):
    index, queries = ep.pack(ROWS, exact=True).to(DEVICE), torch.tensor(QUERIES, device=DEVICE)
    expected = index.search(QUERIES).keys
    monkeypatch.setattr(memory, "sent", None)
    np.testing.assert_array_equal(index.search(queries.requires_grad_()).keys, expected)
    np.testing.assert_array_equal(index.search(queries[3]).keys, expected[3])
    with pytest.raises(ep.InputError, match="hold NaN at row 0, column 0"):
        index.search(queries * torch.nan)
    with pytest.raises(ep.InputError, match="23"):
        index.search(queries[:, 1:])


@pytest.mark.parametrize(
    ("metric", "optimize"), [("cosine", "size"), ("dot", "size"), ("euclidean", "speed")]
)
def test_an_index_packed_on_a_device_is_as_good_and_opens_anywhere(metric, optimize, tmp_path):
    rows, queries = np.split(clustered(4600, 16), [4200])
    options = {"metric": metric, "recall": 0.9, "optimize": optimize}
    ep.pack(rows, device=DEVICE, **options).save(tmp_path / "a.epk")
    index, true = ep.load(tmp_path / "a.epk"), true_keys(rows, queries, metric).argsort()[:, :10]
    assert not index.quality.exact
    if optimize == "size":
        native = ep.pack(rows, **options).quality
        assert index.quality.bytes_per_vector <= 1.1 * native.bytes_per_vector + 1
    on_cpu, on_device = (
        (index.to(place).search(queries).keys[:, :, None] == true[:, None]).mean() * 10
        for place in ("cpu", DEVICE)
    )
    assert on_cpu > index.quality.recall - 0.02
    assert on_device > on_cpu - 0.003


@METRICS
@pytest.mark.parametrize("budget", [1, 3, 9, 26])
@pytest.mark.filterwarnings("ignore:.*all zeros")
def test_the_codes_are_those_of_the_native_encoder(metric, budget):
    rows = np.vstack([ROWS, 0 * ROWS[:1]])
    codec = ep.pack(rows, metric=metric, bytes_per_vector=budget).state.contents.engine.codec
    with using(DEVICE):
        ours = codec.encode(rows[-300:])
    native = codec.encode(rows[-300:])
    is_same = (ours.cells == native.cells) & (ours.codes == native.codes).all(axis=1)
    assert is_same.mean() > 0.9  # The native code finds a cell from rounded values.
    for name in ("residual_lengths", "level_lengths", "agreements"):
        np.testing.assert_allclose(
            vars(ours)[name][is_same], vars(native)[name][is_same], atol=2e-3
        )


@pytest.mark.filterwarnings("ignore:.*all zeros")
def test_a_fast_indexs_bodies_decode_to_their_rows_and_link_to_the_nearest():
    rows = np.vstack([clustered(4200, 20), np.zeros((1, 20))])
    index = ep.pack(rows, optimize="speed", recall=0.9, device=DEVICE)
    assert "bodies" in index.state.contents.segments[0].rows.arrays
    lengths = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    np.testing.assert_allclose(index.decode(), rows / lengths, atol=0.01)
    (segment,), sources = index.state.contents.segments, np.arange(0, 4200, 300)
    with using(DEVICE):
        near = link_candidates(segment.engine, segment.rows, 5)(sources)
    decoded = np.asarray(index.decode())
    np.testing.assert_array_equal(
        near, true_keys(decoded, decoded[sources], "cosine").argsort()[:, :5]
    )


def test_a_round_of_k_means_is_lloyds(small_memory):
    points = np.pad(ROWS, ((0, 0), (0, 8))).astype(np.float32)
    centres = np.vstack([points[:9], 1e3 + points[:1]])
    expected = cdist(points, centres).argmin(axis=1)
    with using(DEVICE):
        labels = run_kmeans(moved := centres.copy(), points, [1], False)
    np.testing.assert_array_equal(labels, expected)
    means = [points[expected == cell].mean(axis=0) for cell in range(9)]
    np.testing.assert_allclose(moved, [*means, centres[9]], atol=1e-4)


@METRICS
@pytest.mark.filterwarnings("ignore:Groups chain")
def test_duplicates_are_the_components_even_in_crowds(metric):
    rng = np.random.default_rng(0)
    # Two crowds touch at one pair, which is further than any row's 256 nearest are.
    angles = np.concatenate(
        [
            rng.uniform(0, 0.01, 300),
            rng.uniform(0.11, 0.12, 300),
            rng.uniform(1, 1.01, 300),
            rng.uniform(2, 6, 60),
        ]
    )
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    gap = angles[300:600].min() - angles[:300].max() + 1e-7
    threshold = 2 * np.sin(gap / 2) if metric == "euclidean" else np.cos(gap)
    links = true_keys(rows, rows, metric) <= (threshold if metric == "euclidean" else -threshold)
    firsts = np.unique(connected_components(links)[1], return_index=True)[1]
    found = ep.duplicates(rows, threshold, metric=metric, device=DEVICE)
    assert found.keep == sorted(firsts)
    assert max(map(len, found.groups)) == 600


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_neighbour_graph_is_exact(metric):
    transformer = ep.NeighborsTransformer(5, metric=metric, device=DEVICE).fit(ROWS)
    graph = pickle.loads(pickle.dumps(transformer)).transform(QUERIES)
    expected = np.sort(cdist(QUERIES, ROWS, metric), axis=1)[:, :6]
    np.testing.assert_allclose(graph.data.reshape(40, 6), expected, atol=1e-6)


def test_an_audit_finds_the_same():
    rows, classes = blobs(400, width=60)
    rows[3], rows[4], classes[:30:3] = 9, rows[5], 0
    ours, native = (ep.audit(rows, classes, rows[:2], device=each) for each in (DEVICE, "cpu"))
    for name in ("outliers", "doubtful", "duplicates", "leaks"):
        assert (
            {r["key"] for r in vars(ours)[name]} == {r["key"] for r in vars(native)[name]} != set()
        )


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "krylov"])
def test_a_pca_is_right_on_shifted_rows(solver, small_memory, monkeypatch):
    rows = (clustered(150, 400) + 1e4).astype(np.float32)
    centred = rows - rows.mean(axis=0, dtype=float)
    _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
    if solver != "krylov":  # That solves only a small matrix on the CPU.
        monkeypatch.setattr(np.linalg, "eigh", None)
    pca = ep.PCA(3, svd_solver=solver, device=DEVICE).fit(rows)
    np.testing.assert_allclose(pca.singular_values_, sizes[:3], rtol=1e-6)
    np.testing.assert_allclose(abs(pca.transform(rows)), abs(centred @ axes[:3].T), atol=2e-3)
    rows[7, 2] = np.inf
    with pytest.raises(ep.InputError, match="row 7, column 2"):
        ep.PCA(3, svd_solver=solver, device=DEVICE).fit(rows)


def test_texts_get_the_same_vectors(sentence_model):
    texts = [*sentences(40), *sentences(300, length=3)]
    ours = ep.embed(texts, model=sentence_model, device=DEVICE, backend="torch")
    np.testing.assert_allclose(
        ours, ep.embed(texts, model=sentence_model, backend="onnx"), atol=1e-3
    )


def test_a_missing_or_full_device_is_a_clear_error(monkeypatch, cli):
    index = ep.pack(ROWS, exact=True)
    for call in (index.to, lambda device: ep.pack(ROWS, device=device)):
        with pytest.raises(ep.InputError, match=r"PyTorch sees \d+ GPUs"):
            call("cuda:99")
        with pytest.raises(ep.InputError, match="device is 'gpu'"):
            call("gpu")
    np.save("a.npy", ROWS)
    for command in ("pack a.npy -o a.epk", "duplicates a.npy", "audit a.npy"):
        assert "GPUs" in cli(*command.split(), "--device", "cuda:99", fails=True).err

    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(memory, "sent", full)
    for call in (index.to, lambda device: ep.duplicates(ROWS, 0.9, device=device)):
        with pytest.raises(MemoryError, match="ran out of memory"):
            call(DEVICE)
    check_exact(index, ROWS, QUERIES)


def test_the_cpu_needs_no_pytorch(tmp_path):
    ep.pack(ROWS, bytes_per_vector=8, device=DEVICE).to(DEVICE).save(tmp_path / "a.epk")
    code = (
        "import sys, eigenpack as ep; index = ep.load(sys.argv[1]).to('cpu'); index.neighbors(0); "
        "ep.pack(index, exact=True); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.epk"], check=True)


def test_cosines_of_whole_numbers_tie_as_on_the_cpu_and_none_is_over_one():
    bits = np.random.default_rng(0).integers(2, size=(3000, 32)).astype(np.float32)
    expected = (index := ep.pack(bits, exact=True)).search(bits[:50])
    np.testing.assert_array_equal(index.to(DEVICE).search(bits[:50]).keys, expected.keys)
    assert ep.pack(ROWS, exact=True).to(DEVICE).search(ROWS[:200], 1).scores.max() == 1


def test_sparse_and_eight_bit_tensors_are_queries_too():
    index, queries = ep.pack(ROWS, exact=True).to(DEVICE), torch.eye(24, device=DEVICE)
    expected = index.search(np.eye(24), diversity=0.5).keys
    for form in (queries.to_sparse(), queries.to(torch.float8_e4m3fn)):
        np.testing.assert_array_equal(index.search(form, diversity=0.5).keys, expected)
        np.testing.assert_array_equal(index.search(form).keys, index.search(np.eye(24)).keys)
