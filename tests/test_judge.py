"""`judge`, against trec_eval and SciPy."""

import json

import numpy as np
import pytest
import pytrec_eval
from keyword_oracle import prose
from oracles import clustered
from scipy import stats

import eigenpack as ep

RNG, ROWS, TEXTS = np.random.default_rng(0), clustered(600, 16), prose(600)
COLUMNS = {"text": TEXTS, "source": [f"file{row // 4}" for row in range(600)]}
INDEX = ep.pack(
    ROWS, keys=[f"d{n}" for n in range(600)], metadata=COLUMNS, exact=True, keywords="text"
)
ASKED = [" ".join(["<b>", *text.split()[:3]]) for text in TEXTS[:40]]
QUERIES = ep.Vectors(
    ROWS[:40] + clustered(40, 16, 1), keys=[f"q{n}" for n in range(40)], metadata={"text": ASKED}
)
JUDGED = {
    f"q{n}": {f"d{row}": int(RNG.integers(1, 4)) for row in (n, *RNG.integers(600, size=3))}
    for n in range(35)
}


def by_trec_eval(judged, lists):
    run = {f"q{n}": {key: -place for place, key in enumerate(own)} for n, own in enumerate(lists)}
    names = ("ndcg_cut_10", "recip_rank", "recall_10")
    found = pytrec_eval.RelevanceEvaluator(judged, set(names)).evaluate(run)
    return np.array([[found.get(query, {}).get(name, 0) for query in judged] for name in names])


def test_one_store_is_judged_in_each_mode_as_trec_eval_would():
    verdict, first = ep.judge(INDEX, QUERIES, JUDGED), None
    assert [row.name for row in verdict.rows] == ["vectors", "keywords", "hybrid"]
    for row in verdict.rows:
        own = by_trec_eval(
            JUDGED, INDEX.search(QUERIES, text=ASKED, mode=row.name).to_dict()["keys"]
        )
        assert [row.ndcg, row.mrr, row.recall] == pytest.approx(own.mean(axis=1))
        if first is None:
            first = own
            continue
        paired = stats.ttest_rel(own[0], first[0]).confidence_interval()
        assert row.ndcg_change_interval == pytest.approx(tuple(paired))
        assert (row.better, row.worse) == ((own[0] > first[0]).sum(), (own[0] < first[0]).sum())
        changes = [each.after - each.before for each in verdict.changed if each.name == row.name]
        assert max(changes) == pytest.approx((own[0] - first[0]).max())
    assert verdict.judged_queries == 35


def test_passages_are_judged_by_their_documents():
    judged = {f"q{n}": {f"file{n // 4}": 1} for n in range(40)}
    lists = INDEX.search(QUERIES, 600).to_dict()["metadata"]
    files = [list(dict.fromkeys(record["source"] for record in own))[:10] for own in lists]
    (row,) = ep.judge({"a": (INDEX, {"mode": "vectors"})}, QUERIES, judged, group_by="source").rows
    assert row.ndcg == pytest.approx(by_trec_eval(judged, files)[0].mean())
    with pytest.raises(ep.InputError, match="None of the judged documents"):
        ep.judge(INDEX, QUERIES, judged)


@pytest.mark.parametrize(
    ("stores", "message"),
    [
        ({}, "nothing to judge"),
        ({"a": (INDEX, {"moed": "vectors"})}, "has the option 'moed'"),
        ({"a": "absent.epk"}, "does not exist"),
        ([INDEX], "Give several as a dict"),
    ],
)
def test_mistakes_are_refused(stores, message):
    with pytest.raises(ep.InputError, match=message):
        ep.judge(stores, QUERIES, JUDGED)


@pytest.mark.parametrize(
    "name", ["queries.jsonl", "queries.tsv", "queries.csv", "a.txt", "a.tsv", "a.csv", "a.json"]
)
def test_the_command_reads_queries_as_people_save_them(name, cli, tmp_path):
    pairs = list(zip(QUERIES.keys, ASKED, strict=True))
    lines = {
        "queries.jsonl": [json.dumps({"_id": key, "text": text}) for key, text in pairs],
        "queries.tsv": ["id\ttext", *map("\t".join, pairs)],
        "queries.csv": ["My queries", "", "ID;Text", *map(";".join, pairs)],
        "a.txt": list(map("\t".join, pairs)),
        "a.tsv": list(map("\t".join, pairs)),
        "a.csv": ["qid,query", *map(",".join, pairs)],
        "a.json": [json.dumps(dict(pairs))],
    }[name]
    (tmp_path / name).write_text("\n".join(lines))
    qrels = (f"{q} 0 {d} {grade}\n" for q, own in JUDGED.items() for d, grade in own.items())
    (tmp_path / "qrels").write_text("".join(qrels))
    INDEX.save("a.epk")
    found = cli("judge", "a.epk", "--queries", name, "--judgements", "qrels", "--json").json()
    assert [row["ndcg"] for row in found["rows"]] == [ep.judge(INDEX, QUERIES, JUDGED).rows[1].ndcg]


@pytest.mark.parametrize("width", [1200, 390])
def test_the_report_keeps_queries_as_text(visit, tmp_path, width):
    ep.report(ep.judge(INDEX, QUERIES, JUDGED), tmp_path / "a.html")
    page = visit(tmp_path / "a.html", width)
    assert page.locator(".chart").count() == 4
    assert "<b> " in page.locator("main").inner_text()


def test_queries_without_ids_are_not_scored_against_the_next_ones_judgements():
    with pytest.raises(ep.InputError, match="number them from 1"):
        ep.judge(INDEX, ASKED, {n + 1: {f"d{n}": 1} for n in range(40)})


def test_two_queries_settle_nothing():
    judged = {name: {INDEX.search(QUERIES, 1).keys[n, 0]: 1} for n, name in enumerate(["q0", "q1"])}
    searches = {"a": (INDEX, {"mode": "vectors"}), "b": (INDEX, {"allow": ["d599"]})}
    row = ep.judge(searches, QUERIES, judged).rows[1]
    assert row.ndcg_change == -1 < 0 < row.ndcg_change_interval[1]
