"""Sorts timed calls, such as NCCL Inspector's, into communicators as `check` sorts logged ones."""

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.communicators import group_ranks
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.names import labels_in
from polars_nccl._jobs.records import Rank, records_of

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
