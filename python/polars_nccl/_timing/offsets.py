"""How far the ranks' clocks differ."""

from __future__ import annotations

import polars as pl
from typing_extensions import Unpack

from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._timing.calls import CALL, RANK, Calls, missing_rank, read_calls

NO_CALLS = (
    "no clock-synced span of a whole all-reduce is common to the ranks, or only after damage; "
    "record one with ENABLE_NPKIT_EVENT_ALL_REDUCE_RING_ENTRY and _EXIT"
)
_CONTRADICTION = (
    "the calls contradict each other: the clocks drift, a stamp is stale, "
    "or these ranks are not of one communicator"
)
_NO_RANK_0 = "rank 0 has no clock-synced span of a whole all-reduce to compare with"


def clock_offsets(source: Source, **options: Unpack[ScanOptions]) -> pl.DataFrame:
    """How far each rank's clock is ahead of rank 0's, from NPKit dumps.

    No rank leaves an all-reduce before the last has entered it, which bounds the offset by `low_ns`
    and `high_ns`. Within them, `offset_ns` is the value at which the ranks leave together. All
    three are null where the dumps give no bound, and `reason` then says why.

    Examples
    --------
    >>> offsets = pn.clock_offsets("examples/late_rank")
    >>> offsets.select((pl.col("low_ns") <= 0) & (pl.col("high_ns") >= 0)).to_series().all()
    True
    """
    dataset = Dataset.open(source, **options)
    dataset.require_dumps()
    calls = read_calls(dataset, ["offset_ns", "low_ns", "high_ns", "calls", "reason"])
    found = calls.ranks.join(estimate(calls), RANK, "left", maintain_order="left")
    bounded = pl.col("rank").filter(pl.col("calls").is_not_null())
    reason = (
        pl.when(missing_rank().is_not_null())
        .then(missing_rank())
        .when(pl.col("calls").is_null())
        .then(pl.lit(NO_CALLS))
        .when(bounded.min().over(" job") != 0)
        .then(pl.lit(_NO_RANK_0))
        .when(pl.col("offset_ns").is_null())
        .then(pl.lit(_CONTRADICTION))
    )
    known = pl.when(reason.is_null()).then(pl.col("offset_ns", "low_ns", "high_ns"))
    return found.select(
        "file",
        "file_id",
        *calls.labels,
        "rank",
        known,
        pl.col("calls").fill_null(0),
        reason=reason,
    )


def estimate(calls: Calls) -> pl.DataFrame:
    """Each rank's offset from its job's lowest rank, with its bounds and the calls they rest on."""
    reference = calls.times.filter(pl.col("rank") == pl.col("rank").min().over("job"))
    entry, exit_ = pl.col("entry"), pl.col("exit")
    other = pl.col("rank") != pl.col("rank_0")
    low, high = pl.col("low_ns"), pl.col("high_ns")
    return (
        calls.times.join(reference, CALL, suffix="_0")
        .group_by(RANK)
        .agg(
            # Making the entries equal instead would hide a rank that comes late.
            offset_ns=(exit_ - pl.col("exit_0")).sort().get(pl.len() // 2),
            low_ns=((entry - pl.col("exit_0")) * other).max(),
            high_ns=((exit_ - pl.col("entry_0")) * other).min(),
            calls=pl.len().cast(pl.Int64),
        )
        .with_columns(
            offset_ns=pl.when(low <= high).then(
                pl.min_horizontal(pl.max_horizontal("offset_ns", low), high)
            )
        )
    )
