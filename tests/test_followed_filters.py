"""A collection's recent filters follow its commits, and are not worked out again."""

from unittest import mock

import numpy as np
import pytest
from oracles import clustered, neighbours

import eigenpack as ep
from eigenpack._collection.view import CollectionView

ROWS, QUERY = clustered(4000, 8), clustered(1, 8, seed=1)[0]
FILTERS = [
    ({"n": 1}, lambda record: record.get("n") == 1),
    ({"$not": {"n": [1, 2]}}, lambda record: record.get("n") not in (1, 2)),
    (
        {"$or": [{"n": 0}, {"text": {"$contains": "needle"}}]},
        lambda record: record.get("n") == 0 or "needle" in record.get("text", ""),
    ),
]


def random_record(rng):
    texts = ["hay", "needle", "hay " * 500 + "needle"]
    record = {"n": int(rng.integers(4)), "text": texts[rng.integers(3)]}
    return {name: value for name, value in record.items() if rng.random() < 0.8}


def check(docs, records):
    for where, passes in FILTERS:
        keys = np.array([key for key, record in records.items() if passes(record)])
        expected = keys[neighbours(ROWS[keys], QUERY[None], "cosine", len(keys))[0][0]]
        assert docs.search(QUERY, len(ROWS), where=where).keys.tolist() == expected.tolist()
        assert docs.search(QUERY, 3, where=where).keys.tolist() == expected[:3].tolist()


@pytest.mark.parametrize("first", [30, 1500], ids=["without a file", "with a file"])
def test_random_changes_by_two_handles_and_rollbacks(first, tmp_path):
    rng = np.random.default_rng(first)
    records = {key: random_record(rng) for key in range(first)}
    with ep.Collection(tmp_path) as docs, ep.Collection(tmp_path) as other:
        docs.add(ROWS[:first], keys=list(records), metadata=list(records.values()))
        for step in range(40):
            writer, count = (docs, other)[step % 2], 300 if step % 13 == 12 else 3
            keys = rng.choice(list(records), min(count, len(records) // 4), replace=False).tolist()
            if (action := rng.integers(4)) == 0:
                new = {key: random_record(rng) for key in rng.choice(4000, count, False).tolist()}
                writer.add(ROWS[list(new)], keys=list(new), metadata=[*new.values()], replace=True)
                records |= new
            elif action == 1:
                changes = [random_record(rng) for _ in keys]
                writer.update(keys, metadata=changes)
                records |= {key: records[key] | new for key, new in zip(keys, changes, strict=True)}
            elif action == 2:
                writer.remove(keys)
                records = {key: record for key, record in records.items() if key not in keys}
            else:
                with pytest.raises(ZeroDivisionError), docs.transaction():  # noqa: PT012
                    docs.update(keys, metadata=[{"n": 1}] * len(keys))
                    check(docs, records | {key: records[key] | {"n": 1} for key in keys})
                    raise ZeroDivisionError
            check(docs, records)


def test_a_small_commit_tests_only_its_own_rows(tmp_path):
    with ep.Collection(tmp_path) as docs:
        docs.add(ROWS[:1500], metadata={"n": np.arange(1500) % 4})
        docs.search(QUERY, where={"n": 1})
        with mock.patch.object(CollectionView, "passing", side_effect=AssertionError):
            (added,) = docs.add(QUERY, metadata=[{"n": 1}])
            assert docs.search(QUERY, 1, where={"n": 1}).keys == [added]
            docs.remove(added)
            docs.update(0, metadata=[{"n": 1}])
            assert docs.search(ROWS[0], 1, where={"n": 1}).keys == [0]
