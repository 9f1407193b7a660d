"""The subprocess that checks that an HDF5 file can be read without a hang or a crash.

On some damaged files the HDF5 library loops for ever or crashes, and Ctrl-C cannot stop it. This
process visits every structure that the reader will visit, and a timer kills it if any step takes
too much CPU time. Ordinary exceptions are ignored, since the reader will raise them again.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from ..._core.system import end_process_after
from ..source import BATCH_ROWS, Options, Source
from .hdf5 import checked, is_text

# One step may take this many seconds of processor time. A normal step takes milliseconds.
_STEP_SECONDS = 2.0
# Counting a large file's chunks is slow, so the limit grows by one second per this many bytes.
_BYTES_A_SECOND = 2**26


def main(path: Path) -> None:
    source, limit = Source(path, Options()), _STEP_SECONDS + path.stat().st_size / _BYTES_A_SECOND
    names = list[str]()

    @contextmanager
    def step() -> Iterator[None]:
        end_process_after(limit)
        with suppress(Exception):
            yield

    def visit(name: str) -> None:
        with step():
            names.append(name)
            "pandas_type" in file[name].attrs  # noqa: B015

    with step(), h5py.File(path, "r", locking=False) as file:
        with step():
            file.attrs.get("distance")
        file.visit(visit)
        for name in names:
            with step():
                array = checked(source, file[name])
                has_texts = array.ndim == 1 and is_text(array)
                for start in range(0, len(array) if has_texts else 0, BATCH_ROWS):
                    end_process_after(limit)
                    array[start : start + BATCH_ROWS]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
