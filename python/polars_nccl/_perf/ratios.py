"""Tests whether launches after a change take longer than those before it.

The input has a `level`, the median log-time, for each `launch` of a `case`: one size and placement
of one test. `side` is `before` or `after`. The cases of a `family` share one budget of false
alarms, which two tests split: one of the means, and one for a few launches that are far slower.
"""

import math

import numpy as np
import polars as pl

_MEANS_ALPHA = 0.04
_FEW_ALPHA = 0.01
_CONFIDENCE = 0.95
# Healthy fleets have modes a tenth apart, and two launches of five may fall in the slower by luck.
_FAR_SLOWER = 1.3
_LEAST_SLOW_SHARE = 0.2

_LEVEL = pl.col("level")
_IS_BEFORE = pl.col("side") == "before"
_BEFORE, _AFTER = pl.col("launches_before"), pl.col("launches_after")


def judge(levels: pl.DataFrame, hosts: pl.DataFrame, margin: float) -> pl.DataFrame:
    """For each case: the launches, typical times, `ratio`, `low`, `high` and `verdict`.

    `slow_hosts` are those of the launches that make it `slower` although the others are not.
    `hosts` has the `hosts` of each level's `hosts_id`.
    """
    cases = _with_welch_test(_moments(levels))
    few = _few_slow_launches(levels, hosts, margin)
    cases = cases.join(few, "case", "left").sort("p", nulls_last=True)

    tests = pl.col("p").count().cast(pl.Int64)
    holm = (pl.col("p") * (tests - pl.int_range(pl.len()))).cum_max().over("family")
    is_significant = (holm < _MEANS_ALPHA).fill_null(value=True)
    few_are_slow = pl.col("few_p") * tests.over("family") < _FEW_ALPHA
    change, reach = pl.col("change"), pl.col("reach")
    limit = math.log1p(margin)
    verdict = (
        pl.when(few_are_slow | (is_significant & (change > limit)))
        .then(pl.lit("slower"))
        .when(is_significant, change < -limit)
        .then(pl.lit("faster"))
        .when(change.abs() + reach.fill_null(0) <= limit)
        .then(pl.lit("equivalent"))
        .otherwise(pl.lit("inconclusive"))
    )
    return cases.select(
        *("case", "launches_before", "launches_after", "before_us", "after_us"),
        ratio=change.exp(),
        low=(change - reach).exp(),
        high=(change + reach).exp(),
        verdict=verdict,
        slow_hosts=pl.when(few_are_slow).then("slow_hosts"),
    )


def _moments(levels: pl.DataFrame) -> pl.DataFrame:
    figures = []
    for side in ("before", "after"):
        own = _LEVEL.filter(pl.col("side") == side)
        figures.append(own.len().cast(pl.Int64).alias(f"launches_{side}"))
        figures.append(own.mean().exp().alias(f"{side}_us"))
        figures.append(own.var().fill_null(0).alias(f"variance_{side}"))
    # Sums in a fixed order give the same last digit each time.
    return (
        levels.select("family", "case", "side", "level")
        .sort("level")
        .group_by("family", "case")
        .agg(figures)
    )


def _with_welch_test(cases: pl.DataFrame) -> pl.DataFrame:
    """Adds the `change` in log-time, its two-sided `p`, and the `reach` of its interval.

    The error is raised to the pooled one where that is larger. Alone, Welch's test is fooled when
    a side of two launches happens to agree with itself and the other side has many.
    """
    # Loaded only now, because it takes as long as Polars.
    from scipy.special import stdtr, stdtrit

    variance_before, variance_after = pl.col("variance_before"), pl.col("variance_after")
    share_before = variance_before / _BEFORE
    share_after = variance_after / _AFTER
    welch_variance = share_before + share_after
    welch_freedom = welch_variance**2 / (
        share_before**2 / (_BEFORE - 1) + share_after**2 / (_AFTER - 1)
    )
    pooled_freedom = _BEFORE + _AFTER - 2
    squares = (_BEFORE - 1) * variance_before + (_AFTER - 1) * variance_after
    pooled_variance = squares / pooled_freedom * (1 / _BEFORE + 1 / _AFTER)
    is_testable = (pooled_freedom >= 2) & (_BEFORE > 0) & (_AFTER > 0)
    cases = cases.with_columns(
        change=(pl.col("after_us") / pl.col("before_us")).log(),
        error=pl.when(is_testable).then(pl.max_horizontal(welch_variance, pooled_variance).sqrt()),
        freedom=welch_freedom.fill_nan(pooled_freedom),
    )
    freedom = cases["freedom"].to_numpy()
    t = (cases["change"].abs() / cases["error"]).to_numpy()
    # Without any spread, no change at all gives 0/0.
    p = pl.Series(2 * stdtr(freedom, -t)).fill_nan(1)
    quantile = pl.Series(stdtrit(freedom, (1 + _CONFIDENCE) / 2))
    return cases.with_columns(p=pl.when(is_testable).then(p), reach=pl.col("error") * quantile)


