"""A real cluster of several processes, on loopback."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from keyword_oracle import prose, word
from oracles import clustered

import eigenpack as ep

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
ROWS = clustered(12_000, 24) + 100


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        # Or else a worker that is away 15 s after any of its deaths is closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def killing_once(marker):
    """The rows, from blocks of which one kills the first worker that reads it."""

    def read(block, block_id=None):
        if block_id[0] == 2 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), 9)
        return block

    return da.from_array(ROWS, chunks=(2500, -1)).map_blocks(read, meta=ROWS[:0])


@pytest.mark.parametrize("solver", ["auto", "full", "krylov"])
def test_pca_equals_one_machines(client, solver):
    rows = da.from_array(ROWS, chunks=(2500, 10))
    codes = (pca := ep.PCA(4, svd_solver=solver)).fit_transform(rows)
    assert isinstance(codes, da.Array)
    np.testing.assert_allclose(codes.compute(), ep.PCA(4).fit_transform(ROWS), atol=1e-5)
    np.testing.assert_allclose(
        pca.inverse_transform(codes).compute(), pca.inverse_transform(codes.compute())
    )


def test_pca_survives_a_killed_worker(client, tmp_path):
    pca = ep.PCA(4).fit(killing_once(tmp_path / "killed"))
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(pca.components_, ep.PCA(4).fit(ROWS).components_, atol=1e-6)


def test_pack_gives_the_same_file_though_a_worker_is_killed(client, tmp_path):
    for name, rows in (("here", ROWS), ("there", killing_once(tmp_path / "killed"))):
        ep.pack(rows, metric="euclidean", bytes_per_vector=12).save(tmp_path / name)
    assert (tmp_path / "killed").exists()
    here, there = (ep.load(tmp_path / name) for name in ("here", "there"))
    np.testing.assert_array_equal(there.decode().matrix, here.decode().matrix)
    assert there.quality.recall == here.quality.recall


@pytest.mark.parametrize("name", ["rows.npy", "rows.parquet"])
def test_the_commands_take_a_scheduler(client, cli, name):
    ep.write(ROWS[:3000], name)
    cluster = ("--scheduler", client.scheduler.address)
    with distributed.get_task_stream(client) as tasks:
        cli("reduce", name, "-k", 3, "-o", "codes.npy", *cluster)
    assert tasks.data
    np.testing.assert_allclose(
        np.load("codes.npy"), ep.PCA(3).fit_transform(ROWS[:3000]), atol=1e-5
    )
    assert (
        cli("pack", name, "-o", "a.epk", "--bytes", 8, "--json", *cluster).json()["count"] == 3000
    )


def kill_once(marker, name):
    """From now on, the first worker to finish that step for any shard dies before it answers."""
    from eigenpack._shards import job, serving

    owner = job if name == "write_shard" else serving
    step = getattr(owner, name)

    def dying(*arguments):
        result = step(*arguments)
        with contextlib.suppress(FileExistsError):
            Path(marker).touch(exist_ok=False)
            os.kill(os.getpid(), 9)
        return result

    setattr(owner, name, dying)


def test_shards_are_the_same_though_workers_are_killed(client, cli, tmp_path, monkeypatch):
    ep.write(ep.Vectors(ROWS, metadata={"odd": np.arange(len(ROWS)) % 2}), "rows.parquet")
    options = {"shards": 3, "metric": "euclidean", "recall": 0.8}
    with monkeypatch.context() as patch:
        patch.setattr("eigenpack._shards.workers.current_client", lambda: None)
        here = ep.pack_shards("rows.parquet", "here", **options)
        expected = here.search(ROWS[:50], where={"odd": 1}).to_dict()
    client.wait_for_workers(2, 40)
    client.run(kill_once, tmp_path / "building", "write_shard")
    there = ep.pack_shards("rows.parquet", "there", **options)
    client.wait_for_workers(2, 40)
    client.run(kill_once, tmp_path / "searching", "nearest")
    assert there.search(ROWS[:50], where={"odd": 1}).to_dict() == expected
    assert [(tmp_path / name).exists() for name in ("building", "searching")] == [True, True]
    assert there.quality == here.quality
    found = cli("search", "there", 7, "--json", "--scheduler", client.scheduler.address).json()
    assert found == here.neighbors(7).to_dict()


def test_workers_search_by_keyword_as_one_index_does(client, tmp_path):
    rows, options = ep.Vectors(ROWS[:900], metadata={"text": prose(900)}), {"keywords": "text"}
    shards = ep.pack_shards(rows, tmp_path / "s", shards=3, exact=True, **options)
    asked = {"text": [*prose(3, 1), f'"{word(0)} {word(1)}"'], "exclude": [[1], [2], [], [3]]}
    for vectors in (None, ROWS[:4]):
        found, expected = (
            s.search(vectors, **asked) for s in (shards, ep.pack(rows, exact=True, **options))
        )
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)


def test_a_task_searches_shards_by_itself(client, tmp_path):
    shards = ep.pack_shards(ROWS[:100], tmp_path / "s", shards=2, exact=True)

    def search(row):
        distributed.get_client()
        return shards.neighbors(row).to_dict()

    answers = [future.result(30) for future in client.map(search, range(4))]
    assert answers == [shards.neighbors(row).to_dict() for row in range(4)]


def test_pca_of_a_table_survives_the_loss_of_every_worker(client, tmp_path):
    from eigenpack._cli.inputs import Reader, on_cluster

    ep.write(ROWS[:3000], path := str(tmp_path / "rows.csv"))
    with on_cluster(Reader(), path, ep.read(path), client.scheduler.address) as vectors:
        before = ep.PCA(3).fit(vectors).components_
        client.wait_for_workers(2, 40)
        for process in client.run(os.getpid).values():
            os.kill(process, 9)
        np.testing.assert_array_equal(ep.PCA(3).fit(vectors).components_, before)
