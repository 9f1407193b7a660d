import numpy as np
import pytest
import pytrec_eval
from oracles import clustered

import eigenpack as ep
from eigenpack._io.relevance import read_judgements

ROWS = ep.Vectors(clustered(500, 16), keys=[f"d{row}" for row in range(500)])
QUERIES = ep.Vectors(ROWS.matrix[:40] + 0.5 * clustered(40, 16, 1), keys=np.arange(40) + 100)


def test_the_judged_figures_are_trec_evals():
    rng = np.random.default_rng(0)
    near = ep.pack(ROWS, exact=True).search(QUERIES, 30).keys
    judged = {
        str(100 + query): {str(key): int(rng.integers(4)) for key in rng.choice(near[query], 12)}
        for query in range(35)
    }
    judged["100"]["gone"], judged["101"] = 3, {"d1": 0}
    with pytest.warns(ep.Notice, match="1 judged documents are not there"):
        found = ep.sweep(ROWS, queries=QUERIES, judgements=judged, sizes=[8, 3, 64])
    assert [(row.bytes, row.exact) for row in found.rows] == [(3, False), (8, False), (64, True)]
    oracle = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10", "recip_rank"})
    for row in found.rows:
        index = ep.pack(ROWS, bytes_per_vector=row.bytes, queries=QUERIES)
        lists = zip(QUERIES.keys, index.search(QUERIES).keys, strict=True)
        run = {str(query): {key: -place for place, key in enumerate(own)} for query, own in lists}
        figures = oracle.evaluate(run).values()
        assert row.ndcg == pytest.approx(np.mean([own["ndcg_cut_10"] for own in figures]))
        assert row.mrr == pytest.approx(np.mean([own["recip_rank"] for own in figures]))
        assert row.ndcg_interval[0] < row.ndcg < row.ndcg_interval[1]
        assert row.recall == index.quality.recall
    assert found.judged_queries == 35


@pytest.mark.parametrize(
    "text",
    [
        "q1 0 d1 2\nq1 0 d2 0\nq2 Q0 007 1\n",
        "q1\t0\td1  2\r\n\r\nq1\t0\td2  0\r\nq2\t0\t007 1",
        "query-id\tcorpus-id\tscore\nq1\td1\t2\nq1\td2\t0\nq2\t007\t1\n",
        "My judgements\n\nScore;Doc;Query\n2;d1;q1\n0;d2;q1\n1,0;007;q2\n",
    ],
)
def test_judgements_as_people_save_them(text, tmp_path):
    (path := tmp_path / "qrels.txt").write_text(text)
    assert read_judgements(path) == {"q1": {"d1": 2, "d2": 0}, "q2": {"007": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7 0 d1 1\n", "None of the judged queries, such as '7'"),
        ("100 0 x 1\n", "None of the judged documents, such as 'x'"),
        ("100 0 d1 1\n100 0 d2 high\n", "line 2"),
        ("100 0 d1 1\n100 0 d1 2\n", "second grade"),
        ("100 Q0 d1 1 0.9 run\n", "line 1"),
    ],
)
def test_bad_judgements(text, message, tmp_path):
    (path := tmp_path / "qrels.txt").write_text(text)
    with pytest.raises(ep.InputError, match=message):
        ep.sweep(ROWS, queries=QUERIES, judgements=path)


def test_the_command_answers_and_draws(cli, tmp_path):
    ep.write(ROWS, "a.parquet")
    found = cli("sweep", "a.parquet", "--sizes", "2,24", "-o", "a.html", "--json").json()
    assert [row["recall"] > 0.95 for row in found["rows"]] == [False, True, True]
    assert found["enough"] == 24
    assert "24 bytes a vector are enough" in (tmp_path / "a.html").read_text()
