"""Programs written against a release keep working, and its saved files keep opening."""

import shutil

import golden
import numpy as np
import pytest
from document_samples import write
from encoders import encoder
from oracles import clustered
from samples import blobs
from surface import surface

import eigenpack as ep
from eigenpack._core.container import open_file
from eigenpack._load import _CLASSES

# A later stemmer or Unicode makes the saved keywords again, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:Other versions of the libraries")
SAVED = sorted(golden.DATA.glob("*.epk"))


def check_pinned(found, name):
    pinned = set((golden.DATA / name).read_text().splitlines())
    assert not sorted(pinned - set(found)), "Users rely on these, so they cannot go or change."
    assert not sorted(set(found) - pinned), f"If these are to stay for good, add them to {name}."


def test_names_arguments_and_flags():
    check_pinned(surface(), "surface.txt")


def fields(label, value):
    if isinstance(value, dict):
        for name, item in value.items():
            yield f"{label}.{name}"
            if name not in ("main_features", "varimax", "gaps"):  # keyed by the user's columns
                yield from fields(f"{label}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            yield from fields(f"{label}[]", item)


def test_json_fields(cli, tmp_path):
    ep.write(golden.NAMED, "a.parquet")
    ep.write(ep.Vectors(np.tanh(golden.ROWS), keys=golden.NAMED.keys), "b.parquet")
    ep.write(ep.Vectors(golden.ROWS[:2], keys=["x", "y"]), "more.parquet")
    ep.write(golden.GAPPY[:, :4], "c.csv")
    (tmp_path / "corpus.txt").write_text("\n".join(golden.TEXTS))
    write(tmp_path / "notes", golden.NOTES)
    (tmp_path / "questions.txt").write_text(": sea\nwhale ship wave salt\n")
    asked = ep.Vectors(golden.ROWS[:2], keys=["p", "q"], metadata={"text": ["2024", "2021"]})
    ep.write(asked, "asked.parquet")
    (tmp_path / "qrels.tsv").write_text("p\tclé 0\t1\nq\tclé 1\t1\n", "utf-8")
    rows, classes = blobs(400, 2, 4)
    rows[0], rows[1], classes[2:22] = 99, rows[2], 1 - classes[2:22]
    ep.write(faulty := ep.Vectors(rows, metadata={"label": classes}), "faulty.parquet")
    ep.write(faulty.take(classes > 0), "some.parquet")
    found = set()
    for command in (
        "pack a.parquet -o a.epk --bytes 8",
        "calibrate a.epk --queries a.parquet --originals a.parquet",
        "add a.epk more.parquet",
        "search a.epk x",
        "search a.epk --queries more.parquet",
        "remove a.epk x",
        "info a.epk",
        "info a.parquet",
        "facets a.epk year",
        "keywords a.epk year",
        "search a.epk --text 2021 --mode keywords --snippets",
        "judge a.epk --queries asked.parquet --judgements qrels.tsv --mode vectors,keywords",
        "duplicates a.parquet",
        "topics a.parquet",
        "audit faulty.parquet --labels label --against faulty.parquet",
        "drift faulty.parquet some.parquet",
        "coreset a.parquet --count 3",
        "sweep b.parquet --sizes 4",
        "convert b.parquet b.npy",
        "reduce b.npy -k 2 --varimax",
        "reduce c.csv -k 2 --impute --contributions",
        "learn glove corpus.txt -o words.epk",
        "embed corpus.txt --model words.epk -o lines.npy",
        "convert words.epk words.txt",
        "pack words.txt -o index.epk --exact",
        "add docs lines.npy",
        "sync answers notes --model words.epk",
        "distill docs --model none",
        "reembed docs --model words.epk -o moved",
        "analogy index.epk whale ship wave",
        "evaluate words.txt --analogies questions.txt",
        "evaluate a.parquet",
        "compare a.parquet b.parquet",
        "align a.parquet b.parquet",
        "report words.txt",
        "lab",
    ):
        found.update(fields(command.split()[0], cli(*command.split(), "--json").json()))
    check_pinned(found, "json_fields.txt")


def test_every_kind_has_a_saved_file():
    assert {path.stem for path in SAVED} == set(golden.MAKERS)
    assert {open_file(path).kind for path in SAVED} == set(_CLASSES)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_file_answers_as_it_did(path, tmp_path):
    expected = dict(np.load(path.with_suffix(".npz")))
    asked, attributes = expected.pop("asked"), set(expected.pop("attributes"))
    try:
        thing = ep.load(path)
    except FileNotFoundError as error:
        if "No model could be fetched" not in str(error):
            raise
        pytest.skip("Its base model cannot be fetched.")
    thing.save(tmp_path / "again.epk")
    for each in (thing, ep.load(tmp_path / "again.epk")):
        found = golden.answers(each, asked)
        assert attributes <= set(found["attributes"])
        for name, value in expected.items():
            if value.dtype.kind == "f":
                np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-4, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], value, err_msg=name)


def test_saved_remaining_fields_come_back():
    sparse, snapshot = (ep.load(golden.DATA / f"index-{n}.epk") for n in ("sparse", "snapshot"))
    assert sparse.search(golden.ROWS[7], 1).to_dict()["metadata"] == [{"words": golden.WORDS[7]}]
    assert sparse.count(where={"words.w0": None}) == 19
    for row in (0, 2, 3):
        assert snapshot.decode(where={"v": {"is": golden.MIXED[row]["v"]}}).keys.tolist() == [row]


