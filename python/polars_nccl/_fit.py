"""The three numbers that describe a sweep of sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._expressions import busbw
from polars_nccl._labels import as_list, resolve_all, result_names
from polars_nccl._perf import KEYS, Perf, load
from polars_nccl._summary import summary_of
from polars_nccl._tables import ScanOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_RESULTS = ["sizes", "latency_us", "plateau_busbw_gbs", "plateau_algbw_gbs", "half_bandwidth_bytes"]
# Each end of a sweep is judged by the sizes within this factor of it.
_END = 4
_SIZE, _TIME = pl.col("size_bytes"), pl.col("median_time_us")
_GBS = _SIZE / _TIME / 1e3


def fit(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.LazyFrame:
    """Each sweep's latency floor, bandwidth plateau, and the size that reaches half of that.

    The figures are read off the median times, not extrapolated, so each is null if the sweep stops
    short of it. The arguments are those of `summarize`, but for `baseline`. With
    `by=["file", "test"]` each launch is fitted apart.

    Examples
    --------
    >>> sweep = pn.fit("examples/runs/all_reduce_4r.txt").collect().row(0, named=True)
    >>> sweep["collective"], round(sweep["latency_us"], -3)  # These ranks shared one GPU.
    ('all_reduce', 16000.0)
    """
    named = as_list(by)
    summary = summary_of(load(perf, named, **options), named, {}, in_place)
    renamed = result_names(summary.collect_schema().names(), _RESULTS)
    keys = dict.fromkeys([*resolve_all(named, list(renamed.values())), *KEYS])
    sweep = [key for key in keys if key != "size_bytes"]
    bus = pl.coalesce(busbw(time_us=_TIME), "median_busbw_gbs")
    large = _SIZE.max() <= _SIZE * _END
    return (
        summary.rename(renamed)
        .filter(_SIZE > 0, _TIME > 0, _TIME.is_finite())
        .with_columns(bus.alias(" bus"))
        .group_by(sweep, maintain_order=True)
        .agg(
            sizes=pl.len().cast(pl.Int64),
            latency_us=_floor(),
            plateau_busbw_gbs=pl.when(_levels_off()).then(pl.col(" bus").filter(large).max()),
            plateau_algbw_gbs=pl.when(_levels_off()).then(_GBS.filter(large).max()),
            half_bandwidth_bytes=pl.when(_levels_off()).then(
                _reaches(_GBS.filter(large).max() / 2)
            ),
        )
    )


def _floor() -> pl.Expr:
    """Where a size reaches under a tenth of the best bandwidth, its time is nearly all latency."""
    return _TIME.filter(_SIZE.min() * _END >= _SIZE, _GBS.max() / 10 > _GBS).median()


def _levels_off() -> pl.Expr:
    """Whether latency is under 5% of the last size's time, to judge by the growth before it."""
    earlier = pl.max_horizontal(_SIZE.max() // _END, _SIZE.min()) >= _SIZE
    span = _SIZE.last() / _SIZE.filter(earlier).last()
    growth = _GBS.last() / _GBS.filter(earlier).last() - 1
    # Over a wide gap, protocols change and the straight line behind this rule fails.
    return (span >= 2) & (growth < (0.05 * (span - 1)).clip(upper_bound=0.25))


def _reaches(gbs: pl.Expr) -> pl.Expr:
    """The size at which the bandwidth first reaches `gbs`, with time linear between two sizes."""
    # This is positive while the time is too long, and linear in the size wherever the time is.
    excess = _TIME - _SIZE / gbs / 1e3
    crossing = _SIZE - excess * _SIZE.diff() / excess.diff()
    return crossing.filter(excess <= 0).first().round().cast(pl.Int64)
