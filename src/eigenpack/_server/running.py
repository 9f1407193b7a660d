"""Listening on a socket until a signal says to stop."""

from __future__ import annotations

import gc
import logging
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

import eigenpack as ep

from .guard import Access, is_loopback

log = logging.getLogger("eigenpack")
_SHORTEST_TOKEN = 8
_STOPPING_SECONDS = 10  # Running requests get this long to be answered when the server stops.


def listening(host: str, port: int, access: Access) -> socket.socket:
    """Return a socket that listens. Raise InputError if that would be unsafe with this access."""
    if access.token is None and not is_loopback(host):
        raise ep.InputError(
            f"Other machines could reach {host!r}, so the server needs a token. Put a long random "
            "one in the environment variable EIGENPACK_TOKEN."
        )
    token = access.token
    if token is not None and not (
        len(token) >= _SHORTEST_TOKEN and all("!" <= sign <= "~" for sign in token)
    ):
        raise ep.InputError(
            f"The token must have {_SHORTEST_TOKEN} or more characters of ASCII, and no spaces."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port.",
        ) from None


def run_until_stopped(app: ASGIApp, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises a signal again once it has stopped, which would end the process at once.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    log.info("Serving at http://%s:%d/ until Ctrl-C.", f"[{host}]" if ":" in host else host, port)
    gc.freeze()  # The collector then never walks the imported modules again, which stalls requests.
    server.run([listener])
