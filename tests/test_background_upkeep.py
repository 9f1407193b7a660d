"""With `upkeep="background"`, no call waits for the index to be written."""

import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from oracles import clustered, neighbours
from processes import CAN_FORK, KILLED_PROGRAM, forked, succeeded

import eigenpack as ep
from eigenpack._collection import background
from eigenpack._core.files import locked

ROWS = clustered(10_500, 16)


def until(is_true):
    deadline = time.monotonic() + 90
    while not (value := is_true()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_calls_return_while_upkeep_is_held_up_and_it_then_packs(tmp_path):
    with ep.Collection(tmp_path, upkeep="background") as docs:
        with locked(tmp_path / "index"):
            docs.add(ROWS)
            assert docs.quality.exact
            assert np.array_equal(
                docs.search(ROWS[:5]).keys, neighbours(ROWS, ROWS[:5], "cosine", 10)[0]
            )
            process = until(lambda: docs._keeper._background._process)
            if CAN_FORK:  # A child's close leaves the parent's upkeep alone.
                assert succeeded(forked(docs.close))
            assert process.poll() is None
        until(lambda: not docs.quality.exact)
        assert docs.quality.recall >= 0.95
        assert pickle.loads(pickle.dumps(docs))._keeper.mode == "background"


def test_closing_stops_it_and_the_next_opening_does_the_work(tmp_path):
    with locked(tmp_path / "index"), ep.Collection(tmp_path, upkeep="background") as docs:
        docs.add(ROWS[:2000])
        process = until(lambda: docs._keeper._background._process)
    assert (process.returncode, [*tmp_path.glob("*.epk")]) == (KILLED_PROGRAM, [])
    with ep.Collection(tmp_path) as docs:
        assert (len(docs), len([*tmp_path.glob("*.epk")])) == (2000, 1)


def test_its_process_ends_with_its_parent(tmp_path):
    ep.Collection(tmp_path).close()
    command = [
        sys.executable,
        "-m",
        "eigenpack._collection.upkeep_process",
        tmp_path / "collection.sqlite",
    ]
    with locked(tmp_path / "index"):
        assert subprocess.run(command, input=b"", timeout=60).returncode == 1


def test_a_failure_is_logged_once_and_loses_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(background.sys, "executable", os.devnull)
    with ep.Collection(tmp_path, upkeep="background") as docs:
        docs.add(ROWS[:2000])
        until(lambda: caplog.messages)
        docs.add(ROWS[2000])
        assert docs.search(ROWS[2000], 1).keys.tolist() == [2000]
    assert len(caplog.messages) == 1
    with pytest.raises(ep.InputError, match="upkeep is"):
        ep.Collection(tmp_path, upkeep=True)
