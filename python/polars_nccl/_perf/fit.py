"""The three numbers that describe a curve of time against size."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from typing_extensions import Unpack

from polars_nccl._data.dataset import ScanOptions
from polars_nccl._data.expressions import busbw
from polars_nccl._data.labels import as_list, result_names
from polars_nccl._data.tools import with_implied_times
from polars_nccl._perf.results import Perf, load
from polars_nccl._perf.summary import Grouping, of_results

_RESULTS = ["sizes", "latency_us", "plateau_busbw_gbs", "plateau_algbw_gbs", "half_bandwidth_bytes"]
# Each end of a curve is judged by the sizes within this factor of it.
_END = 4
_SIZE, _TIME = pl.col("size_bytes"), pl.col("median_time_us")
_GBS = _SIZE / _TIME / 1e3


def fit(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    in_place: bool = False,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.LazyFrame:
    """Each curve's latency floor, bandwidth plateau, and the size that reaches half of that.

    The figures are read off the median times, not extrapolated, so each is null if the sizes stop
    short of it. The arguments are those of `summarize`, but for `baseline`. With
    `by=["file", "test"]` each launch is fitted apart.

    Examples
    --------
    >>> curve = pn.fit("examples/runs/all_reduce_4r.txt").collect().row(0, named=True)
    >>> curve["collective"], round(curve["latency_us"], -3)  # These ranks shared one GPU.
    ('all_reduce', 16000.0)
    """
    grouping = Grouping(by=as_list(by), in_place=in_place, keep_wrong=keep_wrong)
    results = load(perf, grouping.named, **options)
    summary = of_results(replace(results, rows=with_implied_times(results.rows)), grouping)
    summary = summary.rename(result_names(summary.collect_schema().names(), _RESULTS))
    columns = summary.collect_schema().names()
    keys = [key for key in columns[: columns.index("launches")] if key != "size_bytes"]
    is_large = _SIZE.max() <= _SIZE * _END
    plateau = _GBS.filter(is_large).max()
    fitted = (
        summary.filter(_SIZE > 0, _TIME > 0, _TIME.is_finite())
        .with_columns(median_busbw_gbs=pl.coalesce(busbw(time_us=_TIME), "median_busbw_gbs"))
        .group_by(keys)
        .agg(
            sizes=pl.len().cast(pl.Int64),
            latency_us=_floor(),
            plateau_busbw_gbs=pl.when(_levels_off()).then(
                pl.col("median_busbw_gbs").filter(is_large).max()
            ),
            plateau_algbw_gbs=pl.when(_levels_off()).then(plateau),
            half_bandwidth_bytes=pl.when(_levels_off()).then(_reaches(plateau / 2)),
        )
    )
    return (
        summary.group_by(keys, maintain_order=True)
        .agg(pl.max("left_out"))
        .join(fitted, keys, "left", nulls_equal=True, maintain_order="left")
        .with_columns(pl.col("sizes").fill_null(0))
        .filter((pl.col("sizes") > 0) | (pl.col("left_out") > 0))
        .select(*keys, "sizes", "left_out", *_RESULTS[1:])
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
