"""Queries a second at equal recall, with every contender at its best build and search settings.

A peer's indexes and settings are cached, so later runs only load and time them. eigenpack is built
anew each time, and so are the two builds that it is compared with. Results go to build/race/, in
a folder for each instruction set, as one JSON file for each data set.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import plots
import standings
from contenders import (
    CORES,
    PEERS,
    Build,
    Default,
    Dial,
    Ivf,
    K,
    Search,
    Speed,
    bytes_under,
    for_peers,
    runs,
    small_batches,
    two_callers,
)
from measure import fastest, recall, timed, true_neighbours
from standings import FILE_SHARE, GRAPH, HEADLINE, RECALLS, WAYS

import eigenpack as ep
from eigenpack._kernels import native

# For each set, a byte budget at which the default mode should reach the highest recall.
SETS = {
    "sentences": 300,
    "words": 300,
    "fashion": 620,
    "words-dot": 300,
    "resnet": 900,
    "tokens": 720,
    "tokens-dot": 720,
    "clumps": 720,
    "clumps-dot": 720,
    "code": 300,
    "scifact": 300,
}
CONTENDERS: dict[str, type[Build]] = {"speed": Speed, "default": Default, **PEERS}
RESULTS = Path("build/race")
FINALISTS = 3  # of a contender's settings at one recall, the most that are timed
CLOSE = 1.6  # times its best rough time, beyond which a setting is no finalist
FAR = 3  # times the best peer's rough time, beyond which a peer has a single finalist
SINGLES = 300  # queries timed one by one; a tenth as many where a batch takes over SLOW seconds
SLOW = 0.5
STEP = 1.03  # bisection ends when its bounds are this close


def note(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def least_setting(recall_at: Callable[[Any], float], dial: Dial, target: float) -> float | None:
    """The least setting that reaches the target, or None. It doubles or halves, then bisects."""

    def fitted(value: float) -> float:
        value = min(max(value, dial.least), dial.most)
        return round(value) if isinstance(dial.usual, int) else float(f"{value:.3g}")

    low = high = dial.usual
    while recall_at(high) < target:
        gain, gap = recall_at(high) - recall_at(low), target - recall_at(high)
        if high == fitted(2 * high) or (low < high and gain < gap / 5):  # it has levelled off
            return None
        low, high = high, fitted(2 * high)
    while recall_at(low) >= target:
        if low == fitted(low / 2):
            return low
        low, high = fitted(low / 2), low
    while high > STEP * low and low < (middle := fitted(math.sqrt(low * high))) < high:
        low, high = (low, middle) if recall_at(middle) >= target else (middle, high)
    return high


@dataclass
class Runner:
    """A built index. Its facts are the build's seconds and bytes, and the settings found."""

    build: Build
    facts: dict[str, Any]
    open: Callable[[], Any]

    @functools.cached_property
    def index(self) -> Any:
        return self.open()

    def search(self, setting: dict[str, Any]) -> Search:
        return self.build.search(self.index, setting["value"], **setting["options"])


Entry = tuple[Runner, dict[str, Any]]  # and one of its settings


