"""The stated limits on input."""

from .errors import InputError

MAX_ROWS = 2**31 - 1
MAX_WIDTH = 2**20
MAX_INDEX_WIDTH = 2**15  # A sum of this many products of two bytes still fits 32 bits.
MAX_KEY_LENGTH = 2**16
MAX_QUERY_LENGTH = 2**14  # A query by keywords has at most this many characters.
MAX_TEXT_LENGTH = 2**24  # Keywords index at most this many characters of one row.
MAX_DOCUMENT_BYTES = 2**28  # A document is read whole, so it has at most this many bytes.
MAX_MEASURED_K = 1000  # Recall is measured for lists of at most this many neighbours.
MAX_VALUE = 1e30  # Any decoded value then fits float32. This is kMaxValue in native/space.h.


def check_shape(rows: int, width: int, what: str, max_width: int = MAX_WIDTH) -> None:
    if not 1 <= width <= max_width:
        raise InputError(
            f"{what}: the width is {width:,}; expected 1 to {max_width:,} values a row."
        )
    if not 0 <= rows <= MAX_ROWS:
        raise InputError(f"{what}: there are {rows:,} rows; the limit is {MAX_ROWS:,}. Split them.")
