"""A folder or glob of files, read as one collection."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from .._core.blocks import spans
from .._core.errors import InputError, listing
from .._core.model import check_same_documents
from .._core.vectors import Vectors
from .arrays.npy import BESIDE
from .formats import BatchFormat, format_of, known_format, module_of
from .source import Options, RowSink, Source, log, reading
from .tables.table import Batch, from_arrow


def read_parts(name: str, matches: list[str], format: str | None, options: Options) -> Vectors:
    paths = [Path(match) for match in matches] or _files_in(Path(name), format)
    paths = [path for path in paths if path.is_file() and not path.name.endswith(BESIDE)]
    paths.sort(
        key=lambda path: [
            int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))
        ]
    )
    kinds = sorted({format_of(path, format) for path in paths})
    if len(kinds) != 1:
        found = f"files of several formats ({listing(kinds)})" if kinds else "no files of vectors"
        raise InputError(
            f"{name} holds {found}. Name the shards with a glob, such as 'folder/*.parquet'."
        )
    log.info("%s: %d file(s), from %s to %s", name, len(paths), paths[0].name, paths[-1].name)
    module, sources = module_of(kinds[0]), [Source(path, options) for path in paths]

    def batches(source: Source) -> Iterator[Batch]:
        with reading(source):
            yield from module.batches(source)

    def whole(source: Source) -> Vectors:
        with reading(source):
            return module.read(source)

    with reading(Source(Path(name), options)):
        if isinstance(module, BatchFormat):
            return from_arrow(name, chain.from_iterable(map(batches, sources)), options)
        return _joined(name, sources, map(whole, sources))


def _files_in(folder: Path, format: str | None) -> list[Path]:
    """Without the markers and hidden files that Spark and others leave beside their shards."""
    inside = [
        p
        for p in folder.rglob("*")
        if not any(part[0] in "._" for part in p.relative_to(folder).parts)
    ]
    found = [path for path in inside if known_format(path) and format in (None, known_format(path))]
    return found or (inside if format else [])


def _joined(name: str, sources: list[Source], parts: Iterator[Vectors]) -> Vectors:
    first = next(parts)
    if len(sources) == 1:
        return first
    sink, keys, tables, lossy = RowSink(name), [], [], False
    for source, part in zip(sources, chain([first], parts), strict=True):
        check_same_documents(part.model, first.model, f"The vectors of {source}")
        same = (part.labels.keys is None, part.metadata is None) == (
            first.labels.keys is None,
            first.metadata is None,
        )
        if not same or set(part.origin.features or ()) != set(first.origin.features or ()):
            raise InputError(f"{source} does not have the same columns as {sources[0]}.")
        order = (
            [part.origin.features.index(f) for f in first.origin.features]
            if part.origin.features and first.origin.features
            else slice(None)
        )
        for span in spans(*part.matrix.shape):
            sink.append(part.matrix[span][:, order])
        keys.append(part.keys)
        tables.append(part.metadata)
        lossy |= part.origin.lossy
    if any(some.dtype == object for some in keys):
        keys = [np.array([str(key) for key in some.tolist()], object) for some in keys]
    vectors = Vectors(
        sink.matrix(),
        keys=None if first.labels.keys is None else np.concatenate(keys),
        metadata=None
        if first.metadata is None
        else pa.concat_tables(tables, promote_options="permissive"),
        model=first.model,
    )
    vectors.origin.features, vectors.origin.key_name = first.origin.features, first.origin.key_name
    vectors.origin.lossy = lossy
    return vectors
