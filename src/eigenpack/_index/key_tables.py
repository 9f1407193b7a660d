"""Keys as an index stores them. No table is unpacked to be used, so opening one takes no time.

The first look-up sorts the rows by a hash of their keys, and every look-up bisects that order.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.container import Arrays
from .._core.errors import InputError

_ROW_BITS = np.uint64(32)  # an entry of an order is a hash, and below it a row
_ROW_MASK = np.uint64(2**32 - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: Fibonacci hashing


@dataclass(frozen=True)
class Runs:
    """Rising integers, mostly consecutive: row numbers, with gaps where rows were removed."""

    arrays: Arrays  # each run's first key; each run's first row, and then the count

    def __len__(self) -> int:
        return int(self.arrays["rows"][-1])

    def at(self, rows: np.ndarray) -> np.ndarray:
        firsts, starts = self.arrays["firsts"], self.arrays["rows"]
        if len(firsts) == 1:
            return np.asarray(rows + firsts[0])
        run = np.searchsorted(starts, rows, "right") - 1
        return np.asarray(rows - starts[run] + firsts[run])

    def counts_from(self, first: int) -> bool:
        return len(self.arrays["firsts"]) == 1 and int(self.arrays["firsts"][0]) == first

    def find(self, keys: np.ndarray) -> np.ndarray:
        firsts, starts = self.arrays["firsts"], self.arrays["rows"]
        if len(firsts) == 1:
            first, last = firsts[0], firsts[0] + (starts[1] - 1)
            return np.where((keys >= first) & (keys <= last), keys - first, -1)
        run = np.maximum(np.searchsorted(firsts, keys, "right") - 1, 0)
        rows = keys - firsts[run] + starts[run]
        return np.where((rows >= starts[run]) & (rows < starts[run + 1]), rows, -1)


@dataclass(frozen=True)
class Integers:
    arrays: Arrays

    def __len__(self) -> int:
        return len(self.arrays["values"])

    def at(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.arrays["values"][rows])

    def find(self, keys: np.ndarray) -> np.ndarray:
        return _find(self, keys, _integer_hashes(keys))

    @cached_property
    def order(self) -> np.ndarray:
        return _order(_integer_hashes(self.arrays["values"]))


@dataclass(frozen=True)
class Strings:
    arrays: Arrays  # UTF-8 text end to end, the offsets between keys, and each key's CRC-32

    def __len__(self) -> int:
        return len(self.arrays["hashes"])

    def at(self, rows: np.ndarray) -> np.ndarray:
        text, offsets = self._views
        keys = np.empty(rows.size, object)
        keys[:] = [
            str(text[offsets[row] : offsets[row + 1]], "utf-8", "replace")
            for row in rows.ravel().tolist()
        ]
        return keys.reshape(rows.shape)

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        """Which give one item far sooner than an array does."""
        offsets = self.arrays["offsets"]
        plain = np.require(offsets, offsets.dtype.name, ["ALIGNED"])
        return self.arrays["text"].data, plain.data

    def find(self, keys: np.ndarray) -> np.ndarray:
        return _find(self, keys, _hashes([key.encode(errors="replace") for key in keys.tolist()]))

    @cached_property
    def order(self) -> np.ndarray:
        return _order(self.arrays["hashes"])


KeyTable = Runs | Integers | Strings


def _hashes(encoded: list[bytes]) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, encoded), np.uint32, len(encoded))


def _integer_hashes(keys: np.ndarray) -> np.ndarray:
    return np.asarray((keys.astype(np.uint64) * _GOLDEN) >> _ROW_BITS)


def _order(hashes: np.ndarray) -> np.ndarray:
    entries = hashes.astype(np.uint64)
    entries <<= _ROW_BITS
    entries |= np.arange(len(entries), dtype=np.uint32)
    entries.sort()
    return entries


def _find(table: Integers | Strings, keys: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The row of each key, or -1. Every row with a key's hash is compared with it."""
    order, lowest = table.order, hashes.astype(np.uint64) << _ROW_BITS
    firsts = order.searchsorted(lowest)
    counts = order.searchsorted(lowest | _ROW_MASK, "right") - firsts
    found = np.full(len(keys), -1)
    if counts.any():
        asked = np.arange(len(keys)).repeat(counts)
        places = np.arange(len(asked)) + (firsts + counts - counts.cumsum())[asked]
        rows = (order[places] & _ROW_MASK).astype(np.int64)
        same = table.at(rows) == keys[asked]
        found[asked[same]] = rows[same]
    return found


def numbered(first: int, count: int) -> Runs:
    return Runs({"firsts": np.array([first], np.int64), "rows": np.array([0, count], np.int64)})


def key_table(keys: np.ndarray) -> KeyTable:
    if keys.dtype == object:
        try:
            encoded = [key.encode() for key in keys.tolist()]
        except UnicodeEncodeError as error:
            raise InputError(f"The key {error.object!r} is not valid Unicode text.") from None
        offsets = np.cumsum([0, *map(len, encoded)])
        narrow = offsets.astype(np.uint32 if offsets[-1] < 2**32 else np.int64)
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return Strings({"text": text, "offsets": narrow, "hashes": _hashes(encoded)})
    if len(keys) and (keys[1:] > keys[:-1]).all():
        starts = np.flatnonzero(np.append(True, np.diff(keys) != 1))
        if len(starts) == 1 or 2 * len(starts) < len(keys):
            return Runs({"firsts": keys[starts], "rows": np.append(starts, len(keys))})
    return Integers({"values": keys.copy()})


def open_key_table(arrays: Arrays) -> KeyTable:
    """Raises ValueError where the arrays disagree."""
    if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in arrays.values()):
        raise ValueError("keys that are not lists of integers")
    if "values" in arrays:
        return Integers(arrays)
    if "firsts" in arrays:
        rows = arrays["rows"]
        if len(rows) != len(arrays["firsts"]) + 1 or rows[0] or (np.diff(rows) <= 0).any():
            raise ValueError("runs of keys out of order")
        return Runs(arrays)
    if len(arrays["offsets"]) != len(arrays["hashes"]) + 1 or arrays["text"].dtype != np.uint8:
        raise ValueError("keys and their offsets disagree")
    return Strings(arrays)
