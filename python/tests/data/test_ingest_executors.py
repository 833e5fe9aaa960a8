"""Tasks that run elsewhere, twice, or while a compaction takes their files."""

import multiprocessing
import os
import shutil
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import pytest

import polars_nccl as pn
from tests.support import assert_plain_parquet_agrees, assert_same_tables, fleet
from tests.support.dumps import call, dump


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = fleet(tmp_path_factory.mktemp("runs"), 1200)
    dump(folder / "night=1/dump", call(0, 100))
    return folder


class Inline(Executor):
    def __init__(self, around):
        self.around = around

    def submit(self, function, /, *args):
        future = Future()
        future.set_result(self.around(lambda: function(*args)))
        return future


def test_other_processes(runs, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert pn.ingest(runs, tmp_path, executor=pool, npkit_events="nccl-patch").added == 1201
    assert_same_tables(runs, tmp_path)


def test_a_task_run_twice_does_no_harm(runs, tmp_path):
    pn.ingest(runs, tmp_path, executor=Inline(lambda task: [task(), task()][0]))
    assert_same_tables(runs, tmp_path)
    assert_plain_parquet_agrees(tmp_path)


def test_work_that_a_compaction_removed_is_redone(runs, tmp_path):
    removed = []

    def meddle(task):
        result = task()
        if len(removed) < 2:
            removed.append(pn.compact(tmp_path).leftovers)
        return result

    pn.ingest(runs, tmp_path, executor=Inline(meddle))
    assert min(removed) > 0
    assert_same_tables(runs, tmp_path)
    assert_plain_parquet_agrees(tmp_path)


def test_a_worker_must_see_the_archive(runs, tmp_path):
    def elsewhere(task):
        shutil.rmtree(tmp_path / "archive")
        return task()

    with pytest.raises(pn.ArchiveError, match="must be on shared storage"):
        pn.ingest(runs, tmp_path / "archive", executor=Inline(elsewhere))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(runs, tmp_path, cli):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill_midway():
            deadline = time.monotonic() + 30
            while not list(tmp_path.glob("perf/*.parquet")) and time.monotonic() < deadline:
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_midway)
        killer.start()
        outcome = cli("ingest", runs, "--to", tmp_path, "--dask", cluster.scheduler_address)
        killer.join()
    assert outcome.status == 0, outcome.err
    assert_same_tables(runs, tmp_path)
    assert_plain_parquet_agrees(tmp_path)
