"""Who arrived last at the calls that NCCL Inspector timed.

All ranks leave a call together, so the one that spent the least time in it came last. That needs
no common clock. Its *lead* is how much less it spent than the next rank.
"""

from collections.abc import Collection

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import result_names
from polars_nccl._jobs.timed import communicator_numbers

TIMED = pl.col("time_us").is_not_null()
# No rank can leave one of these before the last has entered it.
_BARRIERS = ["all_reduce", "all_gather", "reduce_scatter", "alltoall"]
_PROCESS = ["file_id", "host", "pid"]
_COLUMNS = ["host", "pid", "comm_id", "rank", "nranks", "collective", "seq", "time_us"]
_CALL = ["communicator", "collective", "seq"]
_NO_CALLS = "no all-reduce, all-gather or reduce-scatter has a record from each of its ranks"


def waits(dataset: Dataset, results: Collection[str]) -> pl.DataFrame:
    """A row for each rank, as `stragglers` gives them. Labels give way to the `results` columns."""
    calls = dataset.collect({"calls": [*dataset.origin, *_COLUMNS]}, {"calls": TIMED})["calls"]
    job_ranks = calls.select(_job_rank().cast(pl.Int32, strict=False)).to_series()
    unlabelled = calls.select("file_id", *_COLUMNS).with_columns(
        job_rank=job_ranks, communicator=communicator_numbers(calls)
    )
    labels = result_names(dataset.labels, results)
    ranks = calls.select(dataset.origin).rename(labels).with_columns(rank=job_ranks)
    return (
        ranks.unique(maintain_order=True)
        .join(_leads(unlabelled), ["file_id", "rank"], "left", maintain_order="left")
        .with_columns(
            pl.col("calls").fill_null(0),
            reason=pl.when(pl.col("calls").is_null()).then(pl.lit(_NO_CALLS)),
        )
    )


def _leads(calls: pl.DataFrame) -> pl.DataFrame:
    lead_us = pl.col("time_us").bottom_k(2).max().over(_CALL) - pl.col("time_us")
    has_every_rank = pl.col("rank").n_unique().over(_CALL) == pl.col("nranks")
    return (
        calls.filter(pl.col("collective").is_in(_BARRIERS), pl.col("nranks") > 1)
        .filter(has_every_rank)
        .with_columns(lead_us=lead_us.clip(lower_bound=0))
        .group_by("file_id", "job_rank")
        .agg(
            last_share=(pl.col("lead_us") > 0).mean(),
            imposed_wait_ns=(pl.col("lead_us").sum() * 1e3).round().cast(pl.Int64),
            calls=pl.len().cast(pl.Int64),
        )
        .rename({"job_rank": "rank"})
    )


def _job_rank() -> pl.Expr:
    """A process with one GPU has a rank in each communicator, and goes by that in its largest."""
    has_one_gpu = (pl.col("rank").n_unique().over(*_PROCESS, "comm_id") == 1).all().over(_PROCESS)
    in_largest = pl.col("rank").get(pl.col("nranks").arg_max()).over(_PROCESS)
    return pl.when(has_one_gpu).then(in_largest).otherwise("rank")
