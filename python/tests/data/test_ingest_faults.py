"""Crashes, races and full disks. Each time the rows must end up exactly right."""

import json
import os
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._data.dataset import Dataset
from tests.support import ROOT, assert_plain_parquet_agrees, assert_same_tables, fleet, log, write


def counts(archive, **options):
    """For each file, 1000 a launch and 1 a row; None if the reader was told to retry."""
    try:
        frames = Dataset.open(archive, **options).collect(
            {"tests": ["file_id"], "perf": ["file_id"]}
        )
        weighted = [frames["tests"].with_columns(n=1000), frames["perf"].with_columns(n=1)]
        return pl.concat(weighted).group_by("file_id").agg(pl.sum("n")).rows()
    except (pn.ArchiveError, pl.exceptions.ComputeError) as error:
        if "retry" not in str(error):
            raise
        return None


@contextmanager
def killer(runs, storage_options):
    """Gives a function that ingests, kills the writer after some seconds, and returns the time."""
    command = [sys.executable, ROOT / "python/tests/support/killer.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, env=os.environ | {"RAYON_NUM_THREADS": "4"}) as process:

        def ingest(archive, seconds):
            order = [str(runs), str(archive), storage_options, seconds]
            print(json.dumps(order), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield ingest


@pytest.mark.slow
def test_killed_at_fifty_moments(tmp_path):
    runs = fleet(tmp_path / "runs", 900)
    # Copies far apart land in different commits, and must be kept all the same.
    write(runs / "z-copy.log", (runs / "00000.log").read_bytes())
    expected = pn.scan(runs, "perf").collect().sort("file_id", "line")
    with killer(runs, {}) as ingest:
        whole = min(ingest(tmp_path / f"timing{n}", None) for n in range(2))
        rng = random.Random(1)
        for moment in range(50):
            archive = tmp_path / str(moment)
            ingest(archive, rng.uniform(0, 1.1 * whole))
            if (archive / "_commits/000000000000.json").exists():
                assert {total for _, total in counts(archive)} <= {1002}
            pn.ingest(runs, archive)
            assert pn.scan(archive, "perf").collect().sort("file_id", "line").equals(expected)
            if moment % 10 == 0:
                pn.compact(archive)
                assert_plain_parquet_agrees(archive)
                assert list(archive.rglob("*.unfinished")) == []


@pytest.mark.slow
def test_killed_in_a_bucket(tmp_path, cloud):
    runs, how = fleet(tmp_path / "runs", 300), {"storage_options": cloud.options}
    expected = pn.scan(runs, "perf").collect().sort("file_id", "line")
    with killer(runs, cloud.options) as ingest:
        whole = min(ingest(cloud.folder(), None) for _ in range(2))
        for share in (0.2, 0.4, 0.6, 0.8):
            archive = cloud.folder()
            ingest(archive, share * whole)
            if cloud.everything(f"{archive}/_commits"):
                assert {total for _, total in counts(archive, **how)} <= {1002}
            pn.ingest(runs, archive, **how)
            pn.compact(archive, **how)
            assert (
                pn.scan(archive, "perf", **how).collect().sort("file_id", "line").equals(expected)
            )
            parts = cloud.everything(f"{archive}/perf").values()
            assert sum(pl.read_parquet(part).height for part in parts) == expected.height


def race(tmp_path, archive, **options):
    """Four writers on shared and own files, one of which grows, beside a compactor and a reader."""
    runs = tmp_path / "runs"
    pn.ingest(fleet(runs / "shared", 20), archive, **options)
    for writer in range(4):
        fleet(runs / f"own{writer}", 5, 100 * (writer + 1))

    def writer(number):
        for step in range(4):
            grown = log([(1024, number + 0.5)], pid=9) * (step + 1)
            write(runs / f"own{number}/growing.log", grown)
            pn.ingest([runs / f"own{number}", runs / "more"], archive, **options)

    fleet(runs / "more", 30, 1000)
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(writer, number) for number in range(4)]

        def meanwhile(step):
            while not all(future.done() for future in writers):
                step()
                time.sleep(0.02)

        def read():
            assert {total for _, total in counts(archive, **options) or []} <= {
                1002,
                1001,
                2002,
                3003,
                4004,
            }

        others = [
            pool.submit(meanwhile, step) for step in (read, lambda: pn.compact(archive, **options))
        ]
        for future in [*writers, *others]:
            future.result()
    ours, theirs = pn.scan(archive, "perf", **options), pn.scan(runs, "perf")
    assert sorted(ours.drop("file").collect().rows()) == sorted(
        theirs.drop("file").collect().rows()
    )


@pytest.mark.parametrize("attempt", range(3))
def test_racing_writers_and_compaction(tmp_path, attempt):
    race(tmp_path, tmp_path / "archive")
    assert_plain_parquet_agrees(tmp_path / "archive")


@pytest.mark.slow
def test_racing_in_a_bucket(tmp_path, cloud):
    race(tmp_path, cloud.folder(), storage_options=cloud.options)


def test_writers_race_to_create_the_archive(tmp_path):
    runs = fleet(tmp_path / "runs", 50)
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: pn.ingest(runs, tmp_path / "archive"), range(4)))
    assert sorted(report.added for report in reports) == [0, 0, 0, 50]
    assert_same_tables(runs, tmp_path / "archive")
    assert_plain_parquet_agrees(tmp_path / "archive")


def test_a_full_disk(tmp_path):
    """A limit on a file's size stands in for it: a write fails in the middle of a file."""
    archive, runs = tmp_path / "archive", fleet(tmp_path / "runs", 3)
    pn.ingest(runs, archive)
    before = sorted(archive.rglob("*"))
    fleet(runs, 300, 3, sizes=20)
    done = subprocess.run(
        [sys.executable, "-m", "polars_nccl", "ingest", runs, "--to", archive],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "could not write" in done.stderr
    assert sorted(archive.rglob("*")) == before
    pn.ingest(runs, archive)
    assert_same_tables(runs, archive)


def test_a_target_that_cannot_be_written(tmp_path):
    runs = fleet(tmp_path / "runs", 1)
    with pytest.raises(OSError, match=r"could not list .*00000\.log"):
        pn.ingest(runs, runs / "00000.log")
    (tmp_path / "locked").mkdir(0o555)
    with suppress(PermissionError):
        (tmp_path / "locked/probe").mkdir()
        pytest.skip("this user may write to a read-only folder")
    with pytest.raises(PermissionError, match=r"could not write .*locked"):
        pn.ingest(runs, tmp_path / "locked")
