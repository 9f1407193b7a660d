"""Running a native library in a separate process, so that a damaged file cannot crash this one."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..._core.system import ran_out_of_time


def run_apart(module: str, *arguments: Path) -> str | None:
    """Run a module of this package in a subprocess, and return None if it succeeds.

    If it fails, return a phrase for an error message, such as "stopped with the status 1".
    """
    command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *map(str, arguments)]
    same_modules = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    ended = subprocess.run(command, capture_output=True, errors="replace", env=same_modules)
    if not ended.returncode:
        return None
    if ran_out_of_time(ended):
        return "made no progress, and was stopped"
    said = ended.stderr.strip().rpartition("\n")[2]
    return f"stopped with the status {ended.returncode}" + (f" ({said})" if said else "")
