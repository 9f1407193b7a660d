"""Starting servers on this machine, and asking them from several connections at once."""

from __future__ import annotations

import json
import os
import re
import selectors
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

CLIENTS = 8


class Server(NamedTuple):
    port: int
    process: subprocess.Popen[bytes]


class Answer(NamedTuple):
    seconds: float
    status: int
    body: bytes


@contextmanager
def running(command: Sequence[Any], environment: dict[str, str] | None = None) -> Iterator[Server]:
    """Run a command that takes --port, and wait until it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, env=os.environ | (environment or {})
    ) as process:
        try:
            while process.poll() is None:
                try:
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                except ConnectionError:
                    time.sleep(0.1)
            yield Server(port, process)
        finally:
            process.terminate()


def request(path: str, body: Any) -> bytes:
    """The bytes of a POST. They are made beforehand, so that the client takes little of a core."""
    data = json.dumps(body, separators=(",", ":")).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


def ask(
    port: int,
    requests: Sequence[bytes],
    clients: int = CLIENTS,
    goes_on: Callable[[int], bool] | None = None,
) -> list[Answer]:
    """Each client sends its next request as soon as it has its answer.

    Each request is sent once, or else they are sent in turn while `goes_on(sent)` is true.
    """
    answers: dict[int, Answer] = {}
    sent, goes_on = 0, goes_on or (lambda count: count < len(requests))

    def send_next(connection: socket.socket) -> None:
        nonlocal sent
        if goes_on(sent):
            waiting[connection] = sent, time.perf_counter(), bytearray()
            connection.sendall(requests[sent % len(requests)])
            sent += 1

    waiting: dict[Any, tuple[int, float, bytearray]] = {}
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(clients):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ)
            send_next(connection)
        while waiting:
            for ready, _ in selector.select():
                if (connection := ready.fileobj) not in waiting:
                    selector.unregister(connection)
                    continue
                number, start, data = waiting[connection]
                data += (more := connection.recv(2**16))
                assert more, "The server closed a connection."
                head, blank, body = bytes(data).partition(b"\r\n\r\n")
                if blank and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
                    answers[number] = Answer(time.perf_counter() - start, int(head[9:12]), body)
                    del waiting[connection]
                    send_next(connection)
    return [answers[number] for number in range(sent)]
