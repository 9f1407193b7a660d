"""A collection's settings as its head stores them, and the steps that bring old ones up to date."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, fields

from .._core.accepted import Json
from .._core.container import interpreting
from .._core.model import Model, as_model, model_record
from .._keywords.settings import KeywordSettings, settings_from, settings_record

VERSION = 3  # This is the format of the whole folder.
# Each step turns the settings of its format into those of the next, so a new format adds one.
# Format 2 changed only the records.
MIGRATIONS: dict[int, Callable[[dict[str, Json]], dict[str, Json]]] = {
    1: dict,
    2: lambda record: record | {"keywords": None},
}


@dataclass(frozen=True)
class CollectionSettings:
    """The options that a collection was made with, and the properties its first rows set."""

    metric: str = "cosine"
    recall: float = 0.95
    optimize: str = "size"
    model: Model | None = None
    keywords: KeywordSettings | None = None
    lossy: bool = False  # Some rows had been decoded from a packed index.
    static: dict[str, Json] | None = None  # the summary and the tag of its static encoder
    metric_is_open: bool = False  # None was asked for, so the first rows' model chooses it.
    # The first rows set these.
    width: int = 0
    text_keys: bool = False
    numbered: bool = False
    features: list[str] | None = None
    key_name: str | None = None

    @property
    def text(self) -> str:
        """Return the JSON that the head stores."""
        records = {"model": model_record(self.model), "keywords": settings_record(self.keywords)}
        return json.dumps(vars(self) | records | {"format": VERSION})


@functools.lru_cache
def parse_settings(text: str) -> CollectionSettings:
    """Read the JSON that a head stores, in this format or an older one."""
    with interpreting("The collection"):
        record = json.loads(text)
        for version in range(record.get("format", 1), VERSION):
            record = MIGRATIONS[version](record)
        record = {"static": None, "metric_is_open": False} | record  # These two may be missing.
        known = {field.name: record[field.name] for field in fields(CollectionSettings)}
        known["model"] = as_model(known["model"])
        known["keywords"] = settings_from(known["keywords"])
        return CollectionSettings(**known)
