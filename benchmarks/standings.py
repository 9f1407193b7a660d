"""The race's tables, from its saved results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from measure import print_table

RECALLS = (0.9, 0.95, 0.99)
HEADLINE = 0.95
FILE_SHARE = 0.75  # of the fastest IvfIndex's file, that the default mode may use against it
SPEED, DEFAULT, IVF, GRAPH = "eigenpack speed", "eigenpack", "IvfIndex", "SymphonyQG"
# Queries a second are timed in a batch, one by one, in batches of 32, and from two threads.
WAYS = ("batch_qps", "single_qps", "small_batch_qps", "two_callers_qps")
Record = dict[str, Any]
Saved = dict[str, Record]  # for each set, its JSON file
Rows = Iterator[tuple[Any, ...]]


def qualified(race: Record, target: float, *contenders: str) -> list[Record]:
    """Those contenders' results that were timed for the target, and reach it."""
    return [
        result
        for result in race["results"]
        if result["contender"] in contenders and result["target"] == target <= result["recall"]
    ]


def best(results: list[Record], by: str = "batch_qps") -> Record | None:
    return max(results, key=lambda result: result[by], default=None)


def find(records: list[Record], **wanted: Any) -> Record | None:
    return next((record for record in records if wanted.items() <= record.items()), None)


def ratio(ours: Record | None, theirs: Record | None, field: str) -> str:
    return f"{ours[field] / theirs[field]:.2f}" if ours and theirs else ""


def courses(saved: Saved) -> Iterator[tuple[str, Record, float]]:
    for name, race in saved.items():
        for target in sorted({result["target"] for result in race["results"]}):
            yield name, race, target


def entrants(saved: Saved) -> list[str]:
    return list(dict.fromkeys(name for race in saved.values() for name in race["contenders"]))


def speeds(saved: Saved) -> Rows:
    def cell(race: Record, target: float, contender: str) -> str:
        if not (top := best(qualified(race, target, contender))):
            return "not reached" if find(race["builds"], contender=contender) else ""
        batch, single = top["batch_qps"] / 1000, top["single_qps"] / 1000
        return f"{batch:.1f}, {single:.1f} ({top['bytes_a_row']:,.0f})"

    for name, race, target in courses(saved):
        yield f"{name}, {target}", *(cell(race, target, each) for each in entrants(saved))


def speed_mode(saved: Saved) -> Rows:
    for name, race, target in courses(saved):
        plain = find(race["results"], contender=SPEED, target=target, default_effort=True)
        if not plain:
            continue
        ours = best(qualified(race, target, SPEED))
        peers = qualified(race, target, *(race["contenders"].keys() - {SPEED, DEFAULT}))
        leader, graph = best(peers), best(qualified(race, target, GRAPH))
        built = graph and find(race["builds"], contender=GRAPH, build=graph["build"])
        yield (
            f"{name}, {target}",
            leader["contender"] if leader else "",
            *(ratio(ours, best(peers, way), way) for way in WAYS),
            ratio(plain, graph, "bytes_a_row"),
            ratio(plain, built, "build_s"),
            f"{plain['recall']:.3f}",
            ratio(plain, ours, "batch_qps"),
        )


def default_mode(saved: Saved) -> Rows:
    for name, race in saved.items():
        rival = best(rivals := qualified(race, HEADLINE, IVF))
        packed = find(race["builds"], contender=DEFAULT, build=f"recall={HEADLINE}")
        if not rival or not packed:
            continue
        limit, results = FILE_SHARE * rival["bytes_a_row"], qualified(race, HEADLINE, DEFAULT)
        ours = best([result for result in results if result["bytes_a_row"] <= limit])
        built = find(race["builds"], contender=IVF, build=rival["build"])
        yield (
            name,
            rival["build"],
            ours["build"] if ours else "none so small reaches it",
            ratio(ours, rival, "batch_qps"),
            ratio(ours, best(rivals, "single_qps"), "single_qps"),
            ratio(ours, rival, "bytes_a_row"),
            ratio(packed, built, "build_s"),
        )


def build_times(saved: Saved) -> Rows:
    for name, race in saved.items():
        tops = [best(qualified(race, HEADLINE, peer)) for peer in (GRAPH, IVF)]
        labels = [(SPEED, f"recall={HEADLINE}"), (DEFAULT, f"recall={HEADLINE}")]
        labels += [(top["contender"], top["build"]) if top else ("", "") for top in tops]
        builds = (find(race["builds"], contender=who, build=label) for who, label in labels)
        yield name, *(build["build_s"] if build else "" for build in builds)


def winners(saved: Saved) -> Rows:
    for name, race in saved.items():
        for contender in race["contenders"]:
            if top := best(qualified(race, HEADLINE, contender)):
                search = ", ".join(f"{key}={value}" for key, value in top["search"].items())
                yield name, contender, top["build"], search, top["recall"]


def machines(saved: Saved) -> Rows:
    sets: dict[tuple[Any, ...], list[str]] = {}
    for name, race in saved.items():
        for contender, facts in race["contenders"].items():
            key = contender, facts["version"], facts["instructions"], race["cores"]
            sets.setdefault(key, []).append(name)
    for key, names in sets.items():
        yield *key, "all" if len(names) == len(saved) else ", ".join(names)


def print_all(saved: Saved) -> None:
    print_table(
        "Thousands of queries a second in a batch, then one by one (file bytes a row)",
        ("Data, recall", *entrants(saved)),
        speeds(saved),
    )
    against_peers = ("Fastest peer", "Batch", "One by one", "Batches of 32", "Two callers")
    against_graph = ("File over the fastest SymphonyQG's", "Build over it")
    by_default = ("Recall at default effort", "Its speed over the best")
    print_table(
        'optimize="speed", over whichever peer is fastest in each way of asking',
        ("Data, recall", *against_peers, *against_graph, *by_default),
        speed_mode(saved),
    )
    ratios = ("Batch", "One by one", "File", f"Build to recall={HEADLINE}")
    print_table(
        f"The default mode over the fastest IvfIndex at {HEADLINE}, from {FILE_SHARE} of its file",
        ("Data", "IvfIndex", "eigenpack", *ratios),
        default_mode(saved),
    )
    print_table("Seconds to build", ("Data", SPEED, DEFAULT, GRAPH, IVF), build_times(saved))
    print_table(
        f"The best settings at {HEADLINE}",
        ("Data", "Contender", "Build", "Search", "Recall"),
        winners(saved),
    )
    print_table(
        "What ran", ("Contender", "Version", "Instruction set", "Cores", "Sets"), machines(saved)
    )
