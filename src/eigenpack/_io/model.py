"""Reading a model's table of token embeddings, with its vocabulary as keys."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from .._core.errors import InputError, require_extra
from .._core.model import TOKEN_TABLE, Model
from .._core.tensors import open_tensors
from .._core.vectors import Vectors
from .hub import fetching
from .source import Options, Source, log, reading
from .words.shared import word_vectors

Fetch = Callable[[str], Path | None]
_TABLES = (
    "word_embeddings.weight",
    "word_embedding.weight",
    "token_embedding.weight",
    "embed_tokens.weight",
    "wte.weight",
    "shared.weight",
    "embed_in.weight",
    "tok_embeddings.weight",
    "embedding.weight",
    "embeddings",
)


def is_model_folder(folder: str) -> bool:
    vocabularies = ("tokenizer.json", "vocab.txt", "vocab.json")
    return any(Path(folder, name).exists() for name in vocabularies)


def read_folder(folder: str) -> Vectors:
    def fetch(name: str) -> Path | None:
        return Path(folder, name) if Path(folder, name).exists() else None

    return _token_table(Path(folder).resolve().name, fetch)


def read_hub(address: str) -> Vectors:
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download

    name, _, revision = address.removeprefix("hf://").strip("/").partition("@")

    def fetch(file: str) -> Path | None:
        with fetching(address):
            try:
                return Path(hf_hub_download(name, file, revision=revision or None))
            except errors.EntryNotFoundError:
                return None

    return _token_table(name, fetch)


def _token_table(name: str, fetch: Fetch) -> Vectors:
    """Return the token embeddings of the model `name`, keyed by their tokens.

    `fetch` takes the name of one of the model's files, and returns its local path, or None if the
    model has no such file.
    """
    weights = fetch("model.safetensors")
    if weights is None and (listing := fetch("model.safetensors.index.json")):
        shard_of = json.loads(listing.read_bytes())["weight_map"]
        weights = fetch(shard_of[_table_name(name, list(shard_of))])
    if weights is None:
        raise InputError(
            f"{name}: no model.safetensors was found. Check the name and the connection; "
            "pickled weights (.bin, .pt) are never loaded."
        )
    source = Source(weights, Options())
    with reading(source):
        file = open_tensors(weights)
        matrix = file.array(table := _table_name(name, list(file.entries)))
    tokens = {row: token for row, token in _vocabulary(name, fetch).items() if row < len(matrix)}
    rows = sorted(tokens)
    log.info("%s: %s rows of %s, with their tokens as keys", name, f"{len(rows):,}", table)
    vectors = word_vectors(source, [tokens[row].encode() for row in rows], matrix[rows])
    revision = weights.parent.name if weights.parent.parent.name == "snapshots" else None
    vectors.model = Model(name + TOKEN_TABLE, revision)
    return vectors


def _table_name(model: str, names: list[str]) -> str:
    """Return which of a model's tensor `names` is that of its token embedding matrix."""
    for ending in _TABLES:
        for name in names:
            if name == ending or name.endswith(f".{ending}"):
                return name
    raise InputError(
        f"{model} has no token table by a usual name. Read its .safetensors with columns."
    )


def _vocabulary(model: str, fetch: Fetch) -> dict[int, str]:
    """Return a dict from each token id, which is a row of the token table, to its token."""
    try:
        if path := fetch("tokenizer.json"):
            tokenizer = json.loads(path.read_bytes())
            vocabulary = tokenizer["model"]["vocab"]
            if isinstance(vocabulary, list):  # a unigram model's tokens, each with its score
                vocabulary = {token: row for row, (token, _) in enumerate(vocabulary)}
            added = {token["id"]: token["content"] for token in tokenizer.get("added_tokens", [])}
            return {row: token for token, row in vocabulary.items()} | added
        listed = fetch("added_tokens.json")
        added_rows = json.loads(listed.read_bytes()) if listed else {}
        added = {row: token for token, row in added_rows.items()}
        if path := fetch("vocab.json"):
            return {row: token for token, row in json.loads(path.read_bytes()).items()} | added
        if path := fetch("vocab.txt"):
            return dict(enumerate(line.decode() for line in path.read_bytes().splitlines())) | added
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{model}: its vocabulary cannot be read ({error!r}).") from None
    raise InputError(f"{model} has no tokenizer.json, vocab.json or vocab.txt to take keys from.")
