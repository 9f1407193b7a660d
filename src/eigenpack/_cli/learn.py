"""The `eigenpack learn` command, which has a subcommand for each learner."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._core.accepted import DataLike
from .._core.errors import InputError, require_extra
from .._core.kinds import word_vectors_of
from .._core.vectors import Vectors
from .._io import write
from .._io.formats import format_of, known_format, suffix_of
from .._io.source import Options, Source, log
from .._io.text_files import files_of
from .._text.corpus import corpus_text
from .._text.documents import read_texts
from .._text.embed import USUAL_MODEL
from .inputs import (
    Device,
    DocumentPrompt,
    Input,
    QueryPrompt,
    Reader,
    Seed,
    Standardize,
    check_model_output,
    check_output,
    reads_input,
    with_options,
)
from .output import Json, show

if TYPE_CHECKING:
    from .._linear.estimator import Estimator
run = typer.Typer(
    no_args_is_help=True, help="Learn embeddings from text, images, a table or pairs."
)

Width = Annotated[int, typer.Option("-k", help="Learn embeddings of this width.")]
Corpus = Annotated[
    list[Path],
    typer.Argument(
        metavar="CORPUS...", help="Read these text files or folders, which may be gzipped."
    ),
]
ModelFile = Annotated[
    Path, typer.Option("-o", "--output", help="Save the model in this .epk file.")
]
Encoding = Annotated[str, typer.Option(help="Read the text in this encoding.")]
_training_option = partial(typer.Option, rich_help_panel="Training")


@dataclass(frozen=True)
class TrainingOptions:
    epochs: Annotated[
        float | None, _training_option(help="Pass over the data this many times.")
    ] = None
    learning_rate: Annotated[
        float | None, _training_option(help="Let the learning rate peak at this value.")
    ] = None
    batch_size: Annotated[
        int | None, _training_option(help="Use this many examples in a step.")
    ] = None
    seed: Annotated[
        int, _training_option(min=0, help="Seed every random choice with this number.")
    ] = 0
    device: Device = "auto"

    def make(self, name: str, *arguments: object, **options: object) -> Estimator:
        settings = dict(vars(self))
        settings["random_state"] = settings.pop("seed")
        return getattr(import_module("eigenpack"), name)(*arguments, **settings, **options)


trains = with_options("training", TrainingOptions)


def _fit(
    learner: Estimator, output: Path, as_json: bool, *data: DataLike | None, **more: DataLike | None
) -> None:
    """Fit the learner, and write the result to `output`.

    Training keeps a checkpoint beside `output`, so that an interrupted command can resume. The
    checkpoint is deleted once the result is written.
    """
    learner.checkpoint = checkpoint = output.with_name(f"{output.name}.checkpoint")
    try:
        learner.fit(*data, **more)
    except InputError as error:
        if "diverged" in str(error):
            checkpoint.unlink(missing_ok=True)
        raise
    except KeyboardInterrupt:
        log.info("Interrupted. The same command resumes from %s.", checkpoint)
        raise
    if known_format(output) and (vectors := word_vectors_of(learner)) is not None:
        has_metadata = known_format(output) in ("parquet", "arrow")
        write(vectors if has_metadata else Vectors(vectors.matrix, keys=vectors.keys), output)
    else:
        learner.save(output)
    checkpoint.unlink(missing_ok=True)
    show(learner.summary_, as_json)


def _shape(text: str | None) -> tuple[int, ...] | None:
    sizes = None if text is None else text.lower().replace("x", " ").replace(",", " ").split()
    if sizes is not None and not (len(sizes) in (2, 3) and all(map(str.isdecimal, sizes))):
        raise InputError(f"--image-shape is {text!r}; expected such as 28x28 or 32x32x3.")
    return None if sizes is None else tuple(map(int, sizes))


ImageShape = Annotated[
    str | None, typer.Option(help="Read flat rows as images of this shape, such as 28x28.")
]


@run.command()
def glove(
    corpus: Corpus,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", help="Write vectors to this file, or the model if it is .epk."
        ),
    ],
    k: Width = 50,
    classic: Annotated[
        bool, typer.Option("--classic", help="Use the original GloVe's settings.")
    ] = False,
    window: Annotated[int | None, typer.Option(help="Count this many words on each side.")] = None,
    min_count: Annotated[
        int, typer.Option(help="Drop words that occur fewer times than this.")
    ] = 5,
    x_max: Annotated[
        float | None, typer.Option(help="Give a pair of words full weight from this count.")
    ] = None,
    exponent: Annotated[float, typer.Option(help="Weigh rarer pairs by this power.")] = 0.75,
    subsample: Annotated[
        float | None, typer.Option(help="Thin out words above this share of the text; 0 keeps all.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="Pass over the counts this many times.")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Start AdaGrad at this rate.")] = None,
    tokenize: Annotated[
        bool, typer.Option(help="Find words and lower their case, or else split only at spaces.")
    ] = True,
    encoding: Encoding = "utf-8-sig",
    columns: Annotated[
        str | None, typer.Option(help="Read a table's text from these columns: a,b,c.")
    ] = None,
    memory: Annotated[float, typer.Option(help="Spill to disk past this many gigabytes.")] = 1.0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn GloVe word vectors from text."""
    require_extra("analysis", "sklearn")
    from .._learn.glove import GloVe

    check_output(output, *corpus)
    if suffix_of(output) != ".epk":
        format_of(output, None, writing=True)
    learner = GloVe(
        k,
        classic=classic,
        window=window,
        min_count=min_count,
        x_max=x_max,
        exponent=exponent,
        subsample=subsample,
        epochs=epochs,
        learning_rate=learning_rate,
        tokenize=tokenize,
        encoding=encoding,
        memory=int(memory * 1e9),
        random_state=seed,
    )
    options = Options(columns=(columns or "").split(","), encoding=encoding)
    tables = (Source(path, options) for name in corpus for path in files_of(name))
    texts = (text.removesuffix("\n") for table in tables for text in corpus_text(table))
    _fit(learner, output, as_json, texts if columns else corpus)


