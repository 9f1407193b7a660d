"""Packing a source into shards."""

from __future__ import annotations

import operator
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from .._codec.space import METRICS, metric_of, sampled_space, zero_rows
from .._core.accepted import FieldsLike, PathLike, VectorsLike
from .._core.blocks import reduce_blocks
from .._core.container import SHARDS_FILE, SHARDS_WORK, open_file, section
from .._core.errors import InputError, listing, notify, one_of, quietly, whole_number
from .._core.files import locked
from .._core.limits import MAX_INDEX_WIDTH, MAX_MEASURED_K, check_shape
from .._core.model import Model, as_model, check_same_model
from .._core.system import discard
from .._core.vectors import Vectors
from .._engines.engine import Engine
from .._index.contents import Contents, Segment
from .._index.key_tables import key_table, numbered
from .._index.metadata import Metadata
from .._index.pack import sample_queries, size_asked
from .._index.state import IndexState
from .._io import as_names, as_query_vectors
from .._io.source import Options
from .._keywords.settings import KeywordSettings, as_keyword_settings
from .._planning.history import ChangeHistory
from .._planning.measurement import Measurement
from .._planning.planner import planned
from .checks import checked_manifest
from .files import ShardFile, done_before, forget, release, write_shard
from .job import ShardJob, digest_of
from .keywords import delete_unlisted, with_keywords
from .manifest import Entry, Manifest, shard_name
from .matrix import ShardedMatrix, ShardRows, shares_of
from .parts import Part
from .repeats import check_keys
from .shards import Shards
from .sources import Files, staged
from .workers import run_each

_MOST_SHARDS = 10_000  # Each shard is a task of every search, so more would swamp the scheduler.


def pack_shards(
    source: VectorsLike,
    folder: PathLike,
    *,
    shards: int = 8,
    keywords: FieldsLike | None = None,
    language: str | None = None,
    metric: str | None = None,
    recall: float | None = None,
    bytes_per_vector: int | None = None,
    exact: bool = False,
    queries: VectorsLike | None = None,
    k: int = 10,
    random_state: int | None = 0,
    key: str | bool | None = None,
    columns: str | Sequence[str] | None = None,
) -> Shards:
    """Pack vectors into several index files with one codec, and measure their combined recall.

    The current Dask client's workers read and encode the rows. Without a client this process does,
    with the same result. If a call is interrupted, repeat it to resume the work.

    Parameters
    ----------
    source : a Parquet or .npy file, a folder or glob of them, or a Dask array or frame
        This holds the vectors. Rows without keys are numbered across the whole source.
    folder : path
        The shards go here. It must be new or empty, and on a file system that all workers see.
    shards : int
        This many files are made, with equal numbers of rows.
    keywords, language, metric, recall, bytes_per_vector, exact, queries, k, random_state
        These mean what they do in `pack`.
    key, columns
        These mean what they do in `read`.

    Raises
    ------
    InputError
        If `pack` would raise it, keys repeat across the source, or the folder holds something else.
    """
    request = ShardsRequest(
        shards, metric, recall, bytes_per_vector, exact, queries, k, random_state
    )
    settings = as_keyword_settings(keywords, language)
    return build(source, folder, request, None, Options(key, as_names(columns)), settings)


@dataclass(frozen=True)
class ShardsRequest:
    """The settings of one call of `pack_shards`. `budget` is its `bytes_per_vector`."""

    shards: int
    metric: str | None  # None stands for that of the vectors' model.
    recall: float | None
    budget: int | None
    exact: bool
    queries: VectorsLike | None
    k: int
    seed: int | None
    model: Model | None = None


