"""The median duration of each NPKit event on each rank."""

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._jobs.dumps import dump_jobs_in
from polars_nccl._jobs.names import label_columns
from polars_nccl._perf.summary import EVENT
from polars_nccl._report.plot import MOST_PANELS, Plot

_MOST_EVENTS = 30
_COLUMNS = ["rank", "side", "event", "event_id", "duration_ns", "damaged"]


def plot_events(dataset: Dataset) -> Plot:
    """A row for each event and rank, with its median `time` in microseconds."""
    if not dataset.has_dumps:
        return Plot(pl.DataFrame())
    dump_columns = ["file", "file_id", *label_columns(dataset)]
    tables = dataset.collect(
        {"npkit_spans": [*dump_columns, *_COLUMNS]}, {"npkit_spans": ~pl.col("damaged")}
    )
    time_us = pl.col("duration_ns") / 1e3
    rows = (
        tables["npkit_spans"]
        .lazy()
        .group_by(
            *dump_columns, "rank", event=pl.format("{} ({})", EVENT, pl.col("side").cast(pl.String))
        )
        .agg(time=time_us.median(), total_ms=time_us.sum() / 1e3, samples=pl.len())
        .filter(pl.col("time") > 0)
        .sort("file", "file_id", "event", "rank")
        .collect()
    )
    jobs = dump_jobs_in(rows)
    names = {file_id: job.name for file_id, job in jobs.items()}
    panel = pl.lit("all ranks")
    if len(set(names.values())) > 1:
        panel = pl.col("file_id").replace_strict(names)
    plot = Plot(rows.with_columns(panel=panel).drop(dump_columns))
    return plot.commonest("panel", MOST_PANELS, "jobs").commonest("event", _MOST_EVENTS, "events")