@run.command("linear-autoencoder")
@reads_input
@trains
def linear_autoencoder(
    reader: Reader,
    training: TrainingOptions,
    source: Input,
    output: ModelFile,
    k: Width = 8,
    standardize: Standardize = False,
    as_json: Json = False,
) -> None:
    """Learn an encoder matrix and a decoder matrix by gradient descent."""
    check_model_output(output, source)
    learner = training.make("LinearAutoencoder", k, standardize=standardize)
    _fit(learner, output, as_json, reader(source))


@run.command()
@reads_input
@trains
def autoencoder(
    reader: Reader,
    training: TrainingOptions,
    source: Input,
    output: ModelFile,
    k: Width = 8,
    standardize: Standardize = False,
    image_shape: ImageShape = None,
    as_json: Json = False,
) -> None:
    """Train a nonlinear autoencoder on a table or on images."""
    check_model_output(output, source)
    learner = training.make(
        "Autoencoder", k, standardize=standardize, image_shape=_shape(image_shape)
    )
    _fit(learner, output, as_json, reader(source))


@run.command()
@reads_input
@trains
def contrastive(
    reader: Reader,
    training: TrainingOptions,
    source: Annotated[
        str,
        typer.Argument(metavar="IN", help="Train on these images, rows, query vectors or texts."),
    ],
    output: ModelFile,
    k: Annotated[
        int | None,
        typer.Option("-k", help="Set the width. The default is 128, or that of the pairs."),
    ] = None,
    documents: Annotated[
        str | None, typer.Option(metavar="FILE", help="Pair IN, row by row, with these vectors.")
    ] = None,
    negatives: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read a wrong match for each row of IN.")
    ] = None,
    texts: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMNS",
            help="Read texts from these columns: query, document and, optionally, negative.",
        ),
    ] = None,
    model: Annotated[str, typer.Option(help="Tune this sentence model on --texts.")] = USUAL_MODEL,
    query_prompt: QueryPrompt = None,
    document_prompt: DocumentPrompt = None,
    queries_only: Annotated[
        bool, typer.Option("--queries-only", help="Leave the documents' vectors as they are.")
    ] = False,
    temperature: Annotated[
        float | None, typer.Option(help="Divide InfoNCE's scores by this.")
    ] = None,
    image_shape: ImageShape = None,
    as_json: Json = False,
) -> None:
    """Train with InfoNCE on altered views of images or rows, or on pairs of vectors or texts."""
    check_model_output(output, source, documents, negatives)
    if texts is None:
        names = [name for name in (source, documents, negatives) if name is not None]
        read = dict(zip(names, reader.each(names), strict=True))
        sides = [None if name is None else read[name] for name in (source, documents, negatives)]
    elif len(columns := texts.split(",")) in (2, 3) and not (documents or negatives):
        options = [replace(reader.options, columns=[column], key=False) for column in columns]
        sides = [*(read_texts(source, each, reader.format).texts for each in options), None]  # type: ignore[list-item]
    else:
        raise InputError(
            f"--texts is {texts!r}; expected two or three columns, and no --documents or "
            "--negatives."
        )
    learner = training.make(
        "Contrastive",
        k,
        model=model,
        query_prompt=query_prompt,
        document_prompt=document_prompt,
        queries_only=queries_only,
        temperature=temperature,
        image_shape=_shape(image_shape),
    )
    _fit(learner, output, as_json, sides[0], sides[1], negatives=sides[2])


@run.command()
@trains
def autoregressive(
    training: TrainingOptions,
    corpus: Corpus,
    output: ModelFile,
    k: Width = 128,
    layers: Annotated[int, typer.Option(help="Give the transformer this many layers.")] = 2,
    context: Annotated[int, typer.Option(help="Let the model see this many tokens at once.")] = 64,
    vocabulary: Annotated[int, typer.Option(help="Learn at most this many subwords.")] = 4096,
    pooling: Annotated[
        str, typer.Option(help="Embed a text as its 'mean' or its 'last' hidden state.")
    ] = "mean",
    encoding: Encoding = "utf-8-sig",
    as_json: Json = False,
) -> None:
    """Train a small transformer to predict the next token."""
    check_model_output(output, *corpus)
    learner = training.make(
        "Autoregressive",
        k,
        layers=layers,
        context=context,
        vocabulary=vocabulary,
        pooling=pooling,
        encoding=encoding,
    )
    _fit(learner, output, as_json, corpus)
