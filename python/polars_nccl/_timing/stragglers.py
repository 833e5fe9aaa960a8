"""Which rank the others wait for."""

from __future__ import annotations

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._timing import durations
from polars_nccl._timing.calls import CALL, RANK, missing_rank, read_calls
from polars_nccl._timing.offsets import NO_CALLS, estimate

_FIGURES = ["last_share", "imposed_wait_ns"]
_RESULTS = [*_FIGURES, "calls", "reason"]


def stragglers(source: Source, **options: Unpack[ScanOptions]) -> pl.DataFrame:
    """Which rank arrives last at collective calls, worst first.

    In NPKit dumps, the ranks' clock offsets are taken off first.

    Parameters
    ----------
    source
        Traces of PyTorch's profiler, NPKit dumps or NCCL Inspector's records, raw or archived.
    **options
        As for `scan`.

    Returns
    -------
    polars.DataFrame
        A row for each rank: `file`, `file_id`, the labels, the `rank` in the job, and its `host` if
        that is known. `last_share` is the share of the `calls` that the rank entered last.
        `imposed_wait_ns` is the total time for which all the others waited for it alone. Both are
        null where the files cannot tell, and `reason` then says why.

    Raises
    ------
    InputError
        If the source holds none of these.

    Examples
    --------
    >>> pn.stragglers("examples/late_rank")["rank"][0]
    2
    """
    dataset = Dataset.open(source, **options)
    parts = []
    if dataset.has_dumps:
        parts.append(_waits_in_dumps(dataset))
    timed_waits = durations.waits(dataset, _RESULTS)
    if timed_waits.height:
        parts.append(timed_waits)
    if not parts:
        raise InputError(
            "the source holds no NPKit dump (files like gpu_events_rank_0_buf_0), "
            "no records of NCCL Inspector, and no trace of PyTorch's profiler with NCCL kernels"
        )
    return pl.concat(parts).sort(
        "imposed_wait_ns", "last_share", descending=True, nulls_last=True, maintain_order=True
    )


def _waits_in_dumps(dataset: Dataset) -> pl.DataFrame:
    calls = read_calls(dataset)
    arrivals = calls.times.join(estimate(calls), RANK).select(
        *CALL, *RANK, arrival=pl.col("entry") - pl.col("offset_ns")
    )
    waits = calls.ranks.join(_imposed_waits(arrivals), RANK, "left", maintain_order="left")
    reason = (
        pl.when(pl.len().over("job") == 1)
        .then(pl.lit("the job has only this rank"))
        # The rank that is absent may be the late one, and another would be blamed in its place.
        .when(missing_rank().is_not_null())
        .then(missing_rank())
        .when(pl.col("calls").is_null().any().over("job"))
        .then(pl.lit(NO_CALLS))
        .when(pl.col("last_share").is_null())
        .then(pl.lit("the clocks cannot be aligned; see clock_offsets"))
    )
    figures = pl.when(reason.is_null()).then(pl.col(_FIGURES))
    host = pl.lit(None, pl.String).alias("host")
    result = waits.select(*RANK, host, figures, pl.col("calls").fill_null(0), reason=reason)
    return calls.with_origin(result)


def _imposed_waits(arrivals: pl.DataFrame) -> pl.DataFrame:
    """A rank's delay in a call is the time by which it came after all the others."""
    arrival = pl.col("arrival")
    second_last = arrival.top_k(2).min().over(CALL)
    is_comparable = (arrival.null_count().over(CALL) == 0) & (pl.len().over(CALL) > 1)
    delay = pl.when(is_comparable).then((arrival - second_last).clip(lower_bound=0))
    return (
        arrivals.with_columns(delay=delay)
        .group_by(RANK)
        .agg(
            last_share=(pl.col("delay") > 0).mean(),
            imposed_wait_ns=pl.when(pl.col("delay").count() > 0).then(pl.col("delay").sum()),
            calls=pl.len().cast(pl.Int64),
        )
    )
