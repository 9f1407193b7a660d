"""Models that ONNX Runtime runs, against sentence-transformers."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from samples import sentences
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

import eigenpack as ep
from eigenpack._text import pretrained, rerankers
from eigenpack._text.onnx_encoder import OnnxReranker

LIMIT, PROMPTS = 24, {"query": "sky sea ", "document": "farm "}
TEXTS = [
    "",
    " Whale  SHIP\n",
    "é [PAD] cow",
    *sentences(9, length=5),
    *(" ".join(["hay"] * n) for n in range(19, 26)),
]
SIZES = {
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "initializer_range": 0.2,
}
pytestmark = pytest.mark.filterwarnings("ignore:.*were cut short")


def network_of(kind, tokenizer, head=""):
    torch.manual_seed(0)
    options = {"num_labels": 1, "vocab_size": len(tokenizer), "pad_token_id": 0, **SIZES}
    options |= {"max_position_embeddings": 40, "intermediate_size": 32, "hidden_dim": 32}
    network = getattr(transformers, kind + (head or "Model"))(
        getattr(transformers, f"{kind}Config")(**options)
    )
    for (
        name,
        values,
    ) in network.named_parameters():  # They start as ones and zeros, which hide faults.
        if "bias" in name or "norm" in name.lower():
            values.data += 0.2 * torch.randn_like(values)
    return network.eval()


class Exportable(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask):
        return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]


def export(network, folder, output):
    (folder / "onnx").mkdir()
    ids, names = torch.ones((2, 5), dtype=torch.int64), ["input_ids", "attention_mask"]
    network.set_attn_implementation("eager")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Exportable(network).eval(),
            (ids, torch.tril(ids, 3)),
            folder / "onnx" / "model.onnx",
            input_names=names,
            output_names=[output],
            dynamic_axes={name: {0: "texts", 1: "places"} for name in names},
            dynamo=False,
        )


@pytest.fixture(scope="module")
def bare(sentence_model, tmp_path_factory):
    """A folder for each kind of transformer. Only DistilBERT needs an ONNX file, and has one."""
    root, tokenizer = (
        tmp_path_factory.mktemp("bare"),
        transformers.AutoTokenizer.from_pretrained(sentence_model),
    )
    tokenizer.model_max_length = LIMIT
    for kind in ("Bert", "Roberta", "DistilBert"):
        for head, output in (("", "last_hidden_state"), ("ForSequenceClassification", "logits")):
            (network := network_of(kind, tokenizer, head)).save_pretrained(
                folder := root / (kind + head)
            )
            tokenizer.save_pretrained(folder)
            if kind == "DistilBert":
                export(network, folder, output)
    return root


def saved(source, folder, *later, **options):
    network = SentenceTransformer(modules=[modules.Transformer(str(source)), *later], **options)
    network.save(str(folder), create_model_card=False)
    if (source / "onnx").exists():
        shutil.copytree(source / "onnx", folder / "onnx")
    return folder


def check(folder):
    network = SentenceTransformer(str(folder))
    for as_queries, theirs in ((True, network.encode_query), (False, network.encode_document)):
        ours = ep.embed(TEXTS, model=folder, as_queries=as_queries, backend="onnx")
        np.testing.assert_allclose(ours.matrix, theirs(TEXTS), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "DistilBert"])
@pytest.mark.parametrize(
    "mode", ["mean", "cls", "lasttoken", ("max", "weightedmean", "mean_sqrt_len_tokens")]
)
@pytest.mark.parametrize("with_prompt", [True, False])
def test_each_pooling_with_prompts_and_at_the_limit(bare, kind, mode, with_prompt, tmp_path):
    check(saved(bare / kind, tmp_path, modules.Pooling(16, mode, with_prompt), prompts=PROMPTS))


def test_dense_layers_normalising_and_a_cut_width(bare, tmp_path):
    dense = modules.Dense(16, 12), modules.Dense(12, 10, False, torch.nn.Identity())
    check(
        saved(
            bare / "Bert",
            tmp_path,
            modules.Pooling(16),
            *dense,
            modules.Normalize(),
            truncate_dim=6,
        )
    )


def test_older_settings_and_a_bare_transformer(bare, tmp_path):
    check(bare / "DistilBert")
    saved(bare / "Bert", tmp_path, modules.Pooling(16))
    flags = {
        "word_embedding_dimension": 16,
        "pooling_mode_mean_tokens": True,
        "pooling_mode_cls_token": True,
    }
    (tmp_path / "1_Pooling" / "config.json").write_text(json.dumps(flags))
    (tmp_path / "sentence_bert_config.json").write_text(
        '{"max_seq_length": 9, "do_lower_case": true}'
    )
    check(tmp_path)


@pytest.mark.filterwarnings("error")
def test_both_backends_count_the_texts_that_were_cut_and_record_one_model(bare):
    made = []
    for backend in ("onnx", "torch"):
        with pytest.warns(ep.Notice, match=f"^3 of {len(TEXTS)} text.s. were cut short.*first 24"):
            made.append(ep.embed(TEXTS, model=bare / "Bert", backend=backend).model)
    assert vars(made[0]) == vars(made[1])


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "DistilBert"])
def test_a_reranker_scores_as_its_own_library_does(bare, kind):
    folder = bare / f"{kind}ForSequenceClassification"
    reranker = rerankers.as_reranker(folder)
    assert isinstance(reranker, OnnxReranker)
    expected = CrossEncoder(str(folder)).predict([("cow moon", text) for text in TEXTS[1:]])
    np.testing.assert_allclose(reranker("cow moon", TEXTS[1:]), expected, atol=1e-5)


def test_what_cannot_be_run_exactly_goes_to_pytorch(bare, tmp_path):
    saved(bare / "Bert", tmp_path, modules.Pooling(16), modules.LayerNorm(16))
    expected = SentenceTransformer(str(tmp_path)).encode(TEXTS)
    np.testing.assert_allclose(ep.embed(TEXTS, model=tmp_path).matrix, expected, atol=1e-5)
    with pytest.raises(ep.InputError, match=r"a module LayerNorm.*'neural'"):
        ep.embed(TEXTS, model=tmp_path, backend="onnx")
    with pytest.raises(ep.InputError, match="runs on the CPU"):
        ep.embed(TEXTS, model=tmp_path, backend="onnx", device="cuda")


def test_names_get_the_owner_that_sentence_transformers_gives_them():
    assert [
        pretrained._whole_name(name) for name in ORIGINAL_TRANSFORMER_MODELS
    ] == ORIGINAL_TRANSFORMER_MODELS
    for name in (
        "all-MiniLM-L6-v2",
        "bert-base-nli-mean-tokens",
        "distilroberta-base-msmarco-v2",
        "gtr-t5-base",
    ):
        assert pretrained._whole_name(name) == f"sentence-transformers/{name}"


WITHOUT_PYTORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "sentence_transformers"]))
from eigenpack._cli import main
main(sys.argv[1:])
"""


