"""`topics` and `coreset`, against planted groups, scikit-learn and NumPy."""

import numpy as np
import pandas as pd
import pytest
from samples import TOPICS, blobs, sentences
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import adjusted_mutual_info_score as agreement

import eigenpack as ep
from eigenpack._understanding.louvain import louvain

ROWS, KINDS = blobs(900, 3)
TEXTS = [f"the {line} and the {number}" for number, line in enumerate(sentences(900))]
WRITTEN = ep.Vectors(
    ROWS - 7 * np.eye(3, 24)[KINDS] + 7 * np.eye(3, 24)[np.arange(900) % 3],
    keys=[f"d{row}" for row in range(900)],
    metadata={"text": TEXTS},
)


@pytest.mark.parametrize(
    ("count", "kinds", "width"), [(120, 3, 4), (2000, 2, 2), (3000, 20, 200), (12_000, 5, 24)]
)
def test_planted_groups_are_found_with_their_number(count, kinds, width):
    rows, classes = blobs(count, kinds, width, apart=9)
    found = ep.topics(rows)
    assert len(found.rows) == kinds
    assert agreement(classes, found.labels) > 0.99
    assert [row.size for row in found.rows] == sorted(np.bincount(found.labels), reverse=True)
    assert all((found.labels[row.examples] == row.topic).all() for row in found.rows)
    np.testing.assert_array_equal(ep.topics(rows.copy()).labels, found.labels)


@pytest.mark.parametrize("width", [2, 10, 100])
def test_one_round_cloud_is_one_topic(width):
    assert "form one group" in str(ep.topics(np.random.default_rng(0).normal(size=(2000, width))))


def test_digits_are_grouped_better_than_by_k_means():
    rows, classes = load_digits(return_X_y=True)
    theirs = agreement(classes, KMeans(10, random_state=0).fit_predict(rows))
    assert agreement(classes, ep.topics(rows).labels) > theirs + 0.1


@pytest.mark.parametrize("count", [1, 2, 3, 17, 60])
def test_a_given_count_is_kept(count):
    found = ep.topics(ROWS[:60], count)
    assert sorted(set(found.labels)) == list(range(count))


