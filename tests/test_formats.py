"""Each format against the library that usually writes it, and its faults."""

import gzip
import json
import struct

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import safetensors.numpy
from gensim.models import KeyedVectors
from oracles import clustered

import eigenpack as ep
from eigenpack._io import source

ROWS = clustered(6, 5)
WORDS = ["the", "007", "NA", "naïve", "=SUM(1)", '"a,b"']
METADATA = {"lang": ["en", "de", None, "fr", "en", "en"], "year": [1, 2, 3, 4, 5, 6]}
LABELLED = ep.Vectors(ROWS, keys=WORDS, metadata=METADATA, model="m")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def check(vectors, keys=WORDS, rows=ROWS):
    assert vectors.keys.tolist() == list(keys)
    np.testing.assert_array_equal(vectors.matrix.astype(np.float32), rows)


@pytest.mark.parametrize(
    "name",
    [
        "a.npy",
        "a.npy.gz",
        "a.parquet",
        "a.arrow",
        "a.csv",
        "A.CSV.GZ",
        "a.csv.bz2",
        "a.npy.bz2",
        "a.jsonl.bz2",
        "a.tsv",
        "a.jsonl",
    ],
)
def test_round_trip_with_keys_and_metadata(name):
    ep.write(LABELLED, name)
    check(again := ep.read(name))
    assert again.metadata.to_pydict() == METADATA
    assert again.model == ("m" if name.split(".")[1] in ("npy", "parquet", "arrow") else None)
    del again  # Windows cannot replace an array's file while its rows are in use.
    ep.write(ROWS, name)
    check(ep.read(name), range(6))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u2", "i8", "?"])
def test_npy_is_mapped(dtype):
    np.save("a.npy", rows := np.asfortranarray((np.abs(ROWS) * 50 + 1).astype(dtype)))
    assert isinstance(ep.read("a.npy").matrix, np.memmap)
    np.testing.assert_array_equal(ep.pack("a.npy", exact=True).decode().matrix, rows)
    ep.write("a.npy", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), rows)


def test_keys_beside_a_replaced_npy_are_not_used():
    ep.write(LABELLED, "a.npy")
    np.save("a.npy", ROWS[::-1])
    with pytest.warns(UserWarning, match="other vectors"):
        check(ep.read("a.npy"), range(6), ROWS[::-1])


def test_pickles_are_never_loaded():
    np.save("a.npy", np.array([[{}]], object))
    with pytest.raises(ep.InputError, match="pickled"):
        ep.read("a.npy")


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.bin", {"binary": True}), ("a.bin.gz", {"binary": True}), ("a.vec", {}), ("a.txt", {})],
)
def test_word_files_with_gensim(name, options):
    theirs = KeyedVectors(5)
    theirs.add_vectors(WORDS, ROWS)
    theirs.save_word2vec_format(name, **options)
    check(ep.read(name))
    ep.write(ep.Vectors(ROWS, keys=WORDS), name)
    again = KeyedVectors.load_word2vec_format(name, no_header=name == "a.txt", **options)
    check(ep.Vectors(again.vectors, keys=again.index_to_key))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("\ufeff2 2\r\na 1 2.5 \r\n\r\nb 3 4\r\n", ["a", "b"]),
        ("a\t1\t2.5\nb  3  4", ["a", "b"]),
        ("a 1 2.5\n. . . 3 4\n", ["a", ". . ."]),
        ("7 1 2.5\n9 3 4\n", ["7", "9"]),
        ("1.0 2.5\n3.0 4.0\n", [0, 1]),
        ("word;x;y\na;1;2,5\nb;3;4\n", ["a", "b"]),
    ],
)
def test_word_text_as_people_save_it(text, keys):
    check(ep.read(put("a.txt", text)), keys, [[1, 2.5], [3, 4]])


