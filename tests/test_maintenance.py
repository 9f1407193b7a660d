"""Backing a Collection up, and compacting it."""

import signal

import accidents
import numpy as np
import pytest
from oracles import clustered
from processes import forked, resource, succeeded

import eigenpack as ep

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ROWS = clustered(3000, 64)


@pytest.fixture
def docs(tmp_path):
    with ep.Collection(tmp_path / "docs", metric="dot", model="m") as collection:
        collection.add(ROWS, metadata={"n": range(3000), "text": "some words " * 40})
        yield collection


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize("is_made", [False, True])
def test_a_backup_is_a_collection_of_its_own(is_made, docs, tmp_path):
    docs.remove(5)
    docs.update(6, metadata={"n": "six"})
    copy = tmp_path / "backups" / "monday"
    if is_made:
        copy.mkdir(parents=True)
    docs.backup(copy)
    assert sorted(file.name for file in copy.parent.rglob("*")) == [
        "collection.sqlite",
        "index-1.epk",
        "monday",
    ]
    with ep.load(copy) as copied:
        assert (copied.metric, copied.model, copied.records()) == ("dot", "m", docs.records())
        np.testing.assert_array_equal(copied.get().matrix, np.delete(ROWS, 5, 0))
        assert copied.search(ROWS[:9]).to_dict() == docs.search(ROWS[:9]).to_dict()
        assert copied.add(ROWS[0]).tolist() == [3000]
    assert len(docs) == 2999


def test_a_backup_is_as_private_as_its_collection(docs, tmp_path):
    (tmp_path / "docs").chmod(0o700)
    (tmp_path / "docs" / "collection.sqlite").chmod(0o600)
    docs.backup(copy := tmp_path / "copy")
    assert [own.stat().st_mode & 0o077 for own in (copy, *copy.iterdir())] == [0, 0, 0]


def test_a_backup_overwrites_nothing(docs, tmp_path):
    docs.backup(tmp_path / "copy")
    docs.remove(range(100))
    (tmp_path / "file").write_text("mine")
    for name in ("copy", "file"):
        with pytest.raises(FileExistsError, match="new or empty folder"):
            docs.backup(tmp_path / name)
    for name in ("docs", "docs/copy"):
        with pytest.raises(ep.InputError, match="own folder"):
            docs.backup(tmp_path / name)
    assert len(ep.load(tmp_path / "copy")) == 3000
    assert sorted(own.name for own in tmp_path.iterdir()) == ["copy", "docs", "file"]


def test_neither_runs_inside_a_transaction(docs, tmp_path):
    with docs.transaction():
        docs.remove(0)
        for call in (docs.compact, lambda: docs.backup(tmp_path / "copy")):
            with pytest.raises(ep.InputError, match="End the transaction"):
                call()
    assert len(docs) == 2999


def test_neither_does_harm_on_a_full_disk(docs, tmp_path):
    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
        try:
            with pytest.raises(OSError, match=r"disk is full.*copy"):
                docs.backup(tmp_path / "copy")
            with pytest.raises(OSError, match="disk is full"):
                docs.compact()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert succeeded(forked(fill))
    assert [own.name for own in tmp_path.iterdir()] == ["docs"]
    np.testing.assert_array_equal(docs.get().matrix, ROWS)


@pytest.mark.parametrize("kept", [120, 2500])
def test_compacting_gives_the_space_back(kept, docs, tmp_path):
    other, whole = ep.load(folder := tmp_path / "docs"), size_of(tmp_path / "docs")
    docs.update(2999, metadata={"note": "a secret"})
    docs.remove(where={"n": {">=": kept}})
    hits, before = other.search(ROWS[:9]).to_dict(), size_of(folder)
    assert docs.compact() == before - size_of(folder)
    docs.backup(tmp_path / "afresh")
    assert size_of(folder) < size_of(tmp_path / "afresh") + 40_000 < whole * kept / 3000 + 200_000
    assert not any(b"a secret" in file.read_bytes() for file in folder.iterdir())
    assert len(ep.load(next(folder.glob("*.epk")))) == kept
    assert other.search(ROWS[:9]).to_dict() == hits
    assert other.add(ROWS[0]).tolist() == [3000]


def test_backups_under_four_writers(tmp_path):
    assert accidents.maintain_under_four_writers(tmp_path, 10, 100) > 0


def test_both_may_be_killed(tmp_path):
    accidents.kill_maintenance(tmp_path, 6, 1000)


def test_the_commands(cli, docs):
    assert cli("backup", "docs", "copy", "--json").json() == {"path": "copy", "count": 3000}
    assert "new or empty folder" in cli("backup", "docs", "copy", fails=True).err
    cli("remove", "copy", "--where", "n>=10")
    compacted = cli("compact", "copy", "--json").json()
    assert (compacted["count"], compacted["freed_bytes"] > 2e6) == (10, True)
    ep.pack(ROWS, exact=True).save("a.epk")
    assert "expected a saved Collection" in cli("compact", "a.epk", fails=True).err
    assert "No such file" in cli("backup", "typo", "other", fails=True).err
