"""The arguments that several commands share, and the reading and checking of their files."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from .._core.accepted import EncoderLike
from .._core.blocks import spans
from .._core.cluster import as_dask, connected
from .._core.container import is_saved
from .._core.errors import InputError
from .._core.files import destination, existing
from .._core.keys import Key
from .._core.model import check_same_model, given_model
from .._core.vectors import Vectors, same_rows
from .._io import as_vectors, read_with, with_options_obeyed
from .._io.formats import known_format
from .._io.source import Options, Source, UnusedOption, reading
from .._search.searchable import Searchable
from .._text.documents import Texts, read_texts

Input = Annotated[
    str,
    typer.Argument(
        metavar="IN", help="Read this file, folder or glob of parts, or hf://owner/name."
    ),
]
IndexPath = Annotated[
    Path,
    typer.Argument(metavar="INDEX", help="Open this index, collection or folder of shards."),
]
Output = Annotated[Path, typer.Option("-o", "--output", help="Write the result to this file.")]
K = Annotated[int, typer.Option("-k", help="Return this many hits.")]
Effort = Annotated[
    float,
    typer.Option(
        help="Set how hard to search (like nprobe or ef). 1 gives the measured recall, less "
        "is faster, and inf scores every row."
    ),
]
Queries = Annotated[
    str | None, typer.Option(metavar="FILE", help="Measure recall on these real queries.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")
]
Split = Annotated[bool, typer.Option("--split", help="Cut texts into overlapping passages.")]
Tokens = Annotated[
    int | None, typer.Option(min=1, help="Cut texts into passages of this many tokens, not 128.")
]
EndpointUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Embed by this service, which has OpenAI's protocol and the model."
    ),
]
Backend = Annotated[str, typer.Option(help="Run a sentence model by onnx, torch or auto.")]
Keywords = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Index this column's words too. Repeat it for several."),
]
Language = Annotated[
    str | None, typer.Option(help="Stem the keywords in this language, such as english.")
]
Allow = Annotated[
    Path | None, typer.Option(help="Return only keys that are in this file, one a line.")
]
Without = Annotated[
    Path | None, typer.Option("--exclude", help="Return no key that is in this file, one a line.")
]
Offset = Annotated[int, typer.Option(help="Skip this many hits, to get a later page.")]
GroupBy = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Keep only the best hit for each value of this column."),
]
Diversity = Annotated[float, typer.Option(help="Prefer varied hits this much, from 0 to 1.")]
Layout = Annotated[
    str, typer.Option(help="Lay out the map by pca, or by neighbors (t-SNE) to show clusters.")
]
CollectionPath = Annotated[
    Path, typer.Argument(metavar="COLLECTION", help="Open the collection in this folder.")
]
PageOutput = Annotated[Path, typer.Option("-o", "--output", help="Write the page to this file.")]
Metric = Annotated[str, typer.Option(help="Compare vectors by cosine, dot or euclidean.")]
OptionalMetric = Annotated[
    str | None, typer.Option(help="Use cosine, dot or euclidean. The default suits the input.")
]
ModelName = Annotated[
    str | None, typer.Option(help="Name the model behind the vectors, if IN does not.")
]
LabelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Take each row's class from this column, or a text, IDX or npy file."
    ),
]
MeasuredK = Annotated[int, typer.Option("-k", help="Measure on this many nearest neighbours.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed every random choice with this number.")]
Standardize = Annotated[
    bool, typer.Option("--standardize", help="Scale each column to unit variance.")
]
QueryPrompt = Annotated[
    str | None, typer.Option(help="Start each query with this, in place of the model's prompt.")
]
DocumentPrompt = Annotated[
    str | None, typer.Option(help="Start each document with this, in place of the model's prompt.")
]
Device = Annotated[str, typer.Option(help="Run on cpu or cuda; auto chooses for you.")]


def _option(*names: str, help: str) -> object:
    return typer.Option(*names, help=help, rich_help_panel="Reading the input")


@dataclass(frozen=True)
class Reader:
    """A Reader holds the options that say how to read a command's inputs, and reads them."""

    format: Annotated[
        str | None, _option(help="Read this format, such as csv or word2vec, whatever the suffix.")
    ] = None
    key: Annotated[str | None, _option(help="Take the keys from this column.")] = None
    no_key: Annotated[bool, _option("--no-key", help="Use row numbers as the keys.")] = False
    keys: Annotated[
        Path | None, _option(help="Take the keys from this text file, which has one a line.")
    ] = None
    columns: Annotated[
        str | None, _option(help="Take the vectors from this column, or from several: a,b,c.")
    ] = None
    exclude: Annotated[str | None, _option(help="Leave out these columns: a,b,c.")] = None
    binary: Annotated[
        str | None,
        _option(help="Read bytes or base64 as this type, such as float16, int8 or bits."),
    ] = None
    header: Annotated[
        bool | None, _option("--header/--no-header", help="Say whether the first row holds names.")
    ] = None
    decimal: Annotated[str | None, _option(help="Use this decimal mark: '.' or ','.")] = None
    encoding: Annotated[str, _option(help="Read text in this encoding.")] = "utf-8-sig"
    sheet: Annotated[str | None, _option(help="Read this sheet of a workbook.")] = None

    @property
    def options(self) -> Options:
        columns = None if self.columns is None else self.columns.split(",")
        return Options(
            False if self.no_key else self.key,
            columns,
            self.header,
            self.decimal,
            self.encoding,
            self.sheet,
            None if self.exclude is None else self.exclude.split(","),
            self.binary,
        )

    def __call__(self, source: str) -> Vectors:
        """Read one input. A saved index is decoded, and a saved model gives its word vectors."""
        return self.each([source])[0]

    def each(self, sources: Sequence[str], other_text: bool = False) -> list[Vectors]:
        """Read several inputs, and apply each option to the inputs that can use it.

        An option that no input uses is an error. `other_text` says that the command also reads a
        text file, which counts as a use of --encoding.
        """
        read = [self._read_leniently(source) for source in sources]
        for option, error in read[0][1].items() if read else ():
            used = option == "encoding" and (other_text or self.keys)
            if not used and all(option in refusals for _, refusals in read):
                raise error
        if self.keys is None:
            return [vectors for vectors, _ in read]
        keys, single = read_lines(self.keys, self.encoding), len(sources) == 1
        return [
            as_vectors(vectors, keys=keys) if single or not is_saved(source) else vectors
            for source, (vectors, _) in zip(sources, read, strict=True)
        ]

    def _read_leniently(self, source: str) -> tuple[Vectors, dict[str, UnusedOption]]:
        """Read `source`, dropping any options that do not apply to its format.

        Return the vectors, and the `UnusedOption` error that each dropped option raised.
        """
        format, options, refusals = self.format, self.options, dict[str, UnusedOption]()
        while True:
            try:
                if is_saved(source):
                    saved = functools.partial(as_vectors, source)
                    return with_options_obeyed(source, saved, format, options), refusals
                return read_with(source, format, options), refusals
            except UnusedOption as error:
                if refusals.setdefault(error.option, error) is not error:
                    raise
                if error.option == "format":
                    format = None
                else:
                    options = replace(options, **{error.option: vars(Options())[error.option]})

    def texts(self, source: str) -> Texts:
        return read_texts(source, self.options, self.format)


