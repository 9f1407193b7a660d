"""The program that does a collection's upkeep for `background.py`. Its argument is the database."""

import os
import sys
import threading
from pathlib import Path

from .database import Database
from .upkeep import keep_up

# The process lowers its priority by this much. More spares searches, but on a busy machine it
# leaves them loose rows to scan for longer.
_NICENESS = 10


def _end_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever sent, so this returns only when the parent has gone.
    os._exit(1)


if __name__ == "__main__":
    os.nice(_NICENESS)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    keep_up(database := Database(Path(sys.argv[1])), wait=True)
    database.close()
