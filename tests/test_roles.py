"""Which column is the vectors, and that no other is ever taken in place of an embedding."""

import base64
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eigenpack as ep

ROWS = np.float32([[1, 2, 3], [0.5, -0.25, 0.1], [0.02, 0.7, -0.3]])
KEYS = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(content, name="a.csv", **options):
    with open(name, "w") as file:
        file.write(content)
    return ep.read(name, **options)


def lines(records, name="a.jsonl", **options):
    return text("".join(f"{json.dumps(record)}\n" for record in records), name, **options)


def b64(row):
    return base64.b64encode(row.tobytes()).decode()


def saved(row):
    np.save(stream := io.BytesIO(), row)
    return stream.getvalue()


def check(vectors, keys=KEYS, rows=ROWS):
    assert vectors.keys.tolist() == list(keys)
    np.testing.assert_array_equal(vectors.matrix.astype(np.float32), rows)


def beside_a_year(column, name="embedding"):
    return pa.table({"id": KEYS, "year": [2020, 2021, 2022], name: column})


@pytest.mark.parametrize("name", ["embedding", "Embedding", "contentVector", "embedding_b64"])
@pytest.mark.parametrize(
    "cell",
    [
        b64,
        lambda row: b64(row.astype("f8")),
        lambda row: [row.tolist()],
        lambda row: [str(value) for value in row],
        lambda row: {"values": row.tolist(), "statistics": {"tokens": 3}},
        lambda row: [{"values": row.tolist()}],
        lambda row: json.dumps([row.tolist()]),
        lambda row: "\\x" + row.tobytes().hex(),
    ],
)
def test_an_embedding_in_any_form_wins_over_a_year(name, cell):
    table = beside_a_year([cell(row) for row in ROWS], name)
    pq.write_table(table, "a.parquet")
    found = [ep.read("a.parquet"), lines(table.to_pylist())]
    found.append(text(json.dumps(table.to_pylist(), indent=1), "a.json"))
    found.append(text(json.dumps(table.to_pylist()), "a.jsonl"))
    if table[name].type == pa.string():
        found.append(text(table.to_pandas().to_csv(index=False)))
    for vectors in found:
        check(vectors)
        assert vectors.metadata["year"].to_pylist() == [2020, 2021, 2022]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([row.tobytes() for row in ROWS]),
        pa.array([row.tobytes() for row in ROWS], pa.binary(12)),
        pa.array([row.tobytes() for row in ROWS], pa.binary_view()),
        pa.array([saved(row) for row in ROWS]),
        pa.array(ROWS.tolist(), pa.list_view(pa.float32())),
        pa.array(ROWS[::-1].tolist(), pa.large_list_view(pa.float32())).take([2, 1, 0]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS),
    ],
    ids=lambda column: str(column.type)[:20],
)
def test_arrows_other_types(column):
    check(ep.read(beside_a_year(column)))


@pytest.mark.parametrize(
    "column",
    [
        ["not base64!", "x", "y"],
        [b"\x01\x02\x03"] * 3,
        [None] * 3,
        [{"0": 0.5, "1": 0.25}] * 3,
        [{"indices": [3, 9], "values": [0.5, 0.25]}] * 3,
        [[[1.0, 2.0], [3.0, 4.0]]] * 3,
        ["[[1.0, 2.0], [3.0, 4.0]]"] * 3,
        [["a", "b"]] * 3,
        [b64(ROWS[0]), b64(ROWS[1]), b64(ROWS[2, :2])],
        [b"\x80\x04\x95 pickled array"] * 3,
    ],
)
def test_an_embedding_that_cannot_be_read_is_named(column):
    with pytest.raises(ep.InputError, match="column 'embedding"):
        ep.read(beside_a_year(column))
    assert ep.read(beside_a_year(column), exclude="embedding").origin.features == ["year"]


@pytest.mark.parametrize("binary", ["float16", "int8", "uint8", "bits"])
def test_bytes_of_another_type_are_not_taken_for_float32(binary):
    rng = np.random.default_rng(0)
    for scale in (0.03, 1):
        rows = rng.normal(size=(3, 256)) * (scale if binary == "float16" else 30)
        rows = rows > 0 if binary == "bits" else rows.astype(binary)
        stored = np.packbits(rows, axis=1) if binary == "bits" else rows
        table = beside_a_year([row.tobytes() for row in stored])
        with pytest.raises(ep.InputError, match=r"'embedding'.*--binary"):
            ep.read(table)
        check(ep.read(table, binary=binary), rows=rows)


