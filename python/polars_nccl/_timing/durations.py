"""Who arrived last, told from how long each rank spent in each call.

All ranks leave a call together, so the one that spent the least time in it came last. That needs
no common clock. Its *lead* is how much less it spent than the next rank.

The frames that are computed on hold no label but `job`, since the others could have any name.
"""

from collections.abc import Collection

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._data.labels import result_names
from polars_nccl._jobs.names import label_columns
from polars_nccl._jobs.timed import GLOBAL_RANK, communicator_numbers, profiled_jobs

TIMED = pl.col("time_us").is_not_null()
# A flight recorder keeps a job's last calls, mostly of one that broke down. Their times show the
# breakdown, and would make a straggler of whoever gave up first.
COMPARABLE = TIMED & pl.col("origin").is_in(["inspector", "profiler"])
# No rank can leave one of these before the last has entered it.
IS_BARRIER = pl.col("collective").is_in(["all_reduce", "all_gather", "reduce_scatter", "alltoall"])
COLUMNS = [
    *["origin", "host", "pid", "comm_id", "rank", "nranks", GLOBAL_RANK, "world_size"],
    *["collective", "seq", "size_bytes", "start_ns", "time_us"],
]
RANK = ["file_id", "job_rank"]
CALL = ["communicator", "collective", "seq"]

_PROCESS = ["file_id", "host", "pid"]
_PLACED = [*RANK, "host", *CALL, "rank", "nranks", "time_us", "reason"]
_NO_CALLS = "no all-reduce, all-gather or reduce-scatter has a record from each of its ranks"
_NO_RANK = "the trace does not give its rank, as it lacks distributedInfo"
_NO_GROUPS = "the trace's kernels name no process group, as with older PyTorch and in CUDA graphs"
_OTHER_STEPS = "the ranks' calls differ; trace the same steps on every rank"


def waits(dataset: Dataset, results: Collection[str]) -> pl.DataFrame:
    """A row for each rank, as `stragglers` gives them. Labels give way to the `results` columns."""
    wanted = {"calls": [*dataset.origin, *COLUMNS]}
    rows = dataset.collect(wanted, {"calls": COMPARABLE})["calls"]
    calls = placed(rows.select("file", "file_id", *label_columns(dataset), *COLUMNS))
    figures = (
        with_leads(calls.filter(IS_BARRIER))
        .group_by(RANK)
        .agg(
            last_share=(pl.col("lead_us") > 0).mean(),
            imposed_wait_ns=(pl.col("lead_us").sum() * 1e3).round().cast(pl.Int64),
            calls=pl.len().cast(pl.Int64),
        )
    )
    ranks = (
        calls.group_by(RANK, maintain_order=True)
        .agg(pl.col("host").first(), pl.col("reason").drop_nulls().first())
        .join(figures, RANK, "left", maintain_order="left")
        .select(
            "file_id",
            pl.col("job_rank").cast(pl.Int32, strict=False).alias("rank"),
            "host",
            "last_share",
            "imposed_wait_ns",
            pl.col("calls").fill_null(0),
            reason=pl.when(pl.col("calls").is_null()).then(pl.col("reason").fill_null(_NO_CALLS)),
        )
    )
    files = rows.select(dataset.origin).unique("file_id", maintain_order=True)
    labelled = files.rename(result_names(dataset.labels, results))
    return labelled.join(ranks, "file_id", maintain_order="left_right")


def placed(calls: pl.DataFrame) -> pl.DataFrame:
    """Gives each call its `communicator` and `job_rank`, or a `reason` why it cannot be compared.

    `calls` has `file`, `file_id`, the `COLUMNS` and perhaps the label `job`.
    """
    inspected = _placed_records(calls.filter(origin="inspector"))
    profiled = _placed_kernels(calls.filter(origin="profiler"))
    return pl.concat([inspected.select(_PLACED), profiled.select(_PLACED)])


def with_leads(calls: pl.DataFrame) -> pl.DataFrame:
    """The placed calls that all their ranks timed, each with its `lead_us`."""
    time = pl.col("time_us")
    lead = time.bottom_k(2).max().over(CALL) - time
    has_every_rank = pl.col("rank").n_unique().over(CALL) == pl.col("nranks")
    return (
        calls.filter(pl.col("reason").is_null(), pl.col("nranks") > 1, pl.col("seq").is_not_null())
        .filter(has_every_rank)
        .with_columns(lead_us=lead.clip(lower_bound=0))
    )


def _placed_records(calls: pl.DataFrame) -> pl.DataFrame:
    """A process with one GPU has a rank in each communicator, and goes by that in its largest."""
    has_one_gpu = (pl.col("rank").n_unique().over(*_PROCESS, "comm_id") == 1).all().over(_PROCESS)
    in_largest = pl.col("rank").get(pl.col("nranks").arg_max()).over(_PROCESS)
    return calls.with_columns(
        job_rank=pl.when(has_one_gpu).then(in_largest).otherwise("rank"),
        communicator=pl.lit(communicator_numbers(calls)).cast(pl.String),
        reason=pl.lit(None, pl.String),
    )


def _placed_kernels(calls: pl.DataFrame) -> pl.DataFrame:
    is_world = pl.col("nranks") == pl.col("world_size")
    group = pl.coalesce("comm_id", pl.when(is_world).then(pl.lit("world")))
    calls = calls.join(
        profiled_jobs(calls), "file_id", "inner", maintain_order="left"
    ).with_columns(
        job_rank=GLOBAL_RANK,
        rank=GLOBAL_RANK,
        communicator=pl.format("{} {} {}", "job_number", "nranks", group),
    )
    # Most traces do not number their calls, so only their likeness shows that they are the same.
    size = pl.when(pl.col("collective") != "alltoall").then("size_bytes")
    kind = pl.when(IS_BARRIER).then(pl.format("{} {}", "collective", size.fill_null(0)))
    calls = calls.with_columns(kind=kind).with_columns(
        differs=(pl.col("kind").min() != pl.col("kind").max()).over("communicator", "seq"),
        traced=pl.col("job_rank").n_unique().over("job_number"),
    )
    # The rank that is absent may be the late one, and one that it holds up would be blamed.
    lacks_ranks = pl.format("only {} of the job's {} ranks have a trace", "traced", "world_size")
    reason = (
        pl.when(pl.col("job_rank").is_null())
        .then(pl.lit(_NO_RANK))
        .when(pl.col("traced") < pl.col("world_size"))
        .then(lacks_ranks)
        .when(pl.col("communicator").is_null())
        .then(pl.lit(_NO_GROUPS))
        .when(pl.col("differs").any().over("communicator"))
        .then(pl.lit(_OTHER_STEPS))
    )
    return calls.with_columns(reason=reason)
