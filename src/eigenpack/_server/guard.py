"""The checks of every request: its Host, its Origin, its token and its right to write."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import re
from dataclasses import dataclass

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .answers import refusal

# These hold no data. The page has to load before it can ask for the token.
OPEN_PATHS = ("/", "/page.css", "/page.js", "/health")
_WRITING = re.compile(r"/collections/[^/]+/(add|update|remove)")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Access:
    """Who may ask, and what they may do."""

    token: str | None = None
    writable: bool = False
    hosts: tuple[str, ...] = ()  # names that the server answers to, besides "localhost"
    origins: tuple[str, ...] = ()  # other sites whose pages may ask


def is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """ASGI middleware that refuses a request before any of its body is read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._last_host = ""  # the last Host that passed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, with_headers)
        except asyncio.CancelledError:  # uvicorn has waited long enough for it, and is stopping.
            message = "The server is stopping. A change was made either wholly or not at all."
            await refusal(503, message)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        access, headers = self._access, dict(scope["headers"])
        host = headers.get(b"host", b"").decode("latin-1").lower()
        if not host or (host != self._last_host and not self._answers_to(host)):
            return refusal(403, "The server does not answer to that Host. See --allow-host.")
        self._last_host = host
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin not in (f"http://{host}", f"https://{host}", *access.origins):
                return refusal(403, "Pages of that Origin may not ask. See --allow-origin.")
        # A browser sends no token with the OPTIONS by which it asks whether a page may send one.
        is_preflight = scope["method"] == "OPTIONS" and b"access-control-request-method" in headers
        if access.token is not None and scope["path"] not in OPEN_PATHS and not is_preflight:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, access.token.encode()):
                message = "Send the server's token, in the header 'Authorization: Bearer TOKEN'."
                return refusal(401, message, {"WWW-Authenticate": "Bearer"})
        if scope["method"] != "POST":
            return None
        if not access.writable and _WRITING.fullmatch(scope["path"]):
            return refusal(403, "The server is read-only. Start it with --write.")
        if not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
            return refusal(415, "Send JSON, with the header 'Content-Type: application/json'.")
        return None

    def _answers_to(self, host: str) -> bool:
        """Return whether a Host header is ours.

        Another site can point a name of its own at this machine (DNS rebinding), so names must be
        listed. With a token, any address will do, since the server may be behind a mapped port.
        """
        if not (found := _HOST.fullmatch(host)):
            return False
        name = found[1] or found[2]
        is_address = self._access.token is not None and _address(name) is not None
        return is_address or is_loopback(name) or name in self._access.hosts
