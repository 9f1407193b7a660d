"""Listing the files of a folder that may be documents, and naming all the others."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .._core.container import COLLECTION_FILE, SHARDS_FILE
from .._core.errors import InputError
from .ignoring import IgnoreFile, as_patterns, ignore_files_in, ignored_by
from .kinds import why_unreadable

IS_LINK = "is a link. To read what links lead to, set follow_links (--follow-links)"


class Choice:
    """The patterns of `include` and `exclude`. They are in Git's syntax, and ignore letter case."""

    def __init__(
        self, include: str | Iterable[str] | None = None, exclude: str | Iterable[str] | None = None
    ) -> None:
        self._patterns = {}
        for name, given in (("include", include), ("exclude", exclude)):
            if given is None:
                continue
            lines = (
                list(given) if isinstance(given, Iterable) and type(given) is not str else [given]
            )
            try:
                if not all(isinstance(line, str) and line.strip() for line in lines):
                    raise ValueError
                if name == "include" and not lines:
                    raise ValueError
                self._patterns[name] = as_patterns(
                    line.lower().removeprefix("./") for line in lines
                )
            except ValueError:
                raise InputError(
                    f"{name} is {given!r:.80}; expected a pattern such as '*.md', or several."
                ) from None

    def why_not(self, name: str) -> str | None:
        """Return why a path within the folder is left out, if it is. A folder's ends in a slash."""
        include, exclude = map(self._patterns.get, ("include", "exclude"))
        if exclude is not None and exclude.match_file(name.lower()):
            return "matches exclude"
        if include is not None and name[-1] != "/" and not include.match_file(name.lower()):
            return "does not match include"
        return None


@dataclass
class Listing:
    """What a folder holds, by paths within it that have forward slashes.

    Each path is in one of the three dicts, or is below a folder that is in one of the last two. A
    folder's path ends in a slash.
    """

    files: dict[str, os.stat_result] = field(default_factory=dict)
    by_rule: dict[str, str] = field(default_factory=dict)  # left out as the user would expect
    faults: dict[str, str] = field(default_factory=dict)  # left out, and perhaps only for now


def list_folder(
    root: Path, choice: Choice, follow_links: bool, outer_rules: list[IgnoreFile]
) -> Listing:
    """List the folder `root`, which must be a resolved path. Raise OSError if it cannot be read.

    `outer_rules` are the ignore files that apply besides those within the folder.
    """
    listing, identity = Listing(), _identity(root.stat())
    waiting = [("", outer_rules, frozenset([identity]))]
    while waiting:
        folder, rules, above = waiting.pop()
        try:
            with os.scandir(root / folder) as found:
                entries = list(found)
            rules = rules + ignore_files_in(root / folder)
        except OSError as error:
            if not folder:
                raise
            listing.faults[folder] = why_unreadable(error)
            continue
        for entry in entries:
            name = folder + entry.name
            try:
                name += "/" if entry.is_dir() else ""
                if reason := _rule_against(entry, name, rules, choice, follow_links):
                    listing.by_rule[name] = reason
                elif not _is_unicode(name):
                    listing.faults[name] = "has a name that is not valid Unicode"
                # On Windows, `entry.stat()` has no inode, and may have an old size and time.
                elif stat.S_ISREG((status := os.stat(entry)).st_mode):
                    listing.files[name] = status
                elif not stat.S_ISDIR(status.st_mode):
                    listing.by_rule[name] = "is not a regular file"
                elif _identity(status) in above:
                    listing.by_rule[name] = "is a link to a folder above it"
                else:
                    waiting.append((name, rules, above | {_identity(status)}))
            except OSError as error:
                listing.faults[name] = why_unreadable(error)
    listing.files = dict(sorted(listing.files.items(), key=lambda item: item[0].split("/")))
    return listing


def _rule_against(
    entry: os.DirEntry[str], name: str, rules: list[IgnoreFile], choice: Choice, follow_links: bool
) -> str | None:
    is_folder = name[-1] == "/"
    if entry.name.startswith((".", "~$")):  # Word keeps a file ~$a.docx while a.docx is open.
        return "is hidden"
    if rules and (file := ignored_by(rules, entry.path.replace(os.sep, "/"), is_folder)):
        return f"is ignored by {file}"
    if reason := choice.why_not(name):
        return reason
    if entry.is_symlink() and not follow_links:
        return IS_LINK
    if is_folder or entry.is_symlink():
        target = Path(os.path.realpath(entry))
        if is_store(target if is_folder else target.parent):
            return "belongs to a collection or to shards"
    return None


def is_store(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (COLLECTION_FILE, SHARDS_FILE))


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name
