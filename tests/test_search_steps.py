"""The parts that new features build on: retrievers, rankings, derived indexes and migrations."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
from oracles import clustered

import eigenpack as ep
from eigenpack._collection import settings
from eigenpack._collection.derived import up_to_date
from eigenpack._search import pipeline
from eigenpack._search.describe import records_at
from eigenpack._search.ranking import Ranking
from eigenpack._search.select import selected_rows

ROWS = clustered(60, 8)
RECORDS = [{"votes": n * 7 % 60, "topic": n % 4} if n % 3 else {"topic": n % 4} for n in range(60)]


@dataclass(frozen=True)
class Votes:
    """A derived index of one field. It notes how many records it was given."""

    of_row: dict = field(default_factory=dict)
    read: int = 0

    def following(self, outdated, blocks):
        gone, records = set(outdated.tolist()), [pair for block in blocks for pair in block]
        old = {row: votes for row, votes in self.of_row.items() if row not in gone}
        new = {row: each["votes"] for row, each in records if each.get("votes") is not None}
        return Votes(old | new, len(records))


class MostVoted:
    """A retriever that ranks only the rows that have votes, whatever the query."""

    def __init__(self, view, request):
        rows = view.keys.live_rows()
        self.votes = (
            Votes().following(rows, [zip(rows, records_at(view, rows), strict=True)]).of_row
        )
        self.selected, self.numbers = selected_rows(view, request.selection), request.queries[:, 0]

    def best(self, queries, depth, rows):
        among = [row for row in (self.selected if rows is None else rows) if row in self.votes]
        best = sorted(among, key=self.votes.get, reverse=True)[:depth]
        found = np.array(best, int), np.array([self.votes[row] for row in best], float)
        return Ranking.of_lists([found] * len(self.numbers[queries]), ascending=False)


@pytest.fixture(params=["index", "collection", "shards"])
def store(request, tmp_path):
    vectors = ep.Vectors(ROWS, metadata=RECORDS)
    if request.param == "collection":
        (docs := ep.Collection(tmp_path, metric="euclidean")).add(ROWS, metadata=RECORDS)
        return docs
    if request.param == "shards":
        return ep.pack_shards(vectors, tmp_path, shards=3, metric="euclidean", exact=True)
    return ep.pack(vectors, metric="euclidean", exact=True)


def test_a_new_retriever_gets_filters_and_groups_in_every_store(store, monkeypatch):
    monkeypatch.setattr(pipeline, "_by_vector", MostVoted)
    voted = sorted((n for n in range(60) if n % 3), key=lambda n: -RECORDS[n]["votes"])
    assert store.search(ROWS[0], 99, rerank=False, allow=range(60)).keys.tolist() == voted
    assert (
        store.search(ROWS[0], 3, where={"topic": 1}).keys.tolist()
        == [n for n in voted if n % 4 == 1][:3]
    )
    best_of_topics = sorted({n % 4: n for n in voted[::-1]}.values(), key=voted.index)
    assert store.search(ROWS[:2], 9, group_by="topic").keys.tolist() == [best_of_topics] * 2
    assert store.neighbors(voted[0], 2).keys.tolist() == voted[1:3]


def test_a_derived_index_follows_a_collection(tmp_path):
    def check(read):
        with docs.__eigenpack_view__() as view:
            votes = up_to_date(view.connection, view.head, view.replica.derived, "votes", Votes())
            keys = view.keys.keys_at(np.array([*votes.of_row])).tolist()
        held = zip(docs.keys.tolist(), docs.records(), strict=True)
        expected = {key: record["votes"] for key, record in held if "votes" in record}
        assert dict(zip(keys, votes.of_row.values(), strict=True)) == expected
        assert votes.read == read

    with ep.Collection(tmp_path) as docs, ep.Collection(tmp_path) as other:
        docs.add(ROWS, metadata=RECORDS)
        check(60)
        other.update([0, 1], metadata={"votes": 99})
        other.remove(2)
        other.add(ROWS[0], metadata={"votes": 5})
        check(3)
        with pytest.raises(KeyError), docs.transaction():  # noqa: PT012
            docs.remove(4)
            check(0)
            docs.remove(4)
        check(3)
        other.remove([5, 7])
        other.add(clustered(1100, 8))  # Upkeep folds those removals in.
        assert list(tmp_path.glob("*.epk"))
        check(1100)


def test_settings_pass_through_each_migration_since_their_format(monkeypatch):
    def rename(record):
        return record | {"metric": record["measure"]}

    old = json.loads(settings.CollectionSettings().text) | {"measure": "dot"}
    monkeypatch.setattr(settings, "VERSION", 4)
    monkeypatch.setitem(settings.MIGRATIONS, 3, rename)
    texts = [json.dumps(old | {"format": version}) for version in (1, 3, 4)]
    assert [settings.parse_settings(text).metric for text in texts] == ["dot", "dot", "cosine"]
