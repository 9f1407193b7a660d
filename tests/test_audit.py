"""`audit` and `drift`, on rows with planted faults and planted changes."""

import gzip
import struct

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

import eigenpack as ep
from eigenpack._io.label_files import read_labels
from eigenpack._understanding.predictions import KernelRidge

ROWS, KINDS = blobs(1500)
NAMES = np.array([*"abcdef"])


def keys(found):
    return [row["key"] for row in found]


@pytest.mark.parametrize(("count", "width", "apart"), [(60, 300, 20), (1500, 24, 7), (1500, 24, 2)])
def test_clean_rows_get_a_short_list_or_none(count, width, apart):
    rows, classes = blobs(count, 3, width, apart)
    found = ep.audit(rows, classes, blobs(count, 3, width, apart, seed=1)[0])
    assert len(found.outliers) + len(found.doubtful) <= 0.01 * count
    assert found.duplicates == found.leaks == []


@pytest.mark.parametrize("count", [300, 12_000])
def test_wrong_labels_are_found_with_the_right_ones(count):
    rows, classes = blobs(count)
    given, wrong = NAMES[classes].astype(object), np.arange(0, count, 20)
    given[wrong], given[1::20] = NAMES[(classes[wrong] + 1 + wrong % 3) % 6], None
    found = ep.audit(rows, given)
    assert set(keys(found.doubtful)) <= set(wrong)
    assert len(found.doubtful) > 0.95 * len(wrong)
    assert all(row["likelier"] == NAMES[classes[row["key"]]] for row in found.doubtful)
    assert all(row["label"] == given[row["key"]] for row in found.doubtful)
    assert (np.diff([row["chance"] for row in found.doubtful]) <= 0).all()
    assert np.isnan(found.doubts[1::20]).all()
    assert 0.5 / 19 < found.wrong_share < 1.2 / 19


def test_wrong_digits_are_ranked_first():
    rows, classes = load_digits(return_X_y=True)
    is_wrong = np.random.default_rng(0).random(len(rows)) < 0.05
    found = ep.audit(rows, np.where(is_wrong, (classes + 3) % 10, classes))
    assert average_precision_score(is_wrong, found.doubts) > 0.97


@pytest.mark.parametrize("count", [24, 70])
def test_one_wrong_label_among_few_wide_rows_is_found(count):
    rows, classes = blobs(count, 3, 384, 25)
    rows = np.repeat(rows[:, :12], 32, axis=1)  # Few directions let a kernel fit every point.
    for row in range(0, count, 9):
        found = ep.audit(rows, np.where(np.arange(count) == row, (classes + 1) % 3, classes))
        assert keys(found.doubtful) == [row]
        assert found.agreement == (count - 1) / count


@pytest.mark.parametrize("wrong", [2, 20])
def test_one_habit_is_found_beside_classes_that_overlap(wrong):
    rows, classes = blobs(1200, 6, apart=2)
    rows[classes == 0, 0] += 9
    flipped = np.flatnonzero(classes == 0)[:wrong]
    classes[flipped] = 4
    listed = keys(ep.audit(rows, classes).doubtful)
    assert len(set(flipped) & set(listed)) >= 0.75 * wrong
    assert len(listed) < wrong + 30


def test_labels_that_the_vectors_cannot_predict_are_not_doubted():
    found = ep.audit(ROWS, np.random.default_rng(5).integers(3, size=1500))
    assert found.doubtful == []
    assert "can say little" in str(found)


def test_a_prediction_is_that_of_a_fit_without_its_point():
    codes, shares = ROWS[:40].astype(np.float32), sparse.csr_array(np.eye(6)[KINDS[:40]])
    ridge, every = KernelRidge(codes, shares), np.arange(40)
    features, targets = ridge._features(every).astype(float), ridge._targets(every)
    for point in (0, 17):
        x, y = np.delete(features, point, 0), np.delete(targets, point, 0)
        weights = np.linalg.solve(x.T @ x + ridge._penalty * np.eye(x.shape[1]), x.T @ y)
        expected = features[point] @ weights + ridge._prior
        np.testing.assert_allclose(ridge.predicted(every)[point], expected, atol=5e-3)


