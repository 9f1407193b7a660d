"""A Collection against a plain dictionary and brute force, and what it refuses."""

import datetime as dt
import math
import pickle
import shutil
import sqlite3
import uuid
from contextlib import closing
from operator import eq, ge, gt, le, lt, ne

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracles import METRICS, clustered, neighbours, recall
from stress import random_calls

import eigenpack as ep

ROWS = clustered(40, 8)
COMPARISONS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
ZONE = dt.timezone(dt.timedelta(hours=-5))


@pytest.fixture
def docs(tmp_path):
    with ep.Collection(tmp_path / "docs") as collection:
        yield collection


@pytest.mark.parametrize("metric", METRICS)
def test_random_calls_agree_with_a_dictionary(metric, tmp_path):
    random_calls(tmp_path / "docs", METRICS.index(metric), 250, metric)
    assert list((tmp_path / "docs").glob("index-*.epk"))


def test_it_starts_empty(docs, tmp_path):
    assert (len(docs), "a" in docs, docs.count(where={"a": 1}), docs.records()) == (0, False, 0, [])
    assert docs.search(ROWS[0]).keys.shape == (0,)
    assert docs.search(ROWS[:3], where={"a": 1}, allow=["a"], rerank=True).keys.shape == (3, 0)
    assert docs.search(ROWS[0]).to_arrow().num_rows == len(docs.get()) == len(docs.keys) == 0
    assert (docs.quality.count, docs.quality.exact, docs.remove(where={"a": 1})) == (0, True, 0)
    assert len(docs.add(np.empty((0, 5)))) == 0
    assert ep.report(docs, tmp_path / "a.html") == ["It holds no vectors."]
    with pytest.raises(ep.InputError, match="empty"):
        docs.snapshot(tmp_path / "a.epk")
    assert docs.add(ROWS[0]).tolist() == [0]


@pytest.mark.parametrize("kind", ["f2", "f4", ">f4", "f8", "i1", "u1", "i8"])
def test_originals_come_back_bit_for_bit(docs, kind):
    rows = (np.abs(ROWS) * 20 + 1).astype(kind)
    docs.add(rows)
    back = docs.get().matrix
    assert back.tobytes() == rows.astype(rows.dtype.newbyteorder("=")).tobytes()
    docs.add([0.1] * 8)
    assert docs.get([40, 3]).matrix.tolist() == [[0.1] * 8, rows[3].tolist()]


def test_row_numbers_are_never_used_again(docs):
    docs.add(ROWS[:3])
    docs.remove([1, 2])
    assert docs.add(ROWS[:2]).tolist() == [3, 4]
    docs.add(ROWS[0], keys=2**63 - 1)
    with pytest.raises(ep.InputError, match="largest key"):
        docs.add(ROWS[0])


def test_keys_are_text_whatever_they_spell(docs):
    keys = ["1", "01", "1.0", "", "a\0b", "a", "A", "'); DROP TABLE records; --", "é"]
    docs.add(ROWS[:9], keys=keys)
    assert docs.get(keys[::-1]).keys.tolist() == keys[::-1]
    assert (1 in docs, "\ud800" in docs, "a\0" in docs) == (False, False, False)
    assert docs.search(ROWS[:9], 1).keys[:, 0].tolist() == keys


RECORDS = [
    {"a": 1, "b": [1, "x", None, {"c": dt.date(2024, 3, 9)}], "$date": "2024-01-01"},
    {"a": "1", "b": {"$time": 3, "$$": {"$float": "x"}}, "": None},
    {},
    {"a": 1.0, "big": 10**30, "at": dt.datetime(2024, 3, 9, 23, 30, 0, 7, ZONE), "text": 'é\0"$'},
    {"a": True, "at": dt.datetime(2024, 3, 9), "far": math.inf},
]


def test_records_come_back_as_they_went_in(docs):
    docs.add(ROWS[:5], metadata=RECORDS)
    assert repr(docs.records()) == repr(RECORDS)
    hits = docs.search(ROWS[:5], 1)
    docs.update([0, 1], metadata={"a": "later"})
    docs.remove(3)
    for each in (hits, pickle.loads(pickle.dumps(hits))):
        assert repr(each.to_dict()["metadata"]) == repr([[record] for record in RECORDS])
    table = hits.to_arrow().to_pydict()
    assert table["a"] == ["1", '"1"', None, "1.0", "true"]
    assert table["b"][0] == '[1, "x", null, {"c": "2024-03-09"}]'
    assert table["far"] == [None] * 4 + [math.inf]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5], pa.float64()),
        ([[1], []], pa.list_(pa.int64())),
        ([{"x": 1}, {"x": None}], pa.struct([("x", pa.int64())])),
        ([dt.date(2024, 1, 2), None], pa.date32()),
        ([2**60 + 1, 0.5], pa.string()),
        ([[True], [0.5]], pa.string()),
        ([{"x": 1}, {"y": 1}], pa.string()),
        ([["ab"], "ab"], pa.string()),
        ([dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 3)], pa.string()),
    ],
    ids=str,
)
def test_a_column_has_a_type_only_if_that_loses_nothing(docs, values, kind):
    docs.add(ROWS[:2], metadata=[{"v": value} for value in values])
    column = docs.get().metadata["v"]
    assert column.type == kind
    assert kind == pa.string() or column.to_pylist() == values