def with_options(name: str, group: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds the fields of the dataclass `group` to a command's options.

    The command receives their values as one instance of `group`, in its parameter `name`.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        declared = inspect.signature(command, eval_str=True).parameters
        shared = inspect.signature(group, eval_str=True).parameters

        @functools.wraps(command)
        def run(**given: object) -> None:
            command(**{name: group(**{field: given.pop(field) for field in shared})}, **given)

        merged = [
            p.replace(kind=p.KEYWORD_ONLY)
            for p in (*declared.values(), *shared.values())
            if p.name != name
        ]
        run.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in merged}
        return run

    return decorate


reads_input = with_options("reader", Reader)


def record_model(vectors: Vectors, name: str | None) -> None:
    """Set `vectors.model` to `name`, the value of --model, if they record no model yet.

    Raise InputError if they record a different one.
    """
    check_same_model(vectors.model, given_model(name), "The vectors")
    vectors.model = vectors.model or given_model(name)


def read_lines(path: Path, encoding: str = "utf-8-sig") -> list[str]:
    source = Source(existing(path), Options(encoding=encoding))
    with reading(source), source.open_text() as stream:
        return [text for line in stream if (text := line.rstrip("\r\n")).strip()]


def typed_keys(owner: object, words: list[str]) -> list[Key]:
    """Convert command-line `words` to the type of `owner`'s keys: strings or integers.

    `owner` is a store, `Vectors` or `Texts`. Raise KeyError if its keys are integers and a word is
    not one.
    """
    if isinstance(owner, Searchable):
        with owner.__eigenpack_view__() as view:
            text_keys = view.keys.text_keys or not view.vectors.width
        if text_keys:  # Spaces around a word are dropped, unless a key has them.
            return [
                word if word == word.strip() or word in owner else word.strip() for word in words
            ]
    elif not isinstance(owner, Vectors | Texts) or (
        owner.keys is not None and owner.keys.dtype == object
    ):
        return list(words)
    if odd := [word for word in words if not re.fullmatch(r"\s*-?\d{1,19}\s*", word)]:
        raise KeyError(f"There is no key {odd[0]!r}: the keys are integers.")
    return [int(word) for word in words]


