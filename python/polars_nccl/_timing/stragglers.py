"""Which rank the others wait for."""

from __future__ import annotations

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._timing import inspector
from polars_nccl._timing.calls import CALL, RANK, missing_rank, read_calls
from polars_nccl._timing.offsets import NO_CALLS, estimate

_FIGURES = ["last_share", "imposed_wait_ns"]
_RESULTS = [*_FIGURES, "calls", "reason"]


def stragglers(source: Source, **options: Unpack[ScanOptions]) -> pl.DataFrame:
    """Which rank arrives last at collective calls, worst first.

    The source holds NPKit dumps or NCCL Inspector's records.

    `last_share` is the share of the `calls` that the rank entered last. `imposed_wait_ns` is the
    total time for which all the others waited for it alone. In dumps, the ranks' clock offsets are
    taken off first. Both are null where the files cannot tell, and `reason` then says why.

    Examples
    --------
    >>> pn.stragglers("examples/late_rank")["rank"][0]
    2
    """
    dataset = Dataset.open(source, **options)
    parts = [_of_dumps(dataset)] if dataset.has_dumps else []
    parts += [timed] if (timed := inspector.waits(dataset, _RESULTS)).height else []
    if not parts:
        raise InputError(
            "the source holds no NPKit dump (files like gpu_events_rank_0_buf_0) "
            "and no records of NCCL Inspector"
        )
    return pl.concat(parts).sort(
        "imposed_wait_ns", "last_share", descending=True, nulls_last=True, maintain_order=True
    )


def _of_dumps(dataset: Dataset) -> pl.DataFrame:
    calls = read_calls(dataset, _RESULTS)
    arrivals = calls.times.join(estimate(calls), RANK).select(
        *CALL, *RANK, arrival=pl.col("entry") - pl.col("offset_ns")
    )
    found = calls.ranks.join(_waits(arrivals), RANK, "left", maintain_order="left")
    reason = (
        pl.when(pl.len().over(" job") == 1)
        .then(pl.lit("the job has only this rank"))
        # The rank that is absent may be the late one, and another would be blamed in its place.
        .when(missing_rank().is_not_null())
        .then(missing_rank())
        .when(pl.col("calls").is_null().any().over(" job"))
        .then(pl.lit(NO_CALLS))
        .when(pl.col("last_share").is_null())
        .then(pl.lit("the clocks cannot be aligned; see clock_offsets"))
    )
    return found.select(
        *("file", "file_id", *calls.labels, "rank"),
        pl.when(reason.is_null()).then(pl.col(_FIGURES)),
        pl.col("calls").fill_null(0),
        reason=reason,
    )


def _waits(arrivals: pl.DataFrame) -> pl.DataFrame:
    arrival = pl.col("arrival")
    lead = arrival - arrival.top_k(2).min().over(CALL)
    comparable = (arrival.null_count().over(CALL) == 0) & (pl.len().over(CALL) > 1)
    lead = pl.when(comparable).then(lead.clip(lower_bound=0))
    return (
        arrivals.with_columns(lead=lead)
        .group_by(RANK)
        .agg(
            last_share=(pl.col("lead") > 0).mean(),
            imposed_wait_ns=pl.when(pl.col("lead").count() > 0).then(pl.col("lead").sum()),
            calls=pl.len().cast(pl.Int64),
        )
    )
