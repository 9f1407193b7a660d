"""The user's function, and a service on loopback that follows OpenAI's reference for embeddings."""

import base64
import json
import pickle
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from encoders import encoder, summed
from keyword_oracle import prose

import eigenpack as ep
from eigenpack._text import endpoint, paid_vectors

TEXTS, KEY = [f"{n} {text}" for n, text in enumerate(prose(100))], "sk-not-a-real-key"


class Service(BaseHTTPRequestHandler):
    """Its server has the fault of each request in turn. Replies are always reversed."""

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        asked, server = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server,
        )
        fault, texts = server.faults.pop(0) if server.faults else None, asked["input"]
        server.keys.add(self.headers["Authorization"])
        if self.path != "/v1/embeddings":
            fault = 404
        if len(texts) > server.most or any("refused" in text for text in texts):
            fault = 413
        if fault in ("slow", "drop"):
            return time.sleep(2.5 * (fault == "slow"))
        if isinstance(fault, int):
            error = {
                "message": f"No, {self.headers['Authorization']}",
                "type": "error",
                "code": None,
            }
            return self.reply(fault, {"error": error}, retry_after_ms="10")
        if fault == "page":
            return self.reply(200, b"<html>")
        rows = summed(texts, asked.get("dimensions", 8) + (fault == "wide"))
        is_encoded = asked.get("encoding_format") == "base64" and server.encodes
        each = [base64.b64encode(row).decode() if is_encoded else row.tolist() for row in rows]
        data = [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(each)]
        data = {"short": data[1:], "twice": data[:1] * len(data)}.get(fault, data)
        server.paid += texts
        usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
        return self.reply(
            200, {"object": "list", "data": data[::-1], "model": asked["model"], "usage": usage}
        )


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as running:
        vars(running).update(faults=[], paid=[], keys=set(), most=2048, encodes=True)
        running.url = f"http://127.0.0.1:{running.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def service(**options):
    return ep.Encoder.from_endpoint("sums-8", **options)


@pytest.mark.parametrize("encodes", [True, False], ids=["base64", "floats"])
def test_a_slow_limited_and_dropped_service_gives_every_vector_in_order(server, encodes):
    server.faults, server.encodes = [None, 429, "slow", None, "drop", 503], encodes
    made = ep.embed(TEXTS + TEXTS[:5], model=service(timeout=2), document_prompt="a ")
    np.testing.assert_array_equal(made.matrix, summed([f"a {text}" for text in TEXTS + TEXTS[:5]]))
    assert (len(server.paid), server.keys, made.model) == (100, {f"Bearer {KEY}"}, "sums-8")


def test_requests_keep_to_the_services_limits(server, monkeypatch):
    server.most = 10
    np.testing.assert_array_equal(
        ep.embed(TEXTS, model=service(dimensions=5)).matrix, summed(TEXTS, 5)
    )
    assert [len(endpoint._first_request(["é" * 50_000] * n)) for n in (0, 1, 9)] == [0, 1, 2]
    with pytest.raises(ep.InputError, match="refused the text that starts 'a refused one'"):
        ep.embed([*TEXTS[:9], "a refused one"], model=service())


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ("wide", ep.InputError, "width 9; expected 8"),
        ("short", ep.InputError, "one finite vector, with its index"),
        ("twice", ep.InputError, "one finite vector, with its index"),
        ("page", ep.InputError, "OpenAI's protocol"),
        ("drop", ConnectionError, "no vectors with 0 retries"),
        (500, ConnectionError, "Bearer the key"),
        (401, PermissionError, "refused the key in OPENAI_API_KEY"),
        (404, ep.InputError, "ends in /v1"),
    ],
)
def test_a_failure_is_named_and_loses_nothing_that_was_paid_for(server, fault, kind, message):
    server.faults = [None, None, fault]
    with pytest.raises(kind, match=message) as caught:
        ep.embed(TEXTS, model=service(retries=0))
    assert KEY not in f"{caught.value} {caught.value.__cause__}"
    assert not any(
        secret.encode() in paid_vectors.paid_path().read_bytes() for secret in (KEY, TEXTS[1])
    )
    server.paid = []
    np.testing.assert_array_equal(ep.embed(TEXTS, model=service()).matrix, summed(TEXTS))
    assert server.paid == TEXTS[64:]
    ep.embed(TEXTS, model=service())  # A finished job has left nothing behind.
    assert server.paid == TEXTS[64:] + TEXTS


