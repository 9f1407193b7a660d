"""The source as .npy files, of which any worker can read any rows. One that is such a file is used
where it lies. The rest is converted by the workers, a part at a time."""

from __future__ import annotations

import copy
import glob
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._core.accepted import Json, VectorsLike
from .._core.errors import InputError, notify
from .._core.files import existing, replacing
from .._core.kinds import Columnar
from .._core.matrix import is_dask, is_instance
from .._core.vectors import Vectors
from .._io import as_vectors, read_with, write
from .._io.arrays import npy
from .._io.formats import format_of
from .._io.parts import part_files, partitions_of, with_partition
from .._io.source import BATCH_ROWS, Options, Source, reading
from .._io.tables.output import NOTE
from .._io.tables.typed import from_typed, numbered_batches
from .workers import passed_on, run_each, with_notices

_RUN_BYTES = 2**27  # of a Parquet file's row groups in one part: fewer share out better
Reader = Callable[[Options], tuple[Vectors, int]]  # also gives the rows that the source had there


@dataclass(frozen=True)
class Part:
    path: str
    count: int
    width: int
    dtype: str
    source_count: int  # with any rows that had no vector
    key: str | None = None  # the column of keys in the labels beside it
    labelled: bool = False
    model: Json = None
    lossy: bool = False
    features: list[str] | None = None
    key_name: str | None = None  # in the source
    vector_columns: list[str] | None = None

    def rows(self) -> np.ndarray:
        """Mapped anew, so that the pages that were read go with the result."""
        with reading(source := Source(Path(self.path), Options())), source.open() as stream:
            return npy.mapped(stream, source)

    def labels(self, start: int, stop: int) -> pa.Table | None:
        """Of those rows, without holding the others."""
        if not self.labelled:
            return None
        batches, first = [], 0
        for batch in pq.ParquetFile(npy.beside_of(self.path)).iter_batches():
            if first < stop and first + len(batch) > start:
                batches.append(batch[max(0, start - first) : stop - first])
            first += len(batch)
        return pa.Table.from_batches(batches).replace_schema_metadata()


def identity(source: VectorsLike, format: str | None) -> Json:
    """What tells whether an interrupted build was of this source."""
    if isinstance(source, str | os.PathLike):
        files = [p for path in _files(source, format)[0] for p in (path, npy.beside_of(path))]
        return [[str(p), p.stat().st_size, p.stat().st_mtime_ns] for p in files if p.exists()]
    if is_dask(source) or _is_frame(source):
        from dask.base import tokenize

        return tokenize(source)
    return os.urandom(8).hex()


def staged(source: VectorsLike, format: str | None, options: Options, work: Path) -> list[Part]:
    """The first part settles what each column is for."""
    if is_dask(source) or _is_frame(source):
        return _from_dask(source, options, work)
    if not isinstance(source, str | os.PathLike):
        return [_stage(partial(_from_memory, source), options, work / "part-0.npy")]
    paths, kind = _files(source, format)
    partitions = partitions_of(os.path.abspath(os.path.expanduser(source)), paths)
    if kind == "npy" and not partitions.num_columns and all(p.suffix == ".npy" for p in paths):
        return list(run_each([partial(_in_place, path) for path in paths]))
    readers: list[Reader] = [
        partial(_from_file, path, kind, groups, partitions[number : number + 1])
        for number, path in enumerate(paths)
        for groups in (_runs(path) if kind == "parquet" else [None])
    ]
    if not readers:
        raise InputError("There are no vectors to pack.")
    (first,) = run_each([partial(_stage, readers[0], options, work / "part-0.npy")])
    tasks = [
        partial(_stage, reader, _as_in(first, options), work / f"part-{number}.npy")
        for number, reader in enumerate(readers[1:], 1)
    ]
    return [first, *run_each(tasks)]


def _is_frame(source: object) -> bool:
    return is_instance(source, "dask.dataframe", "DataFrame")


def _files(source: str | os.PathLike[str], format: str | None) -> tuple[list[Path], str]:
    name = os.path.abspath(os.path.expanduser(source))
    matches = [] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if matches or existing(name).is_dir():
        return part_files(name, matches, format)
    return [Path(name)], format_of(name, format)


def _runs(path: Path) -> Iterator[list[int]]:
    with reading(Source(path, Options())):
        metadata = pq.read_metadata(path)
    run, size = list[int](), 0
    for number in range(metadata.num_row_groups):
        if (group := metadata.row_group(number)).num_rows:
            run, size = [*run, number], size + group.total_byte_size
        if run and (size >= _RUN_BYTES or number == metadata.num_row_groups - 1):
            yield run
            run, size = [], 0


def _as_in(first: Part, options: Options) -> Options:
    if first.vector_columns is None:
        return options
    key = False if first.key_name is None else first.key_name
    return replace(options, key=key, columns=first.vector_columns)


