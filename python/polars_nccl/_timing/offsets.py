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

    No rank leaves an all-reduce before the last has entered it, which bounds the offset. Within
    those bounds, the estimate is the value at which the ranks leave together.

    Parameters
    ----------
    source
        NPKit dumps, raw or archived.
    **options
        As for `scan`.

    Returns
    -------
    polars.DataFrame
        A row for each rank: `file`, `file_id`, the labels, `rank`, the estimate `offset_ns`, its
        bounds `low_ns` and `high_ns`, and the number of `calls` that they rest on. The three
        figures are null where the dumps give no bound, and `reason` then says why.

    Raises
    ------
    InputError
        If the source holds no NPKit dump.

    Examples
    --------
    >>> offsets = pn.clock_offsets("examples/late_rank")
    >>> offsets.select((pl.col("low_ns") <= 0) & (pl.col("high_ns") >= 0)).to_series().all()
    True
    """
    dataset = Dataset.open(source, **options)
    dataset.require_dumps()
    calls = read_calls(dataset)
    offsets = calls.ranks.join(estimate(calls), RANK, "left", maintain_order="left")
    ranks_with_calls = pl.col("rank").filter(pl.col("calls").is_not_null())
    reason = (
        pl.when(missing_rank().is_not_null())
        .then(missing_rank())
        .when(pl.col("calls").is_null())
        .then(pl.lit(NO_CALLS))
        .when(ranks_with_calls.min().over("job") != 0)
        .then(pl.lit(_NO_RANK_0))
        .when(pl.col("offset_ns").is_null())
        .then(pl.lit(_CONTRADICTION))
    )
    figures = pl.when(reason.is_null()).then(pl.col("offset_ns", "low_ns", "high_ns"))
    result = offsets.select(*RANK, figures, pl.col("calls").fill_null(0), reason=reason)
    return calls.with_origin(result)


def estimate(calls: Calls) -> pl.DataFrame:
    """Each rank's offset from its job's lowest rank, with its bounds and the calls they rest on."""
    reference = calls.times.filter(pl.col("rank") == pl.col("rank").min().over("job"))
    is_reference = pl.col("rank") == pl.col("rank_reference")
    exit_gap = pl.col("exit") - pl.col("exit_reference")
    least = pl.when(is_reference).then(0).otherwise(pl.col("entry") - pl.col("exit_reference"))
    most = pl.when(is_reference).then(0).otherwise(pl.col("exit") - pl.col("entry_reference"))
    within_bounds = pl.min_horizontal(pl.max_horizontal("offset_ns", "low_ns"), "high_ns")
    return (
        calls.times.join(reference, CALL, suffix="_reference")
        .group_by(RANK)
        .agg(
            # Making the entries equal instead would hide a rank that comes late.
            offset_ns=exit_gap.sort().get(pl.len() // 2),
            low_ns=least.max(),
            high_ns=most.min(),
            calls=pl.len().cast(pl.Int64),
        )
        .with_columns(offset_ns=pl.when(pl.col("low_ns") <= pl.col("high_ns")).then(within_bounds))
    )