def test_other_libraries_values_become_plain_ones(docs):
    name, when = uuid.uuid4(), pd.to_datetime(["2024-03-09 10:00", None])
    columns = {"x": np.float32([0.1, 2]), "when": when, "n": pd.array([1, None]), "id": name}
    expected = [
        {"x": 0.1, "when": dt.datetime(2024, 3, 9, 10), "n": 1, "id": str(name)},
        {"x": 2.0, "when": None, "n": None, "id": str(name)},
    ]
    for given in (columns, pd.DataFrame(columns), columns | {"when": when.to_numpy()}):
        assert docs.records(docs.add(ROWS[:2], metadata=given)) == expected


def test_a_record_replaces_a_record_and_a_column_only_its_field(docs):
    docs.add(ROWS[:3], keys=list("abc"), metadata={"x": 1, "y": 2})
    docs.add(ROWS[3], keys="a", metadata=[{"x": 5}], replace=True)
    docs.add(ROWS[4:6], keys=["b", "d"], metadata={"x": 6}, replace=True)
    docs.add(ROWS[6], keys="c", replace=True)
    assert docs.records(list("abcd")) == [{"x": 5}, {"x": 6, "y": 2}, {"x": 1, "y": 2}, {"x": 6}]
    np.testing.assert_array_equal(docs.get(list("abdc")).matrix, ROWS[3:7])


LONG = "word " * 100
VALUES = [
    *(1, 2.5, "1", True, None, [1, "b"], [], {"v": 1}),  # 0 to 7
    *("2024-03-09", dt.date(2024, 3, 9), dt.datetime(2024, 3, 9, 23, 30, tzinfo=ZONE)),  # 8 to 10
    *(dt.datetime(2024, 3, 10, 1), "b", LONG, [LONG + "s", 7]),  # 11 to 14
]


