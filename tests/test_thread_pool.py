"""The native threads stay between calls, serve several callers, and survive a fork."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import clustered

import eigenpack as ep

START = """
import os, threading, time, warnings
import numpy as np
import eigenpack as ep

warnings.simplefilter("ignore")
rows = np.random.default_rng(0).standard_normal((3000, 24), np.float32)
index = ep.pack(rows, bytes_per_vector=12)
expected = index.search(rows[:64]).keys

def threads():
    return set(os.listdir("/proc/self/task"))
"""


def run(script):
    settings = {"EIGENPACK_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", START + textwrap.dedent(script)]
    subprocess.run(command, env=os.environ | settings, check=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="It lists threads in /proc.")
def test_threads_are_reused_and_end_when_idle():
    run("""
        seen = set()
        for _ in range(200):
            index.search(rows[:64])
            seen |= threads()
        assert 4 <= len(seen) < 20, seen
        while len(threads()) > 1:
            time.sleep(0.05)
        assert (index.search(rows[:64]).keys == expected).all()
        assert len(threads()) == 4
    """)


def test_a_child_that_is_forked_during_searches_can_search():
    run("""
        def search_forever():
            while True:
                index.search(rows[:8])

        threading.Thread(target=search_forever, daemon=True).start()
        for _ in range(40):
            if (child := os.fork()) == 0:
                os._exit(int((index.search(rows[:64]).keys != expected).any()))
            assert os.waitpid(child, 0)[1] == 0
        os._exit(0)
    """)


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_callers_on_several_threads_get_their_own_hits_and_errors(optimize):
    index, queries = ep.pack(clustered(2000, 24), optimize=optimize), clustered(240, 24, seed=1)
    expected = index.search(queries).keys

    def ask(first):
        batch = queries[first : first + 2 + first % 30].copy()
        np.testing.assert_array_equal(index.search(batch).keys, expected[first:][: len(batch)])
        batch[-1, 0] = np.nan
        with pytest.raises(ep.InputError, match=r"NaN|nan"):
            index.search(batch)

    with ThreadPoolExecutor(6) as callers:
        list(callers.map(ask, range(200)))
