"""Random tables, through every format and every library that writes it."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest

import eigenpack as ep

TEXTS = [
    "plain",
    "tall, thin",
    'a "b"',
    '"open',
    "two\nlines",
    "a;b|c",
    "t\tab",
    "naïve 東京",
    " pad ",
]
RISKY = ["=1+1", "'=x", "@a", "+x", "<r>x</r>", "http://a.example", "\\N", "_x0041_", "bell\x07"]


def flat(table):
    """For formats that hold no lists."""
    if "embedding" not in table.column_names:
        return table
    cells = [json.dumps(row) for row in table["embedding"].to_pylist()]
    return table.set_column(table.column_names.index("embedding"), "embedding", [cells])


def frame(table):
    return pd.DataFrame(table.to_pydict())


def to_json(**options):
    return lambda t, p: frame(t).to_json(p, orient="records", double_precision=15, **options)


WRITERS = {
    "pandas.csv": lambda t, p: frame(t).to_csv(p, index=False),
    "pandas.tsv.bz2": lambda t, p: frame(t).to_csv(p, index=False, sep="\t"),
    "pandas-de.csv": lambda t, p: frame(t).to_csv(p, index=False, sep=";", decimal=","),
    "pandas.jsonl": to_json(lines=True),
    "pandas.json.gz": to_json(),
    "pandas.parquet": lambda t, p: frame(t).to_parquet(p),
    "pandas.feather": lambda t, p: frame(t).to_feather(p),
    "pandas.xlsx": lambda t, p: frame(flat(t)).to_excel(p, index=False),
    "polars.csv": lambda t, p: pl.from_arrow(flat(t)).write_csv(p),
    "polars.tsv": lambda t, p: pl.from_arrow(flat(t)).write_csv(p, separator="\t"),
    "polars.jsonl": lambda t, p: pl.from_arrow(t).write_ndjson(p),
    "polars.json": lambda t, p: pl.from_arrow(t).write_json(p),
    "polars.parquet": lambda t, p: pl.from_arrow(t).write_parquet(p),
    "polars.arrow": lambda t, p: pl.from_arrow(t).write_ipc(p),
    "polars.xlsx": lambda t, p: pl.from_arrow(flat(t)).write_excel(p),
    "pyarrow.csv": lambda t, p: pa.csv.write_csv(flat(t), p),
    "pyarrow.parquet": lambda t, p: pa.parquet.write_table(t, p, row_group_size=7),
    "pyarrow.feather": lambda t, p: pa.feather.write_feather(t, p, chunksize=7),
}


def random_table(rng):
    count, width = int(rng.integers(3, 40)), int(rng.choice([2, 3, 9, 40]))
    matrix = rng.normal(0, 10, (count, width)).round(rng.choice([2, 5, 9]))
    numbers = rng.choice(10**9, count, replace=False).tolist()
    keys = numbers if rng.random() < 0.5 else [f"{rng.choice(TEXTS)}{n}" for n in numbers]
    metadata = {
        "note": [str(text) for text in rng.choice(TEXTS, count)],
        "day": ["2024-01-31" if n % 3 else None for n in range(1, count + 1)],
        "flag": (rng.random(count) < 0.5).tolist(),
    }
    if rng.random() < 0.5:
        values, metadata["year"] = {"embedding": matrix.tolist()}, numbers[::-1]
    else:
        values = {f"size {chr(97 + n % 26)}{chr(97 + n // 26)}": matrix[:, n] for n in range(width)}
    metadata = {name: column for name, column in metadata.items() if rng.random() < 0.7}
    groups = [{"id": keys}, values, *({name: column} for name, column in metadata.items())]
    columns = {k: v for place in rng.permutation(len(groups)) for k, v in groups[place].items()}
    return pa.table(columns), matrix, keys, metadata


def check(found, matrix, keys, metadata):
    np.testing.assert_allclose(found.matrix, matrix, rtol=1e-13)
    assert found.keys.tolist() == keys
    assert (found.metadata.to_pydict() if found.metadata else {}) == metadata


@pytest.mark.parametrize("name", WRITERS)
def test_what_a_library_writes_reads_back(name, tmp_path, monkeypatch):
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(12):
        size = int(rng.choice([300, 2**20]))
        for module in ("pieces", "records", "json"):
            monkeypatch.setattr(f"eigenpack._io.tables.{module}.PIECE_BYTES", size)
        table, matrix, keys, metadata = random_table(rng)
        WRITERS[name](table, str(tmp_path / name))
        if name == "pandas.tsv.bz2" or name.endswith(".csv") or name == "polars.tsv":
            metadata, keys = unpadded(tmp_path / name, metadata, keys)
        check(ep.read(tmp_path / name), matrix, keys, metadata)


def unpadded(path, metadata, keys):
    """Spaces before an unquoted cell are padding. Only pyarrow quotes all text."""
    if path.name.startswith("pyarrow"):
        return metadata, keys

    def cut(cells):
        return [cell.lstrip(" ") if isinstance(cell, str) else cell for cell in cells]

    return {name: cut(column) for name, column in metadata.items()}, cut(keys)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "arrow", "xlsx", "npy"])
def test_what_we_write_reads_back(suffix, tmp_path):
    rng = np.random.default_rng(list(suffix.encode()))
    for _ in range(12):
        _, matrix, keys, metadata = random_table(rng)
        metadata[str(rng.choice(RISKY))] = [str(text) for text in rng.choice(RISKY, len(keys))]
        ep.write(ep.Vectors(matrix, keys=keys, metadata=metadata), tmp_path / f"a.{suffix}")
        check(ep.read(tmp_path / f"a.{suffix}"), matrix, keys, metadata)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_what_a_flat_file_cannot_say_is_refused_or_mended(suffix, tmp_path):
    path, matrix = tmp_path / f"a.{suffix}", [[1.5, 2], [3, 4.5]]
    with pytest.raises(ep.InputError, match="empty key"):
        ep.write(ep.Vectors(matrix, keys=["", "b"]), path)
    assert not path.exists()
    for names in (["400.5", "401"], ["=h", "y"]):
        ep.write(pd.DataFrame(matrix, columns=names), path)
        assert (ep.read(path).origin.features, ep.read(path).matrix.tolist()) == (names, matrix)
    table = pd.DataFrame(matrix, columns=["x", "y"]).assign(sample=[7, 8])
    ep.write(ep.read(table, key="sample"), path)
    check(ep.read(path), matrix, [7, 8], {})
    with pytest.warns(ep.Notice, match="--columns"):
        ep.write(ep.read(table, columns=["x", "y"]), path)


def test_a_workbook_holds_text_as_text(tmp_path):
    rows, big = np.full((len(RISKY), 2), 0.1, "f4"), [2**60 + 1] * len(RISKY)
    ep.write(ep.Vectors(rows, keys=RISKY, metadata={"big": big}), path := tmp_path / "a.xlsx")
    cells = list(openpyxl.load_workbook(path).active.iter_rows(min_row=2))
    assert [row[0].value for row in cells][:7] == RISKY[:7]
    assert {(row[0].data_type, row[0].hyperlink) for row in cells} == {("s", None)}
    assert [cell.value for cell in cells[0][1:]] == [str(2**60 + 1), 0.1, 0.1]
    assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    with pytest.raises(ep.InputError, match="32,767"):
        ep.write(ep.Vectors(rows, metadata={"text": "x" * 40_000}), path)
    with pytest.raises(ep.InputError, match="16,384"):
        ep.write(np.ones((1, 20_000)), path)
    assert ep.read(path).keys.tolist() == RISKY


def test_copy_text_by_hand(tmp_path, caplog):
    caplog.set_level("INFO")
    metadata = {'a"b': ["x\ty\n", None], "tags": [["\\"], []]}
    vectors = ep.Vectors([[0.5, 1], [2, 1e-7]], keys=["\\N", "b"], metadata=metadata)
    ep.write(vectors, path := tmp_path / "a.copy")
    assert path.read_text().splitlines() == [
        "\t".join([r"\\N", r"x\ty\n", r'["\\\\"]', "[0.5,1]"]),
        "\t".join(["b", r"\N", "[]", "[2,1e-7]"]),
    ]
    assert '"key" text PRIMARY KEY, "a""b" text, "tags" jsonb, "embedding" vector(2)' in caplog.text
    assert ep.read(path).keys.tolist() == ["\\N", "b"]
    for bad, cause in (([[np.nan]], "NaN"), (ep.Vectors([[1]], keys=["\0"]), "zero byte")):
        with pytest.raises(ep.InputError, match=cause):
            ep.write(bad, path)
