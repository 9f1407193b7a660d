"""The section on recall against bytes."""

from __future__ import annotations

from .._core.blocks import sample_rows, take
from .._core.errors import quietly
from .._core.progress import track
from .._core.results import PrintedTable, Sheet, byte_size, percent
from .._core.vectors import Vectors
from .._index.pack import pack
from .._planning.quality import Quality, copies_text, loses_nothing, not_known_text
from .charts import chart, line
from .page import Section

_FEWEST = 1000  # The curve needs this many rows. Fewer would say little about a large index.
_SAMPLE = 20_000  # At most this many rows are packed. More give a truer curve, and take longer.
_SAMPLE_VALUES = 2**23  # Wide rows are limited to this many values in all, for the same reason.
_NARROWEST = 16  # Narrower rows leave no range of sizes to try.
_WIDEST = 1024  # The sizes that are tried stop growing at this width. Larger ones pack slowly.
_FEWEST_BYTES = 4  # No smaller size is tried.
_ENOUGH = 0.9  # A finding names the first size with this recall. More names a larger size.
_BITS = (0.5, 1, 2, 3, 4, 6)  # We try these bits for each coordinate. Each costs a packing.
_PACKED_BEFORE = "That is against rows that were packed before, and not against their originals."


def index_findings(quality: Quality) -> list[str]:
    size = (
        f"The index holds {quality.count:,} vectors, {quality.width:,} wide, in "
        f"{quality.bytes_per_vector:,} bytes each. With keys and metadata its file is "
        f"{byte_size(quality.file_bytes)}; as float32 the vectors alone take "
        f"{byte_size(4 * quality.count * quality.width)}."
    )
    copies = copies_text(quality)
    rest = [text for text in (copies and f"Copies: {copies}.", quality.note) if text]
    if quality.unknown_because:
        why = f"Its recall is {not_known_text(quality)}. That is because {quality.unknown_because}."
        return [why, size, *rest]
    if loses_nothing(quality):
        return [size, "It is exact: nothing is lost.", *rest]
    low, high = quality.recall_interval
    stand_ins = "of its own rows; real queries are often harder"
    asked = "real queries" if quality.queries == "user" else stand_ins
    if quality.stale:
        rest.insert(0, "That figure is stale: a few rows were added or removed since.")
    error = f", and {percent(quality.squared_error)} of the variance"
    return [
        f"What is lost: {percent(1 - quality.recall)} of the true {quality.k} nearest neighbours"
        f"{'' if quality.exact else error}.",
        size,
        f"Search finds {percent(quality.recall)} of the true {quality.k} nearest by "
        f"{quality.metric} (95% interval {percent(low)} to {percent(high)}), measured on "
        f"{quality.query_count:,} {asked}.",
        *rest,
    ]


def recall_against_bytes(
    rows: Vectors | None, metric: str, index: Quality | None = None
) -> list[Section]:
    """Pack a sample of `rows` at several sizes, and return a section that charts the recall.

    `index` is the quality of the user's index, which is drawn as one more point if it is packed and
    its recall is known. Return no section if the rows are missing, few or narrow.
    """
    k = index.k if index else 10
    if rows is None or not (trials := _trials(rows, metric, k)):
        return []  # An index's recall alone is one figure, and needs no chart.
    sampled = trials[0].count < len(rows)
    sizes, recalls = [t.bytes_per_vector for t in trials], [t.recall for t in trials]
    traces = [line("the sample" if sampled else "packed", sizes, recalls)]
    caveat = f" {_PACKED_BEFORE}" if rows.origin.lossy else ""
    which = "a sample of" if sampled else "the"
    text = f"Each point packs {which} {trials[0].count:,} rows, and asks with some of them."
    if sampled:
        text += " Among all the rows, the same recall may take more bytes or fewer."
    findings = []
    if index is None and (enough := [trial for trial in trials if trial.recall >= _ENOUGH]):
        findings.append(
            f"Packed to {enough[0].bytes_per_vector:,} bytes a vector, from "
            f"{rows.matrix.shape[1] * rows.matrix.dtype.itemsize:,}, "
            f"{'a sample keeps' if sampled else 'they keep'} {percent(enough[0].recall)} of the "
            f"true {k} nearest neighbours.{caveat}"
        )
    if index is not None and not index.exact and not index.unknown_because:
        low, high = index.recall_interval
        bars = {"array": [high - index.recall], "arrayminus": [index.recall - low]}
        point = [index.bytes_per_vector], [index.recall]
        traces.append(line("this index", *point, error_y=bars, marker={"size": 11}))
    figure = chart(
        "Recall against bytes",
        traces,
        "bytes for each vector",
        f"recall of the true {k} nearest",
        xaxis={"rangemode": "tozero"},
    )
    cells = [(f"{t.bytes_per_vector:,}", f"{t.recall:.3f}") for t in trials]
    whole = [{"bytes": t.bytes_per_vector, "recall": t.recall} for t in trials]
    table = PrintedTable(("bytes", "recall"), cells, Sheet("packing", whole))
    return [Section("Packing", findings, text + caveat, [figure], [table])]


def _trials(rows: Vectors, metric: str, k: int) -> list[Quality]:
    count, width = rows.matrix.shape
    if count < _FEWEST or width < _NARROWEST:
        return []
    size = max(_FEWEST, min(_SAMPLE, _SAMPLE_VALUES // width))
    sample = take(rows.matrix, sample_rows(count, size))
    budgets = sorted({max(_FEWEST_BYTES, round(bits * min(width, _WIDEST) / 8)) for bits in _BITS})
    with quietly():  # Notices would speak of the sample, and not of the user's index.
        return [
            pack(sample, metric=metric, bytes_per_vector=size, k=k).quality
            for size in track(budgets, "Trying sizes", len(budgets))
        ]