@pytest.mark.parametrize(
    ("test", "passing"),
    [
        (1, [0, 5]),
        (1.0, [0, 5]),
        (np.float32(2.5), [1]),
        ("1", [2]),
        (True, [3]),
        (None, [4]),
        ([2.5, "b", None], [1, 4, 5, 12]),
        ([], []),
        ({">": 1}, [1, 14]),
        ({">=": 1, "<": 2}, [0, 5]),
        ({"!=": 1}, [1, 6, 14]),
        ({"not in": [1, "b"]}, [1, 2, 6, 8, 13, 14]),
        ({"!=": None}, [row for row in range(15) if row != 4]),
        ("2024-3-9", [8, 9, 10]),
        (dt.date(2024, 3, 10), [11]),
        ({">": "2024-03-09T23:00"}, [5, 10, 11, 12, 13, 14]),
        (dt.datetime(2024, 3, 10, 4, 30, tzinfo=dt.UTC), [10]),
        (LONG, [13]),
        ({"!=": LONG}, [2, 5, 6, 8, 12, 14]),
        ({">": LONG}, [14]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_value_of_another_type_does_not_match(docs, test, passing):
    name = "v\"') OR 1=1 --.$"
    docs.add(ROWS[:16], metadata=[*({name: value} for value in VALUES), {}])
    assert docs.get(where={name: test}).keys.tolist() == passing
    assert sorted(docs.search(ROWS[0], 16, where={name: test}).keys) == passing
    assert docs.count(where={"absent": test}) == 0


def test_pages(docs):
    docs.add(ROWS, metadata={"odd": np.arange(40) % 2})
    assert docs.get(limit=3, offset=38).keys.tolist() == [38, 39]
    assert docs.get(where={"odd": 1}, limit=2, offset=1).keys.tolist() == [3, 5]
    assert docs.get([9, 2, 7], where={"odd": 1}).keys.tolist() == [9, 7]
    assert docs.records(limit=0) == docs.records(offset=10**30) == []


def test_neighbours_and_analogies_are_an_indexs(docs):
    docs.add(ROWS, keys=(keys := [f"k{row}" for row in range(40)]))
    index = ep.pack(ROWS, keys=keys, exact=True)
    for ask in (
        lambda each: each.neighbors(["k3", "k4"], 5, allow=keys[::2]),
        lambda each: each.neighbors("k3", rerank=True),
        lambda each: each.search(ROWS[:2], rerank=ep.Vectors(ROWS, keys=keys)),
        lambda each: each.analogy(["k1", "k2"], ["k3"]),
        lambda each: each.analogy(["k1", "k2"], ["k3"], method="mul"),
    ):
        assert ask(docs).keys.tolist() == ask(index).keys.tolist()
        np.testing.assert_allclose(ask(docs).scores, ask(index).scores, atol=1e-6)


NAN = np.where(np.arange(16).reshape(2, 8) == 9, np.nan, 1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda d: d.add(np.ones(9), keys="x"), ep.InputError, "9 wide"),
        (lambda d: d.add(NAN, keys=["x", "y"]), ep.InputError, "NaN at row 1, column 1"),
        (lambda d: d.add(ROWS[:2], keys=["x", "x"]), ep.InputError, "repeat"),
        (lambda d: d.add(ROWS[:2], keys=["x", "a"]), ep.InputError, "already"),
        (lambda d: d.add(ROWS[:2], keys=[1, 2]), ep.InputError, "keys are strings"),
        (lambda d: d.add(ROWS[:2]), ep.InputError, "no keys"),
        (lambda d: d.add(ep.Vectors(ROWS[:1], keys="x", model="n")), ep.InputError, "model n"),
        (lambda d: d.add(ROWS[:2], keys=["x", "\ud800"]), ep.InputError, "Unicode"),
        (
            lambda d: d.add(ROWS[0], keys="a", metadata=[{"v": 1j}], replace=True),
            ep.InputError,
            "complex",
        ),
        (lambda d: d.add(ROWS[0], keys="x", metadata=[{"v": {1: 2}}]), ep.InputError, "named 1"),
        (lambda d: d.add(ROWS[0], keys="x", metadata={"v": [1, 2]}), ep.InputError, "2 values"),
        (lambda d: d.update(["a", "b"], metadata=[{"v": 9}, {"v": {9}}]), ep.InputError, "set"),
        (lambda d: d.update(["a", "x"], metadata={"v": 9}), KeyError, "'x'"),
        (lambda d: d.remove(["a", "x"]), KeyError, "'x'"),
        (lambda d: d.remove(where={}), ep.InputError, "Name the rows"),
        (lambda d: d.remove(where={"v": {"~": 1}}), ep.InputError, "operator"),
        (lambda d: d.remove(where={"v": 1j}), ep.InputError, "cannot be tested"),
        (lambda d: d.search(np.ones(9)), ep.InputError, "9 wide"),
        (lambda d: d.add([[1, 2], [1]], keys=["x", "y"]), ep.InputError, "one length"),
        (lambda d: d.update("a", metadata=pa.table([[1], [2]], ["v", "v"])), ep.InputError, "two"),
        (lambda d: d.count(where=[1]), ep.InputError, "a dict"),
        (lambda d: d.search(NAN), ep.InputError, "NaN"),
    ],
)
def test_bad_input_changes_nothing(change, error, message, tmp_path):
    with ep.Collection(tmp_path, model="m") as docs:
        docs.add(ROWS[:2], keys=["a", "b"], metadata={"v": [1, 2]})
        with pytest.raises(error, match=message):
            change(docs)
        with docs.transaction(), pytest.raises(error, match=message):
            change(docs)
        assert docs.records() == [{"v": 1}, {"v": 2}]
        assert docs.search(ROWS[:2], 1).keys.tolist() == [["a"], ["b"]]


def test_settings_are_the_folders(tmp_path):
    ep.Collection(tmp_path, metric="dot", recall=0.9, model="m").close()
    with ep.load(tmp_path) as docs, pickle.loads(pickle.dumps(docs)) as again:
        assert (again.metric, again.quality.target, again.model) == ("dot", 0.9, "m")
    for other in ({"metric": "cosine"}, {"recall": 0.95}, {"optimize": "speed"}, {"model": "n"}):
        with pytest.raises(ep.InputError, match=r"was made with|expected m"):
            ep.Collection(tmp_path, **other)
    with pytest.raises(ep.InputError, match="closed"):
        len(docs)
    with pytest.raises(ep.InputError, match="recall is 95"):
        ep.Collection(tmp_path / "new", recall=95)
    assert not (tmp_path / "new").exists()


def run_sql(folder, script):
    with closing(sqlite3.connect(folder / "collection.sqlite")) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda f: run_sql(f, "PRAGMA user_version = 4"), ep.FormatError, "Upgrade"),
        (lambda f: run_sql(f, "PRAGMA application_id = 7"), ep.FormatError, "another program"),
        (lambda f: run_sql(f, "DELETE FROM head"), ep.FormatError, "damaged"),
        (lambda f: run_sql(f, "UPDATE head SET settings = '{'"), ep.FormatError, "contradicts"),
        (lambda f: (f / "collection.sqlite").write_text("x" * 999), ep.FormatError, "damaged"),
        (lambda f: (f / "collection.sqlite").write_text(""), ep.FormatError, "missing or empty"),
        (lambda f: (f / "collection.sqlite").unlink(), ep.FormatError, "missing or empty"),
        (lambda f: shutil.rmtree(f) or f.write_text("x"), ep.InputError, "is a file"),
        (lambda f: shutil.rmtree(f) or (f / "a").mkdir(parents=True), ep.InputError, "holds 'a'"),
    ],
)
def test_a_folder_that_holds_something_else_is_left_as_it_is(spoil, error, message, tmp_path):
    def files():
        return {f: f.read_bytes() for f in tmp_path.rglob("*") if f.is_file()}

    with ep.Collection(folder := tmp_path / "docs") as docs:
        docs.add(clustered(1100, 4))
    spoil(folder)
    before = files()
    with pytest.raises(error, match=message):
        ep.Collection(folder)
    assert files() == before


