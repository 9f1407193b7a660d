"""Finding keys, numbering rows, and matching the original vectors to them."""

import tracemalloc
import uuid

import numpy as np
import pyarrow.parquet as pq
import pytest
from oracles import clustered

import eigenpack as ep
from eigenpack._core.model import Model
from eigenpack._index import key_tables

X = clustered(6, 8)


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize("colliding", [False, True])
def test_a_table_finds_each_key_and_no_other(kind, colliding, monkeypatch):
    if colliding:
        monkeypatch.setattr(key_tables.zlib, "crc32", len)
        monkeypatch.setattr(key_tables, "_GOLDEN", np.uint64(2**61))
    numbers = [2**63 - 1, -(2**63), *np.random.default_rng(0).permutation(400).tolist()]
    keys = np.array([kind(n) for n in numbers], object if kind is str else np.int64)
    table = key_tables.key_table(keys[:300])
    assert table.find(keys[::-1])[::-1].tolist() == [*range(300), *[-1] * 102]
    assert table.find(keys[:0]).tolist() == []
    assert key_tables.key_table(keys[:0]).find(keys[:2]).tolist() == [-1, -1]


@pytest.mark.parametrize("kind", [str, int])
def test_small_requests_allocate_nothing_in_proportion_to_the_index(kind):
    def peak(count):
        keys = [kind(n) for n in range(3 * count, 0, -3)]
        rows = np.random.default_rng(0).normal(size=(count, 4)).astype(np.float32)
        index = ep.pack(rows, keys=keys, metadata={"text": list(map(str, keys))}, exact=True)
        index.add(rows[0], keys=kind(1), metadata={"text": "one"})
        hits = index.search(rows[0], k=2)
        tracemalloc.start()
        index.add(rows[1], keys=kind(2), metadata={"text": "two"})
        assert sorted(row["text"] for row in hits.to_dict()["metadata"]) == [str(keys[0]), "one"]
        assert kind(4) not in index
        if kind is int:  # spellings of a string take a fixed amount that would hide the rest
            with pytest.raises(KeyError):
                index.remove(4)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(3000)  # imports
    assert peak(200_000) < peak(3000) + 50_000


def test_a_slip_is_suggested_from_anywhere_among_the_keys():
    keys = [*map(str, range(5000)), "Lisbon"]
    vectors = ep.Vectors(np.ones((5001, 2)), keys=keys)
    for ask in (ep.pack(vectors, exact=True).neighbors, vectors.__getitem__):
        for slip in ("lisbon", "Lisbno", "Lisbn", "Lizbon", "Lissbon"):
            with pytest.raises(KeyError, match="Did you mean 'Lisbon'"):
                ask(slip)


def test_uuids_are_keys_as_their_text():
    ids = [uuid.UUID(int=number) for number in range(6)]
    index = ep.pack(X, keys=ids, exact=True)
    assert index.keys.tolist() == list(map(str, ids))
    assert index.neighbors(ids[0], k=5).keys.shape == (5,)
    assert index.analogy(ids[:2], ids[2]).keys.shape == (3,)
    np.testing.assert_array_equal(index.decode()[ids[3]], X[3])
    index.remove(ids[0])
    assert [key in index for key in ids[:2]] == [False, True]


def test_numbering_stops_at_the_largest_integer():
    index = ep.pack(X, exact=True)
    index.add(X[0], keys=2**63 - 2)
    with pytest.raises(ep.InputError, match="Give keys"):
        index.add(X[:2])
    assert index.add(X[0]).tolist() == [2**63 - 1]
    with pytest.raises(ep.InputError, match="Give keys"):
        index.add(X[0])
    assert 2**70 not in index


def test_keyless_originals_are_refused_once_keyed_rows_have_changed():
    index = ep.pack(X, keys=range(1, 7), exact=True)
    assert index.search(X[2], rerank=X).keys[0] == 3
    index.remove(6)
    for ask in (
        lambda: index.search(X[2], rerank=X),
        lambda: index.neighbors(3, rerank=X),
        lambda: index.measure(X),
    ):
        with pytest.raises(ep.InputError, match="have no keys"):
            ask()
    assert index.search(X[2], rerank=ep.Vectors(X, keys=range(1, 7))).keys[0] == 3


@pytest.mark.parametrize("keys", [None, range(6)])
def test_keyless_originals_of_numbered_rows_must_include_the_removed_ones(keys, tmp_path):
    index = ep.pack(X, keys=keys, exact=True)
    index.remove(0)
    index.save(tmp_path / "a.epk")
    index = ep.load(tmp_path / "a.epk")
    assert index.search(X[2], rerank=X).keys[0] == 2
    with pytest.raises(ep.InputError, match="expected the 6"):
        index.search(X[2], rerank=X[1:], allow=[2, 3])


def test_the_key_column_keeps_its_name(tmp_path):
    (tmp_path / "a.csv").write_text("doc_id,x,y\na,1,2\nb,2,1\n")
    ep.pack(tmp_path / "a.csv", metadata={"n": 1}, exact=True).save(tmp_path / "a.epk")
    ep.write(ep.load(tmp_path / "a.epk").decode(), tmp_path / "b.parquet")
    assert pq.read_schema(tmp_path / "b.parquet").names == ["doc_id", "n", "x", "y"]


def test_vectors_under_another_document_prompt_are_refused():
    def embedded(revision="1", **prompts):
        return ep.Vectors(X, model=Model("m", revision, prompts))

    index = ep.pack(embedded(document="passage: "), exact=True)
    for other in (embedded(document="text: "), embedded()):
        for ask in (index.add, index.measure, lambda rows: index.search(X, rerank=rows)):
            with pytest.raises(ep.InputError, match="document prompt"):
                ask(other)
    index.search(embedded(query="query: "))
    index.add(embedded(document="passage: ", query="query: "))
    index.add(embedded(revision=None))
    assert len(index) == 18


@pytest.mark.parametrize("size", [{"exact": True}, {"bytes_per_vector": 12}])
@pytest.mark.parametrize("keys", [None, range(5, 2005), [f"é{n}" for n in range(2000)]])
def test_a_plain_query_is_answered_as_a_converted_one_is(size, keys):
    rows = clustered(2000, 16).astype(np.float32)
    index = ep.pack(rows, keys=keys, **size)
    for _ in range(2):
        for asked in (rows[7], rows[:1], rows[:3].astype(float), np.asfortranarray(rows)[7]):
            plain = index.search(asked, 4, effort=2).to_dict()
            assert plain == index.search(asked, np.int64(4), effort=2).to_dict()
        index.remove(index.keys[0])
    assert index.search(rows[7], k=1).keys[0] == index.keys[5]
    with pytest.raises(ep.InputError, match="NaN at row 0, column 0"):
        index.search(np.full(16, np.nan))
    with pytest.raises(ep.InputError, match="15 wide"):
        index.search(rows[0, :15])
