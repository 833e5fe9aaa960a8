"""Per-size statistics of nccl-tests results, NPKit spans and timed calls."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._data.dataset import Dataset, ScanOptions
from polars_nccl._data.expressions import median, stats
from polars_nccl._data.labels import as_list, matching, resolve_all, result_names
from polars_nccl._data.later_columns import MARK
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.pools import aggregate
from polars_nccl._data.schemas import Wanted
from polars_nccl._data.tools import IS_TIMELESS
from polars_nccl._perf import expected
from polars_nccl._perf.expected import EXPECTED, GivenTopology
from polars_nccl._perf.results import Perf, Results, like_keys, load, with_modes
from polars_nccl._timing.durations import TIMED

_SPAN_KEYS = ["side", "event", "size_bytes"]
_SPAN_COLUMNS = [*_SPAN_KEYS, "event_id", "duration_ns", "bandwidth_gbs", "damaged"]
# What `_pooled` adds. No label can bear these names, since none holds a blank.
_DURATIONS = "sound durations"
_BANDWIDTHS = "sound bandwidths"
_DAMAGED = "damaged spans"
_CALL_KEYS = ["collective", "nranks", "nnodes", "size_bytes"]
_CALL_COLUMNS = [*_CALL_KEYS, "origin", "dtype", "comm_id", "time_us", "busbw_gbs"]
_FIGURES = ["median_time_us", "p95_time_us", "cv_percent", "time_vs_baseline_percent"]
_PERF_RESULTS = [*_FIGURES, "launches", "samples", "left_out", "median_busbw_gbs"]
_EXPECTED_RESULT = "expected_busbw_gbs"
_SPAN_RESULTS = [*_FIGURES, "count", "left_out", "median_bandwidth_gbs"]
_CALL_RESULTS = [*_FIGURES, "samples", "median_busbw_gbs"]
# An event whose name is in doubt goes by its id.
EVENT = pl.coalesce(pl.col("event").cast(pl.String), pl.format("event {}", "event_id"))
# The statistics of a group's times are computed together, in the median's column.
_STATISTICS = pl.col("median_time_us").struct
_TIMES = [
    _STATISTICS["median"].alias("median_time_us"),
    _STATISTICS["p95"].alias("p95_time_us"),
    _STATISTICS["cv"].alias("cv_percent"),
]


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """How measurements are grouped, and which of them count."""

    by: Sequence[str] = ()
    baseline: Mapping[str, object] | None = None
    in_place: bool = False
    keep_wrong: bool = False

    @property
    def named(self) -> list[str]:
        """The labels and columns that the user named."""
        return [*self.by, *(self.baseline or {})]


def summarize(  # noqa: PLR0913
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    keep_wrong: bool = False,
    topology: GivenTopology | None = None,
    **options: Unpack[ScanOptions],
) -> pl.LazyFrame:
    """Median, 95th percentile and variation of the time, for each message size.

    Rows that differ in collective, ranks, nodes, GPU model, data type, reduction, tool or way of
    launching are never pooled. Launches with wrong results are only counted, in `left_out`.
    Where a source's launches have graphs, `expected_busbw_gbs` is the estimate of NCCL's model.

    Parameters
    ----------
    perf
        A source, whose `results` are used; or a frame from `results` or `scan`, which is taken as
        it is. An `npkit_spans` frame, or a source with only dumps, is summarized by event and
        size; and timed `calls`, such as a profiler trace's, by collective and size.
    by
        Labels, columns or settings such as `NCCL_ALGO` to group by as well.
    baseline
        The label values of the runs to compare with. This adds `time_vs_baseline_percent`, by
        which each median exceeds the baseline's.
    in_place
        Use the in-place measurements.
    keep_wrong
        Take in the launches with wrong results.
    topology
        A topology file or a `Topology` of the source's hosts. The expected bandwidth then comes
        from it, and not from the launches' own graphs and files.
    **options
        As for `scan`.

    Examples
    --------
    >>> summary = pn.summarize("examples/runs/flag_N3_cycles.txt").collect()
    >>> summary.select("size_bytes", "launches", "samples").rows()
    [(1024, 1, 3), (32768, 1, 3), (1048576, 1, 3)]
    """
    grouping = Grouping(by=as_list(by), baseline=baseline, in_place=in_place, keep_wrong=keep_wrong)
    if not isinstance(perf, pl.DataFrame | pl.LazyFrame):
        results = read_measurements(Dataset.open(perf, **options), grouping, topology=topology)
        return summary_of(results, measured_tables(results)[0], grouping)
    if options:
        raise ArgumentTypeError(
            f"{', '.join(options)} applies to a source; pass it to scan instead"
        )
    expected.refuse_for_frame(topology)
    columns = set(perf.collect_schema())
    if {"event_id", "duration_ns"} <= columns:
        spans, keys = _keyed(perf.lazy(), grouping, _SPAN_KEYS, _SPAN_RESULTS)
        return _of_spans(_pooled(spans, keys), grouping)
    if "comm_id" in columns and "in_place_time_us" not in columns:
        return _of_calls(perf.lazy(), grouping)
    return of_results(load(perf), grouping)


def read_measurements(
    dataset: Dataset,
    grouping: Grouping,
    others: Wanted | None = None,
    *,
    topology: GivenTopology | None = None,
) -> Results:
    """The results and what is expected of them, the other measured tables, and `others`."""
    given = expected.given_hardware(topology, dataset)
    needs_all_columns = bool(set(grouping.named) - set(dataset.labels))
    wanted = dict(others or {})
    wanted["calls"] = None if needs_all_columns else [*dataset.origin, *_CALL_COLUMNS]
    if dataset.has_dumps:
        wanted["npkit_spans"] = None if needs_all_columns else [*dataset.origin, *_SPAN_COLUMNS]
    apart = [*dataset.origin, *grouping.named, *(name + MARK for name in grouping.named)]
    return expected.read_expected(
        dataset,
        given,
        others=wanted,
        named=grouping.named,
        keep={"calls": TIMED},
        reduce={"npkit_spans": lambda spans: _pooled(spans.lazy(), apart).collect()},
    )


def measured_tables(results: Results) -> list[str]:
    """The tables that have rows to summarize, or else the empty `perf`."""
    names = [name for name in ("perf", "npkit_spans", "calls") if name in results.tables]
    return [name for name in names if not _is_empty(results.tables[name])] or ["perf"]


def summary_of(results: Results, table: str, grouping: Grouping) -> pl.LazyFrame:
    """The summary of one of the `measured_tables`."""
    frame = results.rows if table == "perf" else results.tables[table]
    baseline = grouping.baseline
    if baseline and _is_empty(frame.filter(matching(baseline, frame.collect_schema()))):
        wanted = " and ".join(f"{name}={value}" for name, value in baseline.items())
        raise InputError(f"no measured run has the baseline's {wanted}")
    if table == "npkit_spans":
        return _of_spans(frame, grouping)
    if table == "calls":
        return _of_calls(frame, grouping)
    return of_results(results, grouping)


def of_results(results: Results, grouping: Grouping) -> pl.LazyFrame:
    """The summary of nccl-tests' measurements."""
    modes = results.modes()
    rows = with_modes(results.rows, modes)
    placement = "in_place_" if grouping.in_place else ""
    is_left_out = pl.lit(value=False) if grouping.keep_wrong else pl.col("wrong_results")
    expectation = {}
    if expected.has_expected(results):
        expectation[_EXPECTED_RESULT] = expected.shared_expected(
            pl.col(EXPECTED).filter(~pl.col("left_out"))
        )
    rows, keys = _keyed(rows, grouping, like_keys(modes), [*_PERF_RESULTS, *expectation])
    time = pl.when(~is_left_out).then(f"{placement}time_us")
    busbw = pl.when(~is_left_out).then(f"{placement}busbw_gbs")
    # Some tools print a bandwidth, but no time.
    is_timeless = IS_TIMELESS if "tool" in modes else pl.lit(value=False)
    is_measured = (
        pl.when(is_timeless).then("median_busbw_gbs").otherwise("median_time_us").is_not_null()
    )
    summary = (
        rows.with_columns(median_time_us=time, median_busbw_gbs=busbw, left_out=is_left_out)
        # No label can bear this name, since none holds a blank.
        .with_columns(is_measured.alias("measured row"))
        .group_by(keys)
        .agg(
            stats("median_time_us"),
            median("median_busbw_gbs"),
            launches=_launches_with(pl.col("measured row")),
            samples=pl.col("measured row").sum().cast(pl.Int64),
            left_out=_launches_with(pl.col("left_out")),
            **expectation,
        )
        .select(
            *keys,
            "launches",
            pl.when(is_timeless).then("samples").otherwise(_STATISTICS["count"]).alias("samples"),
            "left_out",
            *_TIMES,
            "median_busbw_gbs",
            *expectation,
        )
    )
    return _against_baseline(summary, keys, grouping)


