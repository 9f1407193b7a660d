"""What a sync did."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ..._core.results import PrintedTable, Result, printable


@dataclass(frozen=True)
class Synced(Result):
    """What `Collection.sync` did. Documents are named by their `source`.

    Attributes
    ----------
    added, changed, removed : list of str
        The documents whose passages came, changed and went. A renamed file is added and removed.
    unchanged : int
        The number of the folder's other documents.
    embedded : int
        The number of passages that the model had to embed.
    left_out : dict
        Why each other file was left out, by its path in the folder. A path that ends in a slash
        stands for all that is below it.
    """

    added: list[str]
    changed: list[str]
    removed: list[str]
    unchanged: int
    embedded: int
    left_out: dict[str, str]

    def _parts(self) -> list[str | PrintedTable]:
        names = defaultdict(list)
        for name, reason in self.left_out.items():
            names[reason].append(printable(name))
        return [
            *(f"Left out, since it {why}: {', '.join(each)}" for why, each in names.items()),
            f"Documents: {len(self.added):,} added, {len(self.changed):,} changed, "
            f"{len(self.removed):,} removed and {self.unchanged:,} unchanged. "
            f"Passages embedded: {self.embedded:,}.",
        ]
