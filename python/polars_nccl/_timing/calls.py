"""When each rank entered and left each collective call."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import result_names
from polars_nccl._timing.jobs import job_numbers

# No rank can leave one of these before the last has entered it.
_BARRIERS = [
    "ALL_REDUCE_RING",
    "ALL_REDUCE_TREE_UPDOWN",
    "ALL_REDUCE_TREE_SPLIT",
    "KERNEL_ALLREDUCE",
    "ALL_GATHER_RING",
    "REDUCE_SCATTER_RING",
]
RANK = ["file_id", "rank"]
CALL = ["job", "call"]
_BUFFER = [*RANK, "buffer"]
_COLUMNS = ["rank", "buffer", "position", "event", "size_bytes", "start_ns", "duration_ns"]


@dataclass
class Calls:
    ranks: pl.DataFrame
    """`file`, `file_id`, the labels, `rank` and ` job` of every rank that has spans."""
    labels: list[str]
    """The labels' names in `ranks`."""
    times: pl.DataFrame
    """`job`, `call`, `file_id`, `rank`, `entry` and `exit`, of calls that all ranks made."""


def _with_jobs(ranks: pl.DataFrame) -> pl.DataFrame:
    jobs = job_numbers(ranks.select("file", *RANK).rows())
    job = pl.col("file_id").replace_strict(jobs, default=None, return_dtype=pl.Int64)
    return ranks.with_columns(job.alias(" job")).sort(" job", "rank")


def missing_rank() -> pl.Expr:
    """For the rows of `Calls.ranks`: that the job lacks a rank below its highest, or else null."""
    place = pl.int_range(pl.len())
    first = place.filter(pl.col("rank").sort() != place).first().over(" job")
    return pl.format("the job has no spans of rank {}; add its host's dump", first)


def read_calls(dataset: Dataset, results: Collection[str] = ()) -> Calls:
    """`results` are the columns that will be joined to the ranks, and that labels must avoid."""
    origin = ["file", "file_id", *dataset.labels, "rank"]
    usable = pl.col("event").is_in(_BARRIERS) & (pl.col("clock") == "sync") & ~pl.col("damaged")
    starts_rank = pl.any_horizontal(pl.col(RANK).ne_missing(pl.col(RANK).shift()))
    columns = list(dict.fromkeys([*origin, *_COLUMNS, "clock", "damaged"]))
    kept = dataset.collect(
        {"npkit_spans": columns},
        reduce={"npkit_spans": lambda rows: rows.filter(starts_rank | usable)},
    )["npkit_spans"]
    labels = result_names(dataset.labels, results)
    jobs = _with_jobs(kept.select(origin).unique(RANK).rename(labels))
    numbered = (
        kept.filter(usable)
        .select("file_id", *_COLUMNS)
        .cast({"event": pl.String})
        .join(_numbers(dataset), [*_BUFFER, "position"], "left")
        .join(jobs.select(*RANK, job=" job"), RANK)
    )
    everyone = pl.len().over(CALL) == pl.col("rank").n_unique().over("job")
    return Calls(jobs, list(labels.values()), _times(numbered).filter(everyone))


def _numbers(dataset: Dataset) -> pl.DataFrame:
    """Which call of its kind each entry is in its buffer; null once damage leaves that in doubt.

    A span's `seq` counts entries, so a lost one renumbers all that follow. One blank record can
    hide only half a call, and the other half still shows. Two can hide a whole call, and so can a
    race that loses records without leaving blanks.
    """
    columns = [*_BUFFER, "position", "event", "phase"]
    telling = pl.col("event").is_in(_BARRIERS) | (pl.col("event_id") == 0)
    is_kept = telling & (pl.col("side") == "gpu")
    wanted = {"npkit_events": [*columns, "side", "event_id"]}
    records = dataset.collect(wanted, {"npkit_events": is_kept})["npkit_events"].select(columns)
    phase, kind = pl.col("phase"), [*_BUFFER, "event"]
    orphan = (phase == "exit") & phase.shift().over(kind).ne_missing("entry")
    blanks = (phase == "invalid").cum_sum().over(_BUFFER)
    return (
        records.sort(*_BUFFER, "position")
        .with_columns(orphan=orphan, blanks=blanks)
        .with_columns(
            number=((phase == "entry") | pl.col("orphan")).cum_sum().over(kind),
            doubt=(pl.col("blanks") > 1)
            | (pl.col("orphan").cum_sum().over(_BUFFER) > pl.col("blanks")),
        )
        .select(
            *_BUFFER,
            "position",
            number=pl.when(~pl.col("doubt").cum_max().over(_BUFFER)).then("number"),
        )
    )


def _times(spans: pl.DataFrame) -> pl.DataFrame:
    """Joins the spans of a call's channels.

    Small calls use fewer channels, so only the job's first buffer numbers the calls. A span of
    another buffer belongs to the last such call that began before its middle, unless that buffer
    has one there already: the first buffer then lost the span's own call.
    """
    spans = spans.with_columns(middle=pl.col("start_ns") + pl.col("duration_ns") // 2)
    first = spans.filter(pl.col("buffer") == pl.col("buffer").min().over("job"))
    first = first.select(*RANK, "event", "size_bytes", "number", middle="start_ns")
    return (
        spans.drop("number")
        .sort("middle")
        .join_asof(first.sort("middle"), on="middle", by=[*RANK, "event"], check_sortedness=False)
        .filter(pl.col("size_bytes") == pl.col("size_bytes_right"), pl.col("number").is_not_null())
        .unique([*_BUFFER, "event", "number"], keep="first", maintain_order=True)
        .group_by("job", *RANK, call=pl.format("{} {} {}", "event", "number", "size_bytes"))
        .agg(
            entry=pl.col("start_ns").min(),
            exit=(pl.col("start_ns") + pl.col("duration_ns")).max(),
        )
    )
