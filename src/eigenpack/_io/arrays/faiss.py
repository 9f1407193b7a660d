"""Reading the vectors and ids of any faiss index that can reconstruct its vectors.

faiss runs in a separate process, since it crashes on some damaged files and on some valid ones.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from ..._core.errors import InputError, listing, notify, require_package
from ..._core.keys import repeated_keys
from ..._core.system import MAPPING_PINS_FILE
from ..._core.vectors import Vectors
from ..source import Source
from .apart import run_apart

ROWS, IDS, REPORT = "rows", "ids.npy", "report.json"  # the files that `faiss_process` writes


def read(source: Source) -> Vectors:
    require_package("faiss", "faiss-cpu", source)
    if source.zipped:
        raise InputError(f"{source} is compressed as a whole. Unpack it first.")
    with tempfile.TemporaryDirectory() as name:
        if fault := run_apart("faiss_process", source.path, folder := Path(name)):
            raise _unreadable(source, f"faiss {fault}.")
        if "fault" in (report := json.loads((folder / REPORT).read_text())):
            raise _unreadable(source, report["fault"])
        if not len(ids := np.load(folder / IDS)):
            raise InputError(f"{source} holds no vectors.")
        matrix = _mapped(folder / ROWS, report["type"], (len(ids), report["width"]))
    numbered = source.options.key is False or np.array_equal(ids, np.arange(len(ids)))
    if not numbered and len(again := repeated_keys(ids)):
        raise InputError(
            f"{source}: {len(again):,} id(s) repeat: {listing(ids[again])}. Number the rows with "
            "key=False (--no-key)."
        )
    vectors = Vectors(matrix, keys=None if numbered else ids)
    vectors.origin.metric, vectors.origin.lossy = report["metric"], bool(report["lost"])
    if report["lost"]:
        notify(
            f"{source} {', and '.join(report['lost'])}, so these are not the same as the "
            "originals. Use the originals if you have them."
        )
    return vectors


def _mapped(path: Path, dtype: str, shape: tuple[int, int]) -> np.ndarray:
    """Map a file of rows in such a way that its folder can then be deleted."""
    if not MAPPING_PINS_FILE:
        return np.memmap(path, dtype, "r", shape=shape)
    with open(path, "rb") as rows, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(rows, copy)
        copy.flush()
        return np.memmap(copy, dtype, "r", shape=shape)


def _unreadable(source: Source, reason: str) -> InputError:
    return InputError(
        f"{source} is damaged, or is a faiss index that cannot give its vectors back: {reason}"
    )