def test_a_store_never_asks_a_service_that_the_user_has_not_named(server, cli, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    cli("add", "docs", "a.txt", "--model", "sums-8", "--endpoint", server.url)
    found = cli("search", "docs", "--text", TEXTS[7], "--endpoint", server.url, "--json").json()
    assert (found["keys"][0], len(server.paid)) == (7, 101)
    assert "--endpoint" in cli("search", "docs", "--text", "a", fails=True).err
    assert "--endpoint" in cli("add", "docs", "a.txt", "--texts", fails=True).err
    stored = b"".join(file.read_bytes() for file in (tmp_path / "docs").iterdir())
    assert len(server.paid) == 101
    for secret in (KEY.encode(), b"127.0.0.1"):
        assert secret not in stored
    assert KEY.encode() not in pickle.dumps(service()) + repr(service()).encode()
    with pytest.raises(ep.InputError, match="no password"):
        service(url=server.url.replace("//", "//me:secret@"))


def test_a_response_names_its_model_which_is_not_taken_for_one_on_the_hub(tmp_path):
    data = [{"index": n, "embedding": row.tolist()} for n, row in enumerate(summed(TEXTS[:3]))]
    (tmp_path / "a.json").write_text(
        json.dumps({"object": "list", "data": data, "model": "sums-8"})
    )
    index = ep.pack(tmp_path / "a.json", exact=True)
    assert (index.model, index.search(text=TEXTS[2], encoder=encoder(8)).keys[0]) == ("sums-8", 2)
    with pytest.raises(ep.InputError, match="a function or a service"):
        index.search(text="a")


def test_a_function_serves_embed_split_search_and_a_collection(tmp_path):
    passages = ep.embed([". ".join(TEXTS)], model=summed, split=20, query_prompt="ask ")
    texts = passages.metadata["text"].to_pylist()
    assert (passages.model, max(map(len, texts)) <= 80 < len(texts)) == ("summed", True)
    index = ep.pack(passages, exact=True)
    np.testing.assert_allclose(
        index.search(text="bo", encoder=summed).scores, index.search(summed(["ask bo"])[0]).scores
    )
    with ep.Collection(tmp_path, model=encoder(8), keywords="text") as docs:
        docs.add(TEXTS)
        assert (
            docs.search(text=TEXTS[5]).keys[0]
            == docs.within(text=TEXTS[5], threshold=0.9999).keys[0]
            == 5
        )
        again = ep.embed(docs.get([3, 9]), model=encoder(4))
        assert (again.keys.tolist(), again.metadata) == ([3, 9], docs.get([3, 9]).metadata)
        np.testing.assert_array_equal(again.matrix, summed([TEXTS[3], TEXTS[9]], 4))
    with pytest.raises(ep.InputError, match="come from the model sums-4; expected sums-8"):
        ep.Collection(tmp_path, model=encoder(4))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda texts: summed(texts), "no name of its own"),
        (ep.Encoder(lambda texts: summed(texts[1:]), name="a"), "expected one for each of 100"),
        (ep.Encoder(lambda texts: summed(texts)[:, 0], name="a"), "must take a list"),
        (ep.Encoder(lambda texts: summed(texts) * np.nan, name="a"), "nan"),
        (3, "expected a name, a path, or Encoder"),
    ],
)
def test_a_bad_function_is_refused(model, message):
    with pytest.raises(ep.InputError, match=f"(?i){message}"):
        ep.embed(TEXTS, model=model)


def test_closures_of_one_factory_are_not_taken_for_one_model():
    width = 3

    def closure(texts):
        return summed(texts, width)

    with pytest.raises(ep.InputError, match="no name of its own"):
        ep.embed(TEXTS, model=closure)


def test_a_missing_or_broken_key_is_named_before_anything_is_sent(server, monkeypatch):
    with pytest.raises(ep.InputError, match="the variable ABSENT_KEY is not set"):
        ep.embed(TEXTS, model=service(key_variable="ABSENT_KEY"))
    monkeypatch.setenv("OPENAI_API_KEY", "two\nlines")
    with pytest.raises(ep.InputError, match="characters that no key has"):
        ep.embed(TEXTS, model=service())
    assert not server.keys