@pytest.mark.parametrize("ignored", ["", "*.epk"], ids=["whole", "without its index"])
def test_a_saved_collection_opens_whole(ignored, tmp_path):
    shutil.copytree(golden.COLLECTION, tmp_path / "docs", ignore=shutil.ignore_patterns(ignored))
    keys = [key for key in range(1032) if key not in (3, 1029)]
    rows = golden.small_rows(keys) + 0.5 * (np.array(keys)[:, None] >= 1030)
    with ep.load(tmp_path / "docs") as docs:
        assert (docs.metric, docs.quality.target, docs.model) == ("euclidean", 0.9, "some/model")
        assert docs.search(rows, 1).keys[:, 0].tolist() == docs.keys.tolist() == keys
        np.testing.assert_array_equal(docs.get().matrix, rows)
        assert docs.records([4, 5, 1031]) == [{}, golden.RECORD, {"new": True}]
        assert docs.add([0, 0, 0]).tolist() == [1032]


def format_of(folder):
    return int.from_bytes((folder / "collection.sqlite").read_bytes()[60:64])


def test_a_collection_of_format_1_takes_the_latest_with_its_first_new_record(tmp_path):
    shutil.copytree(golden.COLLECTION, folder := tmp_path / "docs")
    with ep.load(folder) as docs:
        before = docs.records()
    assert format_of(folder) == 1
    with ep.load(folder) as docs:
        docs.add([0, 0, 0], metadata=[golden.RECORD_2])
        docs.compact()
        docs.backup(tmp_path / "copy")
    for path in (folder, tmp_path / "copy"):
        with ep.load(path) as docs:
            assert (format_of(path), docs.records()) == (3, [*before, golden.RECORD_2])


def test_a_saved_collection_of_format_2_opens_whole(tmp_path):
    shutil.copytree(golden.COLLECTION_2, tmp_path / "docs")
    with ep.load(tmp_path / "docs") as docs:
        assert repr(docs.records(["a", "b"])) == repr([golden.RECORD, golden.RECORD_2])
        np.testing.assert_array_equal(docs.get().matrix, golden.small_rows([1, 2]))


def test_a_saved_collection_still_has_its_real_queries(tmp_path):
    with ep.Collection(shutil.copytree(golden.CALIBRATED, tmp_path / "docs")) as docs:
        docs.add(clustered(10_000, 3))
        assert (docs.quality.queries, docs.quality.query_count) == ("user", 30)


def test_saved_shards_answer_as_they_did():
    shards, expected = ep.load(golden.SHARDS), np.load(golden.DATA / "shards-1.npz")
    found = golden.shard_answers(shards)
    assert (found["found"], found["recall"]) == (expected["found"].tolist(), expected["recall"])
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-4)
    assert shards.decode(where={"new": True}).keys.tolist() == ["x", "y"]
    assert shards.keys[:300].tolist() == golden.NAMED.keys.tolist()


def test_saved_shards_have_the_keywords_of_a_saved_index():
    expected, shards = np.load(golden.DATA / "index-keywords.npz"), ep.load(golden.SHARDS_2)
    found = golden.keyword_answers(shards)
    np.testing.assert_allclose(found["keyword_scores"], expected["keyword_scores"])
    assert (found["identified"].tolist(), found["language"]) == ([47], "english")


@pytest.mark.parametrize("ignored", ["", "*.epk"], ids=["whole", "without its index"])
def test_a_saved_collection_of_format_3_has_its_keywords(ignored, tmp_path):
    shutil.copytree(golden.COLLECTION_3, tmp_path / "docs", ignore=shutil.ignore_patterns(ignored))
    with ep.load(tmp_path / "docs") as docs:
        held = docs.get()
        fresh = ep.pack(held, exact=True, metric="euclidean", **golden.ENGLISH)
        assert (len(docs), docs.search(text="last word").keys.tolist()) == (1098, [1099])
        np.testing.assert_allclose(
            *(golden.keyword_answers(each)["keyword_scores"] for each in (docs, fresh))
        )


def test_stores_of_earlier_formats_take_keywords(tmp_path):
    docs = ep.load(shutil.copytree(golden.COLLECTION, tmp_path / "docs"))
    docs.index_keywords("$date")
    shards = ep.load(shutil.copytree(golden.SHARDS, tmp_path / "shards"))
    shards.index_keywords("year")
    assert ep.load(tmp_path / "docs").search(text="É", mode="keywords").keys.tolist() == [5]
    assert len(ep.load(tmp_path / "shards").search(text="2020", k=99, mode="keywords").keys) == 43


def test_a_saved_collection_still_has_its_static_encoder(tmp_path):
    with ep.load(shutil.copytree(golden.DISTILLED, tmp_path / "docs")) as docs:
        expected = docs.search(np.load(golden.DATA / "collection-3-static.npy"))
        np.testing.assert_allclose(
            docs.search(text=golden.KEYWORD_QUERIES).scores, expected.scores, atol=1e-5
        )


def test_a_saved_collection_knows_which_rows_it_synced(tmp_path):
    notes = write(tmp_path / "notes", {"moved.md": golden.NOTES["sea.md"]})
    with ep.Collection(shutil.copytree(golden.SYNCED, tmp_path / "docs"), model=encoder(8)) as docs:
        assert docs.records("sea.md#0")[0]["heading"] == "Sea"
        result = docs.sync(notes)
        assert (result.removed, result.embedded) == (["deep/farm.txt", "sea.md"], 0)
        assert docs.keys.tolist() == ["own", "moved.md#0"]
