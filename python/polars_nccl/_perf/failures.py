"""Tests whether launches fail more often after a change than before it."""

import polars as pl

_ALPHA = 0.05
_COUNTS = ["failed_before", "failed_after", "passed_before", "passed_after"]


def judge(launches: pl.DataFrame) -> pl.DataFrame:
    """For each `test`: `failed_before`, `failed_after`, and whether it `fails_more`.

    The input has a row for each launch, with its `family`, `test`, `side`, `status`, and whether
    it `is_wrong` or `is_left_out` for that. Counts are null where no launch shows how it ended.
    """
    has_failed = (pl.col("status") != "passed") | pl.col("is_wrong")
    counts = []
    for side in ("before", "after"):
        own = has_failed.filter(pl.col("side") == side)
        counts.append(own.sum().cast(pl.Int64).alias(f"failed_{side}"))
        counts.append((~own.fill_null(value=False)).sum().cast(pl.Int64).alias(f"passed_{side}"))
        counts.append(((own.count() > 0) | (own.len() == 0)).alias(f"is_known_{side}"))
    is_corrupt = (pl.col("is_left_out") & (pl.col("side") == "after")).any()
    tests = launches.group_by("family", "test").agg(*counts, is_corrupt=is_corrupt)

    families = tests.select(pl.col(_COUNTS).sum().over("family"))
    share_before = pl.col("failed_before") / (pl.col("failed_before") + pl.col("passed_before"))
    share_after = pl.col("failed_after") / (pl.col("failed_after") + pl.col("passed_after"))
    fails_more = (
        pl.col("is_corrupt")
        | ((pl.col("failed_after") > 0) & (pl.col("passed_after") == 0))
        | (_is_worse(families, _ALPHA) & (share_after > share_before.fill_nan(0)))
        | (_is_worse(tests, _ALPHA / tests.height) & (pl.col("failed_before") > 0))
    )
    return tests.select(
        "test",
        failed_before=pl.when("is_known_before").then("failed_before"),
        failed_after=pl.when("is_known_after").then("failed_after"),
        fails_more=fails_more & (pl.col("failed_after") > 0),
    )


def _is_worse(counts: pl.DataFrame, alpha: float) -> pl.Expr:
    """Any failure is, where there was none. One flaky launch before must not excuse many after."""
    is_new = (counts["failed_after"] > 0) & (counts["failed_before"] == 0)
    if not (counts["failed_before"] > 0).any():
        return pl.lit(is_new)
    # Loaded only now, because it takes longer than Polars.
    from scipy.stats import hypergeom

    failed = counts["failed_before"] + counts["failed_after"]
    after = counts["failed_after"] + counts["passed_after"]
    total = failed + counts["passed_before"] + counts["passed_after"]
    # Fisher's exact test, one-sided.
    p = pl.Series(hypergeom.sf(counts["failed_after"] - 1, total, failed, after))
    return pl.lit(is_new | (p < alpha))
