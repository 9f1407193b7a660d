"""What the names of columns and arrays say about their roles."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from .._core.errors import InputError, listing
from .._core.metadata import as_metadata
from .._core.vectors import Vectors, same_rows
from .source import Source

KEY_NAMES = ("key", "id", "_id", "uuid", "word", "token", "vocab")  # the first present is the key
_VECTOR_NAMES = ("vector", "embedding", "emb", "vec", "value", "feature")
_LABEL_NAMES = ("label", "target", "class", "category", "split", "index", "idx")
_FEATURE_STEMS = ("dim", "emb", "embedding", "vec", "vector", "pc")


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def is_frame_index(name: str) -> bool:
    """The column in which pandas writes a nameless index."""
    return bool(re.fullmatch(r"|unnamed:_0(\.\d+)?|__index_level_\d+__", plain_name(name)))


def is_identifier(name: str) -> bool:
    """Names such as doc_id and userId."""
    named = plain_name(name) in KEY_NAMES or plain_name(name).endswith(("_id", "_key"))
    return named or bool(re.search(r"[a-z](Id|ID)$", name.strip()))


def features_among(names: Sequence[str]) -> list[str]:
    """Of the numeric columns, those that are not identifiers or labels; and only the numbered
    family, such as dim_0, dim_1, ..., where there is one that plainly is the vector."""
    plain = [
        n
        for n in names
        if not (is_identifier(n) or is_frame_index(n) or plain_name(n) in _LABEL_NAMES)
    ]
    stems = {n: match[1] for n in plain if (match := re.fullmatch(r"(\D*?)_?\d+", plain_name(n)))}
    for stem, count in Counter(stems.values()).most_common(1):
        if stem in _FEATURE_STEMS or count >= max(32, 0.9 * len(plain)):
            return [name for name in stems if stems[name] == stem]
    return plain


def choose_vector(where: object, names: Sequence[str], what: str) -> str:
    likely = [name for name in names if plain_name(name).removesuffix("s") in _VECTOR_NAMES]
    if len(names) != 1 and len(likely) != 1:
        found = (
            f"several {what}s that could be the vectors: {listing(names, 12)}"
            if names
            else f"no {what} of vectors"
        )
        raise InputError(
            f"{where} has {found}." + (" Name one with columns (--columns)." if names else "")
        )
    return (likely or names)[0]


def choose_array(source: Source, names: Sequence[str]) -> str:
    wanted = source.options.columns
    if wanted is None:
        return choose_vector(source, names, "array")
    if len(wanted) != 1 or wanted[0] not in names:
        raise InputError(f"{source} has no matrix {listing(wanted)}; it has {listing(names, 12)}.")
    return wanted[0]


def find_column(where: object, wanted: object, names: Sequence[str]) -> str:
    """By its exact name, or else without regard to letter case and spacing."""
    if str(wanted) in names:
        return str(wanted)
    close = [name for name in names if plain_name(name) == plain_name(str(wanted))]
    if len(close) != 1:
        raise InputError(f"{where} has no column {wanted!r}; it has {listing(names, 12)}.")
    return close[0]


def unused_name(wanted: str, taken: Sequence[str]) -> str:
    while wanted in taken:
        wanted = f"_{wanted}"
    return wanted


def with_column(vectors: Vectors, name: object, keep: bool) -> Vectors:
    """A numeric column is read as a feature. If the name is one's, it joins the metadata, and
    stays a feature only with `keep`."""
    features = vectors.origin.features or []
    if not isinstance(name, str) or plain_name(name) not in map(plain_name, features):
        return vectors
    place = features.index(name := find_column("The table", name, features))
    others = [column for column in range(len(features)) if keep or column != place]
    changed = same_rows(
        vectors, vectors.matrix if keep else vectors.matrix[:, others], vectors.model
    )
    table = (
        {}
        if vectors.metadata is None
        else {n: vectors.metadata[n] for n in vectors.metadata.column_names}
    )
    changed.metadata = as_metadata(table | {name: vectors.matrix[:, place]}, len(vectors))
    changed.origin.features = [features[column] for column in others]
    return changed
