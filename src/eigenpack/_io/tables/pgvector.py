"""The text that PostgreSQL's COPY loads: keys, metadata and a pgvector column, with no header."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._core.errors import InputError
from ..._core.files import PathLike
from ..._core.matrix import check_values
from ..._core.results import plain
from ..._core.vectors import Vectors
from ..naming import unused_name
from ..roles import Notes
from ..source import Source, log, row_blocks, writing
from .cells import number_lines
from .grid import Row, read_grid
from .nested import is_bytes
from .output import labels_of
from .table import to_vectors
from .typed import plain_table

_MOST_WIDTH = 16_000  # of pgvector's type
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "N": ""}
_TYPES = (
    (lambda kind: kind == pa.uint64() or pa.types.is_decimal(kind), "numeric"),
    (pa.types.is_integer, "bigint"),
    (pa.types.is_floating, "double precision"),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_date, "date"),
    (lambda kind: pa.types.is_timestamp(kind) and kind.tz, "timestamptz"),
    (pa.types.is_timestamp, "timestamp"),
    (is_bytes, "bytea"),
    (pa.types.is_nested, "jsonb"),
)


def read(source: Source) -> Vectors:
    """The first column is the keys and the last the vectors, if they can be."""
    bare = replace(source, options=replace(source.options, header=bool(source.options.header)))
    table = read_grid(bare, _rows(source)).table()
    *others, last = table.kinds
    notes = Notes(vectors=[last] if table.kinds[last] == "vector" else None, index=others[:1])
    return to_vectors(replace(table, notes=notes), source.options)


def _rows(source: Source) -> Iterator[Row]:
    with source.open_text(newline=None) as stream:
        for number, line in enumerate(stream, 1):
            cells = line.removesuffix("\n").split("\t")
            yield number, [re.sub(r"\\(.)", lambda m: _ESCAPED.get(m[1], m[1]), c) for c in cells]


def write(vectors: Vectors, path: PathLike, kind: str) -> None:
    if (width := vectors.matrix.shape[1]) > _MOST_WIDTH:
        raise InputError(f"{path}: the width is {width:,}; pgvector holds {_MOST_WIDTH:,}.")
    labels = plain_table(labels_of(vectors, numbered=True)[0])
    with writing(path) as stream:
        for span, block in row_blocks(vectors):
            check_values(block, f"{path}: the vectors", span.start)
            columns = [[_cell(path, v) for v in each[span].to_pylist()] for each in labels.columns]
            values = (f"[{line}]\n" for line in number_lines(block.astype(np.float32), ","))
            stream.write("".join(map("\t".join, zip(*columns, values, strict=True))).encode())
    log.info("%s is for COPY FROM, into: %s", path, table_definition(labels.schema, width))


def table_definition(labels: pa.Schema, width: int) -> str:
    types = {
        each.name: next((name for fits, name in _TYPES if fits(each.type)), "text")
        for each in labels
    }
    types[labels.names[0]] += " PRIMARY KEY"
    types[unused_name("embedding", labels.names)] = f"vector({width})"
    quoted = ('"{}" {}'.format(name.replace('"', '""') or "_", sql) for name, sql in types.items())
    return f"CREATE TABLE items ({', '.join(quoted)});"


def _cell(path: PathLike, value: object) -> str:
    if value is None:
        return "\\N"
    if isinstance(value, list | dict):
        text = json.dumps(plain(value), ensure_ascii=False)
        has_zero = "\\u0000" in text.replace("\\\\", "")
    else:
        text = f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)
        has_zero = "\0" in text
    if has_zero:
        raise InputError(f"{path}: PostgreSQL's text cannot hold the zero byte in {text[:60]!r}.")
    return re.sub(r"[\\\t\n\r]", lambda found: _ESCAPES[found[0]], text)
