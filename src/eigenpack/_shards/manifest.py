"""The manifest, which lists a folder's shards and is written last. docs/format.md has more."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.accepted import Json
from .._core.container import SHARDS_FILE, holds_shards, interpreting
from .._core.errors import FormatError, InputError
from .._core.files import replacing
from .._core.model import Model, as_model, model_record
from .._index.state import IndexState
from .._keywords.settings import KeywordSettings, settings_from
from .._metadata.stacking import stacked
from .._planning.history import ChangeHistory
from .._planning.measurement import Measurement
from .files import ShardFile

if TYPE_CHECKING:
    import pyarrow as pa

VERSION = 2


@dataclass(frozen=True)
class Entry:
    """The manifest's record of one shard."""

    name: str
    checksum: str
    count: int
    file_bytes: int
    fixed_bytes: int
    largest_key: int | None  # None if the keys are strings
    columns: str | None  # the metadata's Arrow schema, in base64

    @classmethod
    def of(cls, file: ShardFile, state: IndexState) -> Entry:
        contents = state.contents
        schema = contents.metadata and contents.metadata.schema.serialize().to_pybytes()
        return cls(
            file.path.name,
            file.checksum,
            contents.count,
            file.path.stat().st_size,
            state.quality().fixed_bytes,
            None if contents.text_keys else contents.key_bound - 1,
            base64.b64encode(schema).decode() if schema else None,
        )


@dataclass(frozen=True)
class KeywordFiles:
    """The manifest's record of the files of postings, of which each shard has one."""

    settings: KeywordSettings
    tag: str  # This is in their names, so that a new set can be written beside the one in use.
    checksums: tuple[str, ...]
    file_bytes: int

    @classmethod
    def read(cls, record: Json, shards: int) -> KeywordFiles:
        settings, tag = settings_from(record["settings"]), record["tag"]
        if settings is None or not tag.isalnum() or len(record["checksums"]) != shards:
            raise ValueError("keywords that do not fit the shards")
        return cls(settings, tag, tuple(record["checksums"]), int(record["file_bytes"]))


@dataclass(frozen=True)
class Manifest:
    """The contents of `shards.json`: an entry for each shard, and the settings that they share."""

    shards: tuple[Entry, ...]
    request: str  # a digest of the source and the settings that it was packed from
    metric: str
    width: int
    exact: bool
    bytes_per_vector: int
    squared_error: float
    scale: float
    measured: Measurement
    history: ChangeHistory
    model: Model | None
    numbered: bool
    keys_are_rows: bool
    in_order: bool
    features: list[str] | None
    key_name: str | None
    keywords: KeywordFiles | None = None

    def schemas(self) -> list[pa.Schema]:
        """Return the distinct schemas of the shards' metadata."""
        texts = dict.fromkeys(entry.columns for entry in self.shards if entry.columns)
        return list(map(decoded_schema, texts))

    def schema(self) -> pa.Schema | None:
        """Return the schema of all the shards' metadata. Raises InputError if they disagree."""
        tables = [(0, schema.empty_table()) for schema in self.schemas()]
        return stacked(tables).schema if tables else None

    def write(self, folder: Path) -> None:
        record = {"version": VERSION, **asdict(self), "model": model_record(self.model)}
        record["shortfall"] = record["history"].pop("shortfall")  # Format 1 has it here too.
        with replacing(folder / SHARDS_FILE) as stream:
            stream.write(json.dumps(record, indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        if not holds_shards(folder):
            raise FormatError(f"{folder} is not a folder of shards. Make one with pack_shards.")
        if not (path := folder / SHARDS_FILE).exists():
            raise FormatError(
                f"{folder} has no {SHARDS_FILE}: its packing did not finish. Run that again, and "
                "it goes on from the shards that are done."
            )
        with interpreting(path):
            record: dict[str, Json] = json.loads(path.read_bytes())
            if record["version"] > VERSION:
                raise FormatError(
                    f"{path} is in format version {record['version']}, which is newer than this "
                    f"eigenpack's version {VERSION}. Upgrade eigenpack to open it."
                )
            shards = tuple(Entry(**entry) for entry in record["shards"])
            if not shards:
                raise ValueError("no shards")
            try:
                model = as_model(record["model"])
            except InputError as error:
                raise ValueError(error) from None
            low, high = record["measured"]["recall_interval"]
            measured = Measurement(**record["measured"] | {"recall_interval": (low, high)})
            shortfall = float(record.get("shortfall", 0))
            history = ChangeHistory(**record["history"], shortfall=shortfall)
            record |= {"shards": shards, "model": model, "measured": measured, "history": history}
            keywords = record.get("keywords")
            record["keywords"] = (
                None if keywords is None else KeywordFiles.read(keywords, len(shards))
            )
            return cls(**{field.name: record[field.name] for field in fields(cls)})


def decoded_schema(columns: str) -> pa.Schema:
    import pyarrow as pa

    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(columns)))


def keywords_name(tag: str, number: int) -> str:
    return f"keywords-{tag}-{number:05d}.epk"


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.epk"
