"""What an index kept and lost."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.results import Result, Table, byte_size


@dataclass(frozen=True)
class Quality(Result):
    """What an index kept and lost.

    Attributes
    ----------
    recall, recall_interval : float, (float, float)
        The share of the true `k` nearest neighbours that search returns, and its 95% interval.
    queries, query_count : str, int
        What it was measured on: "user" (those given as `queries=`), "rows" (of the collection),
        or "none" (an exact index needs no measuring).
    target : float or None
        The recall that was asked for.
    stale : bool
        Whether rows were added or removed since. `Index.measure` renews the figure.
    note : str
        Why the vectors were stored exactly, if that was not asked for.
    squared_error : float
        Of the stored vectors when first packed, as a share of the collection's variance.
    bytes_per_vector, fixed_bytes, file_bytes : int
        All that the file holds for each vector but its key and metadata; what it holds once; and
        the whole file.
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

    def _parts(self) -> list[str | Table]:
        lines: list[str | Table] = [
            f"{self.count:,} vectors, {self.width:,} wide, by {self.metric}",
            f"size    {self.bytes_per_vector:,} bytes a vector and {byte_size(self.fixed_bytes)} "
            f"fixed; the whole file is {byte_size(self.file_bytes)} "
            f"(as float32 the vectors take {byte_size(4 * self.count * self.width)})",
        ]
        if self.exact:
            return [*lines, f"recall  1: stored exactly, nothing is lost. {self.note}".strip()]
        low, high = self.recall_interval
        source = (
            "of your queries" if self.queries == "user" else "rows of the collection as queries"
        )
        lines += [
            f"recall  {self.recall:.3f} of the true {self.k} nearest (95% interval {low:.3f} to "
            f"{high:.3f}{f', target {self.target:g}' if self.target else ''}), "
            f"on {self.query_count:,} {source}",
            f"lost    {1 - self.recall:.1%} of those neighbours; the squared error is "
            f"{self.squared_error:.1%} of the variance",
        ]
        if self.queries == "rows":
            lines.append(
                "Real queries are often harder than rows: give some as queries= (--queries)."
            )
        if self.stale:
            lines.append(
                "Stale: rows were added or removed since. Renew it with measure (info --measure)."
            )
        return lines
