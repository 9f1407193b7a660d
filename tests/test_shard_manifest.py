"""A manifest that contradicts its shards is refused, and a true one is not."""

import copy
import json
import shutil
from pathlib import Path

import golden
import numpy as np
import pandas as pd
import pytest
from oracles import clustered

import eigenpack as ep
from eigenpack._core.files import replacing

ROWS = clustered(90, 6)


@pytest.fixture(params=["numbered", "integers", "golden"])
def folder(request, tmp_path):
    path = tmp_path / "s"
    if request.param == "golden":
        return Path(shutil.copytree(golden.SHARDS, path))
    keys = np.arange(60)[::-1] * 3 if request.param == "integers" else None
    shards = ep.pack_shards(ep.Vectors(ROWS[:60], keys=keys), path, shards=3, exact=True)
    shards.add(ROWS[60:62], keys=None if keys is None else [500, 400], metadata={"n": 1})
    return path


def write(folder, record):
    (folder / "shards.json").write_text(json.dumps(record))


def read(folder):
    return json.loads((folder / "shards.json").read_text())


def places(value, path=()):
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(part, (*path, name))
    else:
        yield path, value


def others(value):
    if isinstance(value, bool):
        return [not value, "no"]
    if isinstance(value, int | float):
        return [value + 1, value - 1, None, str(value)]
    if value is None:
        return [3, "x"]
    return ["dot" if value == "cosine" else f"x{value}", 7]


# No shard records these, and no answer depends on them but whether the recall is still stated.
UNRECORDED = {"version", "request", "excess", "shortfall", "misfit", "lossy_rows", "lossy_truth"}


def test_a_change_to_any_field_is_refused(folder):
    whole, opened = read(folder), []
    for path, value in places(whole):
        for other in [] if path[-1] in UNRECORDED else others(value):
            part = record = copy.deepcopy(whole)
            for name in path[:-1]:
                part = part[name]
            part[path[-1]] = other
            write(folder, record)
            try:
                ep.load(folder)
                opened.append((path, other))
            except ep.FormatError:
                pass
    # Without this flag the keys are read from the shards, as after an add that gave its own.
    assert [change for change in opened if change != (("keys_are_rows",), False)] == []


def test_the_error_names_the_field_and_both_values(folder):
    record = read(folder)
    count = record["shards"][0]["count"]
    record["shards"][0]["count"] += 1
    record["shards"][1]["count"] -= 1
    write(folder, record)
    with pytest.raises(ep.FormatError, match=rf"json gives {count + 1} as the count .* {count}\."):
        ep.load(folder)


def test_entries_that_are_swapped_repeated_or_lost_are_refused(folder):
    shards, whole = ep.load(folder), read(folder)
    new_key = "new" if shards.keys.dtype == object else 1000
    first, second, *rest = entries = whole["shards"]
    renamed = [second | {"name": first["name"]}, first | {"name": second["name"]}, *rest]
    columns = [entries[0] | {"columns": entries[-1]["columns"]}, *entries[1:]]
    for wrong in (
        [second, first, *rest],
        [first, first, *rest],
        renamed,
        columns,
        entries[1:],
        entries[:-1],
        entries[:-2],
    ):
        write(folder, whole | {"shards": wrong})
        with pytest.raises(ep.FormatError):
            ep.load(folder)
        with pytest.raises(ep.FormatError):  # or it would write over the shard that is not listed
            shards.add(np.ones(whole["width"]), keys=[new_key])


def test_files_that_were_swapped_with_their_entries_are_refused(tmp_path):
    ep.pack_shards(ROWS[:40], tmp_path, shards=2, exact=True)
    record, (a, b) = read(tmp_path), sorted(tmp_path.glob("*.epk"))
    contents = a.read_bytes(), b.read_bytes()
    b.write_bytes(contents[0]), a.write_bytes(contents[1])
    first, second = record["shards"]
    write(tmp_path, record | {"shards": [second | {"name": a.name}, first | {"name": b.name}]})
    with pytest.raises(ep.FormatError, match="keys_are_rows"):
        ep.load(tmp_path)


def test_a_shard_of_another_build_is_refused_with_its_entry(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ep.pack_shards(ROWS[:40], ours, shards=2, exact=True)
    ep.pack_shards(ROWS[40:80], theirs, shards=2, exact=True)
    shutil.copy(theirs / "shard-00001.epk", ours)
    write(ours, read(ours) | {"shards": [read(ours)["shards"][0], read(theirs)["shards"][1]]})
    with pytest.raises(ep.FormatError, match="not packed with its first shard"):
        ep.load(ours)


def test_opening_takes_no_checksum_and_blames_a_damaged_header_on_its_shard(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("xxhash.xxh3_64_hexdigest", None)
        assert len(ep.load(folder)) == sum(entry["count"] for entry in read(folder)["shards"])
    path = folder / "shard-00000.epk"
    with replacing(path) as stream:
        stream.write(path.read_bytes().replace(b"cosine", b"cosinE"))
    with pytest.raises(ep.FormatError, match=r"shard-00000\.epk is damaged"):
        ep.load(folder)


@pytest.mark.filterwarnings("ignore::eigenpack.Notice")
@pytest.mark.parametrize("size", [{"exact": True}, {"bytes_per_vector": 6}])
def test_true_manifests_open(size, tmp_path):
    labels = {"kind": pd.Categorical([*"abc"] * 20), "tags": [["a"], []] * 30}
    sources = [
        ep.Vectors(ROWS[:60], keys=-1 - np.arange(60), metadata=labels, model="a/b"),
        pd.DataFrame(ROWS[:60], columns=[*"äbcdef"]),
        ep.pack(ROWS[:60], bytes_per_vector=6).decode(),
    ]
    for number, source in enumerate(sources):
        shards = ep.pack_shards(source, tmp_path / str(number), shards=7, metric="dot", **size)
        shards.add(ROWS[60:63].astype(np.float64), keys=[62, 61, 60], metadata={"new": 1.5})
        shards.add(ROWS[63].astype(np.float16), keys=63)
        assert ep.load(tmp_path / str(number)).quality == shards.quality
