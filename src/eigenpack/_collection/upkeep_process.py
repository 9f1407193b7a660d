"""The program that does a collection's upkeep for `background.py`. Its argument is the database."""

import os
import sys
import threading
from pathlib import Path

from .._core import system
from .database import Database
from .upkeep import keep_up


def _end_with_parent() -> None:
    system.wait_for_end_of_input()
    os._exit(1)


if __name__ == "__main__":
    system.lower_priority()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    keep_up(database := Database(Path(sys.argv[1])), wait=True)
    database.close()
