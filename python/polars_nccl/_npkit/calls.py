"""When each rank entered and left each collective call."""

from dataclasses import dataclass

import polars as pl

from polars_nccl._tables import Tables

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
_COLUMNS = ["rank", "buffer", "event", "seq", "size_bytes", "start_ns", "duration_ns"]


@dataclass
class Calls:
    ranks: pl.DataFrame
    """`file`, `file_id`, the labels, `rank` and `job` of every rank that has spans."""
    times: pl.DataFrame
    """`job`, `call`, `file_id`, `rank`, `entry` and `exit`, of calls that all ranks made."""


def with_jobs(ranks: pl.DataFrame) -> pl.DataFrame:
    """Dumps are one job, with a folder for each host, if no rank occurs twice."""
    one_job = ranks["rank"].is_unique().all()
    ranks = ranks.sort(["rank"] if one_job else ["file", "file_id", "rank"])
    return ranks.with_columns(
        pl.lit(0, pl.Int64).alias(" job") if one_job else pl.col("file_id").alias(" job")
    )


def read_calls(tables: Tables) -> Calls:
    origin = ["file", "file_id", *tables.labels, "rank"]
    usable = pl.col("event").is_in(_BARRIERS) & (pl.col("clock") == "sync") & ~pl.col("damaged")
    ranks, spans = [], []
    for batch in tables.batches("npkit_spans", [*origin[:-1], *_COLUMNS, "clock", "damaged"]):
        ranks.append(
            batch.filter(
                pl.col("rank").ne_missing(pl.col("rank").shift())
                | pl.col("file_id").ne_missing(pl.col("file_id").shift())
            ).select(origin)
        )
        spans.append(batch.filter(usable).select("file_id", *_COLUMNS))
    jobs = with_jobs(pl.concat(ranks).unique(RANK))
    times = _times(pl.concat(spans).cast({"event": pl.String}))
    times = times.join(jobs.select(*RANK, job=" job"), RANK)
    everyone = pl.len().over(CALL) == pl.col("rank").n_unique().over("job")
    return Calls(jobs, times.filter(everyone))


def _times(spans: pl.DataFrame) -> pl.DataFrame:
    """Joins the spans of a call's channels.

    Small calls use fewer channels, so only the first buffer's `seq` numbers the calls. A span of
    another buffer belongs to the last such call that began before its middle.
    """
    spans = spans.with_columns(middle=pl.col("start_ns") + pl.col("duration_ns") // 2)
    first = spans.filter(pl.col("buffer") == pl.col("buffer").min().over(RANK))
    first = first.select(*RANK, "event", "size_bytes", number="seq", middle="start_ns")
    return (
        spans.sort("middle")
        .join_asof(first.sort("middle"), on="middle", by=[*RANK, "event"], check_sortedness=False)
        .filter(pl.col("size_bytes") == pl.col("size_bytes_right"))
        .group_by(*RANK, call=pl.format("{} {} {}", "event", "number", "size_bytes"))
        .agg(
            entry=pl.col("start_ns").min(),
            exit=(pl.col("start_ns") + pl.col("duration_ns")).max(),
        )
    )
