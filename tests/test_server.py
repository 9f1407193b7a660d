"""The HTTP API gives what the library gives, and refuses what it should."""

import asyncio
import datetime
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import schemathesis
from oracles import clustered
from samples import sentences
from servers import Server, serving

import eigenpack as ep
from eigenpack._server import limits
from eigenpack._server.batching import Batcher
from eigenpack._server.guard import Access, Guard

ROWS, TEXTS = clustered(10_200, 16), sentences(300)
KEYS = [f"d{row // 5}.md#{row % 5}" for row in range(300)]
FIELDS = {"text": TEXTS, "group": [row % 7 for row in range(300)]}
TOKEN = "a-long-token"


@pytest.fixture(scope="module")
def root(tmp_path_factory, sentence_model):
    root = tmp_path_factory.mktemp("served")
    with ep.Collection(root / "docs", model=sentence_model, keywords="text") as docs:
        docs.add(TEXTS, keys=KEYS, metadata=FIELDS)
        docs.snapshot(root / "index.epk")
        ep.pack_shards(docs.get(), root / "shards", exact=True, keywords="text")
    with ep.Collection(root / "packed") as packed:
        packed.add(ROWS)
    for name in ("changed", "fuzzed"):
        shutil.copytree(root / "docs", root / name)
        shutil.copy(root / "index.epk", root / f"{name}-index.epk")
    return root


@pytest.fixture(scope="module")
def server(root):
    paths = sorted(path for path in root.iterdir() if path.suffix != ".log")
    with serving(root / "open.log", *paths, "--write") as running:
        yield running


@pytest.fixture(scope="module")
def guarded(root):
    flags = (
        "--token",
        TOKEN,
        "--allow-host",
        "Search.example",
        "--allow-origin",
        "https://app.example",
    )
    with serving(root / "guarded.log", root / "packed", *flags) as running:
        yield running


def same_hits(answer, hits):
    found = hits.to_dict()
    assert [hit["key"] for hit in answer["hits"]] == found["keys"]
    assert [hit["metadata"] for hit in answer["hits"]] == found["metadata"]
    np.testing.assert_allclose([hit["score"] for hit in answer["hits"]], found["scores"], atol=1e-4)


@pytest.mark.parametrize("name", ["docs", "index.epk", "shards"])
def test_reading_equals_the_library(server, root, name):
    store, name = ep.load(root / name), name.removesuffix(".epk")
    for options in (
        {"text": "whale ship"},
        {"text": "whale", "mode": "keywords", "k": 3, "offset": 2, "where": {"group": {">": 2}}},
        {"text": "cow hay", "vector": ROWS[0].tolist(), "weight": 0.7, "group_by": "group"},
        {"vector": ROWS[1].tolist(), "allow": KEYS[:40], "exclude": KEYS[:9], "diversity": 0.3},
        {"vector": ROWS[2].tolist(), "effort": 0.5, "rerank": False},
    ):
        answer = server.ask(f"{name}/search", **options)
        same_hits(answer, store.search(options.pop("vector", None), **options))
    same_hits(server.ask(f"{name}/search", key=KEYS[3], k=4), store.neighbors(KEYS[3], 4))
    [hit] = server.ask(f"{name}/search", text="whale", k=1, snippets=True)["hits"]
    assert {hit["snippet"]["text"][a:b] for a, b in hit["snippet"]["marks"]} == {"whale"}
    assert server.ask(f"{name}/records", where={"group": 1}, limit=1, offset=2) == {
        "records": [{"key": KEYS[15], "metadata": {"text": TEXTS[15], "group": 1}}]
    }
    assert [r["key"] for r in server.ask(f"{name}/around", key=KEYS[5])["records"]] == KEYS[5:7]
    assert server.ask(f"{name}/facets", field="group", allow=KEYS[:8], limit=1) == {
        "facets": [{"value": 0, "count": 2}],
        "distinct": 7,
    }
    assert server.ask(f"{name}/count", where={"group": 6}) == {"count": 42}
    assert server.get(f"/collections/{name}/quality").json() == store.quality.to_dict()
    described = server.get(f"/collections/{name}").json()
    assert (described["count"], described["keywords"]) == (300, ["text"])
    assert "/" not in described["model"]


