"""Adding, removing, filtering, and doing so from several threads and processes."""

import datetime
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from oracles import clustered, neighbours, recall

import eigenpack as ep

POOL = clustered(600, 12)
SIZES = [{"exact": True}, {"bytes_per_vector": 20}, {"optimize": "speed"}]


class IndexAsDictionary(RuleBasedStateMachine):
    @initialize(size=st.sampled_from(SIZES), kind=st.sampled_from([str, int, None]))
    def pack(self, size, kind):
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # It may be mapped.
        self.kind, self.following = kind or int, None if kind else 500
        keys = [self.kind(i) for i in range(500)]
        self.index = ep.pack(
            POOL[:500],
            keys=keys if kind else None,
            metadata={"row": range(500)},
            metric="euclidean",
            **size,
        )
        self.index.remove(keys[20:])
        self.model = dict(zip(keys[:20], range(20), strict=True))
        self.tolerance = 0 if "exact" in size else 0.05

    @rule(
        rows=st.dictionaries(st.integers(-5, 40), st.integers(0, 499), min_size=1, max_size=30),
        replace=st.booleans(),
    )
    def add(self, rows, replace):
        rows = {self.kind(key): row for key, row in rows.items()}
        given = ep.Vectors(
            POOL[list(rows.values())], keys=list(rows), metadata={"row": list(rows.values())}
        )
        if rows.keys() & self.model.keys() and not replace:
            with pytest.raises(ep.InputError, match="already"):
                self.index.add(given)
        else:
            self.index.add(given, replace=replace)
            self.model |= rows

    @precondition(lambda self: self.following)
    @rule(row=st.integers(0, 499))
    def add_numbered(self, row):
        assert self.index.add(POOL[row], metadata={"row": [row]}).tolist() == [self.following]
        self.model[self.following] = row
        self.following += 1

    @rule(data=st.data())
    def remove(self, data):
        keys = data.draw(st.permutations(list(self.model)))[: data.draw(st.integers(0, 30))]
        with pytest.raises(KeyError):
            self.index.remove([*keys, self.kind(9999)])
        self.index.remove(keys)
        self.model = {key: row for key, row in self.model.items() if key not in keys}

    @rule(load=st.booleans())
    def save(self, load):
        self.index.save(path := f"{self.folder.name}/index.epk")
        if load:
            self.index = ep.load(path)

    @invariant()
    def agrees(self):
        assert len(self.index) == len(self.model)
        hits = self.index.search(POOL[599], k=1000).to_arrow().to_pydict()
        assert dict(zip(hits["key"], hits["row"], strict=True)) == self.model
        distances = np.linalg.norm(POOL[hits["row"]].astype(float) - POOL[599], axis=1)
        np.testing.assert_allclose(hits["score"], distances, atol=self.tolerance + 1e-12)
        assert hits["score"] == sorted(hits["score"])
        stored = self.index.decode()
        np.testing.assert_allclose(
            stored.matrix, POOL[[self.model[key] for key in stored]], atol=self.tolerance
        )

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()


TestIndexAsDictionary = IndexAsDictionary.TestCase
TestIndexAsDictionary.settings = settings(
    max_examples=40, stateful_step_count=20, deadline=None, derandomize=True, database=None
)


def test_an_outlier_saturates_with_a_notice():
    index = ep.pack(POOL, metric="euclidean", bytes_per_vector=12)
    with pytest.warns(UserWarning, match="fit this index badly"):
        (key,) = index.add(far := 1e6 * POOL[0])
    stored = index.decode(key).matrix[0]
    assert stored @ far / np.linalg.norm(stored) / np.linalg.norm(far) > 0.8
    assert index.search(far).keys[0] == key


@pytest.mark.parametrize("size", [12, 20])
def test_only_rows_unlike_the_first_get_a_notice(size, tmp_path):
    ep.pack(POOL, metric="euclidean", bytes_per_vector=size).save(tmp_path / "a.epk")
    index = ep.load(tmp_path / "a.epk")
    errors = ((index.decode().matrix - POOL) ** 2).sum(axis=1)
    for row in POOL[np.argsort(errors)[-10:]]:
        index.add(row)  # a notice would be an error here
    with pytest.warns(UserWarning, match="fit this index badly"):
        index.add(POOL[:100] + 3 * POOL.std())


