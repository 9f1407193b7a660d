"""What `judge` returns."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.results import PrintedTable, Result, Sheet, printable
from .measures import Interval

MEASURES = {"ndcg": "nDCG", "mrr": "MRR", "recall": "recall"}
_SHOWN = 3  # This many queries are printed for each search and each direction. More fill a screen.


@dataclass(frozen=True)
class Judged:
    """The figures of one store or setting. The intervals are at 95%.

    Attributes
    ----------
    name : str
    ndcg, mrr, recall : float
        These score the first k hits, as trec_eval defines them. The recall is the share of a
        query's relevant documents that were found.
    ndcg_change, mrr_change, recall_change : float
        Each is the figure less that of the first row.
    ndcg_interval, ndcg_change_interval, and so on
        The interval of a change pairs the two searches query by query, and so is far narrower than
        that of either figure. If it does not include 0, the change is unlikely to be chance.
    better, worse : int
        This many queries have a higher nDCG than in the first row, and this many a lower one.
    """

    name: str
    ndcg: float
    ndcg_interval: Interval
    ndcg_change: float
    ndcg_change_interval: Interval
    mrr: float
    mrr_interval: Interval
    mrr_change: float
    mrr_change_interval: Interval
    recall: float
    recall_interval: Interval
    recall_change: float
    recall_change_interval: Interval
    better: int
    worse: int


@dataclass(frozen=True)
class ChangedQuery:
    """A query whose nDCG in the row `name` differs from that in the first row."""

    name: str
    query: str  # its id
    text: str | None
    before: float
    after: float


@dataclass(frozen=True)
class Verdict(Result):
    """A Verdict says how well each of several searches answers judged queries. `report` draws it.

    Attributes
    ----------
    rows : list
        There is a row for each search, in the order given. Each has `name`, `ndcg`, `mrr` and
        `recall`, their changes from the first row, such as `ndcg_change`, and intervals for all
        six.
    changed : list
        For each later row, these are up to ten queries that lost most nDCG, and ten that gained
        most. Each has the row's `name`, the `query`'s id, its `text`, and `before` and `after`.
    k, judged_queries : int
        The figures are for `k` hits of so many queries.
    """

    rows: list[Judged]
    changed: list[ChangedQuery]
    k: int
    judged_queries: int

    def _parts(self) -> list[str | PrintedTable]:
        parts: list[str | PrintedTable] = [*findings(self), figures_table(self)]
        parts.append(f"On {self.judged_queries:,} queries. Brackets hold 95% intervals.")
        for row in self.rows[1:]:
            own = [each for each in self.changed if each.name == row.name]
            lost = [each for each in own if each.after < each.before][:_SHOWN]
            gained = [each for each in own if each.after > each.before][:_SHOWN]
            parts += ["", changes_table(self, row.name, lost + gained)] if own else []
        return parts


def findings(verdict: Verdict) -> list[str]:
    """Return a sentence for each search, which says how it compares with the first."""
    first, *others = verdict.rows
    lines = [f"{printable(first.name)} has an nDCG at {verdict.k} of {first.ndcg:.3f}."]
    for row in others:
        low, high = row.ndcg_change_interval
        standing = "better than" if low > 0 else "worse than" if high < 0 else "not clearly unlike"
        lines.append(
            f"{printable(row.name)} is {standing} {printable(first.name)}, at {row.ndcg:.3f}: "
            f"better on {row.better:,} of the queries, and worse on {row.worse:,}."
        )
    return lines


def figures_table(verdict: Verdict) -> PrintedTable:
    header, rows = ["search"], []
    for label in MEASURES.values():
        header += [f"{label}@{verdict.k}", *(["change"] if len(verdict.rows) > 1 else [])]
    for row in verdict.rows:
        cells = [row.name]
        for name in MEASURES:
            cells.append(f"{vars(row)[name]:.3f}")
            low, high = vars(row)[f"{name}_change_interval"]
            if row is not verdict.rows[0]:
                cells.append(f"{vars(row)[f'{name}_change']:+.3f} ({low:+.3f} to {high:+.3f})")
            elif len(verdict.rows) > 1:
                cells.append("")
            else:
                cells[-1] += " ({:.3f} to {:.3f})".format(*vars(row)[f"{name}_interval"])
        rows.append(cells)
    return PrintedTable(header, rows, Sheet("searches", [vars(row) for row in verdict.rows]))


def changes_table(verdict: Verdict, name: str, changed: list[ChangedQuery]) -> PrintedTable:
    """Return the table of some queries that changed in the row `name`."""
    header = ["query", f"nDCG of {verdict.rows[0].name}", f"of {name}", "text"]
    rows = [(each.query, f"{each.before:.3f}", f"{each.after:.3f}", each.text) for each in changed]
    width = 4 if any(each.text for each in changed) else 3
    sheet = Sheet(f"changed queries of {name}", [vars(each) for each in changed])
    return PrintedTable(header[:width], [row[:width] for row in rows], sheet)
