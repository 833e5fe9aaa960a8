"""The median duration of each NPKit event on each rank."""

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.pools import aggregate
from polars_nccl._jobs.dumps import dump_jobs_in
from polars_nccl._jobs.names import label_columns
from polars_nccl._perf.summary import EVENT
from polars_nccl._report.plot import MOST_PANELS, Plot

_MOST_EVENTS = 30
_KEYS = ["rank", "side", "event", "event_id"]


def plot_events(dataset: Dataset) -> Plot:
    """A row for each event and rank, with its median `time` in microseconds."""
    if not dataset.has_dumps:
        return Plot(pl.DataFrame())
    dump_columns = ["file", "file_id", *label_columns(dataset)]

    def pooled(spans: pl.DataFrame) -> pl.DataFrame:
        """Millions of spans then take 8 bytes each."""
        sound = spans.lazy().filter(~pl.col("damaged"))
        return sound.group_by(*dump_columns, *_KEYS).agg("duration_ns").collect()

    wanted = {"npkit_spans": [*dump_columns, *_KEYS, "duration_ns", "damaged"]}
    tables = dataset.collect(wanted, reduce={"npkit_spans": pooled})
    time_us = pl.col("duration_ns").explode(empty_as_null=False) / 1e3
    event = pl.format("{} ({})", EVENT, pl.col("side").cast(pl.String))
    figures = [
        time_us.median().alias("time"),
        (time_us.sum() / 1e3).alias("total_ms"),
        time_us.len().alias("samples"),
    ]
    pools = tables["npkit_spans"].with_columns(event=event)
    rows = (
        aggregate(pools, [*dump_columns, "rank", "event"], figures)
        .filter(pl.col("time") > 0)
        .sort("file", "file_id", "event", "rank")
    )
    jobs = dump_jobs_in(rows)
    names = {file_id: job.name for file_id, job in jobs.items()}
    panel = pl.lit("all ranks")
    if len(set(names.values())) > 1:
        panel = pl.col("file_id").replace_strict(names)
    plot = Plot(rows.with_columns(panel=panel).drop(dump_columns))
    return plot.commonest("panel", MOST_PANELS, "jobs").commonest("event", _MOST_EVENTS, "events")
