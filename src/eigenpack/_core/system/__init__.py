"""Everything that differs between operating systems.

`posix.py` and `windows.py` define the same names. The docstrings of `posix.py` say what each one
promises, and those of `windows.py` say how that is kept there.
"""

import sys

if sys.platform == "win32":
    from .windows import *  # noqa: F403
else:
    from .posix import *  # noqa: F403
