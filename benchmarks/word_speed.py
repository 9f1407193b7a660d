"""The speed and size of keywords beside tantivy and bm25s, and of hybrid search beside LanceDB."""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import corpora
import judged
import numpy as np
import Stemmer
from measure import fastest, print_table, recall, timed, true_neighbours, watched
from store_contenders import Batch, K, LanceDB

import eigenpack as ep

ROWS, BATCH, QUERIES, TARGET = 100_000, 5_000, 300, 0.95
OPTIONS = {"keywords": "text", "language": "english"}
Ask = Callable[[str], Any]


@cache
def passages(count: int = ROWS) -> list[str]:
    """A WordNet definition and a stretch of GCIDE, in all about 55 words.

    After the first 100,000 the stretches start at other places.
    """
    words = re.findall(r"[A-Za-z0-9]+[,.;]?", judged.gcide())
    definitions, step = judged.paraphrases().texts, len(words) // ROWS - 1
    starts = (row % ROWS * step + row // ROWS * 5 for row in range(count))
    return [
        f"{definitions[row % ROWS]}. {' '.join(words[start : start + 45])}"
        for row, start in enumerate(starts)
    ]


def questions() -> dict[str, list[str]]:
    """Queries of three lengths, with no character that tantivy would read as syntax."""
    asked = {
        "A word": judged.headwords().questions,
        "A question": corpora.judged_texts("xquad-en", "queries"),
        "A definition": judged.paraphrases().questions,
    }
    return {
        name: [" ".join(re.findall(r"\w+", text.lower())) for text in texts[:QUERIES]]
        for name, texts in asked.items()
    }


def with_tantivy(texts: list[str], folder: Path, drops_stop_words: bool) -> tuple[Ask, int]:
    """Return a search, and the bytes of its terms, postings and lengths, in one segment."""
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field(
        "text", tokenizer_name="words", index_option="freq"
    )
    folder.mkdir()
    index = tantivy.Index(schema.build(), str(folder))
    words = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(
        tantivy.Filter.lowercase()
    )
    words = words.filter(tantivy.Filter.stopword("english")) if drops_stop_words else words
    index.register_tokenizer("words", words.filter(tantivy.Filter.stemmer("english")).build())
    writer = index.writer(2**30, 1)
    for text in texts:
        writer.add_document(tantivy.Document(text=text))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()
    assert searcher.num_segments == 1
    size = sum(
        f.stat().st_size for f in folder.iterdir() if f.suffix in (".idx", ".term", ".fieldnorm")
    )
    return (
        lambda text: searcher.search(index.parse_query(text, ["text"]), K, count=False).hits,
        size,
    )


def with_bm25s(texts: list[str], drops_stop_words: bool) -> Ask:
    import bm25s

    stemmer, stop_words = Stemmer.Stemmer("english"), "en" if drops_stop_words else None
    peer = bm25s.BM25(k1=1.2, backend="numba")
    tokens = bm25s.tokenize(texts, stopwords=stop_words, stemmer=stemmer, show_progress=False)
    peer.index(tokens, show_progress=False)
    # Splitting the query here is quicker than bm25s's own tokenizer.
    return lambda text: peer.retrieve([stemmer.stemWords(text.split())], k=K, show_progress=False)


def each_takes(
    asks: list[Callable[[Any], Any]], queries: list[Any], rounds: int = 25
) -> list[float]:
    """Return the microseconds that each search takes for a query, one by one."""
    works = [partial(lambda ask: [ask(query) for query in queries], ask) for ask in asks]
    return [1e6 * seconds / len(queries) for seconds in fastest(*works, rounds=rounds)]


def small_index(count: int, numbered: bool = False) -> ep.Index:
    """If `numbered`, each text ends in a word of its own, so that the vocabulary grows too."""
    rows = np.random.default_rng(0).standard_normal((count, 4), np.float32)
    texts = [f"{text} n{row}" if numbered else text for row, text in enumerate(passages(count))]
    return ep.pack(rows, metadata={"text": texts}, exact=True)


def keyword_bytes(index: ep.Index, folder: Path) -> tuple[int, float, int]:
    """Index the keywords, and save. Return the bytes that this adds, its seconds and its memory."""
    index.save(path := folder / "index.epk")
    before = path.stat().st_size
    seconds, memory, _ = watched(lambda: index.index_keywords("text", language="english"))
    index.save(path)
    return path.stat().st_size - before, seconds, memory


def keywords(folder: Path) -> None:
    texts, size = passages(), keyword_bytes(small_index(ROWS), folder)[0]
    index = ep.load(folder / "index.epk")
    with ep.Collection(folder / "docs", **OPTIONS) as docs:
        docs.add(corpora.definitions()[:ROWS], metadata={"text": texts})
        (whole, whole_size), (stopped, _) = (
            with_tantivy(texts, folder / f"tantivy-{drops}", drops) for drops in (False, True)
        )
        asks = [lambda text, s=s: s.search(text=text, k=K, mode="keywords") for s in (index, docs)]
        asks += [whole, stopped, with_bm25s(texts, False), with_bm25s(texts, True)]
        times = {name: each_takes(asks, queries) for name, queries in questions().items()}
    header = ("Query", "Index", "Collection", "tantivy", "Without stop words", "bm25s")
    header += ("Without stop words", "Fastest peer over the index")
    rows = [(name, *own, min(own[2:]) / own[0]) for name, own in times.items()]
    print_table("µs for a keyword query", header, rows)
    print(f"\nPostings: {size:,} bytes; tantivy's: {whole_size:,}; ratio {size / whole_size:.2f}.")


def batches() -> Iterator[Batch]:
    matrix, texts = np.array(corpora.definitions()[:ROWS]), passages()
    for start in range(0, ROWS, BATCH):
        rows = range(start, start + BATCH)
        yield Batch([*map(str, rows)], matrix[rows], texts[start : rows.stop], [0] * BATCH)


def loaded(folder: Path, **options: Any) -> ep.Collection:
    docs = ep.Collection(folder, **options)
    for batch in batches():
        docs.add(batch.matrix, keys=batch.keys, metadata={"text": batch.texts})
    return docs


def load(folder: Path) -> None:
    matrix, metadata = np.array(corpora.definitions()[:ROWS]), {"text": passages()}
    turns = iter(range(100))
    jobs = {
        "pack": lambda **options: ep.pack(matrix, metadata=metadata, recall=TARGET, **options),
        "Collection": lambda **options: loaded(folder / str(next(turns)), **options).close(),
    }
    times = {name: fastest(job, partial(job, **OPTIONS), rounds=2) for name, job in jobs.items()}
    rows = [(name, plain, worded, worded / plain) for name, (plain, worded) in times.items()]
    print_table("Seconds to load", ("Store", "Without keywords", "With them", "Ratio"), rows)


def hybrid(folder: Path) -> None:
    os.environ["LANCEDB_LOG"] = "error"  # Otherwise it spends time on a warning for each query.
    asked = judged.paraphrases()
    pairs = list(zip(asked.queries, questions()["A definition"], strict=False))
    task = corpora.Task(np.array(corpora.definitions()[:ROWS]), asked.queries[:QUERIES], "cosine")
    truth, peers = true_neighbours(task, K), {}
    for build in ("hnsw, light", "ivf"):
        peer = peers[build] = LanceDB(folder / build, build, task.rows.shape[1])
        peer.load(batches())
        peer.docs.create_index("text", config=peer.modules[1].FTS(with_position=False))
        for setting in peer.settings:
            peer.tune(setting)
            found = np.array([peer.query(query)[0] for query in task.queries], np.int64)
            if recall(found, truth) >= TARGET:
                break

    def ask_peer(peer: LanceDB, pair: tuple[np.ndarray, str]) -> Any:
        query = peer.docs.search(query_type="hybrid").vector(pair[0]).text(pair[1])
        query = query.nprobes(peer.setting) if peer.build == "ivf" else query.ef(peer.setting)
        return query.distance_type("cosine").limit(K).select(["key", "text"]).to_list()

    with loaded(folder / "docs", **OPTIONS) as docs:
        asks = [lambda pair: docs.search(pair[0], K, text=pair[1]).to_dict()]
        own, *others = each_takes(
            [*asks, *(partial(ask_peer, p) for p in peers.values())], pairs, 3
        )
    header = ("Collection", *(f"LanceDB, {build}" for build in peers), "Ratio")
    print_table(
        "µs for a hybrid query with its records", header, [(own, *others, min(others) / own)]
    )


def scale(folder: Path) -> None:
    rows = []
    for count in (ROWS, 10 * ROWS):
        size, seconds, memory = keyword_bytes(small_index(count, True), folder)
        opening, index = timed(lambda: ep.load(folder / "index.epk"))
        ask = lambda text, index=index: index.search(text=text, k=K)  # noqa: E731
        (query,) = each_takes([ask], questions()["A question"])
        rows.append((count, seconds, memory / 1e6, size / 1e6, 1e3 * opening, query))
    header = ("Rows", "Indexing, s", "Peak MB", "Postings, MB", "Opening, ms", "A question, µs")
    print_table("Ten times the rows", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (keywords, load, hybrid, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
