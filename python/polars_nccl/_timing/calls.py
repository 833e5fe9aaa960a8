"""When each rank of an NPKit dump entered and left each collective call.

The frames that are computed on hold no labels, which could have any name. `Calls.with_origin` adds
them to a finished result.
"""

from dataclasses import dataclass

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import result_names
from polars_nccl._jobs.dumps import dump_jobs_in

# No rank can leave one of these before the last has entered it.
BARRIER_EVENTS = [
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


@dataclass(frozen=True, kw_only=True)
class Calls:
    """The collective calls in a source's dumps."""

    dumps: pl.DataFrame
    """`file`, `file_id` and the labels of each dump."""
    ranks: pl.DataFrame
    """`file_id`, `rank` and `job` of every rank that has spans, by job and rank."""
    times: pl.DataFrame
    """`job`, `call`, `file_id`, `rank`, `entry` and `exit`, of calls that all ranks made."""

    def with_origin(self, result: pl.DataFrame) -> pl.DataFrame:
        """Puts the file and its labels in front of a result that has `file_id`."""
        labels = self.dumps.drop("file", "file_id").columns
        dumps = self.dumps.rename(result_names(labels, result.columns))
        labelled = result.join(dumps, "file_id", "left", maintain_order="left")
        return labelled.select(*dumps.columns, *result.drop("file_id").columns)


def missing_rank() -> pl.Expr:
    """For the rows of `Calls.ranks`: that the job lacks a rank below its highest, or else null."""
    position = pl.int_range(pl.len())
    first_missing = position.filter(pl.col("rank").sort() != position).first().over("job")
    return pl.format("the job has no spans of rank {}; add its host's dump", first_missing)


def read_calls(dataset: Dataset) -> Calls:
    is_usable = (
        pl.col("event").is_in(BARRIER_EVENTS) & (pl.col("clock") == "sync") & ~pl.col("damaged")
    )
    # One span of each rank stays in any case, so that the result can name the rank.
    starts_rank = pl.any_horizontal(pl.col(RANK).ne_missing(pl.col(RANK).shift()))
    spans = dataset.collect(
        {"npkit_spans": [*dataset.origin, *_COLUMNS, "clock", "damaged"]},
        reduce={"npkit_spans": lambda rows: rows.filter(starts_rank | is_usable)},
    )["npkit_spans"]
    origins = spans.select(*dataset.origin, "rank").unique(RANK)
    ranks = _ranks_by_job(origins)
    numbered_spans = (
        spans.filter(is_usable)
        .select("file_id", *_COLUMNS)
        .cast({"event": pl.String})
        .join(_call_numbers(dataset), [*_BUFFER, "position"], "left")
        .join(ranks, RANK)
    )
    has_all_ranks = pl.len().over(CALL) == pl.col("rank").n_unique().over("job")
    return Calls(
        dumps=origins.select(dataset.origin).unique("file_id"),
        ranks=ranks,
        times=_call_times(numbered_spans).filter(has_all_ranks),
    )


def _ranks_by_job(origins: pl.DataFrame) -> pl.DataFrame:
    jobs = {file_id: job.number for file_id, job in dump_jobs_in(origins).items()}
    job = pl.col("file_id").replace_strict(jobs, default=None, return_dtype=pl.Int64)
    return origins.select(*RANK, job=job).sort("job", "rank")


def _call_numbers(dataset: Dataset) -> pl.DataFrame:
    """Which call of its kind each entry is in its buffer; null once damage leaves that in doubt.

    A span's `seq` counts entries, so a lost one renumbers all that follow. One blank record can
    hide only half a call, and the other half still shows. Two can hide a whole call, and so can a
    race that loses records without leaving blanks.
    """
    columns = [*_BUFFER, "position", "event", "phase"]
    is_call_or_blank = pl.col("event").is_in(BARRIER_EVENTS) | (pl.col("event_id") == 0)
    is_kept = is_call_or_blank & (pl.col("side") == "gpu")
    wanted = {"npkit_events": [*columns, "side", "event_id"]}
    records = dataset.collect(wanted, {"npkit_events": is_kept})["npkit_events"].select(columns)
    phase = pl.col("phase")
    kind = [*_BUFFER, "event"]
    # An orphan is an exit whose entry was lost.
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


def _call_times(spans: pl.DataFrame) -> pl.DataFrame:
    """Joins the spans of a call's channels.

    Small calls use fewer channels, so only the job's first buffer numbers the calls. A span of
    another buffer belongs to the last such call that began before its middle, unless that buffer
    has one there already: the first buffer then lost the span's own call.
    """
    spans = spans.with_columns(middle=pl.col("start_ns") + pl.col("duration_ns") // 2)
    first_buffer = spans.filter(pl.col("buffer") == pl.col("buffer").min().over("job"))
    call_starts = first_buffer.select(*RANK, "event", "size_bytes", "number", middle="start_ns")
    return (
        spans.drop("number")
        .sort("middle")
        .join_asof(
            call_starts.sort("middle"), on="middle", by=[*RANK, "event"], check_sortedness=False
        )
        .filter(pl.col("size_bytes") == pl.col("size_bytes_right"), pl.col("number").is_not_null())
        .unique([*_BUFFER, "event", "number"], keep="first", maintain_order=True)
        .group_by("job", *RANK, call=pl.format("{} {} {}", "event", "number", "size_bytes"))
        .agg(
            entry=pl.col("start_ns").min(),
            exit=(pl.col("start_ns") + pl.col("duration_ns")).max(),
        )
    )
