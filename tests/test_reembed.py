"""Moving a collection to another model, against a fresh collection of the same texts."""

import multiprocessing
import os
import signal
import time

import numpy as np
import pytest
from encoders import encoder, summed
from keyword_oracle import prose

import eigenpack as ep
from eigenpack._collection import reembedding, upkeep

PRELOADED = ["pytest", "pandas", "eigenpack._collection.collection", reembedding.__name__]
TEXTS = [f"{n} {text}" for n, text in enumerate(prose(1500))]


@pytest.fixture
def docs(tmp_path):
    with ep.Collection(tmp_path / "docs", model=encoder(8), keywords="text") as made:
        made.add(TEXTS, keys=range(1500), metadata={"odd": np.arange(1500) % 2})
        yield made


def check_fresh(docs, width):
    held = docs.get()
    texts = held.metadata["text"].to_pylist()
    np.testing.assert_array_equal(held.matrix, summed(texts, width))
    fresh = ep.pack(held, exact=True, keywords="text")
    for asked in (
        {"queries": held.matrix[:: 1 + len(held) // 300]},
        {"queries": held.matrix[-30:]},
        {"text": texts[::50] + texts[-9:], "mode": "keywords"},
    ):
        np.testing.assert_allclose(
            docs.search(**asked).scores, fresh.search(**asked).scores, atol=1e-6
        )
    assert (docs.model, len(docs)) == (f"sums-{width}", len(held))


def test_everything_but_the_vectors_stays(docs, tmp_path):
    before, reader = docs.records(), ep.load(tmp_path / "docs")
    reader.search(summed(["a"]), where={"odd": 1})
    docs.distill()
    docs.calibrate(TEXTS[:60])
    with pytest.warns(ep.Notice, match="Calibrate again"):
        assert docs.reembed(encoder(12)) is docs
    for each in (docs, reader):
        check_fresh(each, 12)
        assert (each.records(), each.keys.tolist()) == (before, list(range(1500)))
    assert docs.search(text=TEXTS[7], mode="vectors", where={"odd": 1}).keys[0] == 7
    with pytest.raises(ep.InputError, match="no static encoder"):
        docs.search(text="a", encoder="static")


def test_a_packed_collection_keeps_its_recall(tmp_path):
    with ep.Collection(tmp_path, model=encoder(8)) as docs:
        docs.add([f"{n} {text}" for n, text in enumerate(prose(11_000))])
        quality = docs.reembed(encoder(48), metric="euclidean").quality
        assert (quality.exact, quality.width, quality.metric, quality.recall > 0.95) == (
            False,
            48,
            "euclidean",
            True,
        )
        assert (docs.search(docs.get(limit=50).matrix, 1).keys[:, 0] == np.arange(50)).all()


def test_a_copy_is_moved_and_the_first_stays(docs, tmp_path):
    with docs.reembed(encoder(12), to=tmp_path / "new") as new:
        check_fresh(new, 12)
        verdict = ep.judge({"old": docs, "new": new}, {"q": TEXTS[3]}, {"q": {3: 1}})
    check_fresh(docs, 8)
    assert [row.ndcg for row in verdict.rows] == [1, 1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["docs", "new"]
    with pytest.raises(FileExistsError):
        docs.reembed(encoder(12), to=tmp_path / "new")


@pytest.mark.parametrize("to", [None, "new"])
def test_a_stopped_run_changes_nothing_and_goes_on_where_it_was(docs, to, tmp_path):
    embedded, options = [], {"to": to and tmp_path / to}

    def failing(texts):
        if 0 < len(embedded) < 600 and not hasattr(failing, "failed"):
            failing.failed = True
            raise KeyboardInterrupt
        embedded.extend(texts)
        return summed(texts, 12)

    with pytest.raises(KeyboardInterrupt):
        docs.reembed(ep.Encoder(failing, name="sums-12"), **options)
    check_fresh(docs, 8)
    docs.add(["later"], keys=[2000])
    docs.remove(9)
    check_fresh(moved := docs.reembed(ep.Encoder(failing, name="sums-12"), **options), 12)
    assert (embedded, 9 in moved, 2000 in moved) == ([*TEXTS, "later"], False, True)


@pytest.mark.filterwarnings("ignore::eigenpack.Notice")
def test_changes_while_the_index_is_built_are_taken_in(docs, monkeypatch):
    packed = upkeep.packed

    def meanwhile(*given):
        monkeypatch.setattr(upkeep, "packed", packed)
        docs.update([1, 2, 3], metadata={"text": ["one new", "two new", "three new"]})
        docs.remove([3, 4])
        docs.add(["added new"], keys=[2000])
        return packed(*given)

    monkeypatch.setattr(upkeep, "packed", meanwhile)
    check_fresh(docs.reembed(encoder(12)), 12)
    assert sorted(docs.search(text="new", mode="keywords").keys) == [1, 2, 2000]


def test_a_text_is_never_embedded_by_one_model_for_the_rows_of_another(
    sentence_model, docs, monkeypatch
):
    from eigenpack._search.embedding import EncoderChoice

    docs.reembed(sentence_model)
    other, embedded = ep.load(docs._database.path.parent), EncoderChoice.embedded

    def overtaken(prompt):
        def embed(*given):
            monkeypatch.setattr(EncoderChoice, "embedded", embedded)
            made = embedded(*given)
            docs.reembed(sentence_model, query_prompt=prompt, document_prompt=prompt)
            return made

        monkeypatch.setattr(EncoderChoice, "embedded", embed)

    overtaken("sky ")
    assert (
        other.search(text="cow", mode="vectors").to_dict()
        == docs.search(text="cow", mode="vectors").to_dict()
    )
    overtaken("sea ")
    other.add(["cow hay"], keys=[2000])
    np.testing.assert_allclose(
        docs.get(2000).matrix, ep.embed(["sea cow hay"], model=sentence_model).matrix, atol=1e-6
    )


def test_mistakes_change_nothing(docs, tmp_path):
    stale = ep.Collection(tmp_path / "docs", model=encoder(8))
    with pytest.raises(ep.InputError, match="The row 0 has no text in the field 'body'"):
        docs.reembed(encoder(12), texts="body")
    with pytest.raises(ep.InputError, match="would replace the true vectors"):
        docs.reembed(docs.distill())
    with docs.transaction(), pytest.raises(ep.InputError, match="transaction"):
        docs.reembed(encoder(12))
    check_fresh(docs, 8)
    docs.reembed(ep.Encoder(summed, name="other"))
    for added in (summed(["a"]), ["a"]):
        with pytest.raises(ep.InputError, match="expected other"):
            stale.add(added, keys=[2000])


def held_encoder(docs):
    return encoder(int(docs.model.removeprefix("sums-")))


def write_and_read(folder, stop):
    """Add, replace and remove rows by whichever model the collection has, and check each search."""
    rng = np.random.default_rng(0)
    with ep.Collection(folder) as docs:
        while not stop.is_set():
            keys, texts = (
                rng.choice(2000, 3, replace=False),
                [f"{n} new" for n in rng.integers(10**9, size=3)],
            )
            with docs.transaction():
                docs.add(ep.embed(texts, model=held_encoder(docs), keys=keys), replace=True)
                docs.remove(keys[0])
            try:
                hits = docs.search(text=texts[1], k=1, mode="vectors", encoder=held_encoder(docs))
                assert hits.scores[0] > 0.9999
            except ep.InputError as error:
                if "come from the model" not in str(error):
                    raise
            time.sleep(0.003)


def move(folder, width, began):
    reembedding._TEXTS_AT_ONCE = 100
    with ep.Collection(folder) as docs:
        began.set()
        docs.reembed(encoder(width))


def test_fifty_kills_beside_a_writer(docs, tmp_path):
    context, folder, rng = (
        multiprocessing.get_context("forkserver"),
        tmp_path / "docs",
        np.random.default_rng(0),
    )
    # The server cannot import this file, which is not on its path, so it loads what this one needs.
    context.set_forkserver_preload(PRELOADED)
    writer = context.Process(target=write_and_read, args=(folder, stop := context.Event()))
    writer.start()
    kills, longest, widths = 0, 0.05, set()
    while kills < 50:
        widths.add(width := docs.quality.width)
        mover = context.Process(target=move, args=(folder, 20 - width, began := context.Event()))
        mover.start()
        assert began.wait(60)
        mover.join(rng.uniform(0, longest))
        if mover.is_alive():
            os.kill(mover.pid, signal.SIGKILL)
        mover.join()
        assert mover.exitcode in (0, -signal.SIGKILL)
        # The wait adapts, so that on any machine some runs end and the kills fall in every stage.
        kills, longest = kills + bool(mover.exitcode), longest * (1.15 if mover.exitcode else 0.5)
        with docs.transaction():
            check_fresh(docs, docs.get(limit=1).matrix.shape[1])
    docs.reembed(encoder(16))
    stop.set()
    writer.join()
    assert (writer.exitcode, widths) == (0, {8, 12})
    check_fresh(docs, 16)
