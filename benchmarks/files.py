"""Reading a gigabyte of text beside pyarrow, and the memory that packing it takes."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
from measure import fastest, print_table, watched

import eigenpack as ep

WIDTH, BLOCK = 384, 10_000
TIMES = (1, 2, 4)  # the file's size, for packing
KINDS = ("features.csv", "cells.csv", "lists.jsonl")


def write(path: Path, size: float) -> None:
    """Rows with a key, a year and a title, and values of eight digits."""
    rng, spread, row = np.random.default_rng(0), np.arange(1, WIDTH + 1) ** -0.8, 0
    with open(path, "w") as file:
        if path.suffix == ".csv":
            names = ["embedding"] if "cells" in path.name else [f"dim_{n}" for n in range(WIDTH)]
            file.write(",".join(["id", "year", "title", *names]) + "\n")
        while file.tell() < size:
            values = pa.array((rng.normal(size=(BLOCK, WIDTH)) * spread).ravel(), pa.float32())
            lists = pa.ListArray.from_arrays(np.arange(BLOCK + 1) * WIDTH, values.cast(pa.string()))
            for text in pc.binary_join(lists, ",").to_pylist():
                key, year, title = f"doc{row}", 1990 + row % 30, f"Report {row}, in brief"
                if path.suffix == ".jsonl":
                    start = json.dumps({"id": key, "year": year, "title": title})[:-1]
                    file.write(f'{start}, "embedding": [{text}]}}\n')
                else:
                    cells = f'"[{text}]"' if "cells" in path.name else text
                    file.write(f'{key},{year},"{title}",{cells}\n')
                row += 1


def by_pyarrow(path: Path, block_size: int) -> pa.Table:
    """To a table of numbers, on all cores. It is not made a matrix."""
    if path.suffix == ".jsonl":
        return pyarrow.json.read_json(path, pyarrow.json.ReadOptions(block_size=block_size))
    return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(block_size=block_size))


def with_cells_parsed(path: Path, block_size: int) -> pa.ChunkedArray:
    """pyarrow's reader leaves a vector in a cell as text."""
    cells = pc.ascii_trim(by_pyarrow(path, block_size)["embedding"], "[]")
    return pc.split_pattern(cells, ",").cast(pa.list_(pa.float64()))


def packing(path: Path) -> tuple[float, float]:
    _, peak, index = watched(lambda: ep.pack(path, bytes_per_vector=64))
    index.save(saved := path.with_suffix(".epk"))
    return peak / 1e6, saved.stat().st_size / 1e6


def rows(folder: Path, gigabytes: float) -> Iterator[tuple]:
    for kind in KINDS:
        write(path := folder / kind, gigabytes * 1e9)
        peer = with_cells_parsed if "cells" in kind else by_pyarrow
        ours, *theirs = fastest(
            lambda path=path: ep.read(path),
            *(lambda p=path, s=size, peer=peer: peer(p, s) for size in (2**20, 2**23)),
            rounds=3,
        )
        peaks = []
        for times in () if "cells" in kind else TIMES:
            if times > 1:
                write(path, times * gigabytes * 1e9)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peaks.append("{:.0f} ({:.0f})".format(*pool.apply(packing, [path])))
        path.unlink()
        yield kind, ours, min(theirs), ours / min(theirs), *(peaks or [""] * len(TIMES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    with tempfile.TemporaryDirectory() as name:
        print_table(
            "Reading text",
            [
                "File",
                "Read, s",
                "pyarrow, s",
                "Ratio",
                *(f"Packing {n}x, MB (index)" for n in TIMES),
            ],
            rows(Path(name), parser.parse_args().gigabytes),
        )
