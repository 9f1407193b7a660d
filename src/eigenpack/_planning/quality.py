"""The report of an index's size and recall."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.results import PrintedTable, Result, byte_size, percent

_FEW_COPIES = 0.01  # A smaller share of copies is not worth a line of the text.


@dataclass(frozen=True)
class Quality(Result):
    """A report of an index's size, and of the recall that packing it lost.

    Attributes
    ----------
    count, width, metric, exact
        The index holds `count` vectors of shape (width,), searched by `metric`; `exact` says that
        they are stored as they were given.
    recall, recall_interval : float, (float, float)
        The share of the true `k` nearest neighbours that search returns, and its 95% interval.
        They come from the last measurement, and apply only if `unknown_because` is empty.
    unknown_because : str
        This says why that figure does not apply: over 5% of the rows have changed since, added
        rows fit badly or have a much lower recall, or the rows had been packed before.
        `Index.measure` renews the figure.
    measured_count : int
        The rows that the index held when it was measured; 0 if its file does not say.
    queries, query_count : str, int
        The recall was measured on `query_count` queries of this kind:
        "user" (those given as `queries=`), "rows" (of the collection),
        or "none" (an exact index needs no measuring).
    target : float or None
        The recall that was asked for.
    stale : bool
        Whether any rows were added or removed since.
    note : str
        A remark from `pack` on its choice, such as why the vectors were stored exactly.
    copies, near_copies : float
        The share of the rows that repeat an earlier one (under cosine, up to scale), and the
        estimated share that have a near copy: another row that is within a quarter of the usual
        distance between rows, and far nearer than chance explains. Both are 0 if nothing was
        measured.
    squared_error : float
        The stored vectors' squared error when first packed, as a share of their variance.
    bytes_per_vector, fixed_bytes, file_bytes : int
        The file holds `bytes_per_vector` for each vector, not counting its key and metadata, and
        `fixed_bytes` once. The whole file takes `file_bytes`.
    """

    count: int
    width: int
    metric: str
    exact: bool
    recall: float
    recall_interval: tuple[float, float]
    k: int
    queries: str
    query_count: int
    target: float | None
    stale: bool
    note: str
    squared_error: float
    bytes_per_vector: int
    fixed_bytes: int
    file_bytes: int
    unknown_because: str = ""
    measured_count: int = 0
    copies: float = 0.0
    near_copies: float = 0.0

    def _parts(self) -> list[str | PrintedTable]:
        return [
            f"{self.count:,} vectors, {self.width:,} wide, by {self.metric}",
            f"size    {self.bytes_per_vector:,} bytes a vector and {byte_size(self.fixed_bytes)} "
            f"fixed; the whole file is {byte_size(self.file_bytes)} "
            f"(as float32 the vectors take {byte_size(4 * self.count * self.width)})",
            *self._recall_lines(),
            *([f"copies  {text}"] if (text := copies_text(self)) else []),
            *([self.note] if self.note else []),
        ]

    def _recall_lines(self) -> list[str]:
        if self.unknown_because:
            return [
                f"recall  {not_known_text(self)}",
                f"why     {self.unknown_because}",
                "Renew it from the original vectors with measure (info --measure).",
            ]
        if loses_nothing(self):
            return ["recall  1: stored exactly, nothing is lost."]
        low, high = self.recall_interval
        kind = "of your queries" if self.queries == "user" else "rows of the collection as queries"
        share = "under 0.1%" if self.squared_error < 0.001 else f"{self.squared_error:.1%}"
        error = f"; the squared error is {share} of the variance"
        lines = [
            f"recall  {self.recall:.3f} of the true {self.k} nearest (95% interval {low:.3f} to "
            f"{high:.3f}{f', target {self.target:g}' if self.target else ''}), "
            f"on {self.query_count:,} {kind}",
            f"lost    {1 - self.recall:.1%} of those neighbours{'' if self.exact else error}",
        ]
        if self.queries == "rows":
            lines.append(
                "Real queries are often harder than rows: give some to calibrate, or as queries=."
            )
        if self.stale:
            lines.append(
                "Stale: a few rows were added or removed since. "
                "Renew it with measure (info --measure)."
            )
        return lines


def loses_nothing(quality: Quality) -> bool:
    """Return whether the index finds the same hits as an exact search of the original vectors.

    An exact index may not, if it was built from rows that were decoded from a packed index.
    """
    return quality.exact and quality.recall == 1 and not quality.unknown_because


def not_known_text(quality: Quality) -> str:
    """Return a phrase that says the recall is not known, and gives the last measured figure."""
    rows = f", on {quality.measured_count:,} rows" if quality.measured_count else ""
    return f"not known; last measured {quality.recall:.3f}{rows}"


def copies_text(quality: Quality) -> str:
    """Describe the shares of copies and near copies, or return "" if there are few."""
    parts = []
    if quality.copies >= _FEW_COPIES:
        parts.append(f"{percent(quality.copies)} of the rows repeat an earlier one")
    if quality.near_copies >= _FEW_COPIES:
        parts.append(f"about {quality.near_copies:.0%} of the rows have a near copy")
    return "; ".join(parts)
