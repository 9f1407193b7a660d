"""Saved files: whole or refused, and never half written."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import xxhash
from graphs import link
from oracles import clustered

import eigenpack as ep
from eigenpack._core import container

ROWS = clustered(400, 60)
LABELLED = ep.Vectors(
    ROWS, keys=[f"k{i}" for i in range(400)], metadata={"n": range(400)}, model="m"
)


FOR_SPEED = {"optimize": "speed", "recall": 0.9}
KINDS = {
    "exact": lambda: ep.pack(LABELLED, exact=True),
    "packed": lambda: ep.pack(LABELLED, bytes_per_vector=14),
    "fast": lambda: ep.pack(LABELLED, **FOR_SPEED),
    "linked": lambda: link(ep.pack(LABELLED, **FOR_SPEED), beam=20),
}


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    KINDS[request.param]().save(path := tmp_path / "a.epk")
    return path


def test_a_saved_index_is_the_same_index(tmp_path):
    index = ep.pack(LABELLED, bytes_per_vector=14)
    index.save(tmp_path / "a.epk")
    again = ep.load(tmp_path / "a.epk")
    assert (again.quality, again.model) == (index.quality, "m")
    assert again.search(ROWS[:9]).to_dict() == index.search(ROWS[:9]).to_dict()


def test_the_file_is_safetensors(saved):
    theirs, ours = safetensors.numpy.load_file(saved), container.open_file(saved).arrays
    assert theirs.keys() == ours.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(theirs[name], array)


def test_any_cut_or_flipped_bit_is_refused(saved):
    data, rng = saved.read_bytes(), np.random.default_rng(0)
    for place in [*range(0, 130), *rng.integers(len(data), size=100).tolist(), len(data) - 1]:
        flipped = bytes([data[place] ^ 1 << place % 8])
        for damaged in (data[:place], data[:place] + flipped + data[place + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(ep.FormatError):
                ep.load(saved)


def test_foreign_newer_and_missing_files(tmp_path):
    safetensors.numpy.save_file({"x": ROWS}, tmp_path / "foreign")
    np.save(tmp_path / "rows.npy", ROWS)
    for name, cause in (("foreign", "another kind"), ("rows.npy", "first with pack")):
        with pytest.raises(ep.FormatError, match=cause):
            ep.load(tmp_path / name)
    container.save_file(tmp_path / "new.epk", "index", {}, {"x": ROWS}, version=99)
    with pytest.raises(ep.FormatError, match=r"version 99.*Upgrade"):
        ep.load(tmp_path / "new.epk")
    with pytest.raises(FileNotFoundError):
        ep.load(tmp_path / "absent.epk")


@pytest.mark.filterwarnings("ignore")
def test_mutation_under_a_valid_checksum_is_refused_or_harmless(saved):
    whole, rng, refused = container.open_file(saved), np.random.default_rng(0), 0
    for trial in range(250):
        arrays = {name: array.copy() for name, array in whole.arrays.items()}
        name = rng.choice([name for name in sorted(arrays) if arrays[name].size])
        if trial % 4 == 0:
            arrays[name] = arrays[name][: rng.integers(len(arrays[name]))]
        elif trial % 9 == 0:
            arrays[name] = arrays[name].astype(rng.choice(["u1", "i8", "f4"]))
        else:
            raw = arrays[name].reshape(-1).view(np.uint8)
            raw[rng.integers(len(raw), size=8)] = rng.choice([0, 127, 255, rng.integers(256)], 8)
        container.save_file(path := saved.with_name("mutant.epk"), "index", whole.info, arrays)
        try:
            index = ep.load(path)
            assert index.search(ROWS[:8]).keys.shape == (8, 10)
            assert len(index.search(ROWS[0]).to_arrow()) == 10
            index.decode()
            index.add(ROWS[:2], keys=["new", "newer"])
            if "rows.links" in arrays and trial % 5 == 0:
                pickle.dumps(index)  # which merges the links
        except (ep.FormatError, ep.InputError):
            refused += 1
    assert 40 < refused < 250


def test_a_header_that_claims_too_much_is_refused(saved):
    data = saved.read_bytes()
    header = json.loads(data[8:4096])
    header["mean"]["shape"] = [2**40]
    text = json.dumps(header, separators=(",", ":")).encode().ljust(4088) + data[4096:]
    saved.write_bytes(
        data[:8] + text[:29] + xxhash.xxh3_64_hexdigest(text[45:]).encode() + text[45:]
    )
    with pytest.raises(ep.FormatError, match="shape and size disagree"):
        ep.load(saved)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("os.fsync = lambda file: os.kill(os.getpid(), 9)", 9 if sys.platform == "win32" else -9),
        ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))", 1),
    ],
    ids=["killed", "full_disk"],
)
def test_a_failed_save_leaves_the_old_file(saved, fault, code):
    before = saved.read_bytes()
    script = f"import os, sys; from eigenpack._cli import main; {fault}; main(sys.argv[1:])"
    ran = subprocess.run(
        [sys.executable, "-B", "-c", script, "remove", saved, "k1"], capture_output=True
    )
    assert (ran.returncode, saved.read_bytes()) == (code, before)
    assert b"Traceback" not in ran.stderr
    with ep.edit(saved) as index:
        index.remove("k2")
    assert len(ep.load(saved)) == 399


@pytest.mark.parametrize("name", ["a.bin", "a.npy", "a.txt", "a.safetensors", "a"])
def test_a_saved_file_is_known_by_its_content(tmp_path, name):
    index = ep.pack(LABELLED, metric="dot", exact=True)
    index.save(path := tmp_path / name)
    assert ep.compare(path, LABELLED).family == "identity"
    assert ep.pack(path, exact=True).keys.tolist() == LABELLED.keys.tolist()
    assert ep.evaluate(path) == ep.evaluate(index)
    for source, format in ((path, None), (path, "csv"), (tmp_path / "a*", None)):
        with pytest.raises(ep.InputError, match="is a saved index or model"):
            ep.read(source, format=format)


def test_importing_the_package_imports_no_library():
    script = "import sys, eigenpack; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