def chosen_model(
    name: str | None, endpoint: str | None, recorded: str | None = None
) -> EncoderLike | None:
    """Return what --model and --endpoint stand for. A service's model may be the `recorded` one."""
    if endpoint is None:
        return name
    from .._text.encoder import Encoder

    if not (name := name or recorded):
        raise InputError("--endpoint needs --model, the service's name for a model.")
    return Encoder.from_endpoint(str(name), url=endpoint)


def keys_in(owner: object, path: Path | None) -> list[Key] | None:
    """Read a file of `owner`'s keys, one a line. Return None if there is no path."""
    return None if path is None else typed_keys(owner, read_lines(path))


@dataclass(frozen=True)
class _WorkerRead:
    """A Dask worker calls this to read the same matrix that the command has read."""

    reader: Reader
    source: str
    features: tuple[str, ...]
    run: bytes  # This is random, so that a worker never reuses an earlier command's read.

    def __call__(self) -> np.ndarray:
        [vectors] = self.reader.each([self.source], other_text=True)
        features = vectors.origin.features or []
        if tuple(features) == self.features:
            return vectors.matrix
        return vectors.matrix[:, [features.index(name) for name in self.features]]


@contextmanager
def on_cluster(
    reader: Reader, source: str, vectors: Vectors, scheduler: str | None
) -> Iterator[Vectors]:
    """Yield the vectors as a Dask array on the cluster, or unchanged if there is no scheduler."""
    if scheduler is None:
        yield vectors
        return
    place = source if source.startswith("hf://") else os.path.abspath(os.path.expanduser(source))
    features = tuple(vectors.origin.features or ())
    read_again = _WorkerRead(replace(reader, keys=None), place, features, os.urandom(8))
    with connected(scheduler):
        matrix = as_dask(vectors.matrix, spans(*vectors.matrix.shape), read_again)
        remote = same_rows(vectors, matrix, vectors.model)
        remote.origin.features = vectors.origin.features
        remote.origin.metric = vectors.origin.metric
        yield remote


def check_output(output: Path, *inputs: str | Path | None) -> None:
    """Raise InputError if writing `output` would overwrite one of the inputs."""
    target = destination(output)
    if any(name is not None and Path(name).expanduser().resolve() == target for name in inputs):
        raise InputError(
            f"{output} is also an input, and would be overwritten. Choose another name."
        )


def check_saved_output(output: Path, *inputs: str | Path | None) -> None:
    """Raise InputError if `output` is an input, or a non-empty file not saved by eigenpack."""
    check_output(output, *inputs)
    target = destination(output)
    if target.is_file() and target.stat().st_size and not is_saved(target):
        raise InputError(
            f"{output} is there already, and is not a saved index or model. Choose another name, "
            "such as one that ends in .epk."
        )


def check_page_output(output: Path, *inputs: str | Path | None) -> None:
    """Raise an error if a page cannot be written to `output`. Call this before long work starts."""
    from .._report.page import check_suffix  # The import names the extra if that is missing.

    check_output(output, *inputs)
    if known_format(output) or is_saved(output):
        raise InputError(f"{output} names a file of data, and this writes a page. End it in .html.")
    check_suffix(output)


def check_model_output(output: Path, *inputs: str | Path | None) -> None:
    """Raise InputError if `output` is unsafe to overwrite, or has a data format's suffix.

    It is unsafe if it is one of `inputs`, or a non-empty file that eigenpack did not save.
    """
    check_saved_output(output, *inputs)
    if known_format(output):
        raise InputError(
            f"{output} names a file of vectors, and this writes a model. Name it such as model.epk."
        )
