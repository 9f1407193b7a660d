from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import clustered

import eigenpack as ep

WORDS = """word,x,y,z,kind,year
man,1,0,0,plain,1
woman,0,1,0,plain,2
king,1,0,2,royal,3
queen,0,1,2,royal,4
fig,-1,-1,0,food,5
"""


@pytest.fixture
def words(cli):
    Path("words.csv").write_text(WORDS)
    cli("pack", "words.csv", "-o", "w.epk", "--exact", "--columns", "x,y,z")


def test_pack_info_and_search_numbered_rows(cli):
    np.save("rows.npy", rows := clustered(2000, 16))
    packed = cli("pack", "rows.npy", "-o", "a.epk", "--bytes", 10, "--json").json()
    index = ep.load("a.epk")
    assert packed == cli("info", "a.epk", "--json").json() == index.quality.to_dict()
    assert cli("search", "a.epk", 7, "-k", 3, "--json").json() == index.neighbors(7, 3).to_dict()
    assert (
        cli("search", "a.epk", "--queries", "rows.npy", "--json").json()
        == index.search(rows).to_dict()
    )
    assert (
        cli("search", "a.epk", 7, "--rerank", "rows.npy", "--json").json()["keys"]
        == ep.pack(rows, exact=True).neighbors(7).keys.tolist()
    )
    cli("remove", "a.epk", 1, 2)
    assert "Stale" in cli("info", "a.epk").out
    assert "Stale" not in cli("info", "a.epk", "--measure", "rows.npy").out


@pytest.mark.usefixtures("words")
def test_analogy_filters_and_metadata(cli):
    assert cli("analogy", "w.epk", "man", "king", "woman").out.splitlines()[1].split()[1] == "queen"
    found = cli(
        "search",
        "w.epk",
        "--vector",
        "[1, 0, 0]",
        "--where",
        "kind in royal,food",
        "--where",
        "year>=4",
        "--json",
    ).json()
    assert (found["keys"], found["metadata"][0]) == (["queen", "fig"], {"kind": "royal", "year": 4})


@pytest.mark.usefixtures("words")
def test_add_replace_remove_and_convert(cli):
    Path("more.csv").write_text("word,x,y,z\nfig,5,5,5\nplum,1,2,3\n")
    assert "--replace" in cli("add", "w.epk", "more.csv", fails=True).err
    added = cli("add", "w.epk", "more.csv", "--replace", "--json").json()
    assert added == {"added": 1, "replaced": 1, "removed": 0, "count": 6, "keys": ["fig", "plum"]}
    cli("remove", "w.epk", "man", "king")
    cli("convert", "w.epk", "out.parquet")
    out = ep.read("out.parquet")
    assert (out.keys.tolist(), out["fig"].tolist()) == (
        ["woman", "queen", "fig", "plum"],
        [5, 5, 5],
    )


@pytest.mark.usefixtures("words")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("search w.epk kign", "Did you mean 'king'"),
        ("search w.epk", "one thing"),
        ("search w.epk man --where colour=red", "no metadata column"),
        ("search words.csv man", "first with pack"),
        ("search absent.epk man", "No such file"),
        ("pack words.csv -o words.csv", "overwritten"),
        ("pack words.csv -o no/folder.epk", "No such folder"),
        ("pack words.csv -o a.epk --bytes 4 --exact", "one of them"),
        ("convert words.csv out.docx", "suffix"),
        ("reduce words.csv -k 9", "from 1 to 4"),
        ("reduce words.csv --model w.epk", "expected"),
    ],
)
def test_a_mistake_gives_one_message(cli, line, cause):
    ran = cli(*line.split(), fails=True)
    assert cause in ran.err.splitlines()[-1]
    assert not ran.out


def test_keys_cannot_steer_the_terminal(cli):
    ep.pack(np.eye(2), keys=["a", "[red]\x1b[2J"], exact=True).save("a.epk")
    assert r"[red]\x1b[2J" in cli("search", "a.epk", "a").out


