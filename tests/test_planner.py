"""The planner's shortcuts agree with the work that they spare."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from oracles import METRICS, clustered

import eigenpack as ep
from eigenpack._codec.cells import fit_cells
from eigenpack._codec.space import sampled_space
from eigenpack._codec.training import fit_family
from eigenpack._engines.packed import Effort, PackedEngine
from eigenpack._planning import job as jobs
from eigenpack._planning.forecast import Forecast
from eigenpack._planning.rehearsal import rehearsed
from eigenpack._planning.routing import fit_routing
from eigenpack._planning.tune import least_passing

ROWS = clustered(12_000, 48)


@pytest.fixture(scope="module", params=METRICS)
def parts(request):
    rng = np.random.default_rng(0)
    job = jobs.LocalJob(sampled_space(ROWS, request.param), ROWS, None, 10, rng)
    pool = job.query_pool(1000)
    points = job.sample(pool, 300)
    cells = fit_cells(points, 300, rng)
    return job, pool.draw(1000), cells, fit_family(job.space, points, cells)


@pytest.mark.parametrize("target", [0.85, 0.97])
def test_the_forecast_is_near_the_size_that_real_codes_need(parts, target):
    job, queries, cells, family = parts
    budget = Forecast(family, cells, queries).budget_for(lambda each: each.mean() >= target, 1, 70)
    fewer, more = (
        queries.recalls(job.answer(*job.encode(family.codec(budget + change)))).mean()
        for change in (-4, 4)
    )
    assert fewer < target < more


def test_a_rehearsal_gives_the_recall_of_a_real_search_at_any_effort(parts):
    job, queries, cells, family = parts
    engine, stored = job.encode(family.codec(28))
    (rehearsal,) = rehearsed(queries, partial(engine.inspect, stored), job.answer(engine, stored))
    routing = fit_routing(queries.kinds[0], cells, stored, 0.99)
    needs = routing.needs_of(queries.kinds[0], cells, stored)
    for share, margin in ((4, 5), (routing.share_for(0.93), 5), (4, 1.2)):
        effort = Effort(routing.reach(share, 10), margin, routing.cell_biases)
        real = queries.recalls(job.answer(PackedEngine(engine.codec, 0, 0, effort), stored)).mean()
        assert rehearsal.recalls(needs <= share, margin).mean() == pytest.approx(real, abs=0.004)


def test_a_rehearsal_is_refused_where_codes_are_so_coarse_that_any_row_may_be_a_hit(parts):
    job, queries, _, family = parts
    engine, stored = job.encode(family.codec(4))
    assert rehearsed(queries, partial(engine.inspect, stored), job.answer(engine, stored)) is None


def test_ordinary_rows_are_encoded_once():
    with mock.patch.object(jobs, "pack_rows", wraps=jobs.pack_rows) as encode:
        ep.pack(ROWS)
    assert encode.call_count == 1


@pytest.mark.parametrize("least", [0.01, 0.1, 0.37, 1, 2.5, 8, 9])
def test_least_passing_finds_the_threshold_from_either_side(least):
    found = least_passing(lambda value: value >= least, 1.0, 2, (0.1, 8), 4)
    assert found is None if least > 8 else max(least, 0.1) <= found < max(least, 0.1) * 1.05