def test_long_vectors_need_no_telling_name_and_hashes_are_not_vectors():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(3, 32)).astype("f4")
    for column in ([b64(row) for row in wide], [{"e5": row} for row in wide.tolist()]):
        check(ep.read(beside_a_year(column, "output")), rows=wide)
    hashes = [rng.bytes(32) for _ in KEYS]
    for column in (hashes, [each.hex() for each in hashes], [{"box": [1.0, 2, 3, 4]}] * 3):
        assert ep.read(beside_a_year(column, "output")).origin.features == ["year"]
    assert ep.read(beside_a_year(["mosquito"] * 3, "vector")).origin.features == ["year"]


def test_an_embedding_that_only_later_rows_have(monkeypatch):
    monkeypatch.setattr("eigenpack._io.tables.pieces.PIECE_BYTES", 1)
    with pytest.raises(ep.InputError, match="'embedding' looks like vectors"):
        lines([{"year": 1}, {"year": 2, "embedding": [1, 2]}])


def test_dotted_names():
    records = [
        {"year": 2020, "doc": {"name": key, "embedding": row, "size": {"x": 1, "y": 2}}}
        for key, row in zip(KEYS, ROWS.tolist(), strict=True)
    ]
    check(lines(records), range(3))
    check(found := lines(records, columns="doc.embedding", key="doc.name", exclude="doc.size.y"))
    assert found.metadata.to_pylist()[0] == {"year": 2020, "doc": {"size": {"x": 1}}}
    assert lines(records, columns=["doc.size.y", "year"]).matrix[0].tolist() == [2, 2020]
    both = [record | {"doc.embedding": [7, 8]} for record in records]
    assert lines(both, columns="doc.embedding").matrix[0].tolist() == [7, 8]
    listed = beside_a_year([[{"embedding": row}] for row in ROWS.tolist()], "data")
    check(ep.read(listed, columns="data[0].embedding"))


def answer(rows, cell=np.ndarray.tolist):
    data = [{"object": "embedding", "index": n, "embedding": cell(r)} for n, r in enumerate(rows)]
    return {"object": "list", "data": data[::-1], "model": "m", "usage": {"total_tokens": 5}}


def batch_line(key, rows, cell=np.ndarray.tolist):
    response = {"status_code": 200, "request_id": "r", "body": answer(rows, cell)}
    return {"id": f"batch_{key}", "custom_id": key, "response": response, "error": None}


@pytest.mark.parametrize("cell", [np.ndarray.tolist, b64])
def test_a_batch_jobs_output_reports_its_failures(cell):
    refused = {"status_code": 400, "body": {"error": {"message": "too long"}}}
    records = [
        {"id": "1", "custom_id": "x", "response": refused, "error": None},
        *(batch_line(key, [row], cell) for key, row in zip(KEYS, ROWS, strict=True)),
        {"id": "2", "custom_id": "y", "response": None, "error": {"code": "expired"}},
    ]
    with pytest.warns(ep.Notice, match=r"2 request\(s\) failed.*'x', 'y'.*too long"):
        check(lines(records))
    with pytest.raises(ep.InputError, match="too long"):
        lines(records[:1])
    several = [batch_line("a", ROWS[:2], cell), batch_line("b", ROWS[2:], cell)]
    check(lines(several), ["a:0", "a:1", "b"])
    for name in ("response.body.data[0].embedding", "embedding"):
        check(lines(records[1:-1], columns=name, key="custom_id"))


LISTS = ROWS.tolist()
BY_KEY = dict(zip(KEYS, LISTS, strict=True))
FRAME = pd.DataFrame({"embedding": LISTS, "year": 2020}, index=KEYS)


@pytest.mark.parametrize(
    ("document", "keys"),
    [
        (answer(ROWS), range(3)),
        ([answer(ROWS[:2], b64), answer(ROWS[2:], b64)], range(3)),
        ({"model": "m", "embeddings": LISTS, "total_duration": 14}, range(3)),
        ({"id": "r", "texts": KEYS, "embeddings": {"float": LISTS}}, ["r:0", "r:1", "r:2"]),
        ({"embeddings": [{"values": row} for row in LISTS]}, range(3)),
        ({"predictions": [{"embeddings": {"values": row}} for row in LISTS]}, range(3)),
        ({"ids": KEYS, "embeddings": LISTS, "included": ["x", "y", "z"], "uris": None}, KEYS),
        ({"id": KEYS, "embedding": LISTS}, KEYS),
        ({"result": {"points": [{"id": k, "vector": v} for k, v in BY_KEY.items()]}}, KEYS),
        ([{"recordId": k, "modelOutput": {"embedding": v}} for k, v in BY_KEY.items()], KEYS),
        ([{"key": k, "response": {"embedding": {"values": v}}} for k, v in BY_KEY.items()], KEYS),
        ({"count": 3, "items": [{"id": k, "v": v} for k, v in BY_KEY.items()]}, KEYS),
        (LISTS, range(3)),
        (BY_KEY, KEYS),
        *((json.loads(FRAME.to_json(orient=o)), KEYS) for o in ("columns", "index", "split")),
    ],
)
def test_json_as_services_and_libraries_write_it(document, keys, monkeypatch):
    check(text(json.dumps(document, indent=2), "a.json"), keys)
    monkeypatch.setattr("eigenpack._io.tables.json.PIECE_BYTES", 7)
    check(ep.read("a.json"), keys)


