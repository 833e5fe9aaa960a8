"""Sorts launches into tests and nights, and reduces their times to an array for each series.

A *test* is the launches that are alike. A *series* is a test's times for one type and reduction.
Tests and nights go by numbers, so that no label of the user's can meet a column of ours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._data.labels import resolve, resolve_all
from polars_nccl._data.launches import LAUNCH, same_spelling
from polars_nccl._data.tools import with_implied_times
from polars_nccl._perf.results import Results, launch_keys, with_modes
from polars_nccl._trend.levels import Floats, Integers
from polars_nccl._trend.order import nights_of

PLACEMENTS = {"out_of_place": "time_us", "in_place": "in_place_time_us"}
OWN_TIME = "the runs' own time"


@dataclass(frozen=True, kw_only=True)
class Calendar:
    """When each launch ran, and which test it belongs to."""

    over: str | None
    """The column that orders the launches, unless their own time does."""
    launches: pl.DataFrame
    """`LAUNCH`, `test_id`, `night`, `is_wrong` and `has_failed`."""
    tests: pl.DataFrame
    """What sets each test apart. A row's number is its `test_id`."""
    nights: pl.DataFrame
    """As from `nights_of`."""
    row_keys: list[str]
    """What sets a test's series apart."""
    undated: int
    """The launches that were left out, because they have no value to be ordered by."""


@dataclass(frozen=True, kw_only=True)
class Series:
    test_id: int
    keys: dict[str, Any]
    nights: Integers
    sizes: Integers
    times: Floats
    """The log of the median time, or NaN, with the axes night, placement and size."""


def calendar_of(results: Results, over: str | None, by: Sequence[str]) -> Calendar:
    modes = results.modes()
    launches = with_modes(results.launches, modes)
    columns = launches.collect_schema().names()
    chosen = resolve_all(by, list(dict.fromkeys([*columns, *results.rows.collect_schema()])))
    column = None if over is None else resolve(over, columns)
    if column in chosen:
        raise InputError(f"{over} cannot both order the runs and part them")
    if column and launches.collect_schema()[column].is_nested():
        raise InputError(f"{over} cannot order the runs: it holds lists")
    of_rows = ["dtype", "redop", *(key for key in chosen if key not in columns)]
    keys = [key for key in dict.fromkeys([*chosen, *launch_keys(modes)]) if key not in of_rows]

    launches = launches.select(
        *LAUNCH,
        keys=pl.struct(keys),
        test_id=pl.struct(keys).hash(),
        value=pl.col(column) if column else _own_time(results),
        is_wrong="wrong_results",
        has_failed=(pl.col("status") != "passed").fill_null(value=False) | pl.col("wrong_results"),
    )
    # A user's frame has a launch on each of its rows.
    every = (launches if results.tables else launches.unique(LAUNCH)).collect()
    dated = every.drop_nulls("value")
    if dated.is_empty() and not every.is_empty():
        raise InputError(f"no run has a value of {over}" if over else "no run has a known time")
    nights = nights_of(dated["value"].alias(over or OWN_TIME))
    tests = dated.filter(pl.col("test_id").is_first_distinct()).sort("keys", nulls_last=True)
    numbers = pl.int_range(tests.height, eager=True)
    return Calendar(
        over=column,
        launches=dated.join(nights.select("value", "night"), "value").select(
            *(*LAUNCH, "night", "is_wrong", "has_failed"),
            pl.col("test_id").replace_strict(tests["test_id"], numbers, return_dtype=pl.Int64),
        ),
        tests=tests["keys"].struct.unnest(),
        nights=nights,
        row_keys=list(dict.fromkeys(of_rows)),
        undated=every.height - dated.height,
    )


def _own_time(results: Results) -> pl.Expr:
    """What the launch printed, or else its sweep's record, or else its file's time."""
    columns = results.launches.collect_schema()
    times = [pl.lit(None, pl.Datetime("us"))]
    if "local_time" in columns:
        times.append(pl.col("local_time") if results.tables else pl.min("local_time").over(LAUNCH))
    if "commands" in results.tables:
        starts = results.tables["commands"].group_by("file_id").agg(pl.min("started_at")).collect()
        if not starts.is_empty():
            start = pl.col("file_id").replace_strict(*starts.get_columns(), default=None)
            times.append(start.dt.replace_time_zone(None))
    if "modified_at" in columns:
        times.append(pl.col("modified_at").dt.replace_time_zone(None))
    return pl.coalesce(times)


def series_of(results: Results, calendar: Calendar) -> Iterator[Series]:
    """Every series, in the order of its keys. Launches with wrong results stay out."""
    medians = _medians(results, calendar)
    groups = medians.sort("test_id", "keys", nulls_last=True).partition_by("test_id", "keys")
    for group in groups:
        nights, night = np.unique(group["night"].to_numpy(), return_inverse=True)
        sizes, size = np.unique(group["size_bytes"].to_numpy(), return_inverse=True)
        times = np.full((len(nights), len(PLACEMENTS), len(sizes)), np.nan)
        times[night, :, size] = np.log(group.select(*PLACEMENTS).to_numpy())
        test_id = group["test_id"][0]
        keys = calendar.tests.row(test_id, named=True) | group["keys"][0]
        yield Series(test_id=test_id, keys=keys, nights=nights, sizes=sizes, times=times)


def _medians(results: Results, calendar: Calendar) -> pl.DataFrame:
    """For each test, night, size and struct of `keys`, the median time of each placement."""
    perf = results.rows if results.perf is None else results.perf
    if "tool" in results.modes():
        perf = with_implied_times(results.rows)
    times = {}
    for placement, name in PLACEMENTS.items():
        time = pl.col(name) if name in perf.collect_schema() else pl.lit(None)
        time = time.cast(pl.Float64)
        times[placement] = pl.when(time > 0, time.is_finite()).then(time)
    # No label can bear these names, since none holds a blank.
    sound = calendar.launches.filter(~pl.col("is_wrong")).select(
        *LAUNCH, pl.col("test_id").alias("of test"), pl.col("night").alias("of night")
    )
    groups = list(dict.fromkeys(["of test", "of night", "size_bytes", *calendar.row_keys]))
    as_printed = (
        perf.select(*dict.fromkeys([*LAUNCH, "size_bytes", *calendar.row_keys]), **times)
        .join(sound.lazy(), LAUNCH)
        .group_by(groups)
        .agg(pl.col(*PLACEMENTS).median())
        .collect()
    )
    # Spellings are made the same only now that the rows are few.
    collective = calendar.tests["collective"].gather(as_printed["of test"])
    return (
        as_printed.with_columns(collective)
        .with_columns(**same_spelling())
        .filter(pl.any_horizontal(pl.col(*PLACEMENTS).is_not_null()), pl.col("size_bytes") > 0)
        .group_by(groups)
        .agg(pl.col(*PLACEMENTS).median())
        .select(
            *PLACEMENTS,
            "size_bytes",
            test_id="of test",
            night="of night",
            keys=pl.struct(calendar.row_keys),
        )
    )