def test_searches_at_once_each_get_their_own_answer(server, root):
    def ask(row):
        vector = [1e300] * 16 if row % 9 == 0 else ROWS[row].tolist()
        return Server(None, server.url).post("packed/search", {"vector": vector, "k": 3 + row % 2})

    with ThreadPoolExecutor(12) as threads, ep.load(root / "packed") as packed:
        assert not packed.quality.exact
        for row, answer in enumerate(threads.map(ask, range(150))):
            assert answer.status_code == (200 if row % 9 else 422)
            if row % 9:
                same_hits(answer.json(), packed.search(ROWS[row], 3 + row % 2))


def test_a_batch_is_of_one_kind_and_a_mistake_fails_alone():
    batches = []

    def inverses(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        batcher = Batcher(ThreadPoolExecutor(1))
        asked = [
            batcher.answer(kind, n, inverses) for kind, n in zip("aaba", (1, 0, 2, 4), strict=True)
        ]
        return await asyncio.gather(*asked, return_exceptions=True)

    with ThreadPoolExecutor(1) as thread:  # Playwright may have left a loop running in this one.
        one, failed, half, quarter = thread.submit(asyncio.run, ask()).result()
    assert (one, type(failed), half, quarter) == (1, ZeroDivisionError, 0.5, 0.25)
    assert batches == [[1, 0, 4], [2], [1], [0], [4]]


@pytest.mark.parametrize("name", ["changed", "changed-index.epk"])
def test_changes_are_on_disk_and_seen_at_once(server, root, name):
    path, name = root / name, name.removesuffix(".epk")
    new = {
        "vectors": [ROWS[0].tolist()],
        "keys": ["new"],
        "metadata": [{"text": "reef", "group": 8}],
    }
    assert server.ask(f"{name}/add", **new) == {"keys": ["new"]}
    assert server.post(f"{name}/add", new).status_code == 422
    assert server.ask(f"{name}/add", **new, replace=True) == {"keys": ["new"]}
    assert server.ask(f"{name}/update", keys=["new"], metadata=[{"group": 9}]) == {"updated": 1}
    [hit] = server.ask(f"{name}/search", vector=ROWS[0].tolist(), k=1)["hits"]
    assert hit["metadata"] == ep.load(path).records("new")[0] == {"text": "reef", "group": 9}
    assert server.ask(f"{name}/remove", where={"group": 6}) == {"removed": 42}
    for body in ({}, {"where": {}}, {"where": {"$not": {"gruop": 1}}}):
        assert server.post(f"{name}/remove", body).status_code == 422
    assert server.post(f"{name}/remove", {"keys": ["absent"]}).status_code == 404
    assert len(ep.load(path)) == 259


def test_it_follows_other_programs_and_outlasts_its_writer(server, root):
    with ep.load(root / "changed") as docs:
        docs.add(["sea"], keys=["dated"], metadata=[{"on": datetime.date(2026, 1, 2), "x": np.nan}])
    [record] = server.ask("changed/records", keys=["dated"])["records"]
    assert record["metadata"] == {"text": "sea", "on": "2026-01-02", "x": None}
    shutil.rmtree(root / "changed")
    assert server.post("changed/count", {}).status_code == 503
    shutil.copytree(root / "docs", root / "changed")
    assert server.ask("changed/count") == {"count": 300}
    for children in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text():
                os.kill(int(child), signal.SIGKILL)
    adding = {"texts": ["whale"], "keys": ["late"], "replace": True}
    assert server.post("changed/add", adding).status_code in (200, 503)
    assert server.ask("changed/add", **adding) == {"keys": ["late"]}


def test_no_string_is_taken_for_a_path_or_a_model(server, root):
    ep.write(ROWS[:300], path := str(root.parent / "secret.npy"))
    for name in ("vector", "rerank", "reranker", "encoder", "model", "allow", "exclude", "where"):
        answer = server.post("docs/search", {"text": "whale", name: path})
        assert (answer.status_code, answer.json()["detail"].partition(":")[0]) == (422, name)
    for name in ("vectors", "texts", "keys", "metadata"):
        assert server.post("fuzzed/add", {"texts": ["a"], name: path}).status_code == 422
    server.ask("fuzzed/add", texts=[path], keys=[path])
    assert server.ask("fuzzed/records", keys=[path])["records"][0]["metadata"] == {"text": path}
    for name in ("..%2Fdocs", "%2Fetc", str(root / "docs")):
        assert server.post(f"{name}/count", {}).status_code == 404


def test_limits_and_mistakes_get_a_4xx_that_names_them(server):
    deep = {"group": 1}
    for _ in range(limits.FILTER_DEPTH):
        deep = {"$not": deep}
    for body, words in (
        ({"text": "a", "k": limits.HITS + 1}, "k: "),
        ({"text": "a", "k": "3"}, "k: "),
        ({"text": "a" * (limits.QUERY_CHARACTERS + 1)}, "text: "),
        ({"text": "a", "where": deep}, "nested over"),
        ({"text": "a", "where": {f"f{n}": 1 for n in range(40)}}, "different fields"),
        ({"text": "a", "filter": {}}, "filter: "),
        ({"text": "a", "reranker": True}, "--reranker"),
        ({"text": "a", "diversity": 0.5, "offset": limits.REORDERED}, "k + offset"),
        ({"vector": [1.0]}, "1 wide"),
        ({"vector": [1.0] * 16, "snippets": True}, "go with text"),
        ({}, "Give a text"),
    ):
        answer = server.post("docs/search", body)
        assert (answer.status_code, words in answer.json()["detail"]) == (422, True), answer.text
    as_json = {"Content-Type": "application/json"}
    for path, most in (("search", 2**20), ("records", 2**20), ("add", 2**25)):
        for data, status in (
            (b"[" * 100_000, 400),
            (b'{"keys": ["\\ud800"]}', 400),
            (b"\xff", 400),
            (b" " * (most + 1), 413),
            (iter([b" " * most, b"{}"]), 413),
        ):
            assert server.post(f"fuzzed/{path}", data=data, headers=as_json).status_code == status
    assert server.post("docs/count", data="{}").status_code == 415
    assert "cannot be updated" in server.post("shards/remove", {"keys": [KEYS[0]]}).text


def test_host_origin_token_and_the_right_to_write(server, guarded):
    for headers, status in (
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Origin": server.url}, 200),
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert server.post("docs/count", {}, headers=headers).status_code == status, headers
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for headers, status in (
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        (bearer | {"Host": "search.example:443"}, 200),
        (bearer | {"Host": "192.0.2.1"}, 200),
        (bearer | {"Host": "evil.example"}, 403),
    ):
        answer = guarded.post("packed/search", {"key": 0}, headers=headers)
        assert answer.status_code == status, headers
    assert [guarded.get(p).status_code for p in ("/", "/health", "/openapi.json")] == [
        200,
        200,
        401,
    ]
    for path in ("remove", "%72emove", "add", "update"):
        assert "--write" in guarded.post(f"packed/{path}", {"keys": [0]}, headers=bearer).text
    asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    asking["Access-Control-Request-Headers"] = "authorization,content-type"
    allowed = guarded.session.options(f"{guarded.url}/collections/packed/search", headers=asking)
    assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (
        200,
        asking["Origin"],
    )
    assert Guard(None, Access())._refusal({"headers": []}).status_code == 403


def test_it_refuses_to_start_unsafely(cli, root, server, monkeypatch):
    monkeypatch.delenv("EIGENPACK_TOKEN", raising=False)
    for words, message in (
        ([root / "docs", "--host", "0.0.0.0"], "needs a token"),
        ([root / "docs", "--host", ""], "needs a token"),
        ([root / "docs", "--token", "short"], "8 or more"),
        ([root / "docs", "--allow-origin", "*"], "expected a site"),
        ([root / "docs", "--port", server.url.rpartition(":")[2]], "--port"),
        ([root / "docs", root / "docs", "--port", 0], "Two stores are named"),
        ([root, "--port", 0], "not a collection's"),
        (["missing", "--port", 0], "No such file"),
    ):
        assert message in cli("serve", *words, fails=True).err


def test_requests_made_from_the_schema_never_get_a_500(server):
    """`EIGENPACK_EXAMPLES` asks for more requests of each operation."""
    document = server.get("/openapi.json").json()
    for operations in document["paths"].values():
        for operation in operations.values():
            for name in operation.get("parameters", ()):
                name["schema"]["enum"] = ["fuzzed", "fuzzed-index", "shards"]
    schema, statuses = schemathesis.openapi.from_dict(document), set()
    modes = schemathesis.GenerationMode
    for operation in (found.ok() for found in schema.get_all_operations()):
        is_post = operation.method.upper() == "POST"

        @hypothesis.settings(
            max_examples=int(os.environ.get("EIGENPACK_EXAMPLES", 25)) if is_post else 3,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(
            operation.as_strategy(modes.POSITIVE) | operation.as_strategy(modes.NEGATIVE)
        )
        def ask(case):
            answer = case.call(server.url, session=server.session)
            statuses.add(answer.status_code)
            assert answer.status_code < 500
            if answer.status_code == 200:
                case.operation.validate_response(answer)

        ask()
    assert {200, 422} <= statuses


def test_odd_values_in_valid_requests_never_get_a_500(server):
    """The schema knows nothing of the filters' operators, nor of the stores' keys and fields."""
    rng = np.random.default_rng(0)
    plain = [None, True, 0, -1, 2**63, 10**400, 1e308, "", "\0", "2026-01-02", "whale", KEYS[0]]
    names = [
        "group",
        "text",
        "a.b",
        "",
        "$and",
        "$or",
        "$not",
        "in",
        ">",
        "is",
        "exists",
        "contains",
    ]

    def pick(items):
        return items[rng.integers(len(items))]

    def value(depth):
        kind, count = rng.integers(3) if depth else 0, rng.integers(3)
        return [
            lambda: pick(plain),
            lambda: [value(depth - 1) for _ in range(count)],
            lambda: record(depth - 1),
        ][kind]()

    def record(depth):
        return {pick(names): value(depth) for _ in range(rng.integers(1, 3))}

    for _ in range(10 * int(os.environ.get("EIGENPACK_EXAMPLES", 25))):
        keys = [pick([*KEYS[:3], 7, "", "\0"]) for _ in range(rng.integers(3))]
        rows = {"keys": keys, "metadata": [record(2) for _ in keys]}
        path, body = pick(
            [
                (
                    "search",
                    {"text": pick(["", '"', "whale\0"]), "where": record(3), "snippets": True},
                ),
                ("search", {"key": pick(plain), "group_by": pick(names), "effort": pick(plain)}),
                (
                    "search",
                    {"vector": [pick([0, 1e-320, 1])] * 16, "exclude": keys, "rerank": True},
                ),
                ("facets", {"field": pick(names), "allow": keys}),
                ("records", {"keys": keys, "where": record(2), "offset": pick([0, 10**30])}),
                ("add", rows | {"vectors": [[1] * 16] * len(keys), "replace": True}),
                ("update", rows),
                ("remove", {"keys": keys[:1], "where": record(2)}),
            ]
        )
        name = pick(["fuzzed", "fuzzed-index", "shards"][: 2 if path == "add" else 3])
        answer = server.post(f"{name}/{path}", body)
        assert answer.status_code < 500, (name, path, json.dumps(body))
