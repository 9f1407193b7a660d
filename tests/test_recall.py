"""The stated recall is that of queries which are new to the collection, however awkward it is."""

import numpy as np
import pytest
from graphs import engine_of, pack_linked
from oracles import METRICS, clustered, scores, unit

import eigenpack as ep
from eigenpack._codec.space import fit_space
from eigenpack._planning.certify import RecallGoal
from eigenpack._planning.copies import find_copies, no_copies
from eigenpack._planning.families import find_families
from eigenpack._planning.truth import ground_truth

ROWS, WIDTH = 6000, 32
BASE, QUERIES = (unit(clustered(count, WIDTH, seed)) for seed, count in enumerate((ROWS, 2500)))
quiet = pytest.mark.filterwarnings("ignore::eigenpack._core.errors.Notice")


def repeated(times, rng):
    return BASE[rng.permutation(ROWS) // times]


def uneven(rng):
    odds = 1 / np.arange(1, 1501)
    return BASE[np.append(np.arange(1500), rng.choice(1500, ROWS - 1500, p=odds / odds.sum()))]


def half(vector, rng):
    return np.where(rng.random((ROWS, 1)) < 0.5, vector, BASE)


def noisy(rows, share, rng):
    return rows + share * unit(rng.standard_normal(rows.shape))


def overlapping(rng):
    """Each row is the sum of four neighbouring pieces, as a window of text is."""
    pieces = clustered(ROWS + 3, WIDTH, seed=7)
    return sum(pieces[start : start + ROWS] for start in range(4))


PLAIN = {
    "twice": lambda rng: repeated(2, rng),
    "five times": lambda rng: repeated(5, rng),
    "fifteen times": lambda rng: repeated(15, rng),
    "uneven": uneven,
    "scaled": lambda rng: repeated(5, rng) * rng.uniform(0.5, 2, (ROWS, 1)),
    "half one vector": lambda rng: half(BASE[0], rng),
    "half zeros": lambda rng: half(0, rng),
}
NEAR = {
    "rounded": lambda rng: noisy(repeated(5, rng), 1e-3, rng).round(3),
    "noisy": lambda rng: noisy(repeated(15, rng), 0.02, rng),
    "noisy and uneven": lambda rng: noisy(uneven(rng), 0.02, rng),
    "crowds": lambda rng: noisy(repeated(100, rng), 0.02, rng),
    "overlapping": overlapping,
}


def fresh_recall(index, rows, metric="cosine"):
    """With ties counted as right."""
    table = scores(rows, QUERIES, metric) * (-1 if metric == "euclidean" else 1)
    tenth = np.partition(table, -10)[:, -10, None]
    return (np.take_along_axis(table, index.search(QUERIES).keys, 1) >= tenth - 1e-6).mean()


@quiet
@pytest.mark.parametrize("kind", PLAIN | NEAR)
def test_the_stated_recall_holds_for_new_queries(kind):
    rows = (PLAIN | NEAR)[kind](np.random.default_rng(0)).astype(np.float32)
    index = ep.pack(rows)
    assert engine_of(index) == "packed"
    assert fresh_recall(index, rows) > max(0.95, index.quality.recall) - 0.015
    if kind in PLAIN:
        distinct = BASE[: round(ROWS * (1 - index.quality.copies))].astype(np.float32)
        assert index.quality.bytes_per_vector <= 2 * ep.pack(distinct).quality.bytes_per_vector


@quiet
@pytest.mark.parametrize(
    ("kind", "engine"),
    [
        ("fifteen times", "scan"),  # Copies that fill the short list do not rule this engine out.
        ("half one vector", "scan"),
        ("noisy and uneven", "scan"),
        ("crowds", "scan"),
    ],
)
def test_it_holds_for_speed_too(kind, engine, eight_bit_queries):
    rows = (PLAIN | NEAR)[kind](np.random.default_rng(0)).astype(np.float32)
    index = ep.pack(rows, optimize="speed")
    assert engine_of(index) == engine
    assert fresh_recall(index, rows) > max(0.95, index.quality.recall) - 0.015


@quiet
@pytest.mark.parametrize("kind", ["twice", "uneven", "overlapping"])
def test_it_holds_for_a_walk_too(kind, monkeypatch):
    """Only an index whose effort is tuned can walk, so fewer rows than usual are tuned here."""
    monkeypatch.setattr("eigenpack._planning.job._SMALL_FOR_SPEED", ROWS)
    monkeypatch.setattr("eigenpack._planning.query_pool._FEWEST_HELD_OUT", 100)
    rows = (PLAIN | NEAR)[kind](np.random.default_rng(0)).astype(np.float32)
    index = pack_linked(rows)
    assert engine_of(index) == "walk"
    assert fresh_recall(index, rows) > max(0.95, index.quality.recall) - 0.015


def test_fine_codes_under_dot_are_not_held_back_by_the_gains():
    """Rounding the gains errs by 0.1% along a row here."""
    rows = PLAIN["scaled"](np.random.default_rng(0)).astype(np.float32)
    index = ep.pack(rows[:5000], metric="dot", bytes_per_vector=48)
    assert engine_of(index) == "packed"
    index.add(rows[5000:])
    along = (np.asarray(index.decode()) * rows).sum(axis=1) / (rows * rows).sum(axis=1) - 1
    assert max(along[:5000].std(), along[5000:].std()) < 3e-4


def test_a_failed_check_raises_the_goal_by_its_shortfall_and_never_past_one():
    goal, recalls = (
        RecallGoal(0.9, 10, 1000),
        np.random.default_rng(0).binomial(10, 0.92, 1000) / 10,
    )
    assert goal.surplus(recalls) - goal.stricter(0.008).surplus(recalls) == pytest.approx(0.01)
    assert goal.stricter(0.5).stricter(0.5).stricter(0.5).surplus(np.ones(1000)) > 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["fifteen times", "noisy", "scaled"])