def _from_dask(source: VectorsLike, options: Options, work: Path) -> list[Part]:
    """A block that was converted before is not computed again."""
    import dask

    if is_dask(source):
        if source.ndim != 2:
            raise InputError(f"The vectors have the shape {source.shape}; expected (rows, width).")
        whole_rows = source if len(source.chunks[1]) == 1 else source.rechunk({0: "auto", 1: -1})
        blocks = list(whole_rows.to_delayed().ravel())
    else:
        blocks = source.to_delayed()

    def converted(numbers: range, options: Options) -> list[Part]:
        paths = {number: work / f"part-{number}.npy" for number in numbers}
        tasks = [
            dask.delayed(_stage_block)(None if _record(path).exists() else blocks[n], options, path)
            for n, path in paths.items()
        ]
        return [part for outcome in dask.compute(*tasks) if (part := passed_on(outcome))]

    for number in range(len(blocks)):
        if first := converted(range(number, number + 1), options):
            return first + converted(range(number + 1, len(blocks)), _as_in(first[0], options))
    raise InputError("There are no vectors to pack.")


def _stage_block(block: VectorsLike, options: Options, path: Path) -> tuple[Part | None, list[str]]:
    if block is not None and not len(block):
        return None, []
    if is_instance(block, "pandas", "DataFrame") and block.index.name is None:
        # Dask numbers each partition's rows anew.
        block = block.reset_index(drop=True) if block.index.dtype.kind == "i" else block
    return with_notices(partial(_stage, partial(_from_memory, block), options, path))


def _from_memory(source: VectorsLike, options: Options) -> tuple[Vectors, int]:
    is_table = isinstance(source, Columnar)
    vectors = read_with(source, None, options) if is_table else as_vectors(source)
    if vectors.labels.keys is not None and vectors.origin.key_name is None and not is_table:
        vectors = _with_key_name(vectors, "key")
    return vectors, len(source) if is_table else len(vectors)


def _from_file(
    path: Path, kind: str, groups: list[int] | None, partition: pa.Table, options: Options
) -> tuple[Vectors, int]:
    unwanted = [name for name in options.exclude or () if name in partition.column_names]
    own = replace(options, exclude=[n for n in options.exclude or () if n not in unwanted])
    if groups is None:
        count = len(vectors := read_with(path, kind, own))
        if vectors.labels.keys is not None and not vectors.origin.columns:
            vectors = _with_key_name(vectors, vectors.origin.key_name or "key")
        elif vectors.labels.keys is not None and vectors.origin.key_name is None:
            count = int(vectors.keys.max()) + 1
    else:
        with reading(source := Source(path, own)), pq.ParquetFile(path) as file:
            count = sum(file.metadata.row_group(group).num_rows for group in groups)
            batches = numbered_batches(source, file.iter_batches(BATCH_ROWS, groups))
            vectors = from_typed(source, batches, own)
    wanted = partition.drop_columns(unwanted)
    if wanted.num_columns:
        vectors.metadata = with_partition(vectors.metadata, len(vectors), wanted, 0)
    return vectors, count


def _with_key_name(vectors: Vectors, name: str) -> Vectors:
    """Keys without a name are taken for the places of rows."""
    named = copy.copy(vectors)
    named.origin = replace(vectors.origin, key_name=name)
    return named


def _record(path: Path) -> Path:
    return path.with_suffix(".json")


def _stage(reader: Reader, options: Options, path: Path) -> Part:
    if _record(path).exists():
        return Part(**json.loads(_record(path).read_text()))
    vectors, count = reader(options)
    write(vectors, path)
    origin = vectors.origin
    columns = [column.name for column in origin.columns if column.role in ("vector", "feature")]
    part = replace(
        _in_place(path),
        source_count=count,
        features=origin.features,
        key_name=origin.key_name,
        vector_columns=columns or None,
    )
    with replacing(_record(path)) as stream:
        stream.write(json.dumps(asdict(part)).encode())
    return part


def _in_place(path: Path) -> Part:
    matrix = (part := Part(str(path), 0, 0, "", 0)).rows()
    count, width = matrix.shape
    part = replace(part, count=count, width=width, dtype=matrix.dtype.str, source_count=count)
    if not (beside := npy.beside_of(path)).exists():
        return part
    with reading(Source(beside, Options())):
        note = json.loads(((schema := pq.read_schema(beside)).metadata or {}).get(NOTE, "{}"))
    if note.get("of") != npy.fingerprint(matrix):
        notify(f"{beside} was written for other vectors than those now in {path}, and is ignored.")
        return part
    key = note["key"] or None
    return replace(
        part,
        key=key,
        key_name=key,
        labelled=bool(schema.names and count),
        model=note["model"],
        lossy=bool(note.get("lossy")),
    )