def test_a_family_of_columns_hides_no_other_silently():
    found = text("name,age,height,weight,pc1\nann,30,170,60,0.1\nbob,40,180,80,0.2\n")
    assert found.origin.features == ["age", "height", "weight", "pc1"]
    survey = pd.DataFrame(
        np.random.default_rng(0).integers(1, 6, (9, 42)),
        columns=["age", "income", *(f"Q{n}" for n in range(1, 41))],
    )
    survey["age"] = range(20, 29)
    with pytest.warns(ep.Notice, match="'age', 'income' are left out"):
        assert text(survey.to_csv(index=False)).matrix.shape == (9, 40)
    assert ep.read(survey, exclude=["Age", "income"]).metadata is None
    with pytest.warns(ep.Notice, match="'day' may be dates"):
        text("price,day\n1.5,45322\n2.5,45323\n")
    with pytest.warns(ep.Notice, match="'index' are left out.*like a label"):
        text("price,index\n1.5,101.5\n2.5,99.5\n")


@pytest.mark.parametrize("name", ["rownames", "Row.names", "...1", "No.", "#", "row"])
def test_a_counter_is_the_keys(name):
    check(text(f"{name},x,y\n1,5.5,3.5\n2,4.5,3\n"), [1, 2], [[5.5, 3.5], [4.5, 3]])


def test_numbers_in_json_that_are_missing_or_in_quotes():
    found = lines([{"x": 1.5, "y": 2}, {"x": "N/A", "y": 3}, {"x": "2.5", "y": 4}])
    check(found, range(3), [[1.5, 2], [np.nan, 3], [2.5, 4]])
    check(lines([{"x": "1.5", "y": "2"}, {"x": "3", "y": "4"}]), range(2), [[1.5, 2], [3, 4]])
    check(lines([{"x": "1", "y": "2"}, {"x": "3", "y": "4"}]), range(2), [[1, 2], [3, 4]])
    coded = lines([{"id": "1", "zip": "02134", "x": 1.5}, {"id": "2", "zip": "10001", "x": 2}])
    assert (coded.keys.tolist(), coded.metadata["zip"][0].as_py()) == (["1", "2"], "02134")
    with pytest.raises(ep.InputError, match="line 2, column 'x' holds 'high'"):
        lines([{"x": 1.5}, {"x": "high"}, {"x": 2}])


def test_json_keeps_dates_and_long_integers_as_they_are_written():
    records = [{"id": 2**64 + n, "day": {"at": "2024-01-31"}, "vector": [n, 1]} for n in (1, 2)]
    found = lines(records)
    assert found.keys.tolist() == [str(2**64 + 1), str(2**64 + 2)]
    found = lines([{"vector": [0, 1]}, *({**record, "id": 1} for record in records)], key=False)
    assert found.metadata["day"][2].as_py() == {"at": "2024-01-31"}


@pytest.mark.parametrize("index", [pd.RangeIndex(1, 4), pd.RangeIndex(9, 0, -3, name="no")])
def test_a_range_index_survives_a_file(index):
    frame = pd.DataFrame(ROWS, index=index, columns=[*"xyz"])
    frame.to_parquet("a.parquet")
    frame.to_feather("a.feather")
    for source in ("a.parquet", "a.feather", frame, pa.table(frame)):
        check(ep.read(source), index)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitions_are_metadata(tmp_path, suffix):
    for key, row, lang in zip(KEYS, ROWS, ["a%2Fb", "de", "en"], strict=True):
        (folder := tmp_path / "data" / "year=2020" / f"lang={lang}").mkdir(parents=True)
        frame = pd.DataFrame([row], columns=[*"xyz"]).assign(id=key)
        getattr(frame, f"to_{suffix}")(folder / f"part.{suffix}", index=False)
    (tmp_path / "data" / "info.json").write_text("{}")
    for name in ("data", f"data/*/*/*.{suffix}"):
        check(found := ep.read(name))
        assert found.metadata.to_pydict() == {"year": [2020] * 3, "lang": ["a/b", "de", "en"]}
    assert ep.read("data", exclude="lang").metadata.column_names == ["year"]


