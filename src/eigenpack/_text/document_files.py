"""Reading the files of a folder or a glob as texts for `embed`, one text for each file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._core.errors import InputError, listing, notify
from .._core.files import path_from
from .._documents.document import Unreadable
from .._documents.kinds import bytes_of, document_in, kind_of, why_unreadable
from .._documents.listing import Choice, list_folder
from .._io.formats import suffix_of
from .._io.text_files import files_of

_PROSE_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".html", ".htm")


class Files(NamedTuple):
    paths: dict[str, Path]  # by key
    faults: dict[str, str]  # why others cannot be read, by key


def files_named(name: str) -> Files:
    """Return the files that a path or a glob names, without any that a folder hides or ignores."""
    place = Path(name).expanduser()
    if place.is_dir():
        found = list_folder(place.resolve(), Choice(), follow_links=True, outer_rules=[])
        return Files({key: place / key for key in found.files}, found.faults)
    root = place.parent if place.is_file() else "."
    return Files({path_from(root, path): path for path in files_of(name)}, {})


def texts_of(files: Files, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield each file's key and text.

    A file that cannot be read is an error if it is the only one, or if its name says that it is
    prose. Others, such as images, are left out with a notice.
    """
    left_out = dict(files.faults)
    for key, path in files.paths.items():
        try:
            yield key, document_in(bytes_of(path, encoding), kind_of(path), encoding).text
        except (Unreadable, OSError) as error:
            if len(files.paths) == 1 or suffix_of(path) in _PROSE_SUFFIXES:
                raise (
                    error if isinstance(error, OSError) else InputError(f"{path} {error}.")
                ) from None
            left_out[key] = why_unreadable(error)
    if left_out:
        first, reason = next(iter(left_out.items()))
        notify(
            f"{len(left_out):,} file(s) were left out: {listing(left_out, len(left_out))}. "
            f"For example, {first!r} {reason}."
        )
