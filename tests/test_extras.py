"""The base install packs and searches, and whatever needs more names its extra."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
from oracles import clustered

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
OPTIONAL = """
PIL dask distributed docx fastapi huggingface_hub jinja2 langchain_core llama_index mcp onnx
onnxruntime openTSNE openai pandas pathspec peft plotly pypdfium2 selectolax semantic_text_splitter
sentence_transformers sklearn tokenizers torch transformers uvicorn watchfiles
"""
# In this program, the optional modules cannot be imported. It prints each job's error, if any.
WITHOUT_EXTRAS = """
import contextlib, inspect, io, json, pydoc, sys
from importlib.machinery import PathFinder

find, hidden = PathFinder.find_spec, sys.argv[1].split()
PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
from eigenpack import *
import eigenpack as ep
from eigenpack._cli import COMMANDS, main

def run(job):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as e:
        try:
            eval(job) if job.startswith("ep.") else main(job.split())
        except SystemExit as ended:
            return e.getvalue() if ended.code else ""
        except ModuleNotFoundError as error:
            return str(error)
    return ""

assert "pack_shards" in pydoc.render_doc(ep) and inspect.getmembers(ep)
assert not any(run(f"{name} --help") for name in ("", *COMMANDS))
print(json.dumps({job: run(job) for job in sys.argv[2:]}))
"""
NEEDS = {
    "pack a.npy -o a.epk": None,
    "pack a.npy -o fast.epk --optimize speed": None,
    "pack a.npy -o shards --shards 2": None,
    "search a.epk 3": None,
    "search shards 3": None,
    "info a.epk": None,
    "add docs a.npy": None,
    "search docs 3": None,
    "backup docs copy": None,
    "convert a.npy a.parquet": None,
    "duplicates a.npy": None,
    "topics a.npy": None,
    "audit a.npy --labels labels.txt": None,
    "drift a.npy a.parquet": None,
    "coreset a.npy --count 5": None,
    "compare a.npy a.parquet": None,
    "align a.npy a.parquet": None,
    "evaluate a.npy": None,
    "sweep a.npy --sizes 4": None,
    "judge a.epk --queries a.npy --judgements qrels.tsv": None,
    "ep.low_rank(ep.read('a.npy').matrix, 2)": None,
    "evaluate a.npy --labels labels.txt": "analysis",
    "reduce a.npy -k 2": "analysis",
    "learn glove labels.txt -o words.txt": "analysis",
    "ep.PCA": "analysis",
    "ep.NeighborsTransformer": "analysis",
    "ep.load('pca.epk')": "analysis",
    "report a.epk": "report",
    "topics a.npy --report topics.html": "report",
    "reduce missing.csv -k 2 --report table.html": "report",
    "compare missing.npy a.npy --report both.html": "report",
    "lab": "report",
    "ep.report": "report",
    "pack hf://owner/model -o tokens.epk": "hub",
    "embed labels.txt -o texts.npy": "text",
    "sync answers .": "text,documents",
    "serve docs": "server",
    "mcp docs": "server",
    "learn autoencoder a.npy -k 2 -o model.epk": "neural",
    "ep.Contrastive": "neural",
}


def test_each_job_works_without_extras_or_names_the_one_that_it_needs(tmp_path):
    np.save(tmp_path / "a.npy", clustered(400, 16))
    (tmp_path / "labels.txt").write_text("cat\ndog\n" * 200)
    (tmp_path / "qrels.tsv").write_text("0\t0\t1\n1\t1\t1\n")
    (tmp_path / "pca.epk").write_bytes((Path(__file__).parent / "data" / "pca.epk").read_bytes())
    command = [sys.executable, "-c", WITHOUT_EXTRAS, OPTIONAL, *NEEDS]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    named = {
        job: found[1]
        if (found := re.search(r'pip\sinstall\s"\.\[([\w,]+)\]"', said))
        else said or None
        for job, said in json.loads(ran.stdout).items()
    }
    assert named == NEEDS
    assert not (tmp_path / "answers").exists()


def within(extra):
    lists = re.findall(r"eigenpack\[(.*?)\]", " ".join(EXTRAS[extra]))
    return {extra}.union(*(within(name) for names in lists for name in names.split(",")))


def test_the_extra_all_has_every_feature():
    assert within("all") == set(EXTRAS) - {"bench", "docs", "test"}
