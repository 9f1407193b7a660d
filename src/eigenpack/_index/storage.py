"""Converting an index to and from a file's header and arrays, which docs/format.md describes."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import numpy as np

from .._codec.codec import Codec
from .._codec.fast import FastCodec
from .._codec.space import Space
from .._core.accepted import Json
from .._core.container import Saved, prefixed, section
from .._core.errors import notify
from .._core.features import names_from_arrays, names_to_arrays
from .._core.limits import MAX_INDEX_WIDTH
from .._core.model import as_model, model_record
from .._engines.brute import Sketcher
from .._engines.engine import Engine
from .._engines.exact import ExactEngine
from .._engines.fast import FastEngine
from .._engines.packed import Effort, PackedEngine
from .._engines.reach import ScanExtent
from .._keywords.keyword_index import KeywordIndex
from .._keywords.postings import saved_postings, saved_record
from .._planning.history import ChangeHistory
from .._planning.measurement import Measurement
from .contents import Contents, Segment
from .key_tables import open_key_table
from .keywords import keywords_of
from .metadata import Metadata
from .state import IndexState

KIND = "index"


def to_file(
    state: IndexState, folder: Path | None = None
) -> tuple[dict[str, Json], dict[str, np.ndarray]]:
    """Return the header and the arrays to save.

    The rows must be in one segment, with none marked as removed, as `compacted` leaves them. A
    local model is recorded by its path from any `folder`.
    """
    engine, (segment,) = state.contents.engine, state.contents.segments
    info = {
        "metric": engine.space.metric,
        "scale": engine.space.scale,
        **engine.info,
        "measured": asdict(state.measured),
        "history": asdict(state.history),
        "model": model_record(
            state.model.relative_to(folder) if state.model and folder else state.model
        ),
        "next_number": state.next_number,
        "keys_are_places": state.keys_are_places,
        "in_order": state.in_order,
        "key_name": state.key_name,
    }
    arrays = {"mean": engine.space.mean} | prefixed("model", engine.arrays)
    arrays |= prefixed("rows", segment.rows.arrays) | prefixed("keys", segment.keys.arrays)
    arrays = {**arrays, **names_to_arrays(state.features)}
    if segment.keywords is not None:
        info["keywords"] = saved_record(segment.keywords.settings)
        arrays |= prefixed("keywords", segment.keywords.postings().arrays)
    if state.static is not None:
        info["static"], own = state.static.__eigenpack_parts__()
        arrays |= prefixed("static", own)
    return info, arrays | ({"metadata": segment.metadata.stored} if segment.metadata else {})


def from_file(saved: Saved) -> IndexState:
    info, arrays = saved.info, saved.arrays
    (width,) = arrays["mean"].shape
    if width > MAX_INDEX_WIDTH:
        raise ValueError(f"a width of {width:,}")
    space = Space(info["metric"], arrays["mean"], float(info["scale"]))
    engine = _engine(space, info, section("model", arrays))
    rows, keys = engine.open(section("rows", arrays)), open_key_table(section("keys", arrays))
    if len(keys) != len(rows):
        raise ValueError(f"{len(keys):,} keys for {len(rows):,} vectors")
    metadata = Metadata(len(rows), arrays["metadata"]) if "metadata" in arrays else None
    if (features := names_from_arrays(arrays)) and len(features) != width:
        raise ValueError(f"{len(features):,} names for {width:,} columns")
    measured = _measurement(info)
    keywords = _keywords(saved, metadata, len(rows)) if "keywords" in info else None
    model, static = as_model(info["model"]), None
    model = model.seen_from(saved.folder) if model and model.is_relative else model
    if "static" in info:
        from .._distill.static_encoder import from_parts

        static = from_parts(info["static"], section("static", arrays), model)
    return IndexState(
        Contents(engine, (Segment(engine, rows, keys, metadata, None, keywords),)),
        measured,
        _history(info.get("history", {"measured_count": 0 if measured.stale else len(rows)})),
        model,
        info["next_number"],
        bool(info.get("keys_are_places", info["next_number"] is not None)),
        bool(info["in_order"]),
        features,
        str(info.get("key_name") or "") or None,
        static,
    )


def _keywords(saved: Saved, metadata: Metadata | None, count: int) -> KeywordIndex:
    arrays = section("keywords", saved.arrays)
    settings, postings = saved_postings(saved.info["keywords"], arrays, count)
    if postings is not None:
        return KeywordIndex.of(settings, postings)
    notify(
        "Other versions of the libraries made this index's keywords, so they are being made again. "
        "Save it, or run `eigenpack keywords` on it, to open it quickly next time."
    )
    return keywords_of(settings, metadata, count)


def _engine(space: Space, info: dict[str, Json], model: dict[str, np.ndarray]) -> Engine:
    if info["storage"] == "exact":
        return ExactEngine(Sketcher(space, model["basis"]), bool(info["sketched"]))
    errors = float(info["error"]), float(info.get("worst", 0))
    if info["storage"] == "fast":
        listed, beam = max(1.0, float(info["listed"])), max(0, int(info.get("beam", 0)))
        tolerances = (
            max(0.0, float(info.get(f"{name}_tolerance", 0))) for name in ("list", "walk")
        )
        codec, reach = FastCodec(space, model), _reach(info["reach"])
        return FastEngine(codec, *errors, reach, listed, beam, *tolerances)
    biases = model.pop("leans", np.empty(0, np.float32))
    if biases.dtype != np.float32 or biases.shape not in ((0,), model["centre_scales"].shape):
        raise ValueError(f"leans of shape {biases.shape}")
    # Older files hold the margin under "effort", and the oldest hold the reach there too.
    settings = info.get("effort", info)
    effort = Effort(_reach(info.get("reach") or settings), float(settings["margin"]), biases)
    return PackedEngine(Codec(space, model), *errors, effort)


def _reach(record: dict[str, Json]) -> ScanExtent:
    window, usual = float(record.get("window", 0)), float(record.get("usual", 1))
    power, effort = float(record.get("power", 0)), float(record.get("effort", 1))
    if not effort > 0:
        raise ValueError(f"an effort of {effort}")
    return ScanExtent(
        float(record["share"]), max(1, int(record["k"])), window, usual, power, effort
    )


def _measurement(info: dict[str, Json]) -> Measurement:
    low, high = info["measured"]["recall_interval"]
    # Older files hold these two beside "measured", or not at all.
    shares = {name: float(info.get(name, 0)) for name in ("copies", "near_copies")}
    return Measurement(**shares | info["measured"] | {"recall_interval": (float(low), float(high))})


def _history(record: dict[str, Json]) -> ChangeHistory:
    """Build a `ChangeHistory` from a saved dict, with defaults for missing fields.

    Unknown fields are ignored.
    """
    defaults = asdict(ChangeHistory(0))
    return ChangeHistory(**{name: type(v)(record.get(name, v)) for name, v in defaults.items()})
