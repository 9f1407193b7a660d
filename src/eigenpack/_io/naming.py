"""What the names of columns and arrays say about their roles."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Container, Sequence
from typing import Literal

from .._core.errors import InputError, listing
from .._core.metadata import as_metadata
from .._core.vectors import Vectors, same_rows

KEY_NAMES = ("key", "id", "_id", "uuid", "word", "token", "vocab")  # in order of preference
TEXT_NAMES = ("text", "content", "body", "document", "passage", "chunk", "sentence")
LABEL_NAMES = ("label", "class", "category", "target", "folder")
_EMBEDDING = "(vector|embedding|emb|vec)s?"
# A service may give one embedding in these types, as fields of a record, most precise first.
NUMBER_TYPES = ("float", "float_", "base64", "int8", "uint8", "ubinary", "binary")


def plain_name(name: str) -> str:
    """Return the name in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def is_frame_index(name: str) -> bool:
    """Return whether `name` is a header that pandas or R writes above its row index."""
    pattern = r"|unnamed:_0(\.\d+)?|__index_level_\d+__|row[_.]?names?|\.\.\.1"
    return bool(re.fullmatch(pattern, plain_name(name)))


def is_counter(name: str) -> bool:
    """Return whether this is a usual heading for row numbers, such as "#" or "No."."""
    pattern = r"#|row(_?(no|nr|num|number))?|(s\.?_?)?no\.?|nr\.?|obs"
    return bool(re.fullmatch(pattern, plain_name(name)))


@functools.lru_cache(4096)
def vector_rank(name: str) -> int:
    """Return how strongly a name suggests vectors.

    The rank is 3 for `embedding`, 2 for `titleVector` or `embedding_ada`, 1 for `values`, and 0 for
    a name that does not suggest them.
    """
    parts = [plain_name(re.sub("(?<=[a-z])(?=[A-Z])", "_", part)) for part in name.split(".")]
    if any(re.fullmatch(_EMBEDDING, part) for part in parts):
        return 3
    ending = r"(_(?!(id|key|model|name|type|version|hash|error|status|source|text)s?$).+)?"
    if any(re.fullmatch(f"(.*_)?{_EMBEDDING}{ending}", part) for part in parts):
        return 2
    return int(bool(re.fullmatch("(value|feature)s?", parts[-1])))


def number_type(name: str) -> str | None:
    """Return the type in a field's name, such as "int8" for `embeddings.int8`, or None."""
    record, _, field = name.rpartition(".")
    return field if field in NUMBER_TYPES and vector_rank(record) >= 2 else None


def packing_of(name: str) -> Literal["signed", "unsigned"] | None:
    """Return "signed" or "unsigned" if a column's name says that it holds packed bits, or None.

    The result says whether the bytes are int8 or uint8. Amazon Titan's `embeddingsByType.binary` is
    not packed: it has a 0 or a 1 for each dimension.
    """
    if vector_rank(name) >= 2 and re.search(r"[._]ubinary$", name):
        return "unsigned"
    titan = name.endswith("embeddingsByType.binary")
    return "signed" if number_type(name) == "binary" and not titan else None


@functools.lru_cache(4096)
def is_identifier(name: str) -> bool:
    """Return whether the name is like that of an identifier, such as doc_id or userId."""
    named = plain_name(name) in KEY_NAMES or plain_name(name).endswith(("_id", "_key"))
    return named or bool(re.search(r"[a-z](Id|ID)$", name.strip()))


def find_column(where: object, wanted: object, names: Sequence[str]) -> str:
    """Return the column among `names` that the user means by `wanted`, or raise InputError.

    An exact match wins. Failing that, `wanted` is simplified step by step until it matches. Case
    and spacing are ignored first, then any list index `[0]`, and then any prefix from an API
    response, such as `response.body.`. `where` names the source in messages.
    """
    if str(wanted) in names:
        return str(wanted)
    spelled = plain_name(str(wanted))
    listless = re.sub(r"\[0\]|\.0(?=\.|$)", "", spelled)
    bare = re.sub(r"^((response|body|modeloutput|result|data|predictions)\.)+", "", listless)
    singular = re.sub(r"^embeddings\.", "embedding.", bare)
    for form in (spelled, listless, bare, singular):
        if close := [name for name in names if plain_name(name) == form]:
            break
    if len(close) != 1:
        raise InputError(f"{where} has no column {wanted!r}; it has {listing(names, 12)}.")
    return close[0]


def unused_name(wanted: str, taken: Container[str]) -> str:
    """Return `wanted`, prefixed with underscores until it is not in `taken`."""
    while wanted in taken:
        wanted = f"_{wanted}"
    return wanted


def with_column(vectors: Vectors, name: object, keep: bool) -> Vectors:
    """Return the vectors with the input column `name` copied from the matrix to the metadata.

    A table's numeric columns are all read as features, though one may really be a label. Unless
    `keep` is true, the column is also removed from the matrix. A dotted name, such as "doc.lang",
    becomes a column of its own. For any other name, the vectors are returned unchanged.
    """
    features = vectors.origin.features or []
    if not isinstance(name, str):
        return vectors
    if plain_name(name) not in map(plain_name, features):
        return _with_inner_field(vectors, name)
    place = features.index(name := find_column("The table", name, features))
    others = [column for column in range(len(features)) if keep or column != place]
    matrix = vectors.matrix if keep else vectors.matrix[:, others]
    changed, held = same_rows(vectors, matrix, vectors.model), vectors.metadata
    table = {} if held is None else {field: held[field] for field in held.column_names}
    changed.metadata = as_metadata(table | {name: vectors.matrix[:, place]}, len(vectors))
    changed.origin.features = [features[column] for column in others]
    return changed


def _with_inner_field(vectors: Vectors, name: str) -> Vectors:
    table, wanted = vectors.metadata, plain_name(name)
    if table is None or wanted in map(plain_name, table.column_names):
        return vectors
    flat = table
    for _ in range(name.count(".")):
        flat = flat.flatten()
        if found := [each for each in flat.column_names if plain_name(each) == wanted]:
            changed = copy.copy(vectors)
            changed.metadata = table.append_column(found[0], flat[found[0]])
            return changed
    return vectors


def usual_column(vectors: Vectors, names: Sequence[str]) -> str | None:
    """Return the first column of metadata that has one of these names, and one value a row."""
    fields = () if vectors.metadata is None else vectors.metadata.schema
    held = {plain_name(field.name): field.name for field in fields if not field.type.num_fields}
    return next((held[name] for name in names if name in held), None)


def text_column(vectors: Vectors) -> str | None:
    """Return the column of metadata that holds the rows' texts, if one has a usual name."""
    name, table = usual_column(vectors, TEXT_NAMES), vectors.metadata
    return name if name and table is not None and "string" in str(table[name].type) else None
