"""Per-size statistics of nccl-tests results, NPKit spans and Inspector's calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._expressions import median, stats
from polars_nccl._inspector import TIMED
from polars_nccl._labels import as_list, matching, resolve_all, result_names
from polars_nccl._perf import KEYS, Perf, load, perf_tables
from polars_nccl._tables import LAUNCH, ScanOptions, Tables

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SPAN_KEYS = ["side", "event", "size_bytes"]
_SPAN_COLUMNS = [*_SPAN_KEYS, "event_id", "duration_ns", "bandwidth_gbs", "damaged"]
_CALL_KEYS = ["collective", "nranks", "nnodes", "size_bytes"]
_CALL_COLUMNS = [*_CALL_KEYS, "comm_id", "time_us", "busbw_gbs"]
_FIGURES = ["median_time_us", "p95_time_us", "cv_percent", "time_vs_baseline_percent"]
_PERF_RESULTS = [*_FIGURES, "launches", "samples", "median_busbw_gbs"]
_SPAN_RESULTS = [*_FIGURES, "count", "left_out", "median_bandwidth_gbs"]
_CALL_RESULTS = [*_FIGURES, "samples", "median_busbw_gbs"]
# An event whose name is in doubt goes by its id.
EVENT = pl.coalesce(pl.col("event").cast(pl.String), pl.format("event {}", "event_id"))
_FOUND = pl.col(" stats").struct
_TIMES = [
    _FOUND["median"].alias("median_time_us"),
    _FOUND["p95"].alias("p95_time_us"),
    _FOUND["cv"].alias("cv_percent"),
]


def summarize(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.LazyFrame:
    """Median, 95th percentile and variation of the time, for each message size.

    Rows that differ in collective, ranks, nodes, data type or reduction are never pooled.

    Parameters
    ----------
    perf
        A source, in which a launch saved as both text and JSON counts once; or a `perf` frame,
        which is taken as it is. An `npkit_spans` frame, or a source with only dumps, is summarized
        by event and size; and Inspector's `calls` by collective and size.
    by
        Labels or columns to group by as well.
    baseline
        The label values of the runs to compare with. This adds `time_vs_baseline_percent`, by
        which each median exceeds the baseline's.
    in_place
        Use the in-place measurements.
    **options
        As for `scan`.

    Examples
    --------
    >>> summary = pn.summarize("examples/runs/flag_N3_cycles.txt").collect()
    >>> summary.select("size_bytes", "launches", "samples").rows()
    [(1024, 1, 3), (32768, 1, 3), (1048576, 1, 3)]
    """
    named = [*as_list(by), *(baseline or {})]
    if isinstance(perf, pl.DataFrame | pl.LazyFrame):
        return summary_of(load(perf, **options), named, baseline or {}, in_place)
    frame = next(iter(measurements(Tables(perf, **options), named).values()))
    require_baseline(frame, baseline or {})
    return summary_of(frame, named, baseline or {}, in_place)


def measurements(tables: Tables, named: Sequence[str]) -> dict[str, pl.LazyFrame]:
    """The tables that have rows to summarize, or else the empty `perf`."""
    more = bool(set(named) - {*tables.labels, *KEYS})
    wanted = {"npkit_spans": None if more else _SPAN_COLUMNS} if tables.has_dumps else {}
    wanted["calls"] = None if more else _CALL_COLUMNS
    found = perf_tables(tables, wanted, named, only={"calls": TIMED})
    found.pop("tests")
    filled = {name: f for name, f in found.items() if f.select("file_id").head(1).collect().height}
    return filled or {"perf": found["perf"]}


def require_baseline(frame: pl.LazyFrame, baseline: Mapping[str, object]) -> None:
    chosen = matching(baseline.items(), frame.collect_schema().names())
    if chosen is not None and frame.filter(chosen).select("file_id").head(1).collect().is_empty():
        wanted = " and ".join(f"{name}={value}" for name, value in baseline.items())
        raise ValueError(f"no measured run has the baseline's {wanted}")


def summary_of(
    frame: pl.LazyFrame, named: Sequence[str], baseline: Mapping[str, object], in_place: bool
) -> pl.LazyFrame:
    columns = frame.collect_schema().names()
    summarized: Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame]
    if {"event_id", "duration_ns"} <= set(columns):
        own_keys, results, summarized = _SPAN_KEYS, _SPAN_RESULTS, _of_spans
    elif "comm_id" in columns and "in_place_time_us" not in columns:
        own_keys, results, summarized = _CALL_KEYS, _CALL_RESULTS, _of_calls
    else:
        own_keys, results, summarized = KEYS, _PERF_RESULTS, partial(_of_perf, in_place=in_place)
    renamed = result_names(columns, results)
    frame, columns = frame.rename(renamed), list(renamed.values())
    keys = list(dict.fromkeys([*resolve_all(named, columns), *own_keys]))
    summary = summarized(frame, keys).sort(keys, nulls_last=True)
    is_baseline = matching(baseline.items(), columns)
    if is_baseline is None:
        return summary
    varied = resolve_all(baseline, columns)
    reference = pl.when(is_baseline).then("median_time_us").max()
    reference = reference.over(key for key in keys if key not in varied)
    return summary.with_columns(
        time_vs_baseline_percent=(pl.col("median_time_us") / reference - 1) * 100
    )


def _of_perf(perf: pl.LazyFrame, keys: Sequence[str], in_place: bool) -> pl.LazyFrame:
    prefix = "in_place_" if in_place else ""
    time = pl.col(f"{prefix}time_us")
    launches = pl.struct(LAUNCH).filter(time.is_not_null()).n_unique().cast(pl.Int64)
    return (
        perf.group_by(keys)
        .agg(
            stats(time).alias(" stats"),
            launches=launches,
            median_busbw_gbs=median(f"{prefix}busbw_gbs"),
        )
        .select(*keys, "launches", _FOUND["count"].alias("samples"), *_TIMES, "median_busbw_gbs")
    )


def _of_calls(calls: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return (
        calls.filter(TIMED)
        .group_by(keys)
        .agg(stats("time_us").alias(" stats"), median_busbw_gbs=median("busbw_gbs"))
        .select(*keys, _FOUND["count"].alias("samples"), *_TIMES, "median_busbw_gbs")
    )


def _of_spans(spans: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    sound = pl.when(~pl.col("damaged"))
    return (
        spans.with_columns(pl.col("side").cast(pl.String), event=EVENT)
        .group_by(keys)
        .agg(
            stats(sound.then(pl.col("duration_ns") / 1e3)).alias(" stats"),
            left_out=pl.col("damaged").sum().cast(pl.Int64),
            median_bandwidth_gbs=median(sound.then("bandwidth_gbs")),
        )
        .select(*keys, _FOUND["count"], "left_out", *_TIMES, "median_bandwidth_gbs")
    )