def _few_slow_launches(levels: pl.DataFrame, hosts: pl.DataFrame, margin: float) -> pl.DataFrame:
    """The cases in which some launches after are far slower than any before.

    They widen the spread so much that a test of the means proves nothing. `few_p` is the chance
    that any choice of so many launches would stand as far from all the others.
    """
    from scipy.special import betaln, stdtr

    is_slow = pl.col("is_slow")
    slow, others = pl.col("slow"), pl.col("others")
    slow_levels = _slow_levels(levels, margin)
    slow_hosts = (
        slow_levels.join(hosts, "hosts_id")
        .group_by("case")
        .agg(slow_hosts=pl.col("hosts").explode(empty_as_null=False))
    )
    marks = slow_levels.select("case", "side", "launch", is_slow=pl.lit(value=True))
    cases = (
        levels.select("case", "side", "launch", "level")
        .join(slow_hosts, "case", "semi")
        .join(marks, ["case", "side", "launch"], "left")
        .with_columns(is_slow.fill_null(value=False))
        .group_by("case")
        .agg(
            slow=is_slow.sum().cast(pl.Int64),
            others=(~is_slow).sum().cast(pl.Int64),
            after=(~_IS_BEFORE).sum().cast(pl.Int64),
            gap=_LEVEL.filter(is_slow).mean() - _LEVEL.filter(~is_slow).mean(),
            spread=_LEVEL.filter(~is_slow).std(),
        )
        .join(slow_hosts, "case")
        # One slow launch is as likely a passing disturbance. If all are slow, the means show it.
        .filter(slow >= 2, slow < pl.col("after"))
        .with_columns(t=pl.col("gap") / pl.col("spread") / (1 / slow + 1 / others).sqrt())
    )
    counts = {name: cases[name].to_numpy() for name in ("slow", "others", "after")}

    def log_choices(total: np.ndarray) -> np.ndarray:
        chosen = counts["slow"]
        return np.asarray(-np.log1p(total) - betaln(total - chosen + 1, chosen + 1))

    with np.errstate(divide="ignore"):
        log_tail = np.log(stdtr(counts["others"] - 1, -cases["t"].to_numpy()))
    log_p = log_tail + log_choices(counts["after"]) + np.log(counts["after"])
    # Among many launches a few are always disturbed, and all may fall on one side by luck.
    log_luck = log_choices(counts["after"]) - log_choices(counts["slow"] + counts["others"])
    is_rare = pl.lit(pl.Series(log_luck)) < math.log(_FEW_ALPHA)
    names = pl.col("slow_hosts").list.drop_nulls().list.unique().list.sort()
    return (
        cases.with_columns(few_p=pl.Series(log_p).exp())
        .filter(is_rare | (slow >= _LEAST_SLOW_SHARE * pl.col("after")))
        .select("case", "few_p", slow_hosts=pl.when(names.list.len() > 0).then(names))
    )


def _slow_levels(levels: pl.DataFrame, margin: float) -> pl.DataFrame:
    """Those that are far slower, and no lone spike: the next size or other placement is so too."""
    slowest_before = _LEVEL.filter(_IS_BEFORE).max().over("case")
    is_far = _LEVEL - slowest_before > math.log(max(_FAR_SLOWER, 1 + margin))
    marked = levels.with_columns(is_far=is_far.fill_null(value=False))
    is_far = pl.col("is_far")
    launch = ["family", "side", "launch"]
    suspected = marked.join(marked.filter(is_far), launch, "semi").sort("size_bytes")
    neighbour = (is_far.shift(1) | is_far.shift(-1)).over(*launch, "curve", "placement")
    both_placements = is_far.sum().over(*launch, "curve", "size_bytes") > 1
    is_only_case = pl.len().over(*launch, "curve") == 1
    return suspected.filter(is_far, neighbour | both_placements | is_only_case)
