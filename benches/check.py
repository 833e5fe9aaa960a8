"""`check` of one hung job of 16,384 ranks with 2,000 calls each, as logs and as dumps."""

import gzip
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars_nccl as pn
from benches.flight_recorder import dump_bytes, synthetic_dump
from benches.measure import megabytes, seconds
from benches.synthetic import hung_job_logs

_CALLS = 2000
_STUCK_RANK = 77


def hung_job_dumps(folder: Path, *, ranks: int, calls: int, stuck_rank: int) -> Path:
    """A compressed dump for each rank. The stuck one never makes the last call."""
    folder.mkdir(parents=True)
    waiting, stuck = (
        gzip.compress(dump_bytes(synthetic_dump(ranks, enqueued=enqueued, completed=calls - 1)))
        for enqueued in (calls, calls - 1)
    )
    for rank in range(ranks):
        path = folder / f"nccl_trace_rank_{rank}.gz"
        path.write_bytes(stuck if rank == stuck_rank else waiting)
    return folder


def check(folder: Path) -> None:
    first = pn.check(folder, strict=True).row(0, named=True)
    assert (first["code"], first["rank"]) == ("rank_behind", _STUCK_RANK), first
    assert "No dump" not in first["message"], first


def _measure(form: str, write: Callable[..., Path], folder: Path, ranks: int) -> None:
    full = write(folder / "full", ranks=ranks, calls=_CALLS, stuck_rank=_STUCK_RANK)
    duration = seconds(partial(check, full), 2)
    peak = megabytes(partial(check, full))
    print(f"check of {ranks:,} ranks as {form}: {duration:.1f} s, peak memory {peak:,.0f} MB")
    shutil.rmtree(full)


def run(folder: Path, ranks: int = 16_384) -> None:
    _measure("compressed logs", hung_job_logs, folder, ranks)
    _measure("compressed dumps", hung_job_dumps, folder, ranks)
