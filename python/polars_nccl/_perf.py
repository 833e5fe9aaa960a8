"""Gets the `perf` rows that an analysis works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._tables import Columns, ScanOptions, Source, Tables

if TYPE_CHECKING:
    from typing_extensions import Unpack

Perf = Source | pl.DataFrame | pl.LazyFrame

LAUNCH = ["file_id", "test"]
# Measurements that differ in one of these are never pooled.
KEYS = ["collective", "nranks", "nnodes", "dtype", "redop", "size_bytes"]
_TIMES = ["time_us", "in_place_time_us"]
LAUNCH_TIMES = ["cpu_time_us", "in_place_cpu_time_us"]
PERF_COLUMNS = ["test", *KEYS, *_TIMES, *LAUNCH_TIMES, "busbw_gbs", "in_place_busbw_gbs"]
TEST_COLUMNS = ["test", "format", "hosts"]


def load(
    perf: Perf | Tables, also: Sequence[str] = (), **options: Unpack[ScanOptions]
) -> pl.LazyFrame:
    """A frame as it is, or a source's rows with each launch once and the columns `also`."""
    if isinstance(perf, pl.DataFrame | pl.LazyFrame):
        if options:
            raise TypeError(f"{', '.join(options)} applies to a source; pass it to scan instead")
        return perf.lazy()
    tables = Tables.of(perf, **options)
    return perf_tables(tables, {}, also)["perf"]


def perf_tables(
    tables: Tables,
    others: Mapping[str, Columns],
    also: Sequence[str] = (),
    only: Mapping[str, pl.Expr] | None = None,
) -> dict[str, pl.LazyFrame]:
    """`perf` and `tests` with each launch once, and other tables from the same parse. No probes.

    `perf` gets the columns `also`, even if they are facts of the launch such as `nccl_version`.
    """
    wanted: dict[str, Columns] = {"perf": PERF_COLUMNS, "tests": TEST_COLUMNS, **others}
    if more := [name for name in dict.fromkeys(also) if name not in (*tables.labels, *KEYS)]:
        wanted |= {"perf": None, "tests": None}
    found = tables.read(wanted, only)
    facts = {*found["tests"].collect_schema()} - {*found["perf"].collect_schema()}
    if more := [name for name in more if name in facts]:
        of_launch = found["tests"].select(*LAUNCH, *more).unique(LAUNCH)
        found["perf"] = found["perf"].join(of_launch, LAUNCH, "left", maintain_order="left")
    if "stage" in tables.labels and "stage" not in tables.chosen_labels:
        # A sweep's probes run with logging on, which slows them.
        measured = pl.col("stage").ne_missing("probe")
        found = {name: frame.filter(measured) for name, frame in found.items()}
    repeats = second_copies(found["perf"], found["tests"])
    return found | {name: without(found[name], repeats) for name in ("perf", "tests")}


def without(frame: pl.LazyFrame, launches: pl.DataFrame) -> pl.LazyFrame:
    if launches.is_empty():
        return frame
    return frame.join(launches.lazy(), LAUNCH, "anti", maintain_order="left")


def second_copies(perf: pl.LazyFrame, tests: pl.LazyFrame) -> pl.DataFrame:
    """The launches that repeat another in a second format.

    Neither file names the other, so twins are told by their measurements: every row that both have
    agrees within the text's rounding. The text is kept, unless it has fewer rows.
    """
    launches = tests.select(*LAUNCH, "hosts", text=pl.col("format") == "text").collect()
    if launches["text"].n_unique() < 2:
        return launches.select(LAUNCH).clear()
    rows = (
        perf.select(*LAUNCH, "collective", "size_bytes", *_TIMES, "busbw_gbs")
        .with_columns(row=pl.int_range(pl.len()).over(LAUNCH), rows=pl.len().over(LAUNCH))
        .join(launches.lazy(), LAUNCH)
        .collect()
    )
    text = rows.filter("text")
    other = rows.filter(~pl.col("text")).rename(lambda name: f"{name}_2")
    twin = ["file_id_2", "test_2"]
    agree = pl.all_horizontal(
        *(_close(name) for name in [*_TIMES, "busbw_gbs"]),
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


_EQUAL = ["collective", "size_bytes", "hosts"]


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
    measures = [*_TIMES, "busbw_gbs"]
    exact = pl.coalesce(f"{name}_2" for name in measures) * 100
    roundings = [((exact / step).floor() + up) * step for step in (1, 10, 100) for up in (0, 1)]
    return text.with_columns(key=(pl.coalesce(measures) * 100).round()).join(
        pl.concat(other.with_columns(key=rounding) for rounding in roundings),
        left_on=["size_bytes", "key"],
        right_on=["size_bytes_2", "key"],
        coalesce=False,
    )
