"""Files that faiss and the HDF5 library get wrong by themselves."""

import subprocess
import sys

import faiss
import h5py
import numpy as np
import pytest

import eigenpack as ep

ROWS = np.float32(np.random.default_rng(0).normal(size=(300, 16)) * np.linspace(0.5, 3, 16) + 2)


def saved(recipe, folder, rows=ROWS):
    index = faiss.index_factory(rows.shape[1], recipe)
    index.train(rows)
    index.add(rows)
    faiss.write_index(index, path := str(folder / "a.faiss"))
    return index, path


@pytest.mark.parametrize("recipe", ["PCAW16,Flat", "PCAWR16,RR24,IVF2,Flat"])
def test_a_faiss_whitening_is_undone(recipe, tmp_path):
    found = ep.read(saved(recipe, tmp_path)[1])
    np.testing.assert_allclose(found.matrix, ROWS, atol=1e-4)
    assert not found.origin.lossy


def test_a_reducing_whitening_gives_what_faiss_rebuilds_without_it(tmp_path):
    expected = saved("PCA8,Flat", tmp_path)[0].reconstruct_n()
    with pytest.warns(ep.Notice, match="only 8 of its vectors' 16 dimensions"):
        found = ep.read(saved("PCAW8,Flat", tmp_path)[1])
    np.testing.assert_allclose(found.matrix, expected, atol=1e-4)
    assert found.origin.lossy


def test_a_normalising_faiss_index_gives_directions_and_says_so(tmp_path):
    with pytest.warns(ep.Notice, match="unit length"):
        found = ep.read(saved("RR16,L2norm,PCAW16,Flat", tmp_path)[1])
    np.testing.assert_allclose(
        found.matrix, ROWS / np.linalg.norm(ROWS, axis=1)[:, None], atol=1e-5
    )
    assert found.origin.lossy


@pytest.mark.parametrize("recipe", ["PCA16,L2norm,Flat", "LSHrt", "IVF4,RaBitQfs"])
def test_a_faiss_index_that_cannot_be_undone_is_refused(recipe, tmp_path):
    with pytest.raises(ep.InputError, match="cannot give its vectors back"):
        ep.read(saved(recipe, tmp_path)[1])


@pytest.mark.parametrize("holder", ["attribute", "keys"])
def test_a_damaged_global_heap_is_an_error_in_bounded_time(holder, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["train"] = ROWS[:2]
        if holder == "attribute":
            file.attrs["distance"] = "angular"
        else:
            file["ids"] = ["a", "b"]
    data = bytearray(path.read_bytes())
    first_object = data.index(b"GCOL") + 16
    data[first_object : first_object + 16] = bytes(16)
    path.write_bytes(data)
    # A reader that loops must fail this test, and not hang it.
    program = "import sys, eigenpack; from eigenpack._core import system; "
    program += "system.end_process_after(10); "
    program += "eigenpack.read(sys.argv[1])"
    ended = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert "InputError" in ended.stderr
    assert "a.h5 is damaged" in ended.stderr
