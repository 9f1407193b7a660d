"""The readers of documents, the listing of a folder, and `embed` of both."""

import gzip
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from document_samples import notebook, pdf, word, write
from encoders import encoder

import eigenpack as ep
from eigenpack._documents import kinds
from eigenpack._documents.document import Unreadable
from eigenpack._documents.ignoring import ignore_files_above
from eigenpack._documents.listing import Choice, list_folder

MODEL = encoder(8)
PICTURE = "data:image/png;base64," + "iVBOR+/w0KGgo" * 250


def sections(name, data, encoding="utf-8"):
    """Each section's heading, place and text."""
    data = data.encode() if isinstance(data, str) else data
    document = kinds.document_in(data, kinds.kind_of(Path(name)), encoding)
    ends = [each.start for each in document.sections[1:]] + [len(document.text)]
    return [
        (each.heading, each.place, document.text[each.start : end].strip())
        for each, end in zip(document.sections, ends, strict=True)
    ]


def texts(path, **options):
    made = ep.embed(path, model=MODEL, **options)
    return dict(zip(made.keys.tolist(), made.metadata["text"].to_pylist(), strict=True))


MARKDOWN = f"""---
title: Tides
---
# The *sea*

## [Waves](a.html) of `x`
They break. ![A wave]({PICTURE})

```sh
# not a heading
```
Salt
----
It stays.
# Land
Dry.
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_markdown_however_it_was_saved(ending, encoding):
    found = sections("A.MD", MARKDOWN.replace("\n", ending).encode(encoding))
    assert [heading for heading, _, _ in found] == [
        "The sea > Waves of x",
        "The sea > Salt",
        "Land",
    ]
    assert found[0][2].endswith("They break. ![A wave]()\n\n```sh\n# not a heading\n```")
    assert found[1][2] == "Salt\n----\nIt stays."


def test_restructured_text_nests_titles_by_their_styles():
    text = (
        "=====\n Sea\n=====\nWet.\n\nWaves\n=====\nHigh.\n\nFoam\n----\nWhite.\n\nSalt\n====\nYes."
    )
    headings = [heading for heading, _, _ in sections("a.rst.txt", text)]
    assert headings == ["Sea", "Sea > Waves", "Sea > Waves > Foam", "Sea > Salt"]


def test_a_web_page_gives_what_a_reader_sees():
    page = f"""<title>Site</title><style>p {{ color: red }}</style><nav><h2>Menu</h2></nav>
    <h1 id=top>Fish &amp; <b>chips</b></h1><p>One<i>word</i>   and
    <a href=x>two</a><br>lines<script>alert(1)</script><!-- no --><img alt="a cod" src="{PICTURE}">
    <section id=menu><h2>Prices</h2><table><tr><td>cod<td>3<tr><td>eel<td>4</table>
    <pre>a  &lt;b&gt;\n  c</pre></section></html><p>After the end."""
    assert sections("a.html", page) == [
        ("Fish & chips", {"anchor": "top"}, "Fish & chips\n\nOneword and two\nlines a cod"),
        (
            "Fish & chips > Prices",
            {"anchor": "menu"},
            "Prices\n\ncod 3\neel 4\n\na  <b>\n  c\n\nAfter the end.",
        ),
    ]
    assert sections("a.htm", "<title>Only</title>" + "<span>" * 5000 + "deep") == [
        ("Only", {}, "Only\n\ndeep")
    ]


def test_xhtml_as_docbook_writes_it():
    page = """<html><head><title>ABORT</title><script src="a.js"/></head><body id="all">
    <div class="navheader">Prev Up</div><div id="abort"><div><h2>ABORT</h2></div>It ends.<br/>So.
    <div hidden="">Not seen.</div><p id="p">A.</p><h3>No id</h3>B.</div></body></html>"""
    assert sections("a.xhtml", page) == [
        ("ABORT", {"anchor": "abort"}, "ABORT\n\nABORT\n\nIt ends.\nSo.\n\nA."),
        ("ABORT > No id", {}, "No id\n\nB."),
    ]


def test_a_web_page_is_read_in_its_own_encoding_or_refused():
    declared = '<meta charset="windows-1251"><p>Привет'
    assert sections("a.html", declared.encode("cp1251"))[0][2] == "Привет"
    assert sections("a.html", declared.encode("utf-16"))[0][2] == "Привет"
    assert sections("a.html", b"<p>caf\xe9", "cp1252")[0][2] == "café"
    for page in (b"<p>caf\xe9", b"<meta charset=utf-8><p>caf\xe9"):
        with pytest.raises(Unreadable, match="--encoding"):
            sections("a.html", page)


def test_a_pdf_has_pages_and_the_headings_of_its_outline():
    pages = [
        ["Tides", "The Moon pulls the oce-", "ans up."],
        [],
        ["It goes on.", "2 Salt", "Briny."],
    ]
    assert sections("a.pdf", pdf(pages, [("Tides", 0), ("Salt", 2)])) == [
        ("Tides", {"page": 1}, "Tides\nThe Moon pulls the oceans up."),
        ("Tides", {"page": 2}, ""),
        ("Tides", {"page": 3}, "It goes on."),
        ("Salt", {"page": 3}, "2 Salt\nBriny."),
    ]


def test_a_word_file_with_a_table_and_tracked_changes():
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    def fill(document):
        document.add_heading("Sea", 1)
        paragraph = document.add_paragraph("It is ")
        for tag, inner, text in (("del", "delText", "dry"), ("ins", "t", "wet")):
            run = f"<w:r><w:{inner}>{text}</w:{inner}></w:r>"
            paragraph._p.append(parse_xml(f"<w:{tag} {nsdecls('w')}>{run}</w:{tag}>"))
        document.add_heading("Fish", 2)
        for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("cod", "3"), strict=True):
            cell.text = text

    assert sections("a.docx", word(fill)) == [
        ("Sea", {}, "Sea\n\nIt is wet"),
        ("Sea > Fish", {}, "Fish\n\ncod\t3"),
    ]


def test_a_notebook_gives_its_cells_and_printed_text():
    chart = {"data": {"image/png": "iVBOR" * 999, "text/plain": ["<Figure>"]}}
    data = notebook(
        ("markdown", "# Fit\nA line."), ("code", "print(2)\nplot()", {"text": ["2\n"]}, chart)
    )
    assert sections("a.ipynb", data) == [
        ("Fit", {"cell": 1}, "# Fit\nA line."),
        ("Fit", {"cell": 2}, "print(2)\nplot()\n\n2"),
    ]


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.ipynb", "a.html", "a.md", "a.rst"])
def test_a_damaged_file_gives_text_or_a_reason(name):
    whole = {
        "a.pdf": pdf([["Tides", "rise"]], [("Tides", 0)]),
        "a.docx": word(lambda document: document.add_heading("Sea")),
        "a.ipynb": notebook(("markdown", "# Fit"), ("code", "x", {"text": ["2"]})),
    }.get(name, MARKDOWN.encode())
    rng, refused = random.Random(0), 0
    for _ in range(60):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            sections(name, bytes(data))
        except Unreadable:
            refused += 1
    assert refused


def test_files_that_are_refused_by_name_size_or_content(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "MAX_DOCUMENT_BYTES", 20_000)
    for name, data, reason in (
        ("a.so", b"\x7fELF\0", "is not text"),
        ("a.doc", b"words", "Save it as .docx"),
        ("a.txt", "wide".encode("utf-16-le"), "--encoding"),
        ("b.txt", b"a" * 20_001, "is larger than"),
        ("c.txt.gz", gzip.compress(b"a" * 10**6), "is larger than"),
        ("d.txt.gz", b"plain", "not compressed"),
        ("a.js", b"x=1;" * 999, "minified"),
    ):
        (path := tmp_path / name).write_bytes(data)
        with pytest.raises(Unreadable, match=reason):
            sections(name, kinds.bytes_of(path, "utf-8"))


@pytest.mark.skipif(not shutil.which("git"), reason="Git is the oracle.")
def test_a_listing_leaves_out_what_git_does(tmp_path):
    rng, names = random.Random(0), ["a", "b", "build", "x y"]
    patterns = [
        "*.log",
        "!b.log",
        "/a.md",
        "build/",
        "!build/",
        "a/b",
        "**/b/*.md",
        "b/",
        "x*",
        "a/**",
        "!*/",
        "[ab].md  ",
        "#a",
    ]
    for trial in range(25):
        paths = [
            "/".join(rng.choices(names, k=rng.randint(1, 4))) + rng.choice([".md", ".log"])
            for _ in range(40)
        ]
        rules = {
            f"{folder}.gitignore": "\n".join(rng.sample(patterns, 3))
            for folder in ("", "docs/", "docs/a/")
        }
        top = write(tmp_path / str(trial), {f"docs/{path}": "" for path in paths} | rules)
        subprocess.run(["git", "init", "-q", top], check=True)
        command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
        listed = subprocess.check_output(command, cwd=(root := top.resolve() / "docs"), text=True)
        found = list_folder(root, Choice(), False, ignore_files_above(root))
        assert set(found.files) == {n for n in listed.splitlines() if ".gitignore" not in n}, rules
        assert all(p in found.files or p.startswith(tuple(found.by_rule)) for p in paths)


def test_a_listing_names_links_stores_and_odd_files(tmp_path):
    root = write(
        tmp_path.resolve() / "notes", {"a.md": "a", "B.MD": "b", "c.txt": "c", ".env": "x"}
    )
    write(tmp_path / "other", {"d.md": "d"})
    ep.Collection(root / "store").close()
    for name, target in (("linked", "../other"), ("loop", "."), ("gone.md", "nowhere")):
        (root / name).symlink_to(target)
    (root / "sneaky.md").symlink_to("store/collection.sqlite")
    os.mkfifo(root / "pipe.md")
    found = list_folder(root, Choice("*.md"), True, [])
    assert list(found.files) == ["B.MD", "a.md", "linked/d.md"]
    assert {*found.by_rule} == {".env", "c.txt", "loop/", "pipe.md", "sneaky.md", "store/"}
    assert found.faults == {"gone.md": "cannot be read: No such file or directory"}
    found = list_folder(root, Choice(exclude=["*.TXT", "/a.*"]), False, [])
    assert (list(found.files), found.faults) == (["B.MD"], {})
    assert "follow_links" in found.by_rule["linked/"]


def test_embed_reads_or_names_every_file_of_a_folder(tmp_path):
    files = {
        "a.csv": "id,text\n1,cod",
        "guide.mdx": f"Two words. ![]({PICTURE})",
        "wide.txt": "Grüße".encode("utf-16"),
        "page.html": "<p>Hello <b>you</b>",
        "paper.pdf": pdf([["Tides rise."]]),
        "broken.pdf": b"%PDF-1.4",
        ".gitignore": "node_modules/\n_build/",
        "node_modules/x/README.md": "no",
        "_build/a.txt": "no",
    }
    root = write(tmp_path / "notes", files)
    (root / "linked").symlink_to(write(tmp_path / "other", {"b.md": "Linked."}))
    with pytest.warns(ep.Notice, match="left out: 'broken.pdf'.*is damaged"):
        assert texts(root) == {
            "a.csv": "id,text\n1,cod",
            "guide.mdx": "Two words. ![]()",
            "linked/b.md": "Linked.",
            "page.html": "Hello you",
            "paper.pdf": "Tides rise.",
            "wide.txt": "Grüße",
        }
    assert [*texts(write(tmp_path / "two", {"a.csv": "a,b", "guide.mdx": "c"}))] == [
        "a.csv",
        "guide.mdx",
    ]
    assert texts(root / "paper.pdf") == {"paper.pdf": "Tides rise."}
    assert texts(root / "wide.txt") == {0: "Grüße"}
    latin = write(tmp_path / "latin", {"a.txt": b"caf\xe9", "b.txt": "é".encode("utf-8-sig")})
    assert texts(latin, encoding="cp1252") == {"a.txt": "café", "b.txt": "é"}
    with pytest.raises(ep.InputError, match="encoding"):
        ep.embed(["a"], model=MODEL, encoding="cp1252")
    assert texts(write(tmp_path / "data", {".gitignore": "*", "a.csv": "id,text\n1,cod"})) == {
        1: "cod"
    }


def test_embed_takes_beirs_titles_and_leaves_out_empty_rows(tmp_path):
    seen = []
    model = ep.Encoder(lambda some: seen.extend(some) or MODEL.function(some), name="spy")
    rows = [("a", "Tides", "They rise."), ("b", "", ""), ("c", "", "No title."), ("d", "Bare", "")]
    lines = (json.dumps(dict(zip(("_id", "title", "text"), row, strict=True))) for row in rows)
    (tmp_path / "corpus.jsonl").write_text("\n".join(lines))
    with pytest.warns(ep.Notice, match=r"row\(s\) 1 .* left out"):
        made = ep.embed(tmp_path / "corpus.jsonl", model=model)
    assert (made.keys.tolist(), seen) == ([*"acd"], ["Tides They rise.", "No title.", "Bare"])
    (tmp_path / "a.csv").write_text("text,year\ncod,5\n,5\neel,5\n")
    with pytest.warns(ep.Notice, match="left out"):
        assert texts(tmp_path / "a.csv") == {0: "cod", 2: "eel"}


def test_a_notice_says_that_the_model_does_not_know_a_script(sentence_model):
    thai = ["วันนี้อากาศดีมาก", "ฉันชอบกินข้าวผัด", "the whale and the ship, says Zoë"]
    with pytest.warns(ep.Notice, match="does not know most of the tokens of 2 of 3"):
        ep.embed(thai, model=sentence_model)


def test_a_text_or_a_path_in_the_wrong_place(tmp_path, cli):
    index = ep.pack(ep.embed(["cod", "eel"], model=MODEL), exact=True)
    for queries in ("how do I disable timeouts", "timeouts", ["a cod", "an eel"]):
        with pytest.raises(ep.InputError, match="text="):
            index.search(queries)
    with pytest.raises(FileNotFoundError):
        index.search("my querys.npy")
    write(tmp_path, {"notes/a.md": "cod"})
    with pytest.warns(ep.Notice, match="also a path"):
        ep.embed(["notes/a.md"], model=MODEL)


def test_add_takes_prompts(cli, sentence_model, tmp_path):
    (tmp_path / "a.txt").write_text("whale ship")
    adding = "add", "docs", "a.txt", "--texts", "--query-prompt"
    cli(*adding, "sky ", "--document-prompt", "cow ", "--model", sentence_model)
    cli(*adding, "sky ")
    assert ep.load("docs").model.prompts == {"query": "sky ", "document": "cow "}
    assert "was made with 'sky '" in cli(*adding, "sea ", fails=True).err