def test_outliers_are_found_by_distance_and_by_residual():
    rng = np.random.default_rng(0)
    rows = np.hstack([10 * rng.normal(size=(1000, 8)), 0.05 * rng.normal(size=(1000, 24))])
    rows[5, :8] = 40  # far off, within the subspace
    rows[9, 20] = 3  # near its neighbours, but outside the subspace
    first, second = sorted(ep.audit(rows).outliers[:2], key=lambda row: row["key"])
    assert (first["key"], second["key"]) == (5, 9)
    assert first["distance"] > 3 > first["residual"]
    assert second["residual"] > 3 > second["distance"]


def test_copies_do_not_hide_an_outlier():
    found = ep.audit(np.vstack([ROWS, np.full((40, 24), 9.0)]))
    assert keys(found.outliers)[:40] == list(range(1500, 1540))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_duplicates_and_leaks_name_their_matches(metric):
    near = ROWS[[3, 4]] + [[0.01], [0.03]]
    train = ep.Vectors(np.vstack([ROWS, ROWS[[8]], near]), keys=[f"r{n}" for n in range(1503)])
    test = ep.Vectors(np.vstack([blobs(200, seed=1)[0], ROWS[20] + 0.01, ROWS[30]]))
    found = ep.audit(train, against=test, metric=metric)
    pairs = [(row["key"], row["of"]) for row in found.duplicates]
    assert pairs == [("r1500", "r8"), ("r1501", "r3"), ("r1502", "r4")]
    assert [(row["key"], row["of"]) for row in found.leaks] == [("r30", 201), ("r20", 200)]
    a, b = ROWS[3], near[0]
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    expected = np.linalg.norm(a - b) if metric == "euclidean" else 1 - cosine
    assert [row["distance"] for row in found.duplicates[:2]] == [0, pytest.approx(expected, 1e-3)]
    exact = ep.audit(train, against=test, metric=metric, threshold=int(metric == "cosine"))
    assert (keys(exact.duplicates), keys(exact.leaks)) == (["r1500"], ["r30"])


def test_the_labels_may_be_a_column_or_a_file(cli, tmp_path):
    given = np.where(np.arange(1500) == 77, (KINDS + 1) % 6, KINDS)
    pd.DataFrame(ROWS).add_prefix("x").assign(Label=given).to_csv("a.csv", index=False)
    np.save("a.npy", ROWS), np.save("labels.npy", given)
    header = struct.pack(">HBBI", 0, 8, 1, 1500)
    (tmp_path / "labels-idx1-ubyte.gz").write_bytes(gzip.compress(header + bytes(given.tolist())))
    (tmp_path / "labels.txt").write_bytes("\r\n".join(NAMES[given]).encode("utf-8-sig"))
    for source, labels in (
        ("a.csv", "label"),
        ("a.npy", "labels.npy"),
        ("a.npy", "labels.txt"),
        ("a.npy", "labels-idx1-ubyte.gz"),
    ):
        found = cli("audit", source, "--labels", labels, "--against", source, "--json").json()
        assert (keys(found["doubtful"]), len(found["leaks"])) == ([77], 1500)
    table = pd.DataFrame({"key": range(1500), "class": NAMES[given]})
    table["class"].to_csv("headed.csv", index=False, quoting=1)
    table[::-1].to_csv("keyed.csv", index=False, sep=";")
    frame = pd.read_csv("a.csv")
    for rows, labels in ((ROWS, "headed.csv"), (ROWS, "keyed.csv"), (frame[::-1], frame["Label"])):
        found = ep.audit(rows, labels)
        assert (keys(found.doubtful), found.agreement < 1) == ([77], True)
    untidy = np.where(np.arange(1500) % 50 == 0, "NA", np.char.add(NAMES[given], [" ", ""] * 750))
    with pytest.warns(ep.Notice, match="'NA' are taken as missing"):
        assert keys(ep.audit(ROWS, untidy).doubtful) == [77]
    nested = ep.Vectors(ROWS, metadata=[{"metadata": {"lang": name}} for name in NAMES[given]])
    assert keys(ep.audit(nested, "metadata.lang").doubtful) == [77]
    assert ep.evaluate(nested, labels="metadata.lang").probe_accuracy > 0.99