def _launches_with(condition: pl.Expr) -> pl.Expr:
    return pl.struct(LAUNCH).filter(condition).n_unique().cast(pl.Int64)


def _of_calls(calls: pl.LazyFrame, grouping: Grouping) -> pl.LazyFrame:
    calls = calls.filter(TIMED)
    calls, keys = _keyed(calls, grouping, _call_keys(calls), _CALL_RESULTS)
    summary = (
        calls.group_by(keys)
        .agg(median_time_us=stats("time_us"), median_busbw_gbs=median("busbw_gbs"))
        .select(*keys, _STATISTICS["count"].alias("samples"), *_TIMES, "median_busbw_gbs")
    )
    return _against_baseline(summary, keys, grouping)


def _call_keys(calls: pl.LazyFrame) -> list[str]:
    """Each origin times a call in its own way. It is a key, like the type, where it matters."""
    matters = {"origin": pl.col("origin").n_unique() > 1, "dtype": pl.col("dtype").count() > 0}
    present = [matters[name] for name in matters if name in calls.collect_schema()]
    further = {column.name for column in calls.select(present).collect() if column.item()}
    keys = ["origin", "collective", "nranks", "nnodes", "dtype", "size_bytes"]
    return [key for key in keys if key in _CALL_KEYS or key in further]