def test_louvain_parts_a_ring_of_cliques():
    links = np.kron(np.eye(6), 1 - np.eye(5))
    for clique in range(6):
        links[5 * clique, 5 * clique - 1] = links[5 * clique - 1, 5 * clique] = 1
    assert agreement(np.arange(30) // 5, louvain(sparse.csr_array(links), 1.0)) == pytest.approx(1)


def test_the_words_set_each_topic_apart():
    found = ep.topics(WRITTEN)
    assert sorted(sorted(row.words) for row in found.rows) == sorted(map(sorted, TOPICS.values()))
    renamed = ep.Vectors(WRITTEN.matrix, metadata=[{"doc": {"Title": text}} for text in TEXTS])
    assert ep.topics(renamed).rows[0].words == []
    assert ep.topics(renamed, texts="doc.title").rows[0].words == found.rows[0].words
    chinese = ep.Vectors(
        ROWS, metadata={"text": np.array(["我的大海", "我的农场", "我的天空"])[KINDS]}
    )
    assert {"大海", "农场", "天空"} < {
        word for row in ep.topics(chinese).rows for word in row.words
    }


def test_copies_count_in_the_sizes_but_make_no_topic():
    rows = np.vstack([ROWS, np.repeat(ROWS[:1], 500, axis=0)])
    found = ep.topics(rows)
    assert agreement(KINDS, found.labels[:900]) == pytest.approx(1)
    assert found.rows[0].size == 500 + np.count_nonzero(KINDS[0] == KINDS)


def test_a_table_whose_column_swamps_the_rest():
    table, classes = load_wine(return_X_y=True, as_frame=True)
    with pytest.warns(ep.Notice, match="'proline' alone.*standardize"):
        plain = ep.topics(table, 3)
    assert agreement(classes, ep.topics(table, 3, standardize=True).labels) > 0.75
    assert agreement(classes, plain.labels) < 0.5


def test_a_collection_a_file_and_the_command_agree(cli, tmp_path):
    with ep.Collection(tmp_path / "docs", metric="euclidean") as docs:
        docs.add(WRITTEN)
        expected = ep.topics(docs).to_dict()
    ep.write(WRITTEN, "a.parquet")
    assert cli("topics", "docs", "--json").json() == ep.topics("a.parquet").to_dict() == expected
    assert "whale" in cli("topics", "a.parquet", "--count", 3).out


@pytest.mark.parametrize("count", [1, 2, 5, 30])
def test_few_rows_and_equal_rows_get_an_answer(count):
    for rows in (ROWS[:count], np.ones((count, 3)), np.zeros((count, 1))):
        assert len(ep.topics(rows).labels) == count
        assert ep.coreset(rows, 1).weights.tolist() == [1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ep.topics(np.ones((9, 2)), 2), "only 1 distinct"),
        (lambda: ep.topics(ROWS, 0), "count is 0"),
        (lambda: ep.topics(ROWS[:0]), "no rows"),
        (lambda: ep.topics(np.where(ROWS > 9, np.nan, ROWS)), "nan|NaN"),
        (lambda: ep.topics(ROWS, metric="dot"), "metric is 'dot'"),
        (lambda: ep.topics(ROWS, texts="text"), "no metadata"),
        (lambda: ep.topics(WRITTEN, texts=TEXTS), "name of a field"),
        (lambda: ep.topics(WRITTEN, texts="title"), "no column 'title'"),
        (lambda: ep.coreset(ROWS, 901), "only 900"),
        (lambda: ep.coreset(ROWS, 2.5), "count is 2.5"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ep.InputError, match=message):
        call()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_coresets_weights_are_the_shares_that_are_nearest(metric):
    rows = np.vstack([ROWS, ROWS[:300]])
    found = ep.coreset(rows, 0.025, metric=metric)
    distances = cdist(rows, rows[found.keys], metric)
    assert len(np.unique(rows[found.keys], axis=0)) == 30
    np.testing.assert_array_equal(found.labels, distances.argmin(axis=1))
    np.testing.assert_allclose(found.weights, np.bincount(found.labels) / 1200)
    assert (np.diff(found.weights) <= 0).all()
    assert found.distance == pytest.approx(distances.min(axis=1).mean(), rel=1e-4)
    assert found.distance < found.random_distance


def test_a_coreset_of_digits_teaches_more_than_random_rows():
    rows, classes = load_digits(return_X_y=True)

    def accuracy(chosen):
        return (classes[chosen][cdist(rows, rows[chosen]).argmin(axis=1)] == classes).mean()

    randoms = [np.random.default_rng(seed).permutation(len(rows))[:40] for seed in range(10)]
    assert accuracy(ep.coreset(rows, 40).keys) > np.mean(list(map(accuracy, randoms))) + 0.1


def test_a_coreset_of_equal_rows_is_smaller_and_says_so():
    with pytest.warns(ep.Notice, match="Only 2 of the rows are distinct"):
        found = ep.coreset([[1, 1]] * 3 + [[2, 2]] * 9, 5)
    assert (found.keys.tolist(), found.weights.tolist()) == ([3, 0], [0.75, 0.25])


def test_the_command_writes_the_chosen_rows(cli):
    ep.write(WRITTEN, "a.parquet")
    found = cli("coreset", "a.parquet", "--count", 9, "-o", "few.parquet", "--json").json()
    few = pd.read_parquet("few.parquet")
    assert few["weight"].tolist() == found["weights"]
    assert few["text"].tolist() == [TEXTS[int(key[1:])] for key in found["keys"]]


def test_take_keeps_keys_and_metadata():
    some = WRITTEN.take(["d7", "d2"])
    assert (some.keys.tolist(), some.metadata["text"].to_pylist()) == (["d7", "d2"], TEXTS[7:1:-5])
    np.testing.assert_array_equal(WRITTEN.take(KINDS == 1).matrix, WRITTEN.matrix[KINDS == 1])
    assert len(WRITTEN.take([])) == 0
    with pytest.raises(ep.InputError, match="one boolean for each"):
        WRITTEN.take([True, False])
    with pytest.raises(KeyError):
        WRITTEN.take(["x"])
