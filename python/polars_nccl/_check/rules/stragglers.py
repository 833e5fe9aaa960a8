"""A rank that slows its job by coming late to its calls."""

import json
from collections.abc import Iterator

from polars_nccl._check.job import Job
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.timings import Timings, late_ranks


def _trace(rank: int, time_us: int) -> str:
    """Eight all-reduces of two ranks, a line for each."""
    call = {"Collective name": "allreduce", "Group size": 2}
    kernel = {"cat": "kernel", "name": "ncclDevKernel_AllReduce", "dur": time_us, "args": call}
    events = ",\n".join(json.dumps({**kernel, "ts": step * 50_000}) for step in range(8))
    job = json.dumps({"rank": rank, "world_size": 2})
    return f'{{"distributedInfo": {job}, "traceEvents": [\n{events}]}}\n'


RANK_LATE = Rule(
    code="rank_late",
    tier=Tier.REMARK,
    impact=Impact.NONE,
    what="One rank comes late to collective calls again and again, and the others wait for it. "
    "It is late in its own work, since it does not wait for anybody itself. That may be by design, "
    "as where one rank writes the logs.",
    needs="Traces of PyTorch's profiler from every rank, NCCL Inspector's records, or NPKit dumps.",
    advice="Look at what this rank does between its calls. If its GPU idles, the CPU holds it up: "
    "run `py-spy top --pid PID` on it, and look for data loading, logging or garbage collection. "
    "If its kernels are slower, run `nvidia-smi -q -d PERFORMANCE,CLOCK` on its host and look for "
    "throttling, or else for larger batches. Then run with the hosts in another order: a delay "
    "that follows the host calls for draining it, and one that follows the rank is in the program. "
    "`polars-nccl stragglers` lists all ranks.",
)


@detects(
    RANK_LATE,
    Example(
        files={"rank0.json": _trace(0, 21_000), "rank1.json": _trace(1, 1_000)},
        message="Rank 1 comes about 20 ms after all others in 8 of the 8 calls compared, which "
        "holds them up for 160 ms.",
    ),
)
def rank_late(job: Job) -> Iterator[Hit]:
    # A rank that was traced several times is named once, where it is worst.
    named: set[Party] = set()
    for timings, late in late_ranks(job.attached(Timings)):
        party = Party(late.host or job.party_with_rank(late.job_rank).host, late.job_rank)
        if party in named:
            continue
        named.add(party)
        yield Hit(
            at=timings,
            blamed=[party],
            message=f"Rank {late.job_rank} comes about {_spelt(late.delay_us)} after all others in "
            f"{late.late_calls} of the {late.calls} calls compared, which holds them up for "
            f"{_spelt(late.imposed_wait_us)}.",
        )


def _spelt(time_us: float) -> str:
    milliseconds = time_us / 1e3
    return f"{milliseconds:.2g} ms" if milliseconds < 10 else f"{milliseconds:,.0f} ms"