def build(
    source: VectorsLike,
    folder: PathLike,
    request: ShardsRequest,
    format: str | None,
    options: Options,
    keywords: KeywordSettings | None = None,
) -> Shards:
    """Pack the source into shards in `folder`, and return them.

    An interrupted build with the same source and settings is resumed. `format` names the source's
    file format, or is None to detect it. `options` says how to read its columns. The shards
    do not depend on `keywords`, so a build that named the wrong field resumes with the right one.
    """
    one_of("metric", "cosine" if request.metric is None else request.metric, METRICS)
    whole_number("shards", request.shards, most=_MOST_SHARDS)
    whole_number("k", request.k, most=MAX_MEASURED_K)
    size_asked(request.recall, request.budget, request.exact, False)
    asked = None if request.queries is None else as_query_vectors(request.queries)
    files = Files.of(source, format)
    settings = [vars(request) | {"queries": None}, asdict(options), files and files.stamps()]
    digest = digest_of(settings, {} if asked is None else {"queries": np.asarray(asked.matrix)})
    (place := Path(folder).expanduser().resolve()).mkdir(exist_ok=True)
    with locked(place / SHARDS_FILE):
        if (place / SHARDS_FILE).exists():
            if not files or Manifest.read(place).request != digest:
                raise InputError(f"{folder} holds shards already. Remove it, or name another.")
            listed = (manifest := Manifest.read(place)).keywords
            if keywords is not None and (listed is None or listed.settings != keywords):
                with_keywords(place, manifest, keywords).write(place)
                _tidy(place)
        else:
            work = _work_folder(place, digest)
            try:
                parts = staged(files or source, options, work)
                manifest = _pack(parts, replace(request, queries=asked), place, digest)
                with_keywords(place, manifest, keywords).write(place)
            except InputError:
                if not any(place.glob("shard-*.epk")):  # There is nothing to resume.
                    _delete_work(place)
                raise
        if (place / SHARDS_WORK).exists():
            _tidy(place)
    return Shards(place)


def _work_folder(place: Path, digest: str) -> Path:
    """Return the folder inside `place` that holds a build's intermediate files.

    `digest` is a hash of the source and the settings. Files left by a build with another digest are
    deleted. Raises InputError if `place` holds unrelated files.
    """
    work, ours = place / SHARDS_WORK, rf"\.{SHARDS_FILE}\..*"
    if work.exists():
        ours += rf"|{re.escape(SHARDS_WORK)}|\.?(shard|keywords-\w+)-\d{{5}}\.epk(\..*partial)?"
    if others := [path.name for path in place.iterdir() if not re.fullmatch(ours, path.name)]:
        raise InputError(f"{place} holds {listing(others, 3)}. Name a new folder, or an empty one.")
    if not (work / digest).exists():
        _delete_work(place)
        work.mkdir()
        (work / digest).touch()
    return work


def _tidy(place: Path) -> None:
    """Delete the unfinished work, and any file that the manifest does not list."""
    manifest = checked_manifest(place)
    listed = {entry.name for entry in manifest.shards}
    delete_unlisted(place, manifest.keywords)
    for path in [*place.glob("shard-*.epk"), *place.glob(".shard-*.partial")]:
        if path.name not in listed:
            discard(path)
    _delete_work(place)


def _delete_work(place: Path) -> None:
    release(place / SHARDS_WORK)
    shutil.rmtree(place / SHARDS_WORK, ignore_errors=True)


