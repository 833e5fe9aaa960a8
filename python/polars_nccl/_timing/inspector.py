"""Who arrived last at the calls that NCCL Inspector timed."""

from collections.abc import Collection

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import result_names

TIMED = pl.col("time_us").is_not_null()
# No rank can leave one of these before the last has entered it.
_BARRIERS = ["all_reduce", "all_gather", "reduce_scatter", "alltoall"]
_PROCESS = ["file_id", "host", "pid"]
_COLUMNS = ["host", "pid", "comm_id", "rank", "nranks", "collective", "seq", "time_us"]
_CALL = ["comm_id", "scope", "collective", "seq"]


def waits(dataset: Dataset, results: Collection[str]) -> pl.DataFrame:
    """A row for each rank, as `stragglers` gives them.

    All ranks leave a call together, so the one that spent the least time in it came last. That
    needs no common clock.
    """
    labels = result_names(dataset.labels, results)
    calls = dataset.collect({"calls": [*dataset.origin, *_COLUMNS]}, {"calls": TIMED})[
        "calls"
    ].rename(labels)
    ranks = calls.with_columns(_job_rank().cast(pl.Int32, strict=False).alias(" rank"))
    lead = pl.col("time_us").bottom_k(2).max().over(_CALL) - pl.col("time_us")
    everyone = pl.col("rank").n_unique().over(_CALL) == pl.col("nranks")
    found = (
        ranks.filter(pl.col("collective").is_in(_BARRIERS), pl.col("nranks") > 1)
        .select("file", "file_id", " rank", *_COLUMNS)
        .pipe(_with_scope)
        .filter(everyone)
        .with_columns(lead=lead.clip(lower_bound=0))
        .group_by("file_id", " rank")
        .agg(
            last_share=(pl.col("lead") > 0).mean(),
            imposed_wait_ns=(pl.col("lead").sum() * 1e3).round().cast(pl.Int64),
            calls=pl.len().cast(pl.Int64),
        )
    )
    reason = "no all-reduce, all-gather or reduce-scatter has a record from each of its ranks"
    return (
        ranks.select("file", "file_id", *labels.values(), " rank")
        .unique(maintain_order=True)
        .join(found, ["file_id", " rank"], "left", maintain_order="left")
        .rename({" rank": "rank"})
        .with_columns(
            pl.col("calls").fill_null(0),
            reason=pl.when(pl.col("calls").is_null()).then(pl.lit(reason)),
        )
    )


def _job_rank() -> pl.Expr:
    """A process with one GPU has a rank in each communicator, and goes by that in its largest."""
    one_gpu = (pl.col("rank").n_unique().over(*_PROCESS, "comm_id") == 1).all().over(_PROCESS)
    largest = pl.col("rank").get(pl.col("nranks").arg_max()).over(_PROCESS)
    return pl.when(one_gpu).then(largest).otherwise("rank")


def _with_scope(calls: pl.DataFrame) -> pl.DataFrame:
    """Jobs that set NCCL_COMM_ID share an id, and then only their folders tell them apart."""
    clash = (pl.col("file_id").n_unique().over("comm_id", "rank") > 1).any().over("comm_id")
    folder = pl.col("file").str.replace("[^/]*$", "")
    return calls.with_columns(scope=pl.when(clash).then(folder))
