"""The answer to each kind of error that a request can meet."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

import eigenpack as ep

from .answers import refusal

log = logging.getLogger("eigenpack")
_OF_THE_REQUEST = (
    RequestValidationError,
    ValidationError,
    ClientDisconnect,
    ep.InputError,
    KeyError,
)
EXPECTED = (*_OF_THE_REQUEST, ep.FormatError, OSError, ModuleNotFoundError, MemoryError)
_SHOWN_FAULTS = 3  # An answer lists this many of a body's faults.


def answer_to(error: Exception) -> Response:
    """Return the answer to one of the `EXPECTED` errors."""
    if isinstance(error, RequestValidationError | ValidationError):
        faults = error.errors()[:_SHOWN_FAULTS]
        status = 400 if faults[0]["type"] == "json_invalid" else 422
        return refusal(status, " ".join(map(_described, faults)))
    if isinstance(error, _OF_THE_REQUEST):
        return refusal(
            404 if isinstance(error, KeyError) else 422, "".join(map(str, error.args[:1]))[:2000]
        )
    log.error("Error: %s", error)  # It may name the server's files, so the client is not told.
    return refusal(
        503, "The store or its model cannot be used just now. The server's log says why."
    )


def _described(fault: Mapping[str, Any]) -> str:
    place = ".".join(map(str, fault["loc"])).removeprefix("body").removeprefix(".")
    return f"{place or 'The body':.100}: {fault['msg']}."
