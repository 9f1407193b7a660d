from typing import Annotated

import typer

from .._core.cluster import connected
from .._core.errors import InputError
from .._core.model import given_model
from .._index.pack import pack
from .._keywords.settings import as_keyword_settings
from .inputs import (
    Device,
    Input,
    Keywords,
    Language,
    MeasuredK,
    ModelName,
    OptionalMetric,
    Output,
    Queries,
    Reader,
    Scheduler,
    Seed,
    check_saved_output,
    on_cluster,
    reads_input,
    record_model,
)
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Input,
    output: Output,
    metric: OptionalMetric = None,
    recall: Annotated[
        float | None, typer.Option(help="Keep this recall. Without --bytes, the default is 0.95.")
    ] = None,
    budget: Annotated[
        int | None, typer.Option("--bytes", help="Spend this many bytes on each vector.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Store the vectors without loss.")] = False,
    optimize: Annotated[
        str,
        typer.Option(help="Tune for size, or for speed at the recall, within any --bytes."),
    ] = "size",
    queries: Queries = None,
    k: MeasuredK = 10,
    seed: Seed = 0,
    model: ModelName = None,
    keywords: Keywords = None,
    language: Language = None,
    shards: Annotated[
        int | None,
        typer.Option(help="Write a folder of this many shards, for a cluster to search."),
    ] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Pack vectors into an index, and say what was kept and lost."""
    settings = as_keyword_settings(keywords or None, language)
    if shards is not None:
        from .._shards.build import ShardsRequest, build

        if optimize != "size" or reader.keys or device != "cpu":
            raise InputError("--shards takes neither --optimize nor --keys, nor --device.")
        request = ShardsRequest(
            shards, metric, recall, budget, exact, queries, k, seed, given_model(model)
        )
        with connected(scheduler):
            packed = build(source, output, request, reader.format, reader.options, settings)
        return show(packed.quality, as_json)
    check_saved_output(output, source, queries)
    with on_cluster(reader, source, reader(source), scheduler) as vectors:
        record_model(vectors, model)
        index = pack(
            vectors,
            keywords=keywords or None,
            language=language,
            metric=metric,
            recall=recall,
            bytes_per_vector=budget,
            exact=exact,
            optimize=optimize,
            queries=queries,
            k=k,
            random_state=seed,
            device=device,
        )
    index.save(output)
    show(index.quality, as_json)
