"""Synthetic result files, and what all tests share."""

import os
import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from polars_nccl import _native

ROOT = Path(__file__).parents[3]
RUNS = ROOT / "examples" / "runs"
TABLES = _native.table_names()


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def log(rows=((1024, 10.0), (1048576, 50.0)), hosts=("n1", "n2"), footer=True, pid=100):
    """A synthetic all-reduce log with one rank a host. In-place times are twice the given ones."""
    lines = [
        "# Collective test starting: all_reduce_perf",
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5"
        " iters: 20 agg iters: 1 validation: 1 graph: 0",
        "# Using devices",
        *(
            f"#  Rank {rank} Group 0 Pid {pid + rank} on {host} device 0 [0000:07:00] Test GPU"
            for rank, host in enumerate(hosts)
        ),
        "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
    ]
    factor = 2 * (len(hosts) - 1) / len(hosts)
    bandwidths = []
    for size, time in rows:
        line = f"{size:12} {size // 4:12} float sum -1"
        for us in (time, 2 * time):
            algbw = size / us / 1e3
            bandwidths.append(algbw * factor)
            line += f" {us:8.2f} {algbw:7.2f} {algbw * factor:7.2f} 0"
        lines.append(line)
    if footer:
        lines.append("# Out of bounds values : 0 OK")
        lines.append(f"# Avg bus bandwidth    : {sum(bandwidths) / len(bandwidths):g}")
    return "\n".join(lines) + "\n"


def with_wrong_results(text):
    """A log from `log`, with 7 wrong elements in each in-place measurement."""
    rows = re.sub(r"(?m)^( .*) 0$", r"\1 7", text)
    return rows.replace("values : 0 OK", "values : 1 FAILED")


def damaged_log():
    return log().replace("# Out of", "  4096 1024 float sum -1 1.00 garbage\n# Out of")


def assert_same_tables(raw, archive, archive_options=None, **options):
    for table in TABLES:
        frames = pn.scan(raw, table, **options), pn.scan(archive, table, **(archive_options or {}))
        assert_frame_equal(*(f.collect().sort("file_id", maintain_order=True) for f in frames))


def fleet(folder, count, start=0, sizes=2):
    """Synthetic logs that all differ. The first time in each is its number plus one."""
    for number in range(start, start + count):
        rows = [(1024 * (n + 1), number + 1.0 + n) for n in range(sizes)]
        write(folder / f"{number:05}.log", log(rows, pid=number))
    return folder


def two_nights(runs, archive, **how):
    for night in range(2):
        pn.ingest(fleet(runs, 1, night), archive, **how)
    return archive


def assert_plain_parquet_agrees(archive):
    for table in TABLES:
        paths = sorted((archive / table).glob("**/*.parquet"))
        theirs = [id_ for path in paths for id_ in pl.read_parquet(path)["file_id"]]
        assert sorted(theirs) == sorted(pn.scan(archive, table).collect()["file_id"]), table
