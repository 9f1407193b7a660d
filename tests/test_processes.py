"""An index and its hits on the way to other processes: pickled, or inherited by a fork."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from oracles import clustered

import eigenpack as ep
from eigenpack._core.container import is_saved
from eigenpack._core.files import destination

ROWS = clustered(2000, 16)
LABELS = {"keys": [f"k{n}" for n in range(2000)], "metadata": {"n": range(2000)}}


@pytest.mark.parametrize("size", [{"exact": True}, {"bytes_per_vector": 12}])
@pytest.mark.parametrize("history", ["packed", "loaded", "edited", "emptied"])
@pytest.mark.parametrize("protocol", [4, 5])
def test_a_pickled_index_answers_the_same(size, history, protocol, tmp_path):
    index = ep.pack(ep.Vectors(ROWS, model="m", **LABELS), **size)
    if history != "packed":
        index.save(tmp_path / "a.epk")
        index = ep.load(tmp_path / "a.epk")
    if history == "edited":
        index.remove(["k1", "k2"])
        index.add(ROWS[1], keys="new", metadata={"lang": "en"})
    if history == "emptied":
        index.remove(index.keys)
    other = pickle.loads(pickle.dumps(index, protocol))
    asked = {"k": 5, "effort": np.inf}
    assert other.search(ROWS[:9], **asked).to_dict() == index.search(ROWS[:9], **asked).to_dict()
    assert (other.model, other.quality.recall) == ("m", index.quality.recall)
    other.add(ROWS[3], keys="later")
    assert ("later" in other, "later" in index) == (True, False)


def test_a_copy_still_refuses_to_undo_anothers_change(tmp_path):
    ep.pack(np.eye(3), exact=True).save(path := tmp_path / "a.epk")
    other = copy.deepcopy(ep.load(path))
    with ep.edit(path) as index:
        index.remove(0)
    with pytest.raises(ep.InputError, match="changed since"):
        other.save(path)


@pytest.mark.parametrize("labels", [{}, LABELS])
@pytest.mark.parametrize("queries", [ROWS[0], ROWS[:3], ROWS[:0]])
def test_pickled_hits_are_small_and_whole(labels, queries):
    hits = ep.pack(ROWS, exact=True, **labels).search(queries)
    assert len(data := pickle.dumps(hits)) < 3000
    assert pickle.loads(data).to_dict() == hits.to_dict()
    assert str(pickle.loads(data)) == str(hits)


def test_hits_do_not_keep_the_rows_alive():
    index = ep.pack(ROWS, exact=True, **LABELS)
    hits, rows = index.search(ROWS[7], k=1), weakref.ref(index.state.contents.segments[0].rows)
    del index
    gc.collect()
    assert rows() is None
    assert hits.to_dict()["metadata"] == [{"n": 7}]


FORKS = """
import fcntl, os, sys
import eigenpack as ep

def is_free(stream):
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

path, marker = sys.argv[1:]
wait, go = os.pipe()
with ep.edit(path):
    waiter = open(marker)
    if not (leaver := os.fork()):
        sys.exit()  # through the end of the block
    assert os.waitpid(leaver, 0)[1] == 0
    assert os.path.exists(marker) and not is_free(waiter)
    if not (stayer := os.fork()):
        os.close(go)
        os.read(wait, 1)
        os._exit(0)
assert is_free(waiter)
os.close(go)
os.waitpid(stayer, 0)
"""


def test_a_forked_process_neither_keeps_nor_frees_the_lock(tmp_path):
    ep.pack(np.eye(3), exact=True).save(path := tmp_path / "a.epk")
    command = [sys.executable, "-c", FORKS, path, tmp_path / ".a.epk.lock"]
    subprocess.run(command, check=True, timeout=60)


REPLACING = """
import sys
from pathlib import Path
from eigenpack._core.files import replacing
data = Path(sys.argv[1]).read_bytes()
for _ in range(300):
    with replacing(sys.argv[1]) as stream:
        stream.write(data)
"""


def test_a_file_is_found_under_its_name_while_another_process_replaces_it(tmp_path):
    ep.pack(np.eye(3), exact=True).save(path := tmp_path.resolve() / "a.epk")
    seen = set()
    with subprocess.Popen([sys.executable, "-c", REPLACING, path]) as writer:
        while writer.poll() is None:
            seen.add((destination(path), is_saved(path), len(ep.load(path))))
    assert (writer.returncode, seen) == (0, {(path, True, 3)})