def test_word_file_faults():
    for name in ("a.txt", "a.bin"):
        with pytest.raises(ep.InputError, match="ice cream"):
            ep.write(ep.Vectors(np.eye(2), keys=["ice cream", "b"]), name)
    row = np.float32([1, 2]).tobytes()
    for name, body in (
        ("a.vec", b"a 1 2\nb 1 2\nc 1 2\n"),
        ("a.bin", b"a %bb %bc %b" % (row, row, row)),
    ):
        with pytest.raises(ep.InputError, match="says 5 rows, but there are 3"):
            ep.read(put(name, b"5 2\n" + body))
    with pytest.warns(UserWarning, match="not whole UTF-8"):
        cut = ep.read(put("a.bin", b"2 2\ncaf\xc3 %b\ncaf\xc4 %b\n" % (row, row[4:] + row[:4])))
    assert [key[:3] for key in cut] == ["caf", "caf"]
    assert cut.matrix.tolist() == [[1, 2], [2, 1]]
    with pytest.warns(UserWarning, match="first of each is kept"):
        check(ep.read(put("a.txt", "a 1 2\nb 3 4\na 5 6\n")), "ab", [[1, 2], [3, 4]])
    for line in ("c 1", "c 1 2 3", "c 1 x"):
        with pytest.raises(ep.InputError, match="line 4"):
            ep.read(put("a.txt", f"a 1 2\nb 3 4\nd 5 6\n{line}\n"))


def frame():
    return pd.DataFrame(
        {"id": WORDS, "embedding": [row.tolist() for row in ROWS], "year": METADATA["year"]}
    )


def test_tables_with_pandas_and_polars():
    frame().to_parquet("p.parquet")
    frame().to_feather("p.feather")
    frame().to_json("p.jsonl", orient="records", lines=True, double_precision=15)
    frame().to_csv("p.csv")
    fixed = pl.DataFrame({"id": WORDS, "embedding": ROWS})
    fixed.write_parquet("l.parquet")
    fixed.write_ipc("l.arrow")
    fixed.write_ipc_stream("l.arrows")
    fixed.write_ndjson("l.jsonl")
    for each in (
        "p.parquet",
        "p.feather",
        "p.jsonl",
        "p.csv",
        "l.parquet",
        "l.arrow",
        "l.arrows",
        "l.jsonl",
        frame(),
        fixed,
        pa.table(fixed),
    ):
        check(ep.read(each))
    check(ep.read(pd.DataFrame(ROWS, index=WORDS)))

    for name, readers in (
        ("a.parquet", (pd.read_parquet, pl.read_parquet)),
        ("a.arrow", (pd.read_feather, pl.read_ipc)),
        ("a.jsonl", (pl.read_ndjson,)),
    ):
        ep.write(LABELLED, name)
        for reader in readers:
            check(ep.Vectors(reader(name)["vector"].to_list(), keys=reader(name)["key"]))
    ep.write(LABELLED, "a.csv")
    for table in (pd.read_csv("a.csv"), pl.read_csv("a.csv")):
        np.testing.assert_allclose(
            table[[f"dim_{i}" for i in range(5)]].to_numpy(), ROWS, rtol=1e-6
        )
    assert pd.read_csv("a.csv")["key"][4] == "'=SUM(1)"


@pytest.mark.parametrize("suffix", ["parquet", "csv", "npy"])
def test_shards_are_read_in_natural_order(tmp_path, suffix):
    (tmp_path / "parts").mkdir()
    put("parts/_SUCCESS", "")
    for number, start in ((1, 0), (2, 2), (10, 4)):
        ep.write(
            ep.Vectors(ROWS[start : start + 2], keys=WORDS[start : start + 2]),
            f"parts/part{number}.{suffix}",
        )
    check(ep.read("parts"))
    check(ep.read(f"parts/*.{suffix}"))


def test_large_input_spills_to_a_mapped_file(monkeypatch):
    monkeypatch.setattr(source, "IN_MEMORY", 64)
    sink = source.RowSink("rows")
    for block in (np.ones((20, 5), np.int8), ROWS):
        sink.append(block)
    matrix = sink.matrix()
    assert isinstance(matrix, np.memmap)
    np.testing.assert_array_equal(matrix, np.vstack([np.ones((20, 5)), ROWS]))