def test_polars_categories_and_nested_text():
    frame = pl.DataFrame({"id": KEYS, "kind": [*"xyx"], "tags": [["t"], [], None], "v": ROWS})
    frame = frame.cast({"id": pl.Categorical, "kind": pl.Enum(["x", "y"])})
    check(found := ep.read(frame))
    assert found.metadata.to_pydict() == {"kind": [*"xyx"], "tags": [["t"], [], None]}


def test_info_gives_each_columns_role(cli):
    text("name,age,height,team,note\nann,30,1.5,red,a\nbob,40,1.75,red,b\n")
    columns = cli("info", "a.csv", "--exclude", "note", "--json").json()["columns"]
    assert [c["role"] for c in columns] == ["key", "feature", "feature", "metadata", "left out"]
    shown = cli("info", "a.csv").out
    assert "the first of the other columns" in shown
    assert "--exclude age" in shown
    assert "no column 'agee'" in cli("info", "a.csv", "--exclude", "agee", fails=True).err


WIDE = np.random.default_rng(1).normal(size=(3, 64)).astype("f4")


@pytest.mark.parametrize("cell", [lambda row: [row.tolist()], lambda row: list(map(str, row))])
def test_a_wrapped_vector_under_any_name(cell):
    check(ep.read(beside_a_year([cell(row) for row in WIDE], "ada")), rows=WIDE)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("colbert", [WIDE.tolist()] * 3),
        ("ada", [b64(row.astype("f2")) for row in WIDE]),
        ("embedding_ada", [b"\x01\x02\x03"] * 3),
        ("vector", ["System.Single[]"] * 3),
        ("doc", ['{"embedding": [0.1, 0.2]}'] * 3),
    ],
)
def test_what_is_plainly_an_embedding_is_named_whatever_it_is_called(name, column):
    with pytest.raises(ep.InputError, match=f"column '{name}'"):
        ep.read(beside_a_year(column, name))


def test_odd_rows_and_cells_of_text():
    with pytest.raises(ep.InputError, match="'ada' looks like vectors"):
        text("year,ada\n" + "2020,\n" * 1100 + '2021,"[1.5,2]"\n')
    with pytest.raises(ep.InputError, match="column 'embedding'"):
        text("id,year,embedding\na,2020,0.1|0.2\nb,2021,0.3|0.4\n")
    check(text("id,x,y\na,1.5,2,\nb,3.5,4,\n"), "ab", [[1.5, 2], [3.5, 4]])
    with pytest.warns(ep.Notice, match="'ip' are left out"):
        check(text("id,ip,x\na,192.168.100.200,2.5\nb,192.168.100.201,4\n"), "ab", [[2.5], [4]])
    with pytest.warns(ep.Notice, match="'x' holds numbers as text"):
        lines([{"x": "15", "y": 2}, {"x": "16", "y": 3}])
    ep.write(ep.Vectors(ROWS, keys=KEYS, metadata={"key": [*"uvw"]}), "b.jsonl")
    check(ep.read("b.jsonl"))


def test_a_response_keeps_what_ties_it_to_its_input():
    saved = [[{"input": k}, answer([row]), {"id": k}] for k, row in zip(KEYS, ROWS, strict=True)]
    with pytest.warns(ep.Notice, match="line 4.*rate limit"):
        check(found := lines([*saved, [{"input": "d"}, ["rate limit"], {"id": "d"}]]))
    assert found.metadata["input"].to_pylist() == KEYS
    jobs = [
        {"instance": {"content": key}, "predictions": [{"embeddings": {"values": v}}], "status": ""}
        for key, v in BY_KEY.items()
    ]
    with pytest.warns(ep.Notice, match="1 request.*Bad"):
        check(
            lines([*jobs, {"instance": {"content": "d"}, "status": "Bad"}], key="instance.content")
        )
    assert lines([{"embeddings": {"ubinary": [[129]]}}]).matrix.tolist() == [[1, *[0] * 6, 1]]


def test_a_frame_of_odd_cells_and_names():
    check(ep.read(pd.DataFrame({"year": 1, "v": list(ROWS[:, None])}, index=KEYS)))
    frame = pd.DataFrame({0: [7, 8], 1: pd.arrays.SparseArray([1.5, 0]), 2: [3, 4]})
    check(ep.read(frame, key=0, exclude=2), [7, 8], [[1.5], [0]])
