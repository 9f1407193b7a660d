import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .._collection.sync.result import Synced
from .._core.accepted import Json as JsonValue
from .._core.container import is_saved
from .._core.errors import InputError, positive, quietly, require_extra
from .._core.model import given_prompts
from .._documents.listing import Choice
from .._load import load_as
from .._text.encoders import open_encoder
from .inputs import DocumentPrompt, EndpointUrl, QueryPrompt, chosen_model
from .output import Json, error_message, show

log = logging.getLogger("eigenpack")
_USUAL_RESCAN = 60.0
Patterns = list[str] | None


def run(
    path: Annotated[
        Path, typer.Argument(metavar="COLLECTION", help="Keep this collection, made if missing.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Read the documents in this.")],
    include: Annotated[
        Patterns, typer.Option(metavar="PATTERN", help="Read only such files, as in '*.md'.")
    ] = None,
    exclude: Annotated[
        Patterns, typer.Option(metavar="PATTERN", help="Leave out such files, as in 'drafts/'.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Start each document's name with this.")] = "",
    metadata: Annotated[
        Patterns,
        typer.Option(metavar="NAME=TEXT", help="Give each passage this field, or a JSON object's."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Go on, and follow changes.")] = False,
    rescan: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="With --watch, look at every file this often, not 60."
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Embed with this model, as embed does.")] = None,
    endpoint: EndpointUrl = None,
    query_prompt: QueryPrompt = None,
    document_prompt: DocumentPrompt = None,
    language: Annotated[
        str | None, typer.Option(help="Stem a new collection's keywords, as in english.")
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(min=1, help="Cut passages of this many tokens, not 128.")
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="Read text that has no byte-order mark in this encoding.")
    ] = "utf-8-sig",
    follow_links: Annotated[
        bool, typer.Option("--follow-links", help="Read what symbolic links lead to.")
    ] = False,
    moved_from: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Say where the folder was before.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a collection hold the passages of a folder's documents, as they are now."""
    from .._collection.collection import Collection
    from .._collection.sync.files import Recipe
    from .._collection.sync.run import documents_folder
    from .._text.embed import USUAL_MODEL

    extras = "openai,documents" if endpoint else "text,documents"
    require_extra(extras, "semantic_text_splitter", *(["watchfiles"] if watch else []))
    if rescan is not None and not watch:
        raise InputError("--rescan goes with --watch.")
    seconds = _USUAL_RESCAN if rescan is None else positive("--rescan", rescan)
    # These are checked first, so that a mistake leaves no collection behind.
    documents_folder(folder)
    Choice(include or None, exclude or None)
    recipe = Recipe.of(prefix, _fields(metadata or []), tokens or True, encoding)
    recorded = None
    if is_saved(path):
        with load_as(path, Collection) as held:
            recorded = held.model
    given = chosen_model(model, endpoint, recorded)
    if recorded is None and (given is not None or not is_saved(path)):
        first = USUAL_MODEL if given is None else given
        open_encoder(first, given_prompts(query_prompt, document_prompt))
    keywords = "text" if language else None
    with Collection(path, model=given, keywords=keywords, language=language) as docs:
        sync = partial(
            docs.sync,
            folder,
            include=include or None,
            exclude=exclude or None,
            prefix=prefix,
            metadata=recipe.metadata,
            split=recipe.split,
            encoding=encoding,
            follow_links=follow_links,
            moved_from=moved_from,
            query_prompt=query_prompt,
            document_prompt=document_prompt,
        )
        result = _noting(sync)
        show(result, as_json)
        if watch:
            with suppress(KeyboardInterrupt):
                _watch(sync, folder, path, seconds, result.left_out, as_json)


def _noting(sync: Callable[[], Synced]) -> Synced:
    """Run a sync, without its notice of the files that were left out, since those are printed."""
    from .._collection.sync.run import SEE_LEFT_OUT

    with quietly() as notices:
        result = sync()
    for notice in notices:
        if not notice.endswith(SEE_LEFT_OUT):
            log.info("Note: %s", notice)
    return result


def _watch(
    sync: Callable[[], Synced],
    folder: Path,
    path: Path,
    rescan: float,
    left_out: dict[str, str],
    as_json: bool,
) -> None:
    """Sync whenever the folder may have changed, and print what is new. A failure ends nothing."""
    from .._documents.watching import times_to_look

    sys.stdout.flush()
    log.info("Watching %s. Ctrl-C stops.", folder)
    failure = None
    for _ in times_to_look(folder.expanduser(), path.expanduser().resolve(), rescan):
        try:
            result, failure = _noting(sync), None
        except (InputError, OSError) as error:
            if failure != (failure := error_message(error)):
                log.warning("This sync failed, and will be tried again: %s", failure)
            continue
        news = dict(sorted(result.left_out.items() - left_out.items()))
        if result.added or result.changed or result.removed or news:
            show(result, as_json, replace(result, left_out=news))
            sys.stdout.flush()
        left_out = result.left_out


def _fields(pairs: list[str]) -> dict[str, JsonValue]:
    fields: dict[str, JsonValue] = {}
    for pair in pairs:
        name, sign, text = pair.partition("=")
        try:
            if not pair.lstrip().startswith("{") and not (name.strip() and sign):
                raise ValueError
            fields |= json.loads(pair) if pair.lstrip().startswith("{") else {name.strip(): text}
        except ValueError:
            raise InputError(
                f"--metadata is {pair!r}; expected NAME=TEXT, or a JSON object such as "
                "'{\"year\": 2024}'."
            ) from None
    return fields
