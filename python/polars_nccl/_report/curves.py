"""Time and bandwidth against size: a panel for each kind of test, and a series for each line."""

from collections.abc import Sequence

import polars as pl

from polars_nccl._base.text import counted, size
from polars_nccl._data.expressions import busbw
from polars_nccl._data.labels import resolve_all
from polars_nccl._data.tools import with_implied_times
from polars_nccl._perf.expected import EXPECTED, has_expected, shared_expected
from polars_nccl._perf.results import USUAL, Results, launch_keys, like_keys, with_modes
from polars_nccl._report.plot import MOST_PANELS, Plot, detail_of_test, title_of_test

MOST_SERIES = 10
_QUANTILES = {"": 0.5, "_low": 0.05, "_high": 0.95}


def plot_curves(points: Plot) -> Plot:
    """The median and the spread of `time` and `busbw`, from `curve_points`.

    Results with an expected bandwidth give the column `expected` too.
    """
    rows = points.rows.with_columns(panel=pl.format("{}: {}", title_of_test(), "detail"))
    plot = Plot(rows.drop(*launch_keys(list(USUAL)), "detail", strict=False), points.notes)
    return plot.commonest("panel", MOST_PANELS, "tests").commonest("series", MOST_SERIES, "lines")


def curve_points(results: Results, by: Sequence[str], *, keep_wrong: bool) -> Plot:
    """A series for each value of `by`, in no panel yet. `detail` tells like tests apart."""
    modes = results.modes()
    keys = like_keys(modes)
    test_keys = [key for key in keys if key != "size_bytes"]
    perf = with_modes(with_implied_times(results.rows), modes)
    notes = []
    if by:
        notes.append(f"There is a line for each {' and '.join(by)}.")
    if not keep_wrong:
        perf = perf.filter(~pl.col("wrong_results"))
        if wrong_launches := results.count_wrong():
            notes.append(f"Left out: {counted(wrong_launches, 'run')} with wrong results.")
    series_columns = resolve_all(by, perf.collect_schema().names())
    points = _points(perf, keys, series_columns, has_expectation=has_expected(results))
    rows = points.sort(*test_keys, "series", "size_bytes", nulls_last=True).collect()
    rows = rows.with_columns(
        detail=detail_of_test(rows, series_columns),
        size=pl.Series(map(size, rows["size_bytes"]), dtype=pl.String),
    )
    return Plot(rows.drop("dtype", "redop", "placement"), notes)


def expected_notes(results: Results, curves: Plot) -> list[str]:
    """What a caption says of the expected bandwidth, if the curves have one."""
    if "expected" not in curves.rows.columns or not curves.rows["expected"].count():
        return []
    legend = "Dashed lines are NCCL's own estimate, which is poor for small messages."
    return [legend, *(f"Note: {caveat.rstrip('.')}." for caveat in results.caveats)]


def _points(
    perf: pl.LazyFrame, keys: Sequence[str], series_columns: Sequence[str], *, has_expectation: bool
) -> pl.LazyFrame:
    values = [pl.col(name).cast(pl.String).fill_null("unlabelled") for name in series_columns]
    time = pl.coalesce("time_us", "in_place_time_us")
    quantiles = [
        pl.col(measure).quantile(share, "linear").alias(measure + suffix)
        for measure in ("time", "busbw")
        for suffix, share in _QUANTILES.items()
    ]
    expected_columns = [EXPECTED] if has_expectation else []
    expectations = [shared_expected(pl.col(name)).alias("expected") for name in expected_columns]
    return (
        perf.filter(pl.col("size_bytes") > 0, time > 0, time.is_finite())
        .select(
            *keys,
            *expected_columns,
            placement=pl.when(pl.col("time_us").is_null()).then(pl.lit("in place")),
            series=pl.concat_str(values, separator=", ") if values else pl.lit("all runs"),
            time=time,
            # Small sizes' bandwidths are printed as 0.00.
            busbw=pl.coalesce(busbw(time_us=time), "busbw_gbs", "in_place_busbw_gbs"),
        )
        .group_by(*keys, "placement", "series")
        .agg(*quantiles, *expectations, samples=pl.len())
    )


def series_labels(launches: pl.DataFrame, labels: Sequence[str]) -> list[str]:
    """The labels to draw lines by. Pooling a few variants would hide their differences."""
    chosen_labels: list[str] = []
    series_count = 1
    for label in labels:
        if label in ("replicate", "stage") or launches.schema[label] != pl.String:
            continue
        count_with_label = launches.n_unique([*chosen_labels, label])
        if series_count < count_with_label <= MOST_SERIES:
            chosen_labels.append(label)
            series_count = count_with_label
    return chosen_labels