def test_quality_goes_stale_and_measure_renews_it(tmp_path):
    rows = clustered(3000, 24)
    index = ep.pack(rows[:2000], bytes_per_vector=10)
    first = index.quality
    index.add(rows[2000:])
    index.remove(range(500))
    index.save(tmp_path / "a.epk")
    assert (
        index.quality.file_bytes
        == (tmp_path / "a.epk").stat().st_size
        == first.file_bytes + 500 * 10 + index.quality.fixed_bytes - first.fixed_bytes
    )
    index = ep.load(tmp_path / "a.epk")
    assert (first.stale, index.quality.stale) == (False, True)
    queries = clustered(300, 24, seed=1)
    renewed = index.measure(rows, queries=queries)
    truth = neighbours(rows[500:], queries, "cosine")[0] + 500
    assert not renewed.stale
    assert renewed.recall == pytest.approx(recall(index.search(queries).keys, truth))
    assert recall(index.search(queries, rerank=rows).keys, truth) > 0.99
    with pytest.raises(ep.InputError, match="lack the key 2000"):
        index.measure(rows[:2000])


@pytest.mark.parametrize("size", SIZES)
def test_a_filter_keeps_recall_however_few_pass(size):
    rows, queries = clustered(20_000, 48), clustered(200, 48, seed=1)
    index = ep.pack(rows, **size)
    one_side = np.argsort(rows[:, 0])
    for allowed in (
        np.arange(0, 20_000, 100),
        one_side[:200],
        one_side[:5000],
        np.array([5, 19_999]),
    ):
        found = index.search(queries, allow=allowed).keys
        assert found.shape == (200, min(10, len(allowed)))
        assert (
            recall(found, allowed[neighbours(rows[allowed], queries, "cosine")[0]])
            > index.quality.recall - 0.02
        )
    assert index.search(queries, allow=[]).keys.shape == (200, 0)


@pytest.mark.parametrize(
    ("where", "keys"),
    [
        ({"lang": "en"}, "ac"),
        ({"lang": ["de", "fr"]}, "b"),
        ({"lang": None}, "d"),
        ({"lang": {"!=": "en"}}, "b"),
        ({"lang": {"!=": None}}, "abc"),
        ({"year": {">=": 2020, "<": 2022}}, "bc"),
        ({"year": {">": 2019.5}, "lang": "en"}, "c"),
        ({"year": {"not in": [2019, 2020]}}, "cd"),
        ({"tags": "y"}, "ab"),
        ({"day": {">": "2024-01-02"}}, "cd"),
        ({"weight": 0.1}, "a"),
        ({"lang": []}, ""),
    ],
)
def test_where(where, keys):
    metadata = {
        "lang": ["en", "de", "en", None],
        "year": [2019, 2020, 2021, 2022],
        "tags": [["x", "y"], ["y"], [], None],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
        "weight": np.float32([0.1, 0.2, 0.3, 0.4]),
    }
    index = ep.pack(np.eye(4), keys=list("abcd"), metadata=metadata, exact=True)
    assert "".join(index.search(np.ones(4), where=where).keys) == keys
    index.remove("a")
    assert "".join(index.search(np.ones(4), where=where).keys) == keys.replace("a", "")


@pytest.mark.parametrize(
    "where", [{"nope": 1}, {"year": {"~": 1}}, {"year": "soon"}, {"lang": 3}, "year > 3"]
)
def test_a_bad_filter_is_refused(where):
    index = ep.pack(np.eye(2), metadata={"lang": ["3", "de"], "year": [1, 2]}, exact=True)
    with pytest.raises(ep.InputError):
        index.search(np.ones(2), where=where)


def test_metadata_that_cannot_be_joined_is_refused_at_once():
    index = ep.pack(np.eye(2), metadata={"year": [1, 2]}, exact=True)
    with pytest.raises(ep.InputError, match="year"):
        index.add(np.ones(2), metadata={"year": ["soon"]})
    index.add(np.ones(2), metadata={"lang": ["en"]})
    assert index.search(np.ones(2), k=1).to_dict()["metadata"] == [{"year": None, "lang": "en"}]


@pytest.mark.parametrize("size", SIZES)
def test_searches_run_while_rows_come_and_go(size):
    index = ep.pack(POOL, metric="euclidean", **size)

    def churn():
        for row in POOL[100:300]:
            index.remove(index.add(np.tile(row, (2, 1)))[:1])

    with ThreadPoolExecutor(3) as pool:
        writer = pool.submit(churn)
        for keys in pool.map(
            lambda _: index.search(POOL[:50], k=1, effort=math.inf).keys, range(200)
        ):
            np.testing.assert_array_equal(keys[:, 0], np.arange(50))
        writer.result()
    assert len(index) == 800