def test_reduce_saves_applies_and_reconstructs(cli):
    Path("t.csv").write_text("name;x;y;team\na;5;6;red\nb;1;2;red\nc;4;3;blue\nd;2;5;blue\n")
    summary = cli(
        "reduce", "t.csv", "-k", 1, "-o", "codes.csv", "--save-model", "m.epk", "--errors", "--json"
    ).json()
    assert (summary["kept"], list(summary["main_features"][0])) == (pytest.approx(0.8), ["x", "y"])
    codes = pd.read_csv("codes.csv")
    assert list(codes) == ["name", "team", "reconstruction_error", "pc1"]
    np.testing.assert_allclose(
        codes[["reconstruction_error", "pc1"]].T,
        [[0, 0, 2, 2], [8**0.5, -(8**0.5), 0, 0]],
        atol=1e-9,
    )
    cli("reduce", "codes.csv", "--model", "m.epk", "--reconstruct", "-o", "back.csv")
    np.testing.assert_allclose(
        pd.read_csv("back.csv")[["x", "y"]], [[5, 6], [1, 2], [3, 4], [3, 4]]
    )
    Path("new.csv").write_text("y,x\n6,5\n")
    cli("reduce", "new.csv", "--model", "m.epk", "-o", "new_codes.csv")
    assert pd.read_csv("new_codes.csv")["pc1"][0] == pytest.approx(8**0.5)
    assert "1 component keeps 80.0% of the variance of 4 rows" in cli("info", "m.epk").out


def test_reduce_names_a_gap_or_fills_it(cli):
    Path("t.csv").write_text("name,x,y\na,1,2\nb,2,4\nc,3,\nd,4,8\ne,5,10\n")
    assert "(c), column 'y'" in cli("reduce", "t.csv", "-k", 1, fails=True).err
    cli("reduce", "t.csv", "-k", 1, "--impute", "--reconstruct", "-o", "full.csv")
    assert pd.read_csv("full.csv")["y"][2] == pytest.approx(6, abs=0.01)


@pytest.fixture
def table(tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 4)).round(2)
    lines = [",".join(map(str, row)) + ",en" for row in rows]
    (tmp_path / "table.csv").write_text("\n".join(["a,b,c,d,lang", *lines]))
    return rows


@pytest.mark.parametrize(
    "words",
    [
        "pack table.csv -o metadata.tsv",
        "reduce table.csv --save-model metadata.tsv",
        "report table.csv -o metadata.tsv",
        "lab -o metadata.tsv",
        "compare table.csv table.csv --report metadata.tsv",
        "convert table.csv vectors.tsv --to projector",
    ],
)
def test_a_file_of_another_kind_is_not_overwritten(cli, tmp_path, table, words):
    (kept := tmp_path / "metadata.tsv").write_text("precious")
    assert "metadata.tsv" in cli(*words.split(), fails=True).err
    assert kept.read_text() == "precious"


def test_what_a_newcomer_is_told(cli, table):
    assert "first with pack" in cli("search", "table.csv", 0, fails=True).err
    cli("pack", "table.csv", "-o", "a.epk", "--exact")
    assert "No row passes" in cli("search", "a.epk", 0, "--where", "lang=en,de").err
    assert ep.compare("a.epk", table).overlap == 1
    cli("reduce", "table.csv", "-k", 2, "--save-model", "pca.epk")
    assert "not on table.csv" in cli("reduce", "table.csv", "--model", "pca.epk").out


def test_a_report_on_rows_with_gaps_names_the_worst(tmp_path, table):
    table[3, 1], table[7] = np.nan, [3, -3, 3, 3]
    pca = ep.PCA(1, missing="impute").fit(table)
    worst = pca.reconstruction_error(table).argmax()
    assert f"worst-fitted row is “{worst}”" in str(ep.report(pca, tmp_path / "a.html", data=table))


def test_stray_spaces_around_listed_keys_are_ignored_unless_a_key_has_them(cli):
    ep.pack(ep.Vectors(np.eye(4) + 0.1, keys=["a", "b", "c", " c"]), exact=True).save("a.epk")
    Path("listed.txt").write_text("b \n c\n")
    found = cli("search", "a.epk", "a", "--allow", "listed.txt", "--json").json()
    assert sorted(found["keys"]) == [" c", "b"]
    cli("remove", "a.epk", "--keys", "listed.txt")
    assert [key in ep.load("a.epk") for key in ("b", "c", " c")] == [False, True, False]


def test_a_file_of_queries_that_is_given_as_a_key_gets_a_hint(cli):
    np.save("q.npy", np.eye(3))
    ep.pack(np.eye(3), exact=True).save("numbered.epk")
    ep.pack(np.eye(3), keys=["q.npy", "other", "c"], exact=True).save("named.epk")
    assert "--queries" in cli("search", "numbered.epk", "q.npy", fails=True).err
    assert "other" in cli("search", "named.epk", "q.npy").out