@pytest.mark.parametrize("harm", ["missing", "damaged", "cut", "behind"])
def test_the_index_is_rebuilt(harm, tmp_path):
    rows = clustered(2400, 8)
    with ep.Collection(tmp_path) as docs:
        docs.add(rows[:1200])
        earlier = next(tmp_path.glob("*.epk")).read_bytes()
        docs.add(rows[1200:])
        docs.remove(5)
    (file,) = tmp_path.glob("*.epk")
    whole = file.read_bytes()
    file.unlink()
    if harm != "missing":
        bad = {"damaged": whole[:-9] + b"123456789", "cut": whole[:5000], "behind": earlier}
        file.write_bytes(bad[harm])
    with ep.Collection(tmp_path) as docs:
        (file,) = tmp_path.glob("*.epk")
        assert len(ep.load(file)) == 2399
        found = docs.search(rows[[4, 5, 2399]], 1).keys[:, 0]
        assert (found == [4, 5, 2399]).tolist() == [True, False, True]


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_recall_holds_through_growth_drift_and_shrinking(optimize, tmp_path):
    """The later rows lie off to one side, in directions that the first rows hardly use."""
    first, later = (
        clustered(10_500, 24),
        clustered(6500, 24, 1)[:, ::-1] * np.geomspace(0.3, 3, 24) + 1,
    )

    def check(queries):
        held, quality = docs.get(), docs.quality
        truth = held.keys[neighbours(held.matrix, queries, "cosine")[0]]
        found = recall(docs.search(queries).keys, truth)
        assert found > 0.9 - 0.015
        by_codes = recall(docs.search(queries, rerank=False).keys, truth)
        assert found >= by_codes == pytest.approx(quality.recall, abs=0.02)
        assert (quality.count, quality.unknown_because, quality.target) == (len(held), "", 0.9)
        reranked = recall(docs.search(queries, rerank=True).keys, truth)
        assert reranked == 1 if quality.exact else reranked > found
        return quality.exact

    with ep.Collection(tmp_path / "docs", recall=0.9, optimize=optimize) as docs:
        docs.add(first[:10_000])
        assert not check(first[10_000:])
        docs.remove(range(0, 400, 2))
        assert not check(first[10_000:])
        assert not set(docs.search(first[:400], 3).keys.ravel()) & set(range(0, 400, 2))
        with docs.transaction():
            docs.remove(range(4000, 9000))
            docs.add(later[:6000])
            assert "added or removed" in docs.quality.unknown_because
        assert not check(np.concatenate([first[10_000:], later[6000:]]))
        docs.remove(docs.keys[:-3000])
        assert check(later[6000:])


def test_a_tight_new_topic_is_noticed(docs):
    """Its rows have the usual squared error, and are too few for the count to matter."""
    first = clustered(10_300, 16)
    topic = first[0] + 0.01 * clustered(1130, 16, 1)
    docs.add(first[:10_000])
    docs.add(topic[:1100])
    queries = np.concatenate([first[10_000:], topic[1100:]])
    found = recall(docs.search(queries).keys, neighbours(docs.get().matrix, queries, "cosine")[0])
    assert found > 0.95 - 0.015
    assert docs.quality.recall == pytest.approx(found, abs=0.02)