def test_it_holds_under_a_byte_budget_and_when_measured_again(kind, metric):
    rows = (PLAIN | NEAR)[kind](np.random.default_rng(1))
    index = ep.pack(rows, metric=metric, bytes_per_vector=12)
    assert engine_of(index) == "packed"
    fresh = fresh_recall(index, rows, metric)
    assert fresh < 0.9
    assert index.quality.recall == pytest.approx(fresh, abs=0.05)
    assert index.measure(rows).recall == pytest.approx(fresh, abs=0.05)


def test_quality_gives_the_shares_of_copies():
    rng = np.random.default_rng(0)
    exact, near, plain = (
        ep.pack(rows, bytes_per_vector=12).quality
        for rows in (repeated(5, rng), noisy(repeated(5, rng), 0.01, rng), BASE)
    )
    assert (exact.copies, near.copies, plain.copies) == (pytest.approx(0.8), 0, 0)
    assert near.near_copies > 0.99
    assert max(exact.near_copies, plain.near_copies) < 0.1
    assert "80.0% of the rows repeat an earlier one" in str(exact)
    assert ep.pack(repeated(5, rng), exact=True).quality.copies == pytest.approx(0.8)


def test_rows_that_cannot_stand_in_get_a_notice():
    with pytest.warns(ep.Notice, match="cannot stand in"):
        index = ep.pack(NEAR["crowds"](np.random.default_rng(0)), bytes_per_vector=12)
    assert "cannot stand in" in str(index.quality)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("shift", "dtype"), [(0, "f4"), (0, "f2"), (1e5, "f8")])
def test_copies_are_those_that_numpy_finds(metric, shift, dtype):
    rng = np.random.default_rng(0)
    rows = (BASE[rng.integers(300, size=1000)] + shift).astype(dtype)
    rows[::7, 3] += 0.01
    _, first, back = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    found = find_copies(fit_space(rows, np.arange(1000), metric), rows)
    np.testing.assert_array_equal(found.first_of, first[back])


def test_a_multiple_is_a_copy_only_under_cosine():
    rows = np.array([[1, 2], [3, 6], [-1, -2], [0, 0], [1, 2], [0, 0]], np.float32)
    for metric, expected in (("cosine", [0, 0, 2, 3, 0, 3]), ("dot", [0, 1, 2, 3, 0, 3])):
        found = find_copies(fit_space(rows, np.arange(6), metric), rows)
        assert found.first_of.tolist() == expected


def test_recall_counts_copies_and_ties_by_hand():
    rows = np.array([[1.0], [1], [2], [-2], [3], [9]])
    space = fit_space(rows, np.arange(6), "euclidean")
    truth = ground_truth(space, rows, find_copies(space, rows), np.zeros((1, 1)), 3)
    for hits, expected in (([0, 1, 2], 1), ([0, 1, 3], 1), ([1, 3, 4], 2 / 3), ([4, 5, 2], 1 / 3)):
        assert truth.recalls(lambda *_, hits=hits: np.array([hits])) == pytest.approx([expected])


@pytest.mark.parametrize("width", [1, 2, 4, 32])
def test_evenly_spread_rows_have_hardly_any_family(width):
    rows = np.random.default_rng(0).standard_normal((20_000, width))
    space = fit_space(rows, np.arange(1000), "euclidean")
    families = find_families(space, rows, no_copies(len(rows)), np.arange(1000), 10)
    assert families.kin.sum(axis=1).mean() < 0.1
    assert families.crowded.mean() < 0.02
