"""Shards in this process. test_dask.py has them on a cluster."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import clustered, neighbours

import eigenpack as ep
from eigenpack._core import system
from eigenpack._shards import build, job, sources

ALL = clustered(12_500, 24)
ROWS, FRESH = ALL[:12_000], ALL[12_000:]
KEYS = [f"k{row}" for row in range(300)]
SMALL = ep.Vectors(ROWS[:300], keys=KEYS, metadata={"n": np.arange(300) % 7, "tag": [*"ab"] * 150})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("copies", [1, 5])
def test_the_stated_recall_holds_with_copies_in_every_shard(copies):
    np.save("a.npy", rows := np.tile(ROWS[: 12_000 // copies], (copies, 1)))
    shards = ep.pack_shards("a.npy", "s", shards=5, recall=0.9)
    found, true = shards.search(FRESH).keys, neighbours(rows, FRESH, "cosine", 10)[0]
    kinds = len(rows) // copies
    recall = (found[:, :, None] % kinds == true[:, None] % kinds).any(axis=2).mean()
    assert (recall > 0.89, abs(shards.quality.recall - recall) < 0.025) == (True, True)
    assert shards.quality.copies == pytest.approx(1 - 1 / copies)
    assert (
        shards.quality.bytes_per_vector <= 1.15 * ep.pack(rows, recall=0.9).quality.bytes_per_vector
    )
    assert sorted(path.name for path in Path("s").iterdir())[4:] == [
        "shard-00004.epk",
        "shards.json",
    ]


def test_every_option_answers_as_an_index_does():
    ep.write(SMALL, "a.parquet")
    shards, index = (
        ep.pack_shards("a.parquet", "s", shards=4, exact=True),
        ep.pack(SMALL, exact=True),
    )
    more = ep.Vectors(FRESH[:9], keys=[*"abcdefghi"], metadata={"n": 3, "new": 1.5})
    for each in (shards, index):
        assert each.add(more).tolist() == [*"abcdefghi"]
    for ask in (
        lambda x: x.search(FRESH[0], 400),
        lambda x: x.search(FRESH[:4], where={"n": {">": 4}, "$not": {"tag": "a"}}),
        lambda x: x.search(FRESH[:4], where={"new": 1.5}),
        lambda x: x.search(FRESH[:4], where={"n": 99}),
        lambda x: x.search(FRESH[:4], allow=["k299", "k1", "zz"], rerank=True),
        lambda x: x.search(FRESH[:4], 7, group_by="n"),
        lambda x: x.search(FRESH[:4], diversity=0.5),
        lambda x: x.neighbors(["k7", "c"]),
        lambda x: x.analogy(["k1", "k200"], ["a"]),
        lambda x: x.within(FRESH[0], 0.5),
    ):
        ours, theirs = pickle.loads(pickle.dumps(ask(ep.load("s")))).to_dict(), ask(index).to_dict()
        np.testing.assert_allclose(ours.pop("scores"), theirs.pop("scores"))
        assert ours == theirs
    assert (shards.count(where={"n": 3}), "k5" in shards) == (index.count(where={"n": 3}), True)
    with pytest.raises(KeyError, match="Did you mean 'k250'"):
        shards.neighbors("K250")
    with pytest.raises(ep.InputError, match="'k250'"):
        shards.add(FRESH[0], keys="k250")


@pytest.mark.parametrize(("last", "equal", "later"), [("2024-1-1", 6, 5), ("unknown", 6, 6)])
def test_text_is_taken_for_a_date_whatever_the_other_shards_hold(last, equal, later):
    days = [*["2024-3-9", "2024-10-1"] * 5, "2024-3-9", last]
    shards = ep.pack_shards(ep.Vectors(ROWS[:12], metadata={"day": days}), "s", exact=True)
    assert shards.count(where={"day": "2024-03-09"}) == equal
    assert (
        len(shards.search(ROWS[0], 12, where={"$not": {"day": {"<": "2024-05-01"}}}).keys) == later
    )


def test_sources_of_any_number_of_parts(monkeypatch):
    import dask.array
    import dask.dataframe

    monkeypatch.setattr(sources, "_RUN_BYTES", 1)
    rows = ROWS[:100]
    table = pa.table({"year": np.arange(100), "embedding": list(rows)})
    pq.write_table(table, "one.parquet", row_group_size=30)
    for name in ("arrays", "tables/lang=en", "tables/lang=fr"):
        Path(name).mkdir(parents=True)
    for number, (start, stop) in {2: (0, 7), 9: (7, 7), 10: (7, 100)}.items():
        np.save(f"arrays/{number}.npy", rows[start:stop])
    pq.write_table(table[:60], "tables/lang=en/0.parquet")
    pq.write_table(table[60:], "tables/lang=fr/0.parquet")
    frame = dask.dataframe.from_pandas(pd.DataFrame(rows), npartitions=4)
    for number, source in enumerate(
        ["one.parquet", "arrays", dask.array.from_array(rows, (30, 5)), frame, rows, "tables"]
    ):
        decoded = ep.pack_shards(source, f"s{number}", shards=3, exact=True).decode()
        assert (decoded.keys.tolist(), decoded.matrix.tolist()) == (list(range(100)), rows.tolist())
    assert decoded.metadata.to_pylist()[60] == {"year": 60, "lang": "fr"}
    assert ep.load("s1").add(FRESH[:2]).tolist() == [100, 101]

    gappy = pa.table({"embedding": [None if n == 3 else row for n, row in enumerate(rows)]})
    pq.write_table(gappy, "gappy.parquet", row_group_size=30)
    with pytest.warns(ep.Notice, match="no vector"):
        assert ep.pack_shards("gappy.parquet", "g", exact=True).search(rows[70], 1).keys == [70]


def write_parts(*tables):
    shutil.rmtree("parts", ignore_errors=True)
    Path("parts").mkdir()
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), f"parts/{number}.parquet")


@pytest.mark.filterwarnings("ignore:.*no vector")
@pytest.mark.parametrize("count", [1, 2, 3])
def test_uneven_parts_give_what_pack_gives(count):
    nothing = {"embedding": pa.nulls(2)}
    write_parts(
        nothing,
        {"embedding": list(ROWS[:3])},
        {"embedding": list(ROWS[3:6]), "b": [1, 2, 3]},
        nothing,
        {"embedding": [*ROWS[6:9], None], "b": [*"xxyy"]},
    )
    shards = ep.pack_shards("parts", "s", shards=count, exact=True)
    ours, theirs = shards.decode(), ep.pack("parts", exact=True).decode()
    assert ours.keys.tolist() == theirs.keys.tolist() == [2, 3, 4, 5, 6, 7, 10, 11, 12]
    assert (
        ours.metadata.to_pydict() == {"b": [None] * 3 + [*"123xxy"]} == theirs.metadata.to_pydict()
    )
    with pytest.raises(ep.InputError, match="Give keys"):
        shards.add(FRESH[0])


def test_parts_that_disagree_are_named():
    rows = list(ROWS[:3])
    for tables, cause in (
        ([{"v2": pa.nulls(3), "year": [1.0, 2, 3]}, {"v2": rows, "year": [4.0, 5, 6]}], "'v2' of"),
        ([{"v": rows, "id": [1, 2, 3]}, {"v": rows, "id": [*"abc"]}], "with text for keys"),
        ([{"v": rows}, {"v": list(ROWS[:3, :9])}], "is 9 wide"),
    ):
        write_parts(*tables)
        with pytest.raises(ep.InputError, match=cause) as caught:
            ep.pack_shards("parts", "s", shards=2, exact=True)
        assert "1.parquet" in str(caught.value)


@pytest.mark.parametrize("rows", [slice(None), slice(5, None), slice(1, None, 3), [0, 1, 2, 9, 20]])
@pytest.mark.parametrize("name", [None, "doc"])
def test_a_frames_index_gives_the_keys(rows, name, monkeypatch):
    import dask.dataframe

    monkeypatch.setattr(sources, "_RUN_BYTES", 1)
    frame = pd.DataFrame(ROWS[:30]).rename(columns=str).rename_axis(name).iloc[rows]
    frame.to_parquet("a.parquet", row_group_size=3)
    for number, source in enumerate(
        ["a.parquet", dask.dataframe.from_pandas(frame, npartitions=2)]
    ):
        decoded = ep.pack_shards(source, f"s{number}", shards=2, exact=True).decode()
        np.testing.assert_array_equal(decoded.keys, frame.index)
        np.testing.assert_array_equal(decoded.matrix, frame)


def test_other_sources():
    import dask.array
    import dask.dataframe

    rows = dask.array.from_array(ROWS[:100], (30, 5))
    ep.pack_shards(rows[rows[:, 0] > 0], "s", shards=2, exact=True)
    again = ep.pack_shards("s", "again", shards=3, exact=True)
    np.testing.assert_array_equal(again.decode().matrix, ROWS[:100][ROWS[:100, 0] > 0])
    frame = dask.dataframe.from_pandas(pd.DataFrame(ROWS[:20])[::2], npartitions=2)
    with pytest.warns(ep.Notice, match="numbered anew"):
        ep.pack_shards(frame.clear_divisions(), "anew", exact=True)
    ep.write(SMALL, "a.npy")
    assert ep.pack_shards("a.npy", "n", exact=True, key=False).keys.tolist() == list(range(300))


def test_bad_sources_and_folders():
    Path("parts").mkdir()
    for name, keys in (("a", KEYS[:50]), ("b", [*KEYS[50:99], "k3"])):
        ep.write(ep.Vectors(ROWS[:50], keys=keys), f"parts/{name}.parquet")
    np.save("nan.npy", np.where(np.arange(300)[:, None] == 222, np.nan, ROWS[:300]))
    for source, options, cause in (
        ("parts", {}, "repeat across the source, such as 'k3'"),
        ("nan.npy", {}, "row 222"),
        ("parts", {"shards": 101}, "only 100 rows"),
        ("parts", {"folder": "parts"}, "new folder"),
    ):
        with pytest.raises(ep.InputError, match=cause):
            ep.pack_shards(source, **{"folder": "s", "exact": True, **options})
    assert len(ep.pack_shards("parts", "s", exact=True, key=False)) == 100
    with pytest.raises(ep.InputError, match="shards already"):
        ep.pack_shards(ROWS[:20], "s")
    with pytest.raises(ep.InputError, match="Open it with load"), ep.edit("s"):
        pass
    with pytest.raises(ep.FormatError, match="not a folder of shards"):
        ep.Shards("parts")
    Path("s/shards.json").unlink()
    with pytest.raises(ep.InputError, match="new folder"):
        ep.pack_shards("parts", "s", shards=1, exact=True, key=False)
    assert len(list(Path("s").glob("*.epk"))) == 8


def interrupt(monkeypatch, source, **options):
    finish = build._finish

    def stopping(plan, share, place, number):
        if number == 2:
            raise KeyboardInterrupt
        return finish(plan, share, place, number)

    with monkeypatch.context() as patch:
        patch.setattr(build, "_finish", stopping)
        with pytest.raises(KeyboardInterrupt):
            ep.pack_shards(source, "s", shards=4, **options)


def test_rows_that_changed_under_a_dask_array_are_all_read_again(monkeypatch):
    import dask.array

    np.save("a.npy", ROWS[:40])
    rows = dask.array.from_delayed(dask.delayed(np.load, pure=True)("a.npy"), (40, 24), ROWS.dtype)
    interrupt(monkeypatch, rows, exact=True)
    np.save("a.npy", ROWS[40:80])
    shards = ep.pack_shards(rows, "s", shards=4, exact=True)
    np.testing.assert_array_equal(shards.decode().matrix, ROWS[40:80])
    with pytest.raises(ep.InputError, match="shards already"):
        ep.pack_shards(rows, "s", shards=4, exact=True)


@pytest.mark.parametrize("source", ["a.npy", SMALL], ids=["a file", "in memory"])
def test_an_interrupted_build_goes_on(source, monkeypatch):
    np.save("a.npy", ROWS[:3000])
    whole = ep.pack_shards(source, "whole", shards=4, bytes_per_vector=8)
    interrupt(monkeypatch, source, bytes_per_vector=8)
    with pytest.raises(ep.FormatError, match="did not finish"):
        ep.load("s")
    done = Path("s/shard-00001.epk").stat()
    monkeypatch.setattr(job, "_encode", None)
    shards = ep.pack_shards(source, "s", shards=4, bytes_per_vector=8)
    assert Path("s/shard-00001.epk").stat().st_mtime_ns == done.st_mtime_ns
    assert shards.search(FRESH).to_dict() == whole.search(FRESH).to_dict()


@pytest.mark.parametrize("harm", ["remove", "flip", "swap"])
def test_a_lost_shard_is_named(harm):
    shards, path = ep.pack_shards(SMALL, "s", shards=3, exact=True), Path("s/shard-00001.epk")
    assert len(shards.search(FRESH[0], 300).keys) == 300
    data = path.read_bytes()
    system.discard(path.resolve())
    if harm == "flip":
        path.write_bytes(data[:-50] + bytes([data[-50] ^ 1]) + data[-49:])
    elif harm == "swap":
        shutil.copy("s/shard-00002.epk", path)
    for search in (lambda: shards.search(FRESH[0]), lambda: ep.load("s").search(FRESH[0])):
        with pytest.raises(ep.FormatError, match="shard-00001"):
            search()


def test_the_commands(cli):
    ep.write(SMALL, "a.parquet")
    ep.write(ep.Vectors(FRESH[:2], keys=["x", "y"]), "b.parquet")
    cli("pack", "a.parquet", "-o", "s", "--shards", 2, "--bytes", 12)
    assert cli("add", "s", "b.parquet", "--json").json()["count"] == 302
    assert "shards  3" in cli("info", "s").out
    assert cli("search", "s", "--queries", "b.parquet", "-k", 1, "--json").json()["keys"] == [
        ["x"],
        ["y"],
    ]
    for words in (("remove", "s", "x"), ("convert", "s", "c.npy"), ("pack", "s", "-o", "t.epk")):
        assert "does not take" in cli(*words, fails=True).err