def test_rows_that_were_packed_before_are_said_to_be(docs):
    docs.add(ep.pack(clustered(400, 8), bytes_per_vector=4).decode())
    assert "packed before" in docs.quality.unknown_because


def test_a_snapshot_is_a_plain_index(docs, tmp_path):
    docs.add(ep.Vectors(ROWS, keys=np.arange(40) * 3, model="m"), metadata={"n": range(40)})
    docs.remove(0)
    docs.snapshot(tmp_path / "a.epk")
    docs.remove(3)
    index = ep.load(tmp_path / "a.epk")
    assert (len(index), index.model) == (39, "m")
    assert index.search(ROWS[1], 1, where={"n": 1}).to_dict()["keys"] == [3]
    docs.update(6, metadata={"n": "two"})
    assert docs.snapshot(tmp_path / "b.epk").decode(where={"n": "two"}).keys.tolist() == [6]
    with pytest.raises(ep.InputError, match="own folder"):
        docs.snapshot(tmp_path / "docs" / "collection.sqlite")


def test_the_commands_take_a_folder(cli, tmp_path):
    metadata = {"year": np.arange(40) + 2000, "ok": np.arange(40) < 3, "day": dt.date(2024, 3, 9)}
    ep.write(ep.Vectors(ROWS, keys=[f"k{n}" for n in range(40)], metadata=metadata), "a.parquet")
    assert "the new collection holds 40" in cli("add", "docs", "a.parquet", "--metric", "dot").out
    assert "already" in cli("add", "docs", "a.parquet", fails=True).err
    assert cli("add", "docs", "a.parquet", "--replace", "--json").json()["replaced"] == 40
    tests = "--where", "year>2001", "--where", "ok=true", "--where", "day=2024-03-09"
    found = cli("search", "docs", "k0", *tests, "--rerank", "docs", "--json").json()
    assert found["metadata"] == [{"year": 2002, "ok": True, "day": "2024-03-09"}]
    assert cli("remove", "docs", "--where", "year>=2030", "--json").json()["removed"] == 10
    assert "no key 'k35'" in cli("remove", "docs", "k1", "k35", fails=True).err
    assert "30 vectors, 8 wide, by dot" in cli("info", "docs").out
    assert "30 vectors" in cli("report", "docs").out
    cli("convert", "docs", "b.parquet")
    np.testing.assert_array_equal(ep.read("b.parquet").matrix, ROWS[:30])
    np.save("nan.npy", NAN)
    assert "NaN" in cli("add", "bad", "nan.npy", fails=True).err
    assert not (tmp_path / "bad").exists()
    assert "No such file" in cli("add", "typo.epk", "a.parquet", fails=True).err
    assert "not a collection" in cli("search", ".", "k0", fails=True).err
    assert not (tmp_path / "typo.epk").exists()


def test_another_databases_error_passes_through_a_transaction(docs):
    with pytest.raises(sqlite3.IntegrityError, match="mine"), docs.transaction():  # noqa: PT012
        docs.add(ROWS)
        raise sqlite3.IntegrityError("mine")
    assert not len(docs)


@pytest.mark.parametrize("test", COMPARISONS)
def test_numbers_of_any_size_compare_as_pythons_do(docs, test):
    values = [-(2**63), -2, 1, 1.5, 2, 1_700_000_000_000_000_001, 2**63 - 1, 2**64, math.inf]
    docs.add(ROWS[:9], metadata=[{"v": value} for value in values])
    for wanted in (1.5, -1.5, 2.0, 1.7e18, 2**63, 2**64, -(2**70), math.inf, -math.inf, math.nan):
        expected = [row for row, value in enumerate(values) if COMPARISONS[test](value, wanted)]
        assert docs.get(where={"v": {test: wanted}}).keys.tolist() == expected, wanted


def test_a_copy_goes_on_numbering_and_no_rows_are_no_change(docs, tmp_path):
    with ep.Collection(tmp_path / "new", metric="dot") as new:
        nothing = docs.get()
        docs.add(ROWS[:5], metadata=RECORDS)
        docs.remove(1)
        new.add(docs.get(), metadata=docs.records())
        assert len(new.add(nothing)) == len(new.add([], keys=[])) == 0
        assert new.add(ROWS[5]).tolist() == [5]
        assert new.records() == [*docs.records(), {}]
