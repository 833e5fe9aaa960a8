"""The median duration of each NPKit event on each rank."""

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._perf.summary import EVENT
from polars_nccl._report.plot import MOST_PANELS, Plot

_MOST_EVENTS = 30
_COLUMNS = ["file", "rank", "side", "event", "event_id", "duration_ns", "damaged"]


def plot_events(dataset: Dataset) -> Plot:
    """A row for each event and rank, with its median `time` in microseconds."""
    if not dataset.has_dumps:
        return Plot(pl.DataFrame())
    tables = dataset.collect({"npkit_spans": _COLUMNS}, {"npkit_spans": ~pl.col("damaged")})
    time_us = pl.col("duration_ns") / 1e3
    rows = (
        tables["npkit_spans"]
        .lazy()
        .group_by("file", "rank", event=pl.format("{} ({})", EVENT, pl.col("side").cast(pl.String)))
        .agg(time=time_us.median(), total_ms=time_us.sum() / 1e3, samples=pl.len())
        .filter(pl.col("time") > 0)
        .sort("file", "event", "rank")
        .collect()
    )
    # A folder for each host is still one job, so dumps are set apart only where ranks repeat.
    has_repeated_rank = rows.select("file", "rank").unique()["rank"].is_duplicated().any()
    panel = pl.col("file") if has_repeated_rank else pl.lit("all ranks")
    plot = Plot(rows.with_columns(panel=panel).drop("file"))
    return plot.commonest("panel", MOST_PANELS, "dumps").commonest("event", _MOST_EVENTS, "events")