class Race:
    """The contenders on one set."""

    def __init__(self, name: str, rows: int | None) -> None:
        whole = corpora.TASKS[name]()
        self.task = for_peers(corpora.Task(whole.rows[:rows], whole.queries, whole.metric))
        self.name, self.count = name, len(self.task.rows)
        self.truth = true_neighbours(self.task, K)

    def recall(self, search: Search) -> float:
        return recall(search.batch(self.task.queries), self.truth)

    def settings(self, build: Build, index: Any, targets: list[float]) -> list[dict[str, Any]]:
        """The least setting for each target under each of the options, with a rough time."""
        found, works = [], []
        for options in build.options:
            at = functools.partial(build.search, index, **options)
            recall_at = functools.cache(lambda value, at=at: self.recall(at(value)))
            for target in sorted(targets):
                value = build.dial and least_setting(recall_at, build.dial, target)
                if (build.dial and value is None) or recall_at(value) < target:
                    break
                found.append(
                    {"target": target, "value": value, "options": options}
                    | {"recall": recall_at(value)}
                )
                works.append(functools.partial(at(value).batch, self.task.queries))
        times = fastest(*works, rounds=2)
        return [each | {"rough_s": rough} for each, rough in zip(found, times, strict=True)]

    def peer(self, build: Build, rebuild: bool, targets: list[float]) -> Runner:
        """From the cache, where it is first built and bisected if need be."""
        slug = re.sub(r"\W+", "-", f"{build.name} {build.label}".lower())
        folder = corpora.CACHE / "race" / f"{self.name}-{self.count}" / slug
        record, load = folder / "facts.json", functools.partial(build.load, folder / "index")
        facts = json.loads(record.read_text()) if record.exists() else {}
        if rebuild or facts.get("version") != build.version():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            build.library()  # imported before the clock starts
            seconds, index = timed(lambda: build.build(self.task))
            build.save(index, folder / "index")
            del index  # it is swept as it will be timed: loaded from its file
            facts = {"version": build.version(), "build_s": seconds, "swept": [], "settings": []}
            facts["bytes_a_row"] = bytes_under(folder) / self.count
        if new := [target for target in targets if target not in facts["swept"]]:
            facts["settings"] += self.settings(build, load(), new)
            facts["swept"] += new
            record.write_text(json.dumps(facts, indent=1))
            note(f"{self.name}: {build.name}, {build.label}: built in {facts['build_s']:.1f} s")
        return Runner(build, facts, load)

    def ours(self, build: Default) -> Runner:
        seconds, index = timed(lambda: build.build(self.task))
        note(f"{self.name}: {build.name}, {build.label}: {seconds:.1f} s")
        facts = {"build_s": seconds, "bytes_a_row": build.file_bytes(index) / self.count}
        hits = index.search(self.task.queries, K).keys
        fewer = (index.search(self.task.queries, k).keys != hits[:, :k] for k in (1, 3))
        note(f"  hits for k of 1 and 3 that are not the first of {K}: {sum(map(np.sum, fewer))}")
        return Runner(build, facts, lambda: index)

    def default_mode(self, limits: list[float], budgets: list[int] | None) -> Iterator[Runner]:
        """Packed to the target, then to the budgets: by default, those that fill the limits."""
        yield (first := self.ours(Default(recall=HEADLINE)))
        if budgets is None:
            spare = first.facts["bytes_a_row"] - first.index.quality.bytes_per_vector
            filled = []
            for limit in sorted({min(limits), max(limits)}) if limits else ():
                if filled and limit < 1.1 * min(limits):
                    continue
                budget = int(0.98 * limit - spare)  # the model grows with the budget
                while budget >= 8:
                    runner = self.ours(Default(bytes_per_vector=budget))
                    if (over := runner.facts["bytes_a_row"] - limit) <= 0:
                        filled.append(budget)
                        yield runner
                        break
                    budget -= math.ceil(over)
            ample = SETS[self.name]
            budgets = [ample] if max(filled, default=0) < 0.95 * ample else []
        yield from (self.ours(Default(bytes_per_vector=budget)) for budget in budgets)

    def time(self, entries: list[Entry], rounds: int) -> Iterator[dict[str, Any]]:
        queries, works, counts = self.task.queries, [], []
        for runner, setting in entries:
            singles = SINGLES // 10 if setting["rough_s"] > SLOW else SINGLES
            search, some = runner.search(setting), queries[: 2 * singles]
            works += runs(runner.build, search, queries, singles)
            works += small_batches(search, some), two_callers(runner.build, search, some)
            counts.append((len(queries), singles, len(some), len(some)))
        speeds = np.array(counts) / np.reshape(fastest(*works, rounds=rounds), (-1, len(WAYS)))
        for (runner, setting), own in zip(entries, speeds.tolist(), strict=True):
            build = runner.build
            dialled = {build.dial.name: setting["value"]} if build.dial else {}
            yield (
                summary(runner)
                | dict(zip(WAYS, own, strict=True))
                | {
                    "target": setting["target"],
                    "search": dialled | setting["options"],
                    "default_effort": setting.get("default_effort", False),
                    "recall": setting["recall"],
                }
            )

    def time_roughly_again(self, peers: list[Runner], targets: list[float]) -> None:
        """The settings that could be finalists, so that no slow spell of an earlier run counts."""
        for target in targets:
            entries = [entry for entry in settings_at(peers, target) if hopeful(entry, peers)]
            batches = (runner.search(setting).batch for runner, setting in entries)
            works = (functools.partial(batch, self.task.queries) for batch in batches)
            for (_, setting), rough in zip(entries, fastest(*works, rounds=2), strict=True):
                setting["rough_s"] = rough

    def time_rival_builds(self, peers: list[Runner], results: list[dict[str, Any]]) -> None:
        """Those that our builds are compared with, since a cached time is from another run."""
        race = {"results": results}
        tops = (
            standings.best(standings.qualified(race, HEADLINE, name)) for name in (GRAPH, Ivf.name)
        )
        rivals = {(top["contender"], top["build"]) for top in tops if top}
        for peer in (peer for peer in peers if (peer.build.name, peer.build.label) in rivals):
            peer.facts["build_s"] = timed(functools.partial(peer.build.build, self.task))[0]

    def run(self, peers: list[Runner], asked: argparse.Namespace) -> dict[str, Any]:
        ours, targets, results = [], asked.recalls, []
        self.time_roughly_again(peers, targets)
        if "speed" in asked.contenders:
            ours += [self.ours(Speed(recall=target)) for target in targets]
        if "default" in asked.contenders:
            rivals = finalists([peer for peer in peers if peer.build.name == Ivf.name], HEADLINE)
            limits = [FILE_SHARE * runner.facts["bytes_a_row"] for runner, _ in rivals]
            ours += self.default_mode(limits, asked.budgets)
        for runner in ours:
            own = [runner.build.recall] if isinstance(runner.build, Speed) else targets
            runner.facts["settings"] = self.settings(runner.build, runner.index, own)
        for target in targets:
            entries = finalists(peers, target)
            # Which of ours is small enough depends on which peer proves fastest, so all run.
            entries += settings_at(ours, target) if target == HEADLINE else finalists(ours, target)
            for runner in (runner for runner in ours if runner.build.recall == target):
                plain = {"target": target, "value": 1.0, "options": {}, "rough_s": 0}
                found = self.recall(runner.search(plain))
                entries.append((runner, plain | {"recall": found, "default_effort": True}))
            note(f"{self.name}: timing {len(entries)} settings at {target}")
            results += self.time(entries, asked.rounds)
        self.time_rival_builds(peers, results)
        kinds = [CONTENDERS[name] for name in asked.contenders]
        return {
            "rows": self.count,
            "cores": CORES,
            "contenders": {
                kind.name: {"version": kind.version(), "instructions": kind.instructions()}
                for kind in kinds
            },
            "builds": [summary(runner) for runner in ours + peers],
            "results": results,
        }


