"""Decides from a sample of a job's calls whether some rank comes late again and again.

Some rank is last in every call, so being last proves nothing. A rank's *balance* in a call is how
much less time it spent there than the others did on average. Balances are summed over *stretches*
of the run. That cancels what a rank only passes on: a wait in one group that makes it late in the
next, or a late exit from one call that makes it late for the next.
"""

from dataclasses import dataclass

import polars as pl

from polars_nccl._jobs.dumps import dump_jobs_in
from polars_nccl._timing import durations
from polars_nccl._timing.calls import BARRIER_EVENTS
from polars_nccl._timing.durations import CALL, RANK

CALL_COLUMNS = ["file", "file_id", *durations.COLUMNS]
SPAN_COLUMNS = [
    *["file", "file_id", "rank", "side", "buffer", "event"],
    *["seq", "size_bytes", "duration_ns", "damaged"],
]

_SAMPLE_CALLS = 256
# 2³² ÷ the golden ratio. Its multiples spread evenly, whatever the period of a training step.
_SPREADER = 2_654_435_769

_STRETCHES = 8
_LEAST_RATIO_TO_SHORTFALL = 10
# The sum of a rank's margins ÷ the root of their squares. N equal ones give √N, and one pause 1.
_LEAST_STEADINESS = 1.9
_LEAST_SHARE_OF_TIME = 0.1
_LEAST_DELAY_US = 100
# Processes that share a GPU take turns of over 2 ms, which looks like a steady delay. So a shorter
# one counts only where it makes up most of the calls' time.
_CLEAR_DELAY_US = 3000
_CLEAR_SHARE_OF_TIME = 0.5


@dataclass(frozen=True, kw_only=True)
class LateRank:
    file_id: int
    job_rank: int
    host: str | None
    calls: int
    """How many were compared."""
    late_calls: int
    """Those with a lead of at least half its usual `delay_us`."""
    delay_us: float
    """The mean of its leads, each weighted by its length."""
    imposed_wait_us: float


def sample_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """Some calls of each rank in each group. A sample of samples is a sample of the whole."""
    usable = calls.filter(durations.COMPARABLE, durations.IS_BARRIER)
    return _sample(usable, ["file_id", "host", "pid", "comm_id", "rank"])


def sample_spans(spans: pl.DataFrame) -> pl.DataFrame:
    """The same for a dump's spans. Only the first buffer takes part in every call."""
    usable = spans.filter(
        pl.col("event").is_in(BARRIER_EVENTS),
        pl.col("duration_ns").is_not_null(),
        ~pl.col("damaged"),
        side="gpu",
        buffer=0,
    )
    return _sample(usable, ["file_id", "rank"])


def _sample(rows: pl.DataFrame, caller: list[str]) -> pl.DataFrame:
    """The choice depends on a call's number alone, so all ranks keep the same calls."""
    if rows.height <= _SAMPLE_CALLS:
        return rows
    lot = pl.col("seq") % 2**31 * _SPREADER % 2**32
    return rows.filter(lot.rank("ordinal").over(caller) <= _SAMPLE_CALLS)


def late_in_calls(calls: pl.DataFrame) -> list[LateRank]:
    """The late ranks in a sample of calls, worst first."""
    return _late_ranks(durations.placed(calls))


def late_in_spans(spans: pl.DataFrame) -> list[LateRank]:
    """The late ranks in a sample of spans, worst first."""
    jobs = {file_id: job.number for file_id, job in dump_jobs_in(spans).items()}
    calls = spans.select(
        "file_id",
        "rank",
        "seq",
        job_rank="rank",
        host=pl.lit(None, pl.String),
        communicator=pl.col("file_id").replace_strict(jobs, return_dtype=pl.Int64),
        collective=pl.format("{} {}", pl.col("event").cast(pl.String), "size_bytes"),
        time_us=pl.col("duration_ns") / 1e3,
        reason=pl.lit(None, pl.String),
    )
    nranks = pl.col("rank").max().over("communicator").cast(pl.Int64) + 1
    return _late_ranks(calls.with_columns(nranks=nranks))


def _late_ranks(calls: pl.DataFrame) -> list[LateRank]:
    compared = durations.with_leads(
        calls.with_columns(largest_size=pl.col("nranks").max().over(RANK))
    )
    time = pl.col("time_us")
    others_time = (time.sum().over(CALL) - time) / (pl.len().over(CALL) - 1)
    compared = compared.with_columns(balance=others_time - time)

    lead = pl.col("lead_us")
    delay = (lead * lead).sum() / lead.sum()
    share = pl.col("balance").sum() / (time + pl.col("balance")).sum()
    is_clear = (delay >= _CLEAR_DELAY_US) | (share >= _CLEAR_SHARE_OF_TIME)
    ranks = compared.group_by(RANK).agg(
        host=pl.col("host").first(),
        calls=pl.len(),
        late_calls=(lead >= delay / 2).sum(),
        delay_us=delay,
        imposed_wait_us=lead.sum(),
        matters=(lead.max() >= _LEAST_DELAY_US) & (share >= _LEAST_SHARE_OF_TIME) & is_clear,
    )
    late = ranks.filter("matters").drop("matters").join(_steadily_last(compared), RANK, "semi")
    worst_first = late.sort(-pl.col("imposed_wait_us"), *RANK)
    return [LateRank(**row) for row in worst_first.iter_rows(named=True)]


def _steadily_last(calls: pl.DataFrame) -> pl.DataFrame:
    """The ranks whose balance tops that of their largest group's others, stretch after stretch."""
    series = [*RANK, "communicator", "collective"]
    position = pl.col("seq").rank("ordinal").over(series) - 1
    # Where its largest group cannot be compared, a rank may only pass on a delay from there.
    is_largest = pl.col("nranks") == pl.col("largest_size")
    stretches = (
        calls.with_columns(
            stretch=position * _STRETCHES // pl.len().over(series),
            peers=pl.when(is_largest).then("communicator").min().over(RANK),
        )
        .drop_nulls("peers")
        .group_by(*RANK, "peers", "stretch")
        .agg(pl.col("balance").sum())
    )
    balance = pl.col("balance")
    runner_up = balance.top_k(2).min().over("peers", "stretch")
    margin = pl.col("margin")
    return (
        stretches.with_columns(
            margin=(balance - runner_up).clip(lower_bound=0),
            shortfall=balance.max().over("peers", "stretch") - balance,
        )
        .group_by(RANK)
        .agg(
            is_ahead=margin.sum() > _LEAST_RATIO_TO_SHORTFALL * pl.col("shortfall").sum(),
            is_steady=margin.sum() > _LEAST_STEADINESS * (margin * margin).sum().sqrt(),
            is_whole_run=pl.len() == _STRETCHES,
        )
        .filter("is_ahead", "is_steady", "is_whole_run")
    )