def _pack(parts: list[Part], request: ShardsRequest, place: Path, digest: str) -> Manifest:
    """Write every shard into the folder `place`, and return their manifest, which is not yet saved.

    The codec is fitted and its recall measured first, unless an interrupted build has saved that
    result. `digest` is a hash of the source and the settings.
    """
    numbered_rows, parts = _are_numbered(parts), [part for part in parts if part.count]
    content = digest_of([digest, *map(asdict, parts)], {})  # A plan holds only for these parts.
    (work := place / SHARDS_WORK / content).mkdir(exist_ok=True)
    parts = [
        replace(part, unpacked_labels=str(work / f"labels-{number}.arrows"))
        for number, part in enumerate(parts)
    ]
    matrix, first = ShardedMatrix(shares_of(parts, request.shards)), parts[0]
    check_shape(*matrix.shape, "The vectors", MAX_INDEX_WIDTH)
    check_same_model(as_model(first.model), request.model, "The vectors")
    list(run_each([part.unpack_labels for part in parts if part.labelled]))
    lossy = any(part.lossy for part in parts)
    if not (work / "plan.epk").exists():
        if not numbered_rows:
            check_keys(matrix.shares, work)
        model = as_model(first.model) or request.model
        history = ChangeHistory(len(matrix), lossy_rows=lossy, lossy_truth=lossy)
        engine, measured = _plan(matrix, first, request, work)
        with quietly():  # The plan is saved as an index, which needs a row.
            row = Segment(engine, engine.store(matrix[np.zeros(1, int)]), numbered(0, 1), None)
        contents = Contents(engine, (row,))
        state = IndexState(
            contents, measured, history, model, None, False, False, first.features, first.key_name
        )
        write_shard(work / "plan.epk", state, content)
    plan = ShardFile(work / "plan.epk", open_file(work / "plan.epk").checksum)
    tasks = [partial(_finish, plan, share, place, n) for n, share in enumerate(matrix.shares)]
    entries, state = tuple(run_each(tasks, range(len(tasks)))), plan.state()
    quality = state.quality()
    manifest = Manifest(
        entries,
        digest,
        quality.metric,
        matrix.shape[1],
        quality.exact,
        quality.bytes_per_vector,
        quality.squared_error,
        state.contents.space.scale,
        state.measured,
        state.history,
        state.model,
        numbered=numbered_rows,
        keys_are_rows=numbered_rows,
        in_order=True,
        features=first.features,
        key_name=first.key_name,
    )
    manifest.schema()
    return manifest


def _are_numbered(parts: list[Part]) -> bool:
    """Return whether each row's key is its position in the source, and no row was left out."""
    starts = accumulate((part.count for part in parts), initial=0)
    return all(
        (part.key, part.source_count) == (None, part.count)
        and (part.number == at or not part.count)
        for part, at in zip(parts, starts, strict=False)
    )


def _plan(
    matrix: ShardedMatrix, first: Part, request: ShardsRequest, work: Path
) -> tuple[Engine, Measurement]:
    asked = None
    if request.queries is not None:
        like = Vectors(np.empty((0, first.width)), model=as_model(first.model))
        like.origin.features = first.features
        asked = sample_queries(like, request.queries)
    zeros = reduce_blocks(matrix, _count_zeros, operator.add, 0, "Checking")
    metric = request.metric or metric_of(as_model(first.model))
    if zeros and metric == "cosine":
        notify(f"{zeros:,} vector(s) are all zeros. They are kept, and score 0 under cosine.")
    rng = np.random.default_rng(request.seed)
    job = ShardJob(sampled_space(matrix, metric, rng), matrix, asked, request.k, rng, work)
    target, budget = size_asked(request.recall, request.budget, request.exact, False)
    plan = planned(job, target, budget, False)
    return plan.engine, plan.measured


def _count_zeros(block: np.ndarray, first_row: int) -> int:
    return len(zero_rows(block, first_row))


def _finish(plan: ShardFile, share: ShardRows, place: Path, number: int) -> Entry:
    """Write shard `number` into the folder `place`, and return its entry for the manifest.

    The shard combines the rows encoded earlier, the keys and metadata of `share`, and the codec and
    search settings in the file `plan`. A shard that is already written is reused.
    """
    path, codes = place / shard_name(number), plan.path.with_name(f"codes-{number}.epk")
    if file := done_before(path, plan.checksum):
        return Entry.of(file, file.state())
    state, (keys, table) = plan.state(), share.labels()
    engine = state.contents.engine
    rows = engine.open(section("rows", open_file(codes).arrays))
    forget(codes)
    others = state.history.measured_count - len(share)  # One shard's own recall is not known.
    state = replace(
        state,
        contents=Contents(engine, (Segment(engine, rows, key_table(keys), Metadata.of(table)),)),
        measured=replace(state.measured, stale=bool(others) and state.lossy),
        history=state.history.after_removing(others),
    )
    return Entry.of(write_shard(path, state, plan.checksum), state)