def binary_samples():
    np.savez_compressed("a.npz", vectors=ROWS, keys=WORDS)
    safetensors.numpy.save_file({"embeddings": ROWS, "other": ROWS.T.copy()}, "a.safetensors")
    put("a.fvecs", b"".join(struct.pack("<i", 5) + row.tobytes() for row in ROWS))
    put("a.idx", idx := struct.pack(">HBB3I", 0, 13, 3, 6, 1, 5) + ROWS.astype(">f4").tobytes())
    put("a-idx3-ubyte.gz", gzip.compress(idx))
    np.save("a.npy", ROWS)
    for name in ("a.bin", "a.parquet", "a.arrow"):
        ep.write(ep.Vectors(ROWS, keys=WORDS), name)
    pd.DataFrame(ROWS, index=[f"w{i}" for i in range(6)]).to_excel("a.xlsx", startrow=2)


BINARY = [
    "a.npz",
    "a.safetensors",
    "a.fvecs",
    "a.idx",
    "a-idx3-ubyte.gz",
    "a.npy",
    "a.bin",
    "a.parquet",
    "a.arrow",
    "a.xlsx",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BINARY)
def test_binary_formats_and_their_mutants(name, tmp_path):
    binary_samples()
    np.testing.assert_allclose(ep.read(name).matrix, ROWS, rtol=1e-7)
    data, rng, refused = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for trial in range(300):
        mutant = bytearray(data[: rng.integers(len(data))] if trial % 5 == 0 else data)
        for place in rng.integers(len(mutant), size=trial % 5) if mutant else ():
            mutant[place] = rng.choice([0, 255, rng.integers(256)])
        try:
            assert ep.read(put(f"{trial}{name}", bytes(mutant))).matrix.size < 1000
        except ep.InputError:
            refused += 1
    assert refused >= 30


def test_headers_that_claim_too_much_are_refused():
    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**5)}
        )
    put("a.bin", b"1000000000 100000\n")
    put("a.idx", struct.pack(">HBB2I", 0, 8, 2, 10**9, 10**5))
    for name in ("a.npy", "a.bin", "a.idx"):
        with pytest.raises(ep.InputError, match="says 1,000,000,000 rows, but there are 0"):
            ep.read(name)
    with pytest.raises(ep.InputError, match="width"):
        ep.read(put("a.fvecs", struct.pack("<i", 2**30)))
    with pytest.raises(ep.InputError, match="limit"):
        ep.Vectors(np.ones((1, 1)), keys=["x" * 70_000])


@pytest.mark.parametrize("metadata", [None, METADATA])
def test_projector_has_a_header_only_with_several_columns(tmp_path, metadata):
    ep.write(ep.Vectors(ROWS, keys=WORDS, metadata=metadata), "vectors.tsv", format="projector")
    assert (tmp_path / "metadata.tsv").read_text().split("\n")[0] == (
        "key\tlang\tyear" if metadata else "the"
    )
    check(again := ep.read("vectors.tsv"))
    assert (again.metadata and again.metadata.to_pydict()) == metadata
    put("metadata.tsv", "a\nb\n")
    with pytest.raises(ep.InputError, match="2 rows for 6"):
        ep.read("vectors.tsv")


def test_a_model_folder_gives_its_token_table(tmp_path):
    (tmp_path / "tiny").mkdir()
    safetensors.numpy.save_file(
        {"bert.embeddings.word_embeddings.weight": ROWS, "x": ROWS}, "tiny/model.safetensors"
    )
    put(
        "tiny/tokenizer.json",
        json.dumps({"model": {"vocab": {word: i for i, word in enumerate(WORDS[:5])}}}),
    )
    check(vectors := ep.read("tiny"), WORDS[:5], ROWS[:5])
    assert vectors.model == "tiny (token table)"
    with pytest.raises(FileNotFoundError):
        ep.read("owner/mistyped-folder")
