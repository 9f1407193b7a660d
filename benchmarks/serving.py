"""`eigenpack serve` beside Chroma's server, during a load that refits, and over many requests."""

from __future__ import annotations

import argparse
import json
import re
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from http_load import Answer, Server, ask, request, running
from measure import print_table, recall, timed, true_neighbours
from store_contenders import Chroma, Eigenpack, K
from stores import BATCH, TARGET, batches, tuned

import eigenpack as ep

SERVE = sys.executable, "-m", "eigenpack", "serve"
CHROMA = sys.executable, "-c", "from chromadb.cli.cli import app; app()", "run", "--path"
QUERIES, ROUNDS = 1000, 9
FIRST_ROWS, ADDED_AT_ONCE = 20_000, 500  # The load takes the rows from the first to 100,000.
REQUESTS = 100_000


def filled(folder: Path, rows: np.ndarray, build: str = "size, at once") -> Path:
    store = Eigenpack(folder, build, rows.shape[1])
    store.load(batches(rows, BATCH))
    store.close()
    return folder


def searches(folder: Path, queries: np.ndarray) -> list[bytes]:
    path = f"/collections/{folder.name}/search"
    return [request(path, {"vector": query, "k": K}) for query in queries.tolist()]


def found_keys(answers: list[Answer]) -> np.ndarray:
    bodies = [json.loads(answer.body) for answer in answers]
    lists = [b["ids"][0] if "ids" in b else [hit["key"] for hit in b["hits"]] for b in bodies]
    return np.array(lists).astype(int)


def race(scratch: Path, task: corpora.Task) -> Iterator[tuple[Any, ...]]:
    """The servers take turns, and each one's median round counts."""
    queries, truth = task.queries[:QUERIES], true_neighbours(task, K)[:QUERIES]
    with ExitStack() as stack:
        entries: dict[str, tuple[Server, list[bytes]]] = {}
        for number, build in enumerate(Chroma.builds):
            store = Chroma(folder := scratch / f"chroma-{number}", build, queries.shape[1])
            store.load(batches(task.rows, BATCH))
            tuned(store, queries, truth)
            path = "/api/v2/tenants/default_tenant/databases/default_database/collections/"
            path += f"{store.docs.id}/query"
            store.close()
            server = stack.enter_context(
                running([*CHROMA, folder], {"ANONYMIZED_TELEMETRY": "False"})
            )
            for label, more in (("", ["documents", "metadatas"]), (", without records", [])):
                asked = {"n_results": K, "include": ["distances", *more]}
                bodies = ({"query_embeddings": [query]} | asked for query in queries.tolist())
                name = f"Chroma: {build}; {store.setting}{label}"
                entries[name] = server, [request(path, body) for body in bodies]
        for mode in ("size", "speed"):
            folder = filled(scratch / mode, task.rows, f"{mode}, at once")
            server = stack.enter_context(running([*SERVE, folder]))
            entries[f"eigenpack: {mode}"] = server, searches(folder, queries)
        rounds = [
            [timed(partial(ask, server.port, asked)) for server, asked in entries.values()]
            for _ in range(ROUNDS)
        ]
    rates = QUERIES / np.median([[seconds for seconds, _ in each] for each in rounds], axis=0)
    same_job = max(
        r for name, r in zip(entries, rates, strict=True) if re.match(r"Chroma.*\d$", name)
    )
    for name, rate, (_, answers) in zip(entries, rates, rounds[-1], strict=True):
        found = recall(found_keys(answers), truth)
        assert found >= TARGET - 0.005, name
        yield name, found, rate, rate / same_job


def quality(server: Server, folder: Path) -> dict[str, Any]:
    address = f"http://127.0.0.1:{server.port}/collections/{folder.name}/quality"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
        return json.load(answer)


def load(scratch: Path, task: corpora.Task) -> Iterator[tuple[Any, ...]]:
    """One client adds rows as fast as it can, while others search until the refit has ended."""
    for clients in (8, 1):
        folder = filled(scratch / f"loaded-{clients}", task.rows[:FIRST_ROWS])
        adds = [
            request(
                f"/collections/{folder.name}/add",
                {
                    "vectors": batch.matrix.tolist(),
                    "keys": batch.keys,
                    "metadata": [{"text": text} for text in batch.texts],
                },
            )
            for batch in batches(task.rows[FIRST_ROWS:], ADDED_AT_ONCE, FIRST_ROWS)
        ]
        with running([*SERVE, folder, "--write"]) as server:
            yield from _load_phases(server, folder, adds, searches(folder, task.queries), clients)