def summary(runner: Runner) -> dict[str, Any]:
    facts = {key: runner.facts[key] for key in ("bytes_a_row", "build_s")}
    return {"contender": runner.build.name, "build": runner.build.label, **facts}


def settings_at(runners: list[Runner], target: float) -> list[Entry]:
    """Every setting found for the target, the fastest first by their rough times."""
    entries = ((runner, each) for runner in runners for each in runner.facts["settings"])
    at_target = (entry for entry in entries if entry[1]["target"] == target)
    return sorted(at_target, key=lambda entry: entry[1]["rough_s"])


def hopeful(entry: Entry, runners: list[Runner]) -> bool:
    """Whether it could be the fastest of all, or is of the default mode's rival."""
    (runner, setting), leader = entry, settings_at(runners, entry[1]["target"])[0][1]
    rival = runner.build.name == Ivf.name and setting["target"] == HEADLINE
    return rival or setting["rough_s"] <= FAR * leader["rough_s"]


def finalists(runners: list[Runner], target: float) -> list[Entry]:
    """Each contender's few most promising settings, with at most two of any one build."""
    entries, chosen = settings_at(runners, target), {}
    for runner, setting in entries:
        own, rough = chosen.setdefault(runner.build.name, []), setting["rough_s"]
        room = hopeful((runner, setting), runners) and sum(other is runner for other, _ in own) < 2
        if not own or (room and rough <= CLOSE * own[0][1]["rough_s"]):
            own.append((runner, setting))
    return [entry for own in chosen.values() for entry in own[:FINALISTS]]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"sets and contenders, of: {' '.join([*SETS, *CONTENDERS])}")
    add("--prepare", action="store_true", help="only build and bisect the peers")
    add("--rebuild", action="store_true", help="build the peers again, though they are cached")
    add("--report", action="store_true", help="only print and draw the saved results")
    add("--recalls", nargs="+", type=float, choices=RECALLS, default=list(RECALLS))
    add("--budgets", nargs="*", type=int, help="the default mode's bytes for each vector")
    add("--rounds", type=int, default=5, help="turns that each setting is timed")
    add("--avx2", action="store_true", help="hide AVX-512 from every contender")
    add("--rows", type=int, help="use only so many rows, for a trial")
    asked = parser.parse_intermixed_args()
    if unknown := set(asked.names) - SETS.keys() - CONTENDERS.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    asked.sets = [name for name in SETS if name in asked.names] or list(SETS)
    asked.contenders = [name for name in CONTENDERS if name in asked.names] or list(CONTENDERS)
    return asked


def race(name: str, asked: argparse.Namespace, path: Path) -> None:
    course = Race(name, asked.rows)
    kinds = [PEERS[peer] for peer in asked.contenders if peer in PEERS]
    builds = [build for kind in kinds for build in kind.tried(course.task)]
    peers = [course.peer(build, asked.rebuild, asked.recalls) for build in builds]
    if not asked.prepare:
        ep.pack(course.task.rows[:500], bytes_per_vector=8)  # so that no build pays to import
        path.write_text(json.dumps(course.run(peers, asked), indent=1))


def start_again_without_avx512() -> None:
    source, library = Path(__file__).with_name("without_avx512.c"), RESULTS.resolve() / "hide.so"
    if os.environ.get("LD_PRELOAD") == str(library):
        sys.exit("This processor has no AVX2.")
    RESULTS.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": str(library)})


def main(asked: argparse.Namespace) -> None:
    if asked.avx2 and native.supported_kernels()[0] != "avx2":
        start_again_without_avx512()
    folder = RESULTS / native.selected_kernels() / (f"{asked.rows}-rows" if asked.rows else "")
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in asked.sets}
    for name in () if asked.report else asked.sets:
        race(name, asked, paths[name])
    if asked.prepare:
        return
    saved = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    if not saved:
        sys.exit(f"There are no results in {folder}.")
    standings.print_all(saved)
    plots.draw_speeds(saved, folder / "recall-speed.png")
    plots.draw_sizes(saved, folder / "size-speed.png")


if __name__ == "__main__":
    main(arguments())