@pytest.mark.parametrize("count", [1, 2, 4, 9, 12, 25])
def test_few_rows_and_equal_rows_get_an_answer(count):
    assert len(ep.audit(np.ones((count, 3))).duplicates) == count - 1
    found = ep.audit(ROWS[:count], np.arange(count) % 2 if count > 2 else None, ROWS[:1])
    assert (found.doubtful, keys(found.leaks)) == ([], [0])
    assert ("cannot be told" in str(found)) == (count < 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ep.audit(ROWS, np.zeros(1500)), "take 1 value"),
        (lambda: ep.audit(ROWS, [None] * 1500), "take 0 value"),
        (lambda: ep.audit(ROWS, {"0": 1}), "keys such as '0'; the vectors have 0"),
        (lambda: ep.audit(ROWS, KINDS[:9]), "one for each"),
        (lambda: ep.audit(np.ones((8, 2)), [0, 1] * 4), "all equal"),
        (lambda: ep.audit(ROWS, against=ROWS[:, :3]), "3 wide; expected 24"),
        (lambda: ep.audit(ROWS, threshold=2, metric="cosine"), "threshold is 2"),
        (lambda: ep.drift(ROWS, ROWS[:4]), "4 new row"),
        (lambda: ep.drift(ep.Vectors(ROWS, model="a"), ep.Vectors(ROWS, model="b")), "model b"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ep.InputError, match=message):
        call()


@pytest.mark.parametrize("copies", ["none", "spread", "on one side", "near, on one side"])
def test_random_parts_of_one_set_have_even_p_values(copies):
    rng, found = np.random.default_rng(0), []
    for _ in range(30):
        some = rng.permutation(1500)[:200]
        times = np.where((KINDS[some] < 2) & (copies != "none"), rng.integers(1, 7, 200), 1)
        rows = np.repeat(ROWS[some], times, axis=0)
        rows += rng.normal(0, 0.01 * ("near" in copies), rows.shape)
        rows = rng.permutation(rows) if copies == "spread" else rows
        found.append(ep.drift(*np.split(rows, [times[:140].sum()])))
    assert sum(each.drifted for each in found) <= 2
    assert 0.3 < np.mean([each.p_value for each in found]) < 0.7


def test_a_class_that_has_halved_is_found_and_named():
    rows, classes = blobs(6000)
    kept = (classes != 2) | (np.arange(6000) < 3000) | (np.arange(6000) % 2 == 0)
    labelled = ep.Vectors(rows, metadata={"label": NAMES[classes]})
    found = ep.drift(labelled.take(range(3000)), labelled.take(np.flatnonzero(kept)[3000:]))
    assert found.drifted
    assert found.p_value == 0.001
    assert 0.04 < found.size < 0.1  # The true figure is 1/6 - 1/11.
    assert found.topics[0].words == ["c"]
    assert found.topics[0].change < 0
    assert (classes[found.topics[0].examples] == 2).all()


def test_a_shift_is_drift_unless_it_is_tiny():
    old, new = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    tiny, large = ep.drift(old, new + 0.04), ep.drift(old[:2000], new[:2000] + np.array([1, 0]))
    assert (tiny.p_value <= 0.01, tiny.drifted) == (True, False)
    assert "too little to call it drift" in str(tiny)
    assert large.drifted
    assert large.size == pytest.approx(0.383, abs=0.06)  # the distance between two such normals


def test_copies_neither_hide_drift_nor_are_missed():
    old, new = ROWS[:700], ROWS[700:]
    assert ep.drift(np.repeat(old, 3, axis=0), new[KINDS[700:] > 1]).drifted
    assert ep.drift(old, np.vstack([new, np.repeat(new[:1], 300, axis=0)])).drifted
    assert not ep.drift(old, old).drifted
    assert not ep.drift(np.ones((20, 2)), np.ones((30, 2))).drifted
    assert ep.drift(np.ones((20, 2)), np.zeros((30, 2))).size > 0.9


@pytest.mark.parametrize(
    "text",
    [
        "label,key\ncat,a\ndog,b\ncat,c",
        "key,remark,Label\na,seen,cat\nb,seen,dog\nc,,cat",
        "key,label,\na,cat,\nb,dog,\nc,cat,",
        "# An export\nkey, label\na, cat\nb, dog\nc, cat",
        "a;cat\rb;dog\rc;cat\r",
    ],
)
def test_a_table_of_labels_is_read_as_people_save_it(text, tmp_path):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    assert [read_labels(path)[key] for key in "abc"] == ["cat", "dog", "cat"]


def test_labels_with_commas_stay_whole_and_an_unnamed_column_is_not_guessed(tmp_path):
    (path := tmp_path / "labels.csv").write_text("cat, wild\ndog, tame\ncat, wild")
    assert read_labels(path) == ["cat, wild", "dog, tame", "cat, wild"]
    path.write_text("a,cat,red\nb,dog,red\nc,cat,tan")
    with pytest.raises(ep.InputError, match="has 3 columns"):
        read_labels(path)
