"""Pretrained models as sentence-transformers means them, on their way in and out."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from samples import sentences
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Router, StaticEmbedding

import eigenpack as ep
from eigenpack._core.model import Model, as_model
from eigenpack._learn import loop, losses

QUERIES, DOCUMENTS = sentences(60, length=3), sentences(60, seed=1)
KINDS = ["plain", "prompted", "static", "routed", "cut"]


@pytest.fixture(scope="module")
def models(sentence_model, tmp_path_factory):
    torch.manual_seed(0)
    root, made = tmp_path_factory.mktemp("models"), {}
    prompts = {"query": "sky ", "document": "farm sea "}
    for name, options in {
        "plain": {},
        "prompted": {"prompts": prompts, "similarity_fn_name": "dot"},
        "routed": {},
        "cut": {"truncate_dim": 8},
        "bfloat16": {},
        "my-e5-small": {},
    }.items():
        made[name] = SentenceTransformer(sentence_model, **options)
    made["routed"].append(Router.for_query_document([Dense(16, 16)], [Dense(16, 16)]))
    made["bfloat16"].append(Dense(16, 16)).to(torch.bfloat16)
    table = StaticEmbedding(made["plain"].tokenizer, embedding_dim=16)
    made["static"] = SentenceTransformer(modules=[table], prompts=prompts)
    for name, network in made.items():
        network.save(str(root / name), create_model_card=False)
    return {name: str(root / name) for name in made}


def close(ours, theirs, tolerance=1e-4):
    np.testing.assert_allclose(np.asarray(ours), theirs, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_embed_equals_the_librarys(models, kind):
    network = SentenceTransformer(models[kind])
    close(ep.embed(DOCUMENTS, model=models[kind]), network.encode_document(DOCUMENTS))
    close(ep.embed(QUERIES, model=models[kind], as_queries=True), network.encode_query(QUERIES))


def test_an_index_records_prompts_and_similarity(models, tmp_path):
    network = SentenceTransformer(models["prompted"])
    made = ep.embed(DOCUMENTS, model=models["prompted"], document_prompt="")
    close(made, network.encode(DOCUMENTS))
    with (
        ep.Collection(tmp_path / "docs") as docs,
        ep.Collection(tmp_path / "b", metric="cosine") as chosen,
    ):
        for each in (docs, chosen):
            each.add(made)
        shards = ep.pack_shards(made, tmp_path / "shards", shards=2, exact=True)
        stores = ep.pack(made, exact=True), docs, shards, chosen
        assert [each.metric for each in stores] == ["dot", "dot", "dot", "cosine"]
    with pytest.warns(ep.Notice, match="made for the metric 'dot'"):
        ep.pack(made, exact=True, metric="cosine").save(tmp_path / "a.epk")
    index = ep.load(tmp_path / "a.epk")
    assert (index.metric, index.model.similarity) == ("cosine", "dot")
    close(index.search(text="reef").scores, index.search(network.encode_query("reef")).scores)


@pytest.mark.parametrize("kind", ["prompted", "routed"])
def test_what_the_first_release_recorded_keeps_its_meaning(models, kind):
    """It dropped the other prompt, and sent queries the way of documents."""
    now, network = ep.embed(["a"], model=models[kind]).model, SentenceTransformer(models[kind])
    then = as_model({"name": str(now), "revision": now.revision, "prompts": {"document": "hay "}})
    close(ep.embed(QUERIES, model=then, as_queries=True), network.encode(QUERIES))
    untrained = ep.Contrastive(model=then)
    untrained._start({"mode": "texts", "out": 16})
    with torch.no_grad():
        close(untrained.module_["encoder"].eval()(QUERIES, True), network.encode(QUERIES))


def test_a_model_that_needs_prefixes_gets_a_notice(models):
    for some in ({}, {"query_prompt": "query: "}):
        with pytest.warns(ep.Notice, match="'query: ' and 'passage: '"):
            ep.embed(["a cow"], model=models["my-e5-small"], **some)
    ep.embed(["a cow"], model=models["my-e5-small"], query_prompt="query: ", document_prompt="")


@pytest.mark.parametrize("recorded", [True, False])
def test_an_adapter_exports_with_the_prompts_of_its_vectors(models, tmp_path, recorded):
    base, prompts = models["plain"], {"query_prompt": "sky ", "document_prompt": "farm "}
    sides = [ep.embed(QUERIES, model=base, as_queries=q, **prompts) for q in (True, False)]
    tuned = ep.Contrastive(epochs=1, **{} if recorded else prompts)
    tuned.fit(*(side if recorded else side.matrix for side in sides))
    tuned.export(folder := str(tmp_path / "out"), base=base)
    close(tuned.transform(sides[0]), SentenceTransformer(folder).encode_query(QUERIES), 1e-3)
    if recorded:
        with pytest.raises(ep.InputError, match="come from the model"):
            tuned.export(tmp_path / "other", base=models["prompted"])


def test_a_model_in_memory_is_taken(models):
    network = SentenceTransformer(models["prompted"])
    made = ep.embed(DOCUMENTS, model=network)
    close(made, network.encode_document(DOCUMENTS))
    index = ep.pack(made, exact=True)
    close(
        index.search(text=QUERIES, encoder=network).scores,
        index.search(network.encode_query(QUERIES)).scores,
    )
    with pytest.raises(ep.InputError, match="encoder="):
        index.search(text=QUERIES)


SERVE = """
import json, sys
sys.modules["eigenpack"] = sys.modules["peft"] = None
from sentence_transformers import SentenceTransformer
folders, texts = json.load(sys.stdin)
networks = map(SentenceTransformer, folders)
both = [[n.encode_query(texts).tolist(), n.encode_document(texts).tolist()] for n in networks]
print(json.dumps(both))
"""


def test_exported_models_serve_our_vectors_without_us(models, tmp_path, cli):
    expected, settings = {}, {"epochs": 8, "learning_rate": 3e-3, "validation_fraction": 0.3}
    for kind in [*KINDS, "bfloat16"]:
        width = 6 if kind in ("plain", "cut") else None
        tuned = ep.Contrastive(width, model=models[kind], rank=2, **settings).fit(
            QUERIES, DOCUMENTS
        )
        assert tuned.summary_.value < tuned.summary_.baseline_value, kind
        tuned.save("tuned.epk")
        expected[kind] = [ep.embed(QUERIES, model="tuned.epk", as_queries=q).matrix for q in (1, 0)]
        close(expected[kind][0], tuned.transform(QUERIES, as_queries=True))
        assert np.allclose(*expected[kind]) == (kind in ("plain", "cut", "bfloat16"))
        if kind != "static":
            tuned.export(kind)
            continue
        (pca := ep.PCA(3, whiten=True).fit(tuned.transform(DOCUMENTS))).save("pca.epk")
        cli("export", "tuned.epk", kind, "--pca", "pca.epk")
        expected[kind] = list(map(pca.transform, expected[kind]))

    def embedded(texts, as_queries):
        return ep.embed(texts, model=models["prompted"], as_queries=as_queries)

    asked, found = embedded(QUERIES, True), embedded(QUERIES, False)
    for name, only in (("adapter", False), ("queries", True)):
        tuned = ep.Contrastive(queries_only=only, **settings).fit(asked, embedded(DOCUMENTS, False))
        tuned.export(name)
        expected[name] = [tuned.transform(asked), found if only else tuned.transform(found)]
    with pytest.raises(ep.InputError, match="there already"):
        tuned.export("adapter")

    given = json.dumps([list(expected), QUERIES])
    served = subprocess.run(
        [sys.executable, "-c", SERVE], input=given, capture_output=True, text=True
    )
    assert served.returncode == 0, served.stderr
    for name, theirs in zip(expected, json.loads(served.stdout), strict=True):
        np.testing.assert_allclose(theirs, np.array(expected[name]), atol=1e-3, err_msg=name)
    assert not [path for path in tmp_path.rglob("*.json") if "eigenpack" in path.read_text()]


@pytest.mark.parametrize("weights", ["model.safetensors", "2_Dense/model.safetensors"])
def test_a_pickle_beside_safetensors_is_never_loaded(models, tmp_path, weights, monkeypatch):
    folder = Path(shutil.copytree(models["bfloat16"], tmp_path / "model"))
    (folder / weights).rename((folder / weights).with_name("other.safetensors"))
    torch.save({}, (folder / weights).with_name("pytorch_model.bin"))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("It was unpickled."))
    with pytest.raises(ep.InputError, match="never loaded"):
        ep.embed(["a cow"], model=folder)


def test_remote_code_and_gates_are_named(models, tmp_path, monkeypatch):
    folder = Path(shutil.copytree(models["plain"], tmp_path / "model"))
    config = json.loads((folder / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "own.OwnBert"}, "architectures": ["OwnBert"]}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ep.InputError, match=r"needs remote code \(own.OwnBert"):
        ep.embed(["a cow"], model=folder)

    from huggingface_hub import errors

    asked = []

    def gate(name, *_, allow_patterns=(), **__):
        asked.append((name, "*.jinja" in allow_patterns))
        raise errors.GatedRepoError.__new__(errors.GatedRepoError)

    for function in ("snapshot_download", "hf_hub_download"):
        monkeypatch.setattr(f"huggingface_hub.{function}", gate)
    for name in ("short", "bert-base-uncased"):
        with pytest.raises(FileNotFoundError, match="gated"):
            ep.embed(["a cow"], model=name)
    with pytest.raises(FileNotFoundError, match="gated"):
        ep.read("hf://owner/name")
    assert asked[:2] == [("sentence-transformers/short", True), ("bert-base-uncased", True)]


def test_a_short_name_is_the_same_model(cli):
    ep.write(ep.Vectors(np.eye(3), model=Model("sentence-transformers/tiny", "abc")), "a.parquet")
    cli("pack", "a.parquet", "-o", "a.epk", "--exact", "--model", "tiny")
    cli("pack", "a.parquet", "-o", "a.epk", "--exact", "--model", "other/tiny", fails=True)


@pytest.mark.parametrize(
    "table", ["transformer.word_embedding.weight", "text_model.embeddings.token_embedding.weight"]
)
def test_token_tables_with_added_tokens(tmp_path, table):
    safetensors.numpy.save_file({table: np.eye(3, dtype="f4")}, tmp_path / "model.safetensors")
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    (tmp_path / "added_tokens.json").write_text('{"<new>": 2}')
    assert ep.read(tmp_path).keys.tolist() == ["a", "b", "<new>"]


def test_the_loss_stays_in_float32_under_autocast():
    queries, documents = torch.randn(2, 64, 32, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        loss = losses.info_nce(queries, documents, 0.01)
    assert loss == losses.info_nce(queries, documents, 0.01)


def test_a_checkpoint_has_the_gradient_scaler():
    def trainer(scale):
        module, schedule = torch.nn.Linear(2, 1), loop.Schedule(9, 2, 0.1, 0, None, 0)
        made = loop._Trainer(module, lambda _: module.weight.sum(), np.arange(4), schedule)
        made.scaler = torch.amp.GradScaler("cpu", init_scale=scale)
        return made

    (first := trainer(512.0)).step(0)
    (second := trainer(2.0)).restore(first.arrays())
    assert second.scaler.state_dict() == first.scaler.state_dict()


def test_apples_generator_is_given_back_and_pca_refuses_its_gpu(monkeypatch):
    restored = []
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda: "as it was")
    monkeypatch.setattr(torch.mps, "set_rng_state", restored.append)
    with loop.seeded(0):
        assert not restored
    assert restored == ["as it was"]
    with pytest.raises(ep.InputError, match="no float64"):
        ep.PCA(device="mps").fit(np.eye(3))