def _pooled(spans: pl.LazyFrame, apart: Collection[str]) -> pl.LazyFrame:
    """A row for the spans that agree in these columns and in their event, with their figures.

    Millions of spans then take 16 bytes each. Any other column keeps only its first value.
    """
    columns = spans.collect_schema().names()
    keys = [name for name in columns if name in (*apart, *_SPAN_KEYS, "event_id")]
    is_sound = ~pl.col("damaged")
    return spans.group_by(keys, maintain_order=True).agg(
        *(pl.first(name) for name in columns if name not in keys),
        pl.col("duration_ns").filter(is_sound).alias(_DURATIONS),
        pl.col("bandwidth_gbs").filter(is_sound).alias(_BANDWIDTHS),
        pl.col("damaged").sum().cast(pl.Int64).alias(_DAMAGED),
    )


def _of_spans(pools: pl.LazyFrame, grouping: Grouping) -> pl.LazyFrame:
    """Takes spans that were `_pooled`."""
    pools, keys = _keyed(pools, grouping, _SPAN_KEYS, _SPAN_RESULTS)
    named = pools.with_columns(pl.col("side").cast(pl.String), event=EVENT)
    figures = [
        stats(pl.col(_DURATIONS).explode(empty_as_null=False) / 1e3).alias("median_time_us"),
        pl.sum(_DAMAGED).alias("left_out"),
        median(pl.col(_BANDWIDTHS).explode(empty_as_null=False)).alias("median_bandwidth_gbs"),
    ]
    groups = named.map_batches(
        partial(aggregate, keys=keys, figures=figures),
        schema=named.group_by(keys).agg(figures).collect_schema(),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
    summary = groups.select(
        *keys, _STATISTICS["count"], "left_out", *_TIMES, "median_bandwidth_gbs"
    )
    return _against_baseline(summary, keys, grouping)


def _keyed(
    frame: pl.LazyFrame, grouping: Grouping, own_keys: Sequence[str], figures: Sequence[str]
) -> tuple[pl.LazyFrame, list[str]]:
    """The frame with its labels out of the figures' way, and the columns to group it by."""
    renamed = result_names(frame.collect_schema().names(), figures)
    named = resolve_all(grouping.named, list(renamed.values()))
    return frame.rename(renamed), list(dict.fromkeys([*named, *own_keys]))


def _against_baseline(summary: pl.LazyFrame, keys: list[str], grouping: Grouping) -> pl.LazyFrame:
    summary = summary.sort(keys, nulls_last=True)
    if not grouping.baseline:
        return summary
    is_baseline = matching(grouping.baseline, summary.select(keys).collect_schema())
    varied = resolve_all(grouping.baseline, keys)
    reference = pl.when(is_baseline).then("median_time_us").max()
    reference = reference.over(key for key in keys if key not in varied)
    return summary.with_columns(
        time_vs_baseline_percent=(pl.col("median_time_us") / reference - 1) * 100
    )


def _is_empty(frame: pl.LazyFrame) -> bool:
    return frame.select("file_id").head(1).collect().is_empty()
