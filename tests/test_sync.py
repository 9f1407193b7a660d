"""`sync` makes a collection equal to its folder, embeds no more than it must, and loses nothing."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from document_samples import notebook, pdf, write
from encoders import encoder, summed
from processes import forked

import eigenpack as ep
from eigenpack._collection.sync import files, run

WORDS = [f"w{number}" for number in range(500)]


def prose(seed, paragraphs=12):
    rng = random.Random(seed)
    return "\n\n".join(
        " ".join(rng.choices(WORDS, k=rng.randint(5, 60))) + "." for _ in range(paragraphs)
    )


class Spy:
    def __init__(self):
        self.texts = []
        self.encoder = ep.Encoder(
            lambda some: self.texts.extend(some) or summed(some), name="sums-8"
        )


@pytest.fixture
def spy():
    return Spy()


@pytest.fixture
def docs(tmp_path, spy):
    with ep.Collection(tmp_path / "docs", model=spy.encoder) as collection:
        yield collection


@pytest.fixture
def notes(tmp_path):
    return write(tmp_path / "notes", {"a.md": prose(0), "deep/b.txt": prose(1)})


def sources(docs):
    return sorted(docs.facets("source"))


def by_source(docs):
    grouped = {}
    for key, record in docs.records(with_keys=True).items():
        grouped.setdefault(record["source"], {})[key] = record
    return grouped


def test_passages_can_be_cited(docs, tmp_path):
    guide = f"# Sea\n\n{prose(2, 30)}\n\n## Salt\n\nErrno 98 is brine.\n"
    written = {
        "guide.md": guide.replace("\n", "\r\n"),
        "x/paper.pdf": pdf([["First."], ["7", "Tides", "They rise."]], [("Tides", 1)]),
        "n.ipynb": notebook(("code", "a = 1"), ("markdown", "Done.")),
    }
    result = docs.sync(write(tmp_path / "notes", written), prefix="p/", metadata={"tenant": "t"})
    assert result.added == ["p/guide.md", "p/n.ipynb", "p/x/paper.pdf"]
    assert docs.records("p/x/paper.pdf#1") == [
        {"source": "p/x/paper.pdf", "text": "Tides\nThey rise.", "start": 10, "heading": "Tides"}
        | {"page": 2, "format": "pdf", "folder": "p/x", "tenant": "t"}
    ]
    assert docs.records("p/n.ipynb#1")[0]["cell"] == 2
    lines, covered = guide.split("\n"), set()
    for own in docs.records(where={"source": "p/guide.md"}):
        cited = lines[own["line"] - 1 : own["last_line"]]
        assert own["text"] in "\n".join(cited)
        assert guide.startswith(own["text"], own["start"])
        assert len(cited) == len(own["text"].split("\n"))
        covered |= {*range(own["start"], own["start"] + len(own["text"]))}
    assert all(place in covered for place, sign in enumerate(guide) if not sign.isspace())
    [hit] = docs.search(text="Errno 98", k=1).to_dict()["metadata"]
    assert (docs.keywords, hit["heading"], hit["last_line"]) == (
        ["text"],
        "Sea > Salt",
        len(lines) - 1,
    )


def test_around_reads_one_document_in_order(docs, notes, tmp_path):
    write(notes, {"a.md": prose(0, 60), "a.md#1": "Another file."})
    docs.sync(notes)
    last = docs.count(where={"source": "a.md"}) - 1
    for store in (docs, docs.snapshot(tmp_path / "a.epk")):
        assert [*store.around("a.md#9", 2, with_keys=True)] == [f"a.md#{n}" for n in range(7, 12)]
        assert store.around("a.md#0", 2) == docs.records(["a.md#0", "a.md#1", "a.md#2"])
        assert len(store.around(f"a.md#{last}")) == 2
        with pytest.raises(KeyError):
            store.around("a.md#999")
    docs.add(["note"], keys=["plain"])
    with pytest.raises(ep.InputError, match="not that of a passage"):
        docs.around("plain")


@pytest.mark.parametrize("between", ["\n\n", "\n", " "])
def test_an_edit_embeds_only_the_passages_near_it(docs, notes, spy, between):
    text = prose(3, 400).replace("\n\n", between)
    assert docs.sync(write(notes, {"long.txt": text})).embedded > 150
    for place in (0, len(text) // 2):
        text = text[:place] + "some new words " * 9 + text[place:]
        spy.texts.clear()
        result = docs.sync(write(notes, {"long.txt": text}))
        assert (result.changed, result.unchanged) == (["long.txt"], 2)
        assert 1 <= result.embedded == len(spy.texts) <= 8


def test_renames_copies_and_new_metadata_embed_nothing(docs, notes, spy, monkeypatch):
    monkeypatch.setattr(run, "_AT_ONCE", 1)
    docs.sync(notes)
    spy.texts.clear()
    for old, new in (("a.md", "t"), ("deep/b.txt", "a.md"), ("t", "deep/b.txt")):
        (notes / old).rename(notes / new)
    assert docs.sync(notes).changed == ["a.md", "deep/b.txt"]
    (notes / "deep").rename(notes / "z")
    shutil.copy(notes / "a.md", notes / "copy.md")
    result = docs.sync(notes, metadata={"year": 2026})
    assert (result.added, result.removed) == (["copy.md", "z/b.txt"], ["deep/b.txt"])
    assert (spy.texts, docs.count(where={"year": 2026})) == ([], len(docs))


def test_an_unchanged_file_is_not_opened_but_a_disguised_edit_is_seen(docs, notes, monkeypatch):
    monkeypatch.setattr(files, "_CLOCK_STEP", 0.02)
    time.sleep(0.05)
    docs.sync(notes)
    with monkeypatch.context() as patch:
        patch.setattr(files, "bytes_of", None)
        assert docs.sync(notes).unchanged == 2
    before = (notes / "a.md").stat()
    write(notes, {"a.md": prose(0).replace("w1", "w2")})
    os.utime(notes / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert docs.sync(notes).changed == ["a.md"]


def test_what_is_left_out_is_named_every_time(docs, notes):
    odd = {"a.png": b"", "b.bin": b"\0", "e.md": " ", "l.txt": b"caf\xe9", "s.pdf": pdf([[]])}
    odd["id_rsa"] = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl"
    write(notes, odd | {".gitignore": "deep/"})
    with ep.Collection(notes / "store", model=encoder(8)) as inside:
        for store in (docs, docs, inside):
            with pytest.warns(ep.Notice, match="6 file.s. were left out"):
                result = store.sync(notes)
            assert {*result.left_out} == {*odd, ".gitignore", "deep/", "store/"}
            assert "may be a scan: s.pdf" in str(result)
            assert sources(store) == ["a.md"]


def test_a_file_that_is_emptied_ignored_or_excluded_goes(docs, notes):
    docs.sync(write(notes, {"c.md": "c", "d.md": "d"}))
    with pytest.warns(ep.Notice, match="'c.md'"):
        result = docs.sync(write(notes, {"c.md": "", ".ignore": "d.md"}), exclude="deep/")
    assert (result.removed, sources(docs)) == (["c.md", "d.md", "deep/b.txt"], ["a.md"])
    shutil.rmtree(notes / "deep")
    for path in notes.iterdir():
        path.unlink()
    assert (docs.sync(notes).removed, len(docs)) == (["a.md"], 0)


@pytest.mark.filterwarnings("ignore::eigenpack.Notice")
def test_what_cannot_be_read_just_now_removes_nothing(docs, notes, tmp_path, monkeypatch):
    (notes / "link").symlink_to(write(tmp_path / "disk", {"c.md": "On a disk."}))
    docs.sync(write(notes, {"p.pdf": pdf([["Whole."]])}), follow_links=True)
    before, scandir = docs.records(), os.scandir

    def failing(path, *_):
        raise OSError(5, "Input/output error")

    (tmp_path / "disk").rename(tmp_path / "unplugged")
    write(notes, {"p.pdf": b"%PDF-1.4 half"})
    assert "earlier passages stay" in docs.sync(notes, follow_links=True).left_out["p.pdf"]
    with monkeypatch.context() as patch:
        patch.setattr(files, "bytes_of", failing)
        patch.setattr(os, "scandir", lambda p: failing(p) if p.name == "deep" else scandir(p))
        left_out = docs.sync(write(notes, {"a.md": "New."}), follow_links=True).left_out
    assert {*left_out} == {"a.md", "deep/", "link", "p.pdf"}
    notes.rename(tmp_path / "away")
    with pytest.raises(FileNotFoundError):
        docs.sync(notes)
    notes.mkdir()
    with pytest.raises(FileNotFoundError, match="mounted"):
        docs.sync(notes)
    assert docs.records() == before


def test_two_folders_never_touch_each_others_rows(docs, notes, tmp_path):
    other = write(tmp_path / "other", {"0.md": "First.", "a.md": "Another."})
    docs.sync(notes)
    docs.add(["mine"], keys=["own.md#0"], metadata={"source": "own.md"})
    before = docs.records()
    with pytest.raises(ep.InputError, match=r"'a\.md' from the folder .*notes.*prefix="):
        docs.sync(other)
    assert docs.records() == before
    docs.sync(other, exclude="a.md")
    with pytest.warns(ep.Notice, match="also been synced with the prefix ''"):
        docs.sync(other, prefix="other/")
    assert docs.sync(notes).removed == []
    assert sources(docs) == ["0.md", "a.md", "deep/b.txt", "other/0.md", "other/a.md", "own.md"]
    with pytest.raises(ep.InputError, match="which sync did not add"):
        docs.sync(write(notes, {"own.md": "Clash."}))


def test_rows_that_the_user_changed(docs, notes):
    docs.sync(notes)
    before = docs.records(with_keys=True)
    docs.remove("a.md#1")
    assert (docs.sync(notes).changed, docs.records(with_keys=True)) == (["a.md"], before)
    docs.add(["mine"], keys=["a.md#0"], replace=True)
    (notes / "a.md").unlink()
    docs.sync(notes)
    assert [key for key in docs.keys if key.startswith("a.md")] == ["a.md#0"]


def test_a_folder_that_moves(tmp_path):
    notes = write(tmp_path / "one" / "notes", {"a.md": "A.", "b.md": "B."})
    with ep.Collection(tmp_path / "one" / "docs", model=encoder(8)) as docs:
        docs.sync(notes)
    (two := (tmp_path / "one").rename(tmp_path / "two")).joinpath("notes/b.md").unlink()
    with ep.Collection(two / "docs", model=encoder(8)) as docs:
        assert docs.sync(two / "notes").removed == ["b.md"]
        (two / "notes").rename(two / "papers")
        with pytest.raises(ep.InputError, match="moved_from="):
            docs.sync(two / "papers")
        with pytest.raises(ep.InputError, match="no sync with this prefix had that"):
            docs.sync(two / "papers", moved_from=two / "typo")
        for _ in range(2):
            assert docs.sync(two / "papers", moved_from=two / "notes").unchanged == 1


def test_a_sync_goes_on_after_reembed_compact_and_backup(docs, notes, tmp_path):
    docs.sync(notes)
    docs.reembed(encoder(6))
    docs.compact()
    docs.backup(tmp_path / "copy")
    (notes / "a.md").rename(notes / "c.md")
    with ep.Collection(tmp_path / "copy", model=encoder(6)) as copy:
        result, rows = copy.sync(notes), copy.get()
    assert (result.removed, result.embedded) == (["a.md"], 0)
    assert np.array_equal(rows.matrix, summed(rows.metadata["text"].to_pylist(), 6))


def test_bad_arguments_change_nothing(docs, notes, tmp_path):
    for options, message in (
        ({"include": []}, "include is"),
        ({"exclude": [3]}, "exclude is"),
        ({"prefix": None}, "prefix is"),
        ({"metadata": {"page": 1}}, "which sync sets"),
        ({"metadata": [{"a": 1}]}, "one dict"),
        ({"split": False}, "split is"),
        ({"encoding": "no"}, "encoding is"),
    ):
        with pytest.raises(ep.InputError, match=message):
            docs.sync(notes, **options)
    for folder, message in ((notes / "a.md", "is a file"), (tmp_path / "docs", "is a collection")):
        with pytest.raises(ep.InputError, match=message):
            docs.sync(folder)
    with docs.transaction(), pytest.raises(ep.InputError, match="transaction"):
        docs.sync(notes)
    docs.add(np.ones((1, 8)))
    with pytest.raises(ep.InputError, match="keys are integers"):
        docs.sync(notes)
    assert (len(docs), docs.keywords) == (1, [])


def change_at_random(rng, notes):
    paths = sorted(path for path in notes.rglob("*") if path.is_file())
    new = notes / f"{rng.choice(['', 'x/', 'x/y/'])}{rng.randrange(25)}{rng.choice(['.md', '.py'])}"
    new.parent.mkdir(parents=True, exist_ok=True)
    path, how = rng.choice(paths or [new]), rng.randrange(5) if paths else 0
    if how < 2:
        new.write_text(prose(rng.random(), rng.randint(1, 25)))
    elif how == 2:
        parts = path.read_text().split("\n\n")
        at = rng.randrange(len(parts))
        parts[at : at + rng.randrange(4)] = [rng.choice(["# Head", prose(rng.random(), 2)])]
        path.write_text("\n\n".join(parts))
    elif how == 3:
        path.replace(new)
    else:
        path.unlink()


def test_edits_renames_deletions_and_kills_end_equal_to_a_fresh_sync(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_AT_ONCE", 8)
    rng, notes, killed = random.Random(0), tmp_path / "notes", 0

    def synced(name):
        with ep.Collection(tmp_path / name, model=encoder(8)) as docs:
            docs.sync(notes)
            return by_source(docs)

    def sync_until_killed(calls):
        """The kill comes at one of the calls into Python or C that the sync makes."""
        count = itertools.count()
        sys.setprofile(lambda *_: next(count) == calls and os.kill(os.getpid(), signal.SIGKILL))
        synced("docs")

    for _ in range(20):
        change_at_random(rng, notes)
    held = synced("docs")
    for step in range(30):
        for _ in range(8):
            change_at_random(rng, notes)
        fresh = synced(f"fresh-{step}")
        child = forked(partial(sync_until_killed, rng.randrange(8000, 40_000)))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        killed += status != 0
        with ep.Collection(tmp_path / "docs") as docs:
            before, held, rows = held, by_source(docs), docs.get()
        for source in {*before, *held, *fresh}:  # Each document is wholly old or wholly new.
            assert held.get(source) in (before.get(source), fresh.get(source))
        assert np.array_equal(rows.matrix, summed(rows.metadata["text"].to_pylist()))
        if step % 3 == 2:
            held = synced("docs")
            assert held == fresh
    assert killed >= 15


def test_the_command(cli, notes, sentence_model, tmp_path):
    for wrong in (
        ["missing"],
        [notes, "--metadata", "x"],
        [notes, "--model", "./no"],
        [notes, "--rescan", 1],
    ):
        cli("sync", "docs", *wrong, fails=True)
    assert not (tmp_path / "docs").exists()
    options = "--metadata", "tenant=007", "--metadata", '{"year": 2026}', "--include", "*.md"
    first = "--model", sentence_model, "--language", "english", "--query-prompt", "sky "
    assert cli("sync", "docs", notes, *options, *first, "--json").json()["added"] == ["a.md"]
    printed = cli("sync", "docs", notes, *options).out
    assert "does not match include: deep/b.txt" in printed
    assert "0 removed and 1 unchanged" in printed
    with ep.load("docs") as docs:
        assert docs.count(where={"tenant": "007", "year": 2026}) == len(docs) > 0
        assert (docs.language, docs.model.prompts) == ("english", {"query": "sky "})


def test_watching_follows_changes_and_outlasts_a_missing_folder(notes, sentence_model, tmp_path):
    command = [sys.executable, "-m", "eigenpack", "sync", tmp_path / "docs", notes, "--json"]
    command += ["--watch", "--follow-links", "--rescan", "1.5", "--model", sentence_model]
    (notes / "far.md").symlink_to(write(tmp_path / "far", {"a.md": "cow"}) / "a.md")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as watcher:
        (deadline := threading.Timer(90, watcher.kill)).start()
        try:
            assert len(json.loads(watcher.stdout.readline())["added"]) == 3
            assert "Watching" in watcher.stderr.readline()
            write(notes, {"node_modules/c.md": "whale"})
            assert json.loads(watcher.stdout.readline())["added"] == ["node_modules/c.md"]
            write(tmp_path / "far", {"a.md": "hay"})  # Only a rescan can see this.
            assert json.loads(watcher.stdout.readline())["changed"] == ["far.md"]
            notes.rename(tmp_path / "away")
            assert "will be tried again" in watcher.stderr.readline()
            (tmp_path / "away" / "a.md").unlink()
            (tmp_path / "away").rename(notes)
            assert json.loads(watcher.stdout.readline())["removed"] == ["a.md"]
        finally:
            deadline.cancel()
            watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0


def test_folders_within_folders_are_read_to_any_depth(tmp_path):
    names = ["a/b/c/d/deep.md", "a/b/middle.md", "top.md"]
    with ep.Collection(tmp_path / "docs", model=encoder(8)) as docs:
        assert docs.sync(write(tmp_path / "tree", dict.fromkeys(names, "Tides."))).added == names
