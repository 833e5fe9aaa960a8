"""Finds the launches that were saved twice: as text, and as JSON or CSV."""

import polars as pl

from polars_nccl._tables import LAUNCH

_MEASURES = ["time_us", "in_place_time_us", "busbw_gbs"]
_EQUAL = ["collective", "size_bytes", "hosts"]


def second_copies(perf: pl.LazyFrame, tests: pl.LazyFrame) -> pl.DataFrame:
    """The launches that repeat another in a second format.

    Neither file names the other, so twins are told by their measurements: every row that both have
    agrees within the text's rounding. The text is kept, unless it has fewer rows.
    """
    launches = tests.select(*LAUNCH, "hosts", text=pl.col("format") == "text").collect()
    if launches["text"].n_unique() < 2:
        return launches.select(LAUNCH).clear()
    rows = (
        perf.select(*LAUNCH, "collective", "size_bytes", *_MEASURES)
        .with_columns(row=pl.int_range(pl.len()).over(LAUNCH), rows=pl.len().over(LAUNCH))
        .join(launches.lazy(), LAUNCH)
        .collect()
    )
    text = rows.filter("text")
    other = rows.filter(~pl.col("text")).rename(lambda name: f"{name}_2")
    twin = ["file_id_2", "test_2"]
    agree = pl.all_horizontal(
        *(_close(name) for name in _MEASURES),
        *(pl.col(name).eq(pl.col(f"{name}_2")).fill_null(True) for name in _EQUAL),
    )
    pairs = _candidates(text.filter(row=0), other.filter(row_2=0)).filter(agree)
    twins = (
        pairs.select(*LAUNCH, *twin)
        .unique()
        .join(text, LAUNCH)
        .join(other, left_on=[*twin, "row"], right_on=[*twin, "row_2"])
        .group_by(*LAUNCH, *twin)
        .agg(same=agree.all(), keep_text=(pl.col("rows") >= pl.col("rows_2")).first())
        .filter("same")
    )
    return twins.select(
        pl.when("keep_text").then(f"{name}_2").otherwise(name).alias(name) for name in LAUNCH
    )


def _close(name: str) -> pl.Expr:
    printed = pl.col(name)
    rounding = (
        pl.when(printed < 100)
        .then(0.005)
        .when(printed < 1e4)
        .then(0.05)
        .when(printed < 1e7)
        .then(0.5)
        .otherwise(printed * 0.05)
    )
    return ((printed - pl.col(f"{name}_2")).abs() <= rounding + printed * 1e-5).fill_null(True)


def _candidates(text: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Pairs of first rows where the one's number is some rounding of the other's."""
    exact = pl.coalesce(f"{name}_2" for name in _MEASURES) * 100
    roundings = [((exact / step).floor() + up) * step for step in (1, 10, 100) for up in (0, 1)]
    return text.with_columns(key=(pl.coalesce(_MEASURES) * 100).round()).join(
        pl.concat(other.with_columns(key=rounding) for rounding in roundings),
        left_on=["size_bytes", "key"],
        right_on=["size_bytes_2", "key"],
        coalesce=False,
    )