def _load_phases(
    server: Server, folder: Path, adds: list[bytes], asked: list[bytes], clients: int
) -> Iterator[tuple[Any, ...]]:
    added: list[Answer] = []

    def wait_for_refit() -> None:
        while (now := quality(server, folder))["measured_count"] < 4 * FIRST_ROWS or now["stale"]:
            time.sleep(0.5)

    def during(work: Any) -> tuple[float, list[Answer]]:
        (thread := threading.Thread(target=work)).start()
        return timed(partial(ask, server.port, asked, clients, lambda _: thread.is_alive()))

    phases = {"Idle, before": during(partial(time.sleep, 5))}
    phases["Rows being added"] = during(lambda: added.extend(ask(server.port, adds, 1)))
    phases["The refit going on"] = during(wait_for_refit)
    loading = phases["Rows being added"], phases["The refit going on"]
    phases["Both of those"] = loading[0][0] + loading[1][0], loading[0][1] + loading[1][1]
    time.sleep(5)
    phases["Idle, after"] = during(partial(time.sleep, 5))
    assert {answer.status for answer in added} == {200}
    slowest = {
        name: np.percentile([a.seconds for a in each], 99) for name, (_, each) in phases.items()
    }
    for name, (seconds, answers) in phases.items():
        failed, median = (
            sum(a.status != 200 for a in answers),
            np.median([a.seconds for a in answers]),
        )
        times = 1000 * median, 1000 * slowest[name], slowest[name] / slowest["Idle, after"]
        yield clients, name, seconds, len(answers), failed, *times


def memory(scratch: Path, task: corpora.Task) -> Iterator[tuple[Any, ...]]:
    """Every request is another one: searches of each kind, reads, writes, and mistakes."""
    folder, rng = filled(scratch / "soak", task.rows[:FIRST_ROWS]), np.random.default_rng(0)
    with ep.Collection(folder) as docs:
        docs.index_keywords("text")
    words = sorted({word for _, _, gloss in corpora.wordnet() for word in gloss.split()})

    def one(number: int) -> bytes:
        vector, key = task.rows[number].tolist(), str(rng.integers(FIRST_ROWS))
        text = " ".join(words[n] for n in rng.integers(len(words), size=3))
        rare = [
            (
                "add",
                {"vectors": [vector], "keys": [key], "metadata": [{"text": text}], "replace": True},
            ),
            ("update", {"keys": [key], "metadata": [{"group": number % 10}]}),
            ("facets", {"field": "group"}),
        ]
        usual = [
            ("search", {"vector": vector}),
            ("search", {"vector": vector, "where": {"group": [number % 10, number]}}),
            ("search", {"vector": vector, "text": text, "snippets": True}),
            ("search", {"text": text, "k": 1 + number % 50}),
            ("records", {"keys": [key]}),
            ("search", {"vector": vector[:9]}),
            ("search", {f"unknown {number}": 1}),
        ]
        path, body = rare[number % 3] if number % 50 == 0 else usual[number % 7]
        if number % 500 == 1:
            path, body = "count", {"where": {f"field {number}": 1}}
        return request(f"/collections/{folder.name}/{path}", body)

    with running([*SERVE, folder, "--write"]) as server:
        for first in range(0, REQUESTS, step := REQUESTS // 10):
            answers = ask(server.port, [one(number) for number in range(first, first + step)])
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            held = int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6
            yield first + step, sum(answer.status >= 500 for answer in answers), held


PARTS = {
    "race": (race, ("Server: build; search", "Recall", "Searches a second", "Over Chroma's best")),
    "load": (
        load,
        ("Clients", "Phase", "Seconds", "Searches", "Failed", "Median, ms", "99%, ms", "Over idle"),
    ),
    "memory": (memory, ("Requests", "Failed", "Private memory, MB")),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    sentences = corpora.TASKS["sentences"]()
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as place:
            print_table(part, PARTS[part][1], PARTS[part][0](Path(place), sentences))
