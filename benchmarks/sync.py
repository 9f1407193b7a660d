"""`eigenpack sync` on a real folder: the first time, again, after an edit and after a rename.

Each is timed as a whole command, from a new process. The folders are copied first, links followed.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measure import print_table, timed

DEBIAN_MANUALS = [
    "/usr/share/doc/python3.11/html",
    "/usr/share/doc/postgresql-doc-15",
    "/usr/share/doc/libtasn1-doc",
    "/usr/share/doc/bzip2",
]
_SETTLING = 3  # A file is hashed on every sync until it is two seconds old.


def steps(scratch: Path, folders: list[Path]) -> Iterator[tuple[Any, ...]]:
    notes = scratch / "notes"
    for number, folder in enumerate(folders):
        shutil.copytree(folder, notes / f"{number}-{folder.name}", ignore_dangling_symlinks=True)
    files = [path for path in notes.rglob("*") if path.is_file()]
    print(f"{len(files):,} files, {sum(path.stat().st_size for path in files) / 1e6:.0f} MB")

    def edit() -> None:
        longest = max(notes.rglob("*.txt"), key=lambda path: path.stat().st_size)
        longest.write_bytes(b"One new paragraph.\n\n" + longest.read_bytes())

    def rename() -> None:
        max(notes.iterdir()).rename(notes / "renamed")

    command = [sys.executable, "-m", "eigenpack", "sync", scratch / "docs", notes, "--json"]
    first = None
    for name, change in {
        "The first": None,
        "With no change": None,
        "With a paragraph put before the longest text": edit,
        "With one folder renamed": rename,
    }.items():
        if change:
            change()
        time.sleep(_SETTLING)
        seconds, done = timed(partial(subprocess.run, command, check=True, stdout=subprocess.PIPE))
        result, first = json.loads(done.stdout), first or seconds
        counts = (len(result[kind]) for kind in ("added", "changed", "removed", "left_out"))
        yield name, *counts, result["embedded"], seconds, seconds / first


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[*map(Path, DEBIAN_MANUALS)])
    parser.add_argument("--keep", type=Path, help="Work in this new folder, and leave it there.")
    given = parser.parse_args()
    header = "Sync", "Added", "Changed", "Removed", "Left out", "Embedded", "Seconds", "Over first"
    with tempfile.TemporaryDirectory() as place:
        print_table("sync", header, steps(given.keep or Path(place), given.folders))
