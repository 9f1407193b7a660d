"""The manual's commands run, on small stand-ins for the user's files."""

import json
import re
import shlex
import sqlite3
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from oracles import clustered
from PIL import Image
from samples import image_model, mixed_table, sentences, stripes
from servers import serving
from test_endpoint import server  # noqa: F401

import eigenpack as ep
from eigenpack._text import images, pretrained

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    f"{page.stem}-{number}": block.replace("\\\n", "").splitlines()
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, block in enumerate(
        re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    )
}
# These programs install eigenpack, or need a server that is not ours. A local cluster stands in for
# the lines of `dask`, and tests/pgvector_copy.py has a real PostgreSQL.
NOT_RUN = ("dask", "docker", "make", "pip", "psql")
WORDS = ["man", "king", "woman", "queen", "france", "paris", "japan", "tokyo"]
TEXTS = sentences(120)


def documents():
    keys = ["KEY", *(f"key{number}" for number in range(1, len(TEXTS)))]
    fields = {"title": "A title", "text": TEXTS, "lang": "en", "year": 2020, "tags": [[]] * 120}
    return ep.embed(TEXTS, keys=keys, metadata=fields)


def write_images(folder):
    for number, (pixels, kind) in enumerate(zip(*stripes(24, side=16), strict=True)):
        (place := Path(folder, f"kind{kind}")).mkdir(parents=True, exist_ok=True)
        Image.fromarray((100 * pixels + 128).clip(0, 255).astype(np.uint8)).save(
            place / f"{number}.png"
        )


def write_table(name):
    table = mixed_table(240).rename(columns={"kind": "species", "side": "island"})
    if name == "penguins.csv":
        table = table.assign(sex=[*"mf"] * 120, c=table.c.where(table.index != 3))
    table.to_csv(name, index=False)


def write_lines(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines))


def write_collection(name):
    with ep.Collection(name) as docs:
        docs.add(documents())


def write_words(name):
    words = ep.Vectors(clustered(40, 8), keys=WORDS + [f"word{n}" for n in range(32)])
    ep.pack(words, exact=True).save(name) if name.endswith(".epk") else ep.write(words, name)


def write_parts(name):
    Path(name).mkdir(parents=True)
    ep.write(clustered(400, 16), f"{name}/0.parquet")


def write_corpus(name):
    words = np.random.default_rng(0).choice(WORDS + [f"w{letter}" for letter in "abcdef"], (60, 9))
    write_lines(name, map(" ".join, words))


def write_pca(name):
    write_table("fitted.csv")
    ep.PCA(2).fit(ep.read("fitted.csv")).save(name)


def write_texts(name):
    rows = ({"id": f"q{n}", "text": text, "source": "a"} for n, text in enumerate(TEXTS[:30]))
    write_lines(name, map(json.dumps, rows))


# A file is made when a command first names it, unless that command writes it.
STAND_INS = {
    r"(chunks|docs|old|new|march|april)\.parquet": lambda name: ep.write(documents(), name),
    r"(chunks|books|old|new)\.epk": lambda name: ep.pack(documents(), bytes_per_vector=12).save(
        name
    ),
    r"(vectors|sample|queries)\.npy": lambda name: np.save(name, clustered(120, 16)),
    r"(table|new|penguins)\.csv": write_table,
    r"codes\.csv": lambda name: pd.DataFrame(clustered(240, 2), columns=[*"xy"]).to_csv(
        name, index=False
    ),
    r"pca\.epk": write_pca,
    r"docs|answers": write_collection,
    r"notes/?": lambda name: write_lines(f"{name}/a.md", sentences(700)),
    r"(images|photos)/": write_images,
    r"data/parts": write_parts,
    r"words\.(epk|txt)|glove\.6B\.50d\.txt": write_words,
    r"corpus\.txt": write_corpus,
    r"questions\.txt": lambda name: write_lines(name, sentences(60, 1)),
    r"(articles|queries)\.jsonl": write_texts,
    r"qrels\.tsv": lambda name: write_lines(name, ["q0\tKEY\t1", "q1\ta.md#1\t1"]),
    r"questions-words\.txt": lambda name: write_lines(name, [": royal", " ".join(WORDS[:4])]),
    r"wordsim353\.tsv": lambda name: write_lines(
        name, [f"man\t{word}\t{n}" for n, word in enumerate(WORDS[1:])]
    ),
}


def prepare(words):
    for before, word in pairwise(words):
        is_written = before in ("-o", "--save-model", "add", "sync")
        for pattern, write in STAND_INS.items():
            if re.fullmatch(pattern, word) and not is_written and not Path(word).exists():
                write(word)


@pytest.fixture
def small_models(sentence_model, tmp_path_factory, monkeypatch):
    """Untrained models are fetched in the place of the hub's."""
    pictures = image_model(tmp_path_factory.mktemp("images"))

    def fetched(name, *_):
        return Path(pictures if name == images.USUAL_IMAGE_MODEL else sentence_model)

    monkeypatch.setattr(pretrained, "_fetched", fetched)
    monkeypatch.setitem(ep.embed.__kwdefaults__, "model", sentence_model)  # A server finds it too.


@pytest.mark.filterwarnings("ignore::eigenpack.Notice")
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_examples_commands_run(example, cli, small_models, server, tmp_path):  # noqa: F811
    with ExitStack() as stack:
        swaps = {"http://localhost:11434/v1": server.url}
        if example.startswith("cluster"):
            from distributed import LocalCluster

            options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
            cluster = stack.enter_context(LocalCluster(n_workers=1, protocol="tcp", **options))
            swaps |= {"tcp://head:8786": cluster.scheduler_address, "64": "2"}
        for program, *words in (shlex.split(line, comments=True) for line in EXAMPLES[example]):
            words = [swaps.get(word, word.removeprefix("/")) for word in words]
            if program == "eigenpack":
                prepare(words)
            if (program, *words[:1]) == ("eigenpack", "serve"):
                running = stack.enter_context(serving(tmp_path / "log", *words[1:]))
                assert running.get("/").status_code == 200
            elif program == "eigenpack":
                cli(*words)
            elif program == "curl":
                answer = running.post(
                    urlsplit(words[0]).path.removeprefix("/collections/"), json.loads(words[-1])
                )
                assert answer.json()["hits"]
            elif program == "mkdir":
                folder, _, _, database, statement = words
                write_collection(Path(database).parent)
                Path(folder).mkdir()
                stack.enter_context(closing(sqlite3.connect(database))).execute(statement)
                assert len(stack.enter_context(ep.load(folder))) == len(TEXTS)
            else:
                assert program in NOT_RUN
