"""Sorts timed calls: NCCL Inspector's into communicators, and the profiler's traces into jobs."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.communicators import group_ranks
from polars_nccl._jobs.dumps import DumpRank, dump_jobs
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.names import labels_in
from polars_nccl._jobs.records import Rank, records_of

GLOBAL_RANK = "global_rank$"
_RANK = ["file_id", "host", "pid", "comm_id", "rank"]


def communicator_numbers(calls: pl.DataFrame) -> pl.Series:
    """For each row of `calls`, a number that only the ranks of its communicator share.

    The id is not enough, since jobs that set NCCL_COMM_ID have equal ones.
    """
    firsts = calls.unique(_RANK, keep="first", maintain_order=True)
    # These records name no GPU, but a process has one for each of its ranks in a communicator.
    rows = firsts.select(*_RANK, "file", "nranks", device="rank").with_row_index("comm")
    ranks = records_of(Rank, rows)
    labels = labels_in(firsts)
    groups: list[list[Rank]] = []
    for label, own in grouped(ranks, lambda rank: labels.get(rank.file_id)).items():
        paths = {rank.file_id: f"/{rank.file}" for rank in own}
        files = Files(paths, (rank.writer for rank in own))
        groups += group_ranks(own, files, is_one_job=label is not None)
    number_of = {rank: number for number, group in enumerate(groups) for rank in group}
    numbers = pl.Series("number", [number_of[rank] for rank in ranks], pl.Int64)
    numbered = firsts.select(*_RANK, numbers)
    joined = calls.select(_RANK).join(
        numbered, _RANK, "left", nulls_equal=True, maintain_order="left"
    )
    return joined["number"]


class _Trace(NamedTuple):
    file_id: int
    file: str
    rank: int | None
    world_size: int | None
    start_ns: int | None
    end_ns: int | None


def profiled_jobs(calls: pl.DataFrame) -> pl.DataFrame:
    """The `file_id` and `job_number` of each trace, but for copies of another.

    A job that is traced several times counts as several. Within a folder, the traces' times tell
    those apart. Across folders, traces are one job where NPKit dumps would be.
    """
    start = pl.col("start_ns")
    files = calls.group_by("file_id").agg(
        pl.col("file", GLOBAL_RANK, "world_size").first(),
        start.min(),
        end_ns=(start + (pl.col("time_us") * 1e3).cast(pl.Int64, strict=False)).max(),
    )
    traces = map(_Trace._make, files.sort("start_ns", "file").iter_rows())
    labels = labels_in(calls)
    neighbours = grouped(
        traces, lambda own: (labels.get(own.file_id), posixpath.dirname(own.file), own.world_size)
    )
    ranks = []
    kinds = {}
    for own in neighbours.values():
        for turn, trace in _turns(_without_copies(own)):
            # No job reaches across turns or sizes, since each gets a label of its own.
            kinds[trace.file_id] = f"{turn}/{trace.world_size}/{labels.get(trace.file_id)}"
            ranks.append(DumpRank(trace.file, trace.file_id, trace.rank or 0))
    jobs = dump_jobs(ranks, kinds)
    rows = [(file_id, job.number) for file_id, job in jobs.items()]
    return pl.DataFrame(rows, {"file_id": pl.Int64, "job_number": pl.Int64}, orient="row")


def _without_copies(traces: Sequence[_Trace]) -> list[_Trace]:
    """A trace often lies beside its compressed self."""
    copies = grouped(traces, lambda trace: (trace.rank, trace.start_ns or trace.file))
    return [own[0] for own in copies.values()]


def _turns(traces: Sequence[_Trace]) -> Iterator[tuple[int, _Trace]]:
    """Numbers the times that the profiler ran, for traces in the order of their starts."""
    # The hosts' clocks may differ, so they are asked only where the ranks leave a doubt.
    has_repeats = len({trace.rank for trace in traces}) < len(traces)
    turn = 0
    ranks: set[int | None] = set()
    end_ns = 0
    for trace in traces:
        is_later = has_repeats and (trace.start_ns or 0) > end_ns
        if ranks and (is_later or trace.rank in ranks):
            turn += 1
            ranks.clear()
        ranks.add(trace.rank)
        end_ns = max(end_ns, trace.end_ns or 0)
        yield turn, trace