def test_processes_that_edit_one_file_lose_nothing(tmp_path):
    ep.pack(np.eye(3), keys=list("abc"), exact=True).save(path := tmp_path / "a.epk")
    script = (
        "import sys, eigenpack as ep\n"
        "for i in range(15):\n"
        "    with ep.edit(sys.argv[1]) as index: index.add([1, 2, i], keys=f'{sys.argv[2]}{i}')"
    )
    workers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in "xyz"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert len(ep.load(path)) == 48
    assert [file.name for file in tmp_path.iterdir()] == ["a.epk"]


def test_save_refuses_to_undo_anothers_change(tmp_path):
    ep.pack(np.eye(3), exact=True).save(path := tmp_path / "a.epk")
    first, second = ep.load(path), ep.load(path)
    first.remove(0)
    first.save(path)
    with pytest.raises(ep.InputError, match="changed since"):
        second.save(path)
    with pytest.raises(KeyError), ep.edit(path) as index:
        list(map(index.remove, [1, 7]))
    assert ep.load(path).keys.tolist() == [1, 2]


def test_a_replaced_row_keeps_the_metadata_that_is_not_given(tmp_path):
    rows = np.eye(6)
    labels = {"year": [1, 2, 3, 4], "tag": [*"wxyz"]}
    index = ep.pack(rows[:4], keys=[*"abcd"], metadata=labels, exact=True)
    index.add(rows[4], keys="e", metadata={"year": [5]})
    index.add(rows[[5, 0, 1]], keys=["e", "new", "b"], replace=True)
    index.add(rows[:2], keys=["d", "a"], metadata={"year": [40, None]}, replace=True)
    index.save(tmp_path / "a.epk")
    assert ep.load(tmp_path / "a.epk").decode([*"abcde", "new"]).metadata.to_pydict() == {
        "year": [None, 2, 3, 40, 5, None],
        "tag": ["w", "x", "y", "z", None, None],
    }


@pytest.fixture(params=SIZES, ids=str)
def labelled(request):
    """In two segments, of which the second has no metadata, and with row 3 removed."""
    metadata = {"third": np.arange(500) % 3, "name": [f"n{row}" for row in range(500)]}
    index = ep.pack(POOL[:500], metadata=metadata, **request.param)
    index.add(POOL[500:504])
    index.remove(3)
    return index


def test_count_decode_and_remove_by_a_filter(labelled):
    passing = [row for row in range(0, 500, 3) if row != 3]
    assert (labelled.count(), labelled.count(where={"third": 0})) == (503, len(passing))
    assert labelled.decode(where={"third": 0}).keys.tolist() == passing
    assert labelled.decode([9, 1, 6], where={"third": 0}).keys.tolist() == [9, 6]
    assert labelled.remove([9, 1], where={"third": 0}) == 1
    assert labelled.remove(where={"third": 0}) == len(passing) - 1
    assert labelled.remove(where={"third": 0}) == 0
    assert labelled.remove([1, 1]) == 1
    assert len(labelled) == 502 - len(passing)


@pytest.mark.parametrize("where", [None, {}, {"third": {}}])
def test_a_filter_without_a_test_removes_nothing(where):
    index = ep.pack(POOL[:3], metadata={"third": [0, 1, 2]}, exact=True)
    with pytest.raises(ep.InputError, match="Name the rows"):
        index.remove(where=where)
    assert len(index) == 3


def test_update_sets_some_columns_and_keeps_the_rest(labelled, tmp_path):
    before, earlier = labelled.decode().matrix, labelled.search(POOL[7], 1)
    labelled.update([502, 7], metadata={"third": [5, 6], "new": "x"})
    with pytest.raises(KeyError):
        labelled.update([8, 3], metadata={"third": 9})
    with pytest.raises(ep.InputError, match="does not match"):
        labelled.update(8, metadata={"third": "nine"})
    with pytest.raises(ep.InputError, match="2 rows of metadata for 1 keys"):
        labelled.update(8, metadata={"third": [1, 2]})
    assert earlier.to_dict()["metadata"] == [{"third": 1, "name": "n7"}]
    labelled.save(tmp_path / "a.epk")
    for index in (labelled, ep.load(tmp_path / "a.epk")):
        assert index.decode([7, 8, 501, 502]).metadata.to_pydict() == {
            "third": [6, 2, None, 5],
            "name": ["n7", "n8", None, None],
            "new": ["x", None, None, "x"],
        }
        assert index.search(POOL[0], where={"third": {">": 2}}).keys.size == 2
        # BLAS rounds a row by its place in a batch, and saving joins the segments.
        np.testing.assert_allclose(index.decode().matrix, before, rtol=0, atol=3e-7)