def test_the_commands_need_no_pytorch(bare, tmp_path):
    def run(*words):
        command = [sys.executable, "-c", WITHOUT_PYTORCH, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    (tmp_path / "a.md").write_text(". ".join(sentences(30)))
    assert run("add", "docs", "a.md", "--split", "--model", bare / "DistilBert").returncode == 0
    reranker = bare / "BertForSequenceClassification"
    found = run("search", "docs", "--text", "cow", "--reranker", reranker, "--json")
    assert (
        json.loads(found.stdout)["keys"]
        == ep.load(tmp_path / "docs").search(text="cow", reranker=reranker).keys.tolist()
    )
    shutil.copytree(bare / "DistilBert", tmp_path / "other", ignore=shutil.ignore_patterns("onnx"))
    assert ".[neural]" in run("embed", "a.md", "-o", "a.npy", "--model", "other").stderr


FORKED = """
import os, sys
import eigenpack as ep
texts = ["whale ship reef tide " * 5] * 300
index = ep.pack(ep.embed(texts[:9], model=sys.argv[1]), exact=True)
search = lambda: index.search(text=texts, k=1).scores.round(3).tolist()
before = search()
if not (child := os.fork()):
    sys.exit(search() != before)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize("later", [[], [modules.LayerNorm(16)]], ids=["onnx", "torch"])
def test_a_forked_worker_answers(bare, later, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    saved(bare / "Bert", tmp_path, modules.Pooling(16), *later)
    subprocess.run([sys.executable, "-c", FORKED, tmp_path], check=True, timeout=120)


def test_a_store_and_its_model_move_together_or_apart(sentence_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sentence_model, "a/mine")
    with ep.Collection("a/docs", model="./a/mine") as docs:
        docs.add(sentences(9))
        expected = docs.snapshot("a/docs.epk").search(text="cow").keys.tolist()
        docs.backup("a/copies/one")
    for file in (Path("a/docs.epk"), Path("a/docs/collection.sqlite")):
        assert str(tmp_path).encode() not in file.read_bytes()
    monkeypatch.chdir(Path("a").rename(tmp_path / "shipped") / "copies")
    for path in ("../docs", "../docs.epk", "one"):
        assert ep.load(path).search(text="cow").keys.tolist() == expected

    moved, index = Path("../mine").rename(tmp_path / "elsewhere"), ep.load("../docs.epk")
    Path("../docs.epk").rename(tmp_path / "alone.epk")
    with pytest.raises(FileNotFoundError, match="If it has moved"):
        ep.load(tmp_path / "alone.epk").search(text="cow")
    assert index.search(text="cow", encoder=moved).keys.tolist() == expected
    index.add(ep.embed(["hay"], model=moved, keys=[99]))
    ep.Collection("../docs", model=moved).close()
    assert (ep.load("../docs").model, ep.load("../docs").search(text="cow").keys.tolist()) == (
        str(moved),
        expected,
    )


def test_the_same_weights_with_other_pooling_are_another_model(bare, tmp_path):
    mean, first = (
        saved(bare / "Bert", tmp_path / mode, modules.Pooling(16, mode)) for mode in ("mean", "cls")
    )
    with pytest.raises(ep.InputError, match="come from the model"):
        ep.pack(ep.embed(TEXTS, model=mean), exact=True).search(text="cow", encoder=first)
    fewer = Path(shutil.copytree(mean, tmp_path / "fewer"))
    config = json.loads((fewer / "config.json").read_text()) | {"num_hidden_layers": 1}
    (fewer / "config.json").write_text(json.dumps(config))
    with pytest.raises(ep.InputError, match="other settings"):
        ep.pack(ep.embed(TEXTS, model=mean), exact=True).search(text="cow", encoder=fewer)
