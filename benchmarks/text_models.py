"""ONNX Runtime beside PyTorch, and the static encoder beside its model and model2vec."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import judged
import numpy as np
from measure import fastest, print_table, timed

import eigenpack as ep
from eigenpack._judging.measures import figures
from eigenpack._text.encoders import open_encoder

MODEL, K = f"sentence-transformers/{judged.ENGLISH}", 10
TIMED_QUERIES, GIVEN_QUERIES = 100, 0.5  # The second is the share of real queries given to a fit.
COMMAND = "import sys; {}from eigenpack._cli import main; main(sys.argv[1:])"
WITHOUT_ONNX = "sys.modules['onnxruntime'] = None; "


def backends(folder: Path) -> None:
    from sentence_transformers import SentenceTransformer

    network, abstracts = SentenceTransformer(MODEL), corpora.judged_texts("scifact", "corpus")[:200]
    questions = corpora.judged_texts("scifact", "queries")[:TIMED_QUERIES]
    definitions = judged.paraphrases().texts[:2000]
    with ep.Collection(folder) as docs:
        docs.add(ours := ep.embed(abstracts))
        error = np.abs(ours.matrix - network.encode(abstracts)).max()
        one_by_one = fastest(
            lambda: [docs.search(text=text) for text in questions],
            lambda: [docs.search(network.encode(text)) for text in questions],
        )
    rows = [("A search by one text, ms", *(1e3 * each / len(questions) for each in one_by_one))]
    commands = (
        [sys.executable, "-c", COMMAND.format(first), "search", folder, "--text", questions[0]]
        for first in ("", WITHOUT_ONNX)
    )
    runs = (partial(subprocess.run, each, check=True, capture_output=True) for each in commands)
    rows.append(("The cold command, s", *fastest(*runs, rounds=3)))
    for name, texts in (("200 abstracts, s", abstracts), ("2,000 definitions, s", definitions)):
        peers = (partial(network.encode, texts, batch_size=size) for size in (8, 32, 128))
        own, *others = fastest(partial(ep.embed, texts), *peers, rounds=2)
        rows.append((name, own, min(others)))
    header = ("Job", "ONNX Runtime", "PyTorch", "Ratio")
    print_table("Backends", header, [(*row, row[1] / row[2]) for row in rows])
    print(f"\nThe largest difference between the two libraries' values is {error:.1e}.")


def ndcg(asked: judged.Judged, rows: np.ndarray, queries: np.ndarray, first: int = 0) -> float:
    """Return the nDCG of exact search, for the queries from the one numbered `first`."""
    with warnings.catch_warnings(action="ignore"):  # model2vec may give a text zeros.
        found = ep.pack(rows, exact=True).search(queries[first:], K).keys.astype(str).tolist()
    grades = [{str(row): grade for row, grade in each.items()} for each in asked.grades[first:]]
    return float(figures(found, grades, K)[0].mean())


def by_model2vec(peers: list[Any], asked: judged.Judged) -> float:
    """Return its best figure, with the documents embedded by itself or by the model."""
    found = []
    for peer in peers:
        queries = peer.encode(asked.questions)
        found.append(ndcg(asked, peer.encode(asked.texts), queries))
        found += [ndcg(asked, asked.matrix, queries)] if peer is peers[0] else []
    return max(found)


def static(folder: Path) -> None:
    from model2vec.distill import distill

    peers, rows = [distill(MODEL, pca_dims=dimensions) for dimensions in (None, 256)], []
    for name in ("scifact", "code"):
        asked = judged.beir(name)
        vectors = ep.Vectors(asked.matrix, metadata={"text": asked.texts}, model=MODEL)
        seconds, words = timed(partial(ep.distill, vectors))
        words.save(folder / "words.epk")
        given = int(GIVEN_QUERIES * len(asked.questions))
        real = ep.Vectors(asked.queries[:given], metadata={"text": asked.questions[:given]})
        others = ep.distill(vectors, model=False), ep.distill(vectors, queries=real)
        kept = [
            ndcg(asked, asked.matrix, each.transform(asked.questions), first)
            / ndcg(asked, asked.matrix, asked.queries, first)
            for each, first in zip((words, *others), (0, 0, given), strict=True)
        ]
        whole, size = (
            ndcg(asked, asked.matrix, asked.queries),
            (folder / "words.epk").stat().st_size,
        )
        network, questions = open_encoder(MODEL, backend="onnx"), asked.questions[:TIMED_QUERIES]
        own, other = fastest(
            lambda words=words, texts=questions: [words.transform([text]) for text in texts],
            lambda model=network, texts=questions: [model.embed([text], True) for text in texts],
        )
        speed = 1e6 * own / len(questions), other / own
        rows.append(
            (name, whole, *kept, by_model2vec(peers, asked) / whole, size / 1e6, seconds, *speed)
        )
    header = ("Data", "The model's nDCG", "Kept", "Without the model", "With real queries")
    header += ("model2vec", "MB", "Fit, s", "µs a query", "Times as fast as ONNX")
    print_table("Static encoders", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (backends, static)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.filterwarnings("ignore", ".*were cut short")
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
