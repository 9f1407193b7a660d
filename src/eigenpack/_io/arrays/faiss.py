"""The vectors and ids within a faiss index, of any kind that can give them back.

faiss runs in a process of its own, since it crashes on some damaged files and on some whole ones.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ..._core.errors import InputError, listing, notify, require_package
from ..._core.keys import repeats
from ..._core.vectors import Vectors
from ..source import Source

ROWS, IDS, REPORT = "rows", "ids.npy", "report.json"  # what that process leaves


def read(source: Source) -> Vectors:
    require_package("faiss", "faiss-cpu", source)
    if source.zipped:
        raise InputError(f"{source} is compressed as a whole. Unpack it first.")
    with tempfile.TemporaryDirectory() as name:
        folder, module = Path(name), f"{__package__}.faiss_process"
        command = [sys.executable, "-P", "-m", module, str(source.path), name]
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ended.returncode:
            said = ended.stderr.strip().rpartition("\n")[2]
            raise _unreadable(source, f"faiss stopped with the status {ended.returncode}. {said}")
        if "fault" in (report := json.loads((folder / REPORT).read_text())):
            raise _unreadable(source, report["fault"])
        if not len(ids := np.load(folder / IDS)):
            raise InputError(f"{source} holds no vectors.")
        matrix = np.memmap(folder / ROWS, report["type"], "r", shape=(len(ids), report["width"]))
    numbered = source.options.key is False or np.array_equal(ids, np.arange(len(ids)))
    if not numbered and len(again := repeats(ids)):
        raise InputError(
            f"{source}: {len(again):,} id(s) repeat: {listing(ids[again])}. Number the rows with "
            "key=False (--no-key)."
        )
    vectors = Vectors(matrix, keys=None if numbered else ids)
    vectors.origin.metric, vectors.origin.lossy = report["metric"], bool(report["codes"])
    if report["codes"]:
        notify(
            f"{source} keeps only codes of its vectors ({report['codes']}), so these are near the "
            "originals, and not the same. Use the originals if you have them."
        )
    return vectors


def _unreadable(source: Source, reason: str) -> InputError:
    return InputError(
        f"{source} is damaged, or is a faiss index that cannot give its vectors back: {reason}"
    )
