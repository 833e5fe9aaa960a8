"""Whether one set of launches is slower than another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._labels import as_list, resolve_all, result_names
from polars_nccl._perf import KEYS, SAME_SPELLING, Perf, load
from polars_nccl._tables import LAUNCH, ScanOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ALPHA = 0.05
_RESULTS = [
    *("launches_before", "launches_after", "before_us", "after_us"),
    *("ratio", "low", "high", "verdict"),
]
# No label's name holds a blank, so the working columns cannot collide with one.
_N1, _N2 = pl.col("launches_before"), pl.col("launches_after")
_CHANGE, _ERROR, _DF = pl.col(" change"), pl.col(" error"), pl.col(" df")


def compare(
    before: Perf,
    after: Perf,
    *,
    by: str | Sequence[str] | None = None,
    margin: float = 0.05,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """For each size, the `ratio` of the time after to the time before, and a `verdict`.

    The launch is the unit, because the cycles of one launch share its luck. `low` and `high` bound
    the ratio with 95% confidence. With fewer than four launches in all they are null, and the
    margin alone decides. A size that one side lacks has a null ratio, and is `inconclusive`.

    Parameters
    ----------
    before, after
        Each a source or a `perf` frame, as for `summarize`.
    by
        Labels or columns whose values are compared apart.
    margin
        The change that matters, as a fraction. `slower` and `faster` need a ratio beyond it that
        is significant across all sizes of the sweep; `equivalent` needs the interval within it.
    in_place
        Use the in-place measurements.
    **options
        As for `scan`.

    Examples
    --------
    >>> perf = pn.scan("examples/runs/all_reduce_4r.txt")
    >>> slowed = perf.with_columns(pl.col("time_us") * 1.25)
    >>> pn.compare(perf, slowed).select(pl.col("ratio").round(2), "verdict").row(0)
    (1.25, 'slower')
    """
    if not 0 <= margin < 1:
        raise ValueError(f"the margin is a fraction, such as 0.05 for 5%; found {margin}")
    named = as_list(by)
    any_source = not all(isinstance(side, pl.DataFrame | pl.LazyFrame) for side in (before, after))
    sides = []
    for side in (before, after):
        is_frame = isinstance(side, pl.DataFrame | pl.LazyFrame)
        perf = load(side, named) if is_frame and any_source else load(side, named, **options)
        renamed = result_names(perf.collect_schema().names(), _RESULTS)
        keys = list(dict.fromkeys([*resolve_all(named, list(renamed.values())), *KEYS]))
        sides.append(_levels(perf.rename(renamed), keys, in_place))
    old = _launches(sides[0], sides[1], keys, "before")
    new = _launches(sides[1], sides[0], keys, "after")
    both = old.join(new, keys, "full", nulls_equal=True, coalesce=True).with_columns(
        pl.coalesce(f" {key} after", f" {key} before").alias(key) for key in SAME_SPELLING
    )
    tested = _tested(both.with_columns(_N1.fill_null(0), _N2.fill_null(0)))
    return _judged(tested, keys, math.log1p(margin)).sort(keys, nulls_last=True)


def _levels(perf: pl.LazyFrame, keys: Sequence[str], in_place: bool) -> pl.DataFrame:
    """Each launch's median log-time."""
    time = pl.col("in_place_time_us" if in_place else "time_us").cast(pl.Float64)
    return (
        perf.filter(time > 0, time.is_finite())
        .group_by(dict.fromkeys([*keys, *LAUNCH]).keys())
        .agg(time.log().median().alias(" level"))
        .cast({"collective": pl.String, "nranks": pl.Int64, "nnodes": pl.Int64})
        # Sums in a fixed order give the same last digit each time.
        .sort(" level")
        .collect()
    )


def _launches(
    own: pl.DataFrame, other: pl.DataFrame, keys: Sequence[str], side: str
) -> pl.DataFrame:
    """The count, mean and variance of one side's levels."""
    # Old programs may not show their collective, nor rccl-tests' JSON its hosts.
    for key in ("collective", "nnodes"):
        if own[key].is_null().all() and other[key].n_unique() == 1:
            own = own.with_columns(other[key].new_from_index(0, own.height))
    level = pl.col(" level")
    return (
        own.with_columns(pl.col(k).cast(pl.String).alias(f" {k} {side}") for k in SAME_SPELLING)
        .with_columns(**SAME_SPELLING)
        .group_by(keys)
        .agg(
            pl.max(*(f" {key} {side}" for key in SAME_SPELLING)),
            pl.len().cast(pl.Int64).alias(f"launches_{side}"),
            level.mean().exp().alias(f"{side}_us"),
            level.var().fill_null(0).alias(f" variance {side}"),
        )
    )


def _tested(both: pl.DataFrame) -> pl.DataFrame:
    """Welch's test, whose error is raised to the pooled one where that is larger.

    Alone, Welch's test is fooled when a side of two launches happens to agree with itself and the
    other side has many.
    """
    # Loaded only now, because it takes as long as Polars.
    from scipy.special import stdtr, stdtrit

    v1, v2 = pl.col(" variance before"), pl.col(" variance after")
    share1, share2, pooled_df = v1 / _N1, v2 / _N2, _N1 + _N2 - 2
    pooled = ((_N1 - 1) * v1 + (_N2 - 1) * v2) / pooled_df * (1 / _N1 + 1 / _N2)
    welch_df = (share1 + share2) ** 2 / (share1**2 / (_N1 - 1) + share2**2 / (_N2 - 1))
    both = both.with_columns(
        (pl.col("after_us") / pl.col("before_us")).log().alias(" change"),
        pl.when(pooled_df >= 2, _N1 > 0, _N2 > 0)
        .then(pl.max_horizontal(share1 + share2, pooled).sqrt())
        .alias(" error"),
        welch_df.fill_nan(pooled_df).alias(" df"),
    )
    df, t = (both.select(e).to_series().to_numpy() for e in (_DF, _CHANGE.abs() / _ERROR))
    return both.with_columns(
        pl.when(_ERROR.is_not_null()).then(pl.Series(2 * stdtr(df, -t)).fill_nan(1)).alias(" p"),
        (_ERROR * pl.Series(stdtrit(df, 1 - _ALPHA / 2))).alias(" reach"),
    )


def _judged(tested: pl.DataFrame, keys: Sequence[str], margin: float) -> pl.DataFrame:
    p, reach = pl.col(" p"), pl.col(" reach")
    sweep = [key for key in keys if key != "size_bytes"]
    holm = (p * (p.count().cast(pl.Int64) - pl.int_range(pl.len()))).cum_max().over(sweep)
    significant = (holm < _ALPHA).fill_null(True)
    verdict = (
        pl.when(significant, margin < _CHANGE)
        .then(pl.lit("slower"))
        .when(significant, -margin > _CHANGE)
        .then(pl.lit("faster"))
        .when(_CHANGE.abs() + reach.fill_null(0) <= margin)
        .then(pl.lit("equivalent"))
        .otherwise(pl.lit("inconclusive"))
    )
    return (
        tested.sort(" p", nulls_last=True)
        .with_columns(
            ratio=_CHANGE.exp(),
            low=(_CHANGE - reach).exp(),
            high=(_CHANGE + reach).exp(),
            verdict=verdict,
        )
        .select(*keys, *_RESULTS)
    )
