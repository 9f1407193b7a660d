from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .._codec.space import check_vectors
from .._collection.collection import Collection
from .._core.container import holds_shards, is_saved
from .._core.errors import InputError
from .._core.model import as_model, given_prompts
from .._core.vectors import Vectors
from .._index.keywords import check_fields
from .._io.formats import known_format
from .._keywords.settings import as_keyword_settings
from .._load import load_searchable
from .._search.arguments import with_model_name
from .._search.embedding import EncoderChoice
from .._text.documents import text_batches
from .changing import changing
from .inputs import (
    DocumentPrompt,
    EndpointUrl,
    IndexPath,
    Input,
    Keywords,
    Language,
    ModelName,
    QueryPrompt,
    Reader,
    Split,
    Tokens,
    chosen_model,
    reads_input,
    record_model,
)
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    path: IndexPath,
    source: Input,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the rows whose keys already exist.")
    ] = False,
    metric: Annotated[
        str | None, typer.Option(help="Make a new collection compare by cosine, dot or euclidean.")
    ] = None,
    recall: Annotated[
        float | None, typer.Option(help="Set a new collection's recall, which is 0.95 by default.")
    ] = None,
    optimize: Annotated[
        str | None, typer.Option(help="Tune a new collection for size (the default) or speed.")
    ] = None,
    model: ModelName = None,
    endpoint: EndpointUrl = None,
    query_prompt: QueryPrompt = None,
    document_prompt: DocumentPrompt = None,
    keywords: Keywords = None,
    language: Language = None,
    texts: Annotated[
        bool, typer.Option("--texts", help="Read IN as texts, and embed them first.")
    ] = False,
    split: Split = False,
    tokens: Tokens = None,
    as_json: Json = False,
) -> None:
    """Add vectors to an index, a collection or shards.

    An index is not fitted again. If INDEX does not exist, a collection is made there.
    """
    settings = as_keyword_settings(keywords or None, language)
    prompts = given_prompts(query_prompt, document_prompt)
    if texts or split or tokens or endpoint:
        size = split if tokens is None else tokens
        vectors = _embedded(reader, source, path, model, endpoint, prompts, size)
    elif prompts:
        raise InputError("--query-prompt and --document-prompt go with --texts or --split.")
    else:
        vectors = reader(source)
        record_model(vectors, model)
    is_new = not path.exists() and path.suffix.lower() != ".epk" and not known_format(path)
    if is_new and len(vectors):  # Check first, so that bad rows leave no folder behind.
        check_vectors(vectors, "dot")
        if settings is not None:
            check_fields(settings, vectors.metadata.schema if vectors.metadata else None)
    collection, has_shards = None, holds_shards(path)
    if is_new or (path.is_dir() and not has_shards):
        collection = Collection(
            path,
            metric=metric,
            recall=recall,
            optimize=optimize,
            keywords=keywords or None,
            language=language,
        )
    elif settings is not None:
        raise InputError("--keywords is for a collection. For others, run `eigenpack keywords`.")
    elif metric or optimize or recall is not None:
        raise InputError("--metric, --recall and --optimize are for a collection, not an index.")
    if has_shards:
        return _add_shard(path, vectors, replace, as_json)
    with changing(path, collection) as index:
        with index.__eigenpack_view__() as view:
            before, named = view.keys.count, vectors.labels.keys
            replaced = 0 if named is None else int((view.keys.find(named) >= 0).sum())
        keys, count = index.add(vectors, replace=replace), len(index)
    added = len(keys) - replaced
    removed = before + added - count
    text = f"Added {added:,}"
    if vectors.labels.keys is None and len(keys):
        text += f" as the keys {keys[0]} to {keys[-1]}"
    text += f" and replaced {replaced:,}; "
    text += f"removed {removed:,} passages that their documents no longer have; " if removed else ""
    kind = ("new " if is_new else "") + type(index).__name__.lower()
    text += f"the {kind} holds {count:,} vectors."
    counts = {"added": added, "replaced": replaced, "removed": removed, "count": count}
    show({**counts, "keys": keys}, as_json, text)


def _add_shard(path: Path, vectors: Vectors, replace: bool, as_json: bool) -> None:
    from .._shards.shards import Shards

    if replace:
        raise InputError("Shards cannot replace rows. Leave out --replace.")
    keys = (shards := Shards(path)).add(vectors)
    text = f"Added {len(keys):,} as a new shard; the shards hold {len(shards):,} vectors."
    counts = {"added": len(keys), "replaced": 0, "removed": 0, "count": len(shards)}
    show({**counts, "keys": keys}, as_json, text)


def _embedded(
    reader: Reader,
    source: str,
    path: Path,
    name: str | None,
    endpoint: str | None,
    prompts: dict[str, str],
    size: int,
) -> Vectors:
    """Embed the texts of `source`, for adding to the store at `path`.

    The model is `name` if that is given, or else the store's model, or else the default. `size` is
    the tokens in a passage: True means the default, and False keeps texts whole.
    """
    from .._text.embed import USUAL_MODEL, embed_batches, join_parts

    held = as_model(load_searchable(path).model) if is_saved(path) else None
    given = chosen_model(name, endpoint, held)
    choice = EncoderChoice(held, given if given or is_saved(path) else USUAL_MODEL)
    batches = text_batches(source, reader.options, reader.format, bool(size))
    load = partial(choice.for_new_rows, str(path), prompts)
    vectors = join_parts(embed_batches(batches, load, False, size))
    return with_model_name(vectors, held) if held else vectors
