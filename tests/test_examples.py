import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "printed", "page"),
    [
        (
            "retrieval",
            r"(?s)target 0\.9.*19,900 are left.*nearly the same up to a rotation",
            "chunks.html",
        ),
        ("analyst", r"False.* [67]\d% of the time\n.*True.* 9\d% of the time", "wine.html"),
        ("researcher", r"\n1 +queen", "words.html"),
    ],
)
def test_an_example_runs(name, printed, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert re.search(printed, capsys.readouterr().out)
    assert (tmp_path / page).exists()


def test_the_walk_through_of_pca(capsys):
    runpy.run_path(ROOT / "examples" / "pca_idea.py")
    printed = capsys.readouterr().out
    assert " 45   4.00" in printed
    assert "the best of them: [0.7071 0.7071]" in printed
    assert "the bound: 4.0000" in printed


def test_the_documents_example_finds_the_end_of_a_long_one(tmp_path, monkeypatch, capsys):
    filler = " ".join(f"The committee met on day {day} about the budget." for day in range(150))
    fact = "Tides rise because the Moon pulls on the oceans."
    (notes := tmp_path / "notes" / "old").mkdir(parents=True)
    (notes / "tides.md").write_text(fact)
    (notes.parent / "long.md").write_text(f"{filler}\n\n{fact}")
    (notes.parent / "soup.txt").write_text("Boil the water, and add salt.")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["documents", "notes", "how do tides work"])
    try:
        runpy.run_path(str(ROOT / "examples" / "documents.py"))
    except FileNotFoundError as error:
        if "No model could be fetched" not in str(error):
            raise
        pytest.skip("Its model cannot be fetched.")
    printed = capsys.readouterr().out
    assert re.findall(r"^- .*", printed, re.M) == ["- long.md, lines 1-3", "- soup.txt, lines 1-1"]
    assert printed.rstrip().endswith(fact)
