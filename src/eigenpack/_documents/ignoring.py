"""Ignore files, which name what to leave out of a folder as Git's do."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .._core.errors import require_extra
from .plain import marked_encoding

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILES = (".gitignore", ".ignore", ".eigenpackignore")  # A later one overrides an earlier.


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool  # It is false for a line that starts with "!".
    only_folders: bool


class IgnoreFile(NamedTuple):
    name: str
    folder: str  # Its rules are for the paths that start with this, which ends in a slash.
    rules: list[_Rule]


def as_patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    """Compile patterns in Git's syntax. Raise ValueError if one is not valid."""
    require_extra("documents", "pathspec")
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)


def ignore_files_in(folder: Path, names: Iterable[str] = IGNORE_FILES) -> list[IgnoreFile]:
    """Read a folder's own ignore files. Raise OSError if one is there and cannot be read."""
    found = []
    for name in names:
        if (folder / name).is_file():
            data = (folder / name).read_bytes()
            lines = data.decode(marked_encoding(data, "utf-8"), "replace").splitlines()
            rules = [rule for line in lines for rule in _rules(line)]
            found.append(IgnoreFile(name, folder.as_posix().rstrip("/") + "/", rules))
    return found


def _rules(line: str) -> list[_Rule]:
    """Return a line's rule, if it has one. In Git, a line that is not valid matches nothing."""
    only_folders = line.rstrip().endswith("/")
    try:
        patterns = as_patterns([line.rstrip()[:-1] if only_folders else line]).patterns
    except ValueError:
        return []
    return [_Rule(p.regex, bool(p.include), only_folders) for p in patterns if p.regex]


def ignore_files_above(root: Path) -> list[IgnoreFile]:
    """Read the ignore files that bear on `root` from above it, within its Git repository.

    There are none if they ignore `root` or a folder above it, since the user has asked for it.
    """
    chain = [root, *root.parents]
    top = next((n for n, folder in enumerate(chain) if (folder / ".git").exists()), None)
    if top is None:
        return []
    files = ignore_files_in(chain[top], [".git/info/exclude"])
    for inner in reversed(chain[:top]):
        files += ignore_files_in(inner.parent)
        if ignored_by(files, inner.as_posix(), is_folder=True):
            return []
    return files


def ignored_by(files: list[IgnoreFile], path: str, is_folder: bool) -> str | None:
    """Return the name of the file that ignores a path, if one does.

    As in Git, a rule counts only if it matches the path itself, and not a folder above it.
    """
    for file in reversed(files):
        inner = path.removeprefix(file.folder)
        for rule in reversed(file.rules):
            found = rule.pattern.search(inner)
            # The pattern's one named group matches the slash that follows a folder above the path.
            if found and found.lastgroup is None and (is_folder or not rule.only_folders):
                return file.name if rule.ignores else None
    return None
