"""What PyTorch's time-outs say about the ranks. PyTorch calls an enqueued operation *work*."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import counted, listed
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Line
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.rules.common import MOST_CANDIDATES, minority, most_candidates
from polars_nccl._check.signatures.facts import Enqueued, FailedWork, GroupRank, TimedOut
from polars_nccl._check.signatures.table import F
from polars_nccl._jobs.missing import MissingRanks

Timeouts = Mapping[int | None, tuple[Line, TimedOut]]
"""Each rank's first time-out."""

_DEFAULT_GROUP = "0"
_BARRIER_ADVICE = (
    "The others wait in a barrier, mostly while that rank saves a checkpoint or evaluates, which "
    "py-spy dump shows. Raise the timeout of init_process_group, or share that work out."
)


class Wait(NamedTuple):
    """A time-out, with its process group as far as the lines show it."""

    line: Line
    work: TimedOut
    rank: int
    group: str | None
    group_rank: int | None


class _Suspicion(NamedTuple):
    ranks: Sequence[int | None]
    reason: str


def timed_out_ranks(job: Job) -> set[int]:
    return {rank for rank in _first_by_rank(job, TimedOut) if rank is not None}


def waits_of(job: Job) -> list[Wait]:
    """The `[Rank R]` of a time-out may be that of another group, so the next line says which."""
    waits: list[Wait] = []
    latest: dict[int, int] = {}
    for line in job.lines:
        rank = line.job_rank
        if rank is None:
            continue
        if work := line.meaning.first(TimedOut):
            stated = line.meaning.first(GroupRank)
            latest[rank] = len(waits)
            waits.append(Wait(line, work, rank, None, stated.rank if stated else None))
        elif rank in latest and (failed := line.meaning.first(FailedWork)):
            wait = waits[latest[rank]]
            if wait.work.number == failed.number:
                waits[latest.pop(rank)] = wait._replace(group=failed.group, group_rank=failed.rank)
    # The exception that ends a rank repeats one of its time-outs.
    placed = {(wait.rank, wait.work) for wait in waits if wait.group is not None}
    fresh = (wait for wait in waits if wait.group or (wait.rank, wait.work) not in placed)
    return [own[0] for own in grouped(fresh, lambda own: (own.rank, own.work, own.group)).values()]


def evenly_spaced(in_group: Mapping[int, int]) -> range | None:
    """A group's ranks up to the highest that is known, from their numbers in the job and in it."""
    lowest, highest = min(in_group), max(in_group)
    if all(rank == group_rank for rank, group_rank in in_group.items()):
        return range(highest + 1)
    step = (highest - lowest) // max(in_group[highest] - in_group[lowest], 1)
    first = lowest - step * in_group[lowest]
    is_even = all(first + step * group_rank == rank for rank, group_rank in in_group.items())
    return range(first, highest + 1, step) if step > 0 and first >= 0 and is_even else None


@detects(
    Rule(
        code="watchdog_timeout",
        tier=Tier.SYMPTOM,
        impact=Impact.FAILS,
        what="PyTorch gave up waiting for a call. The ranks that time out are victims. The one "
        "that is blamed had enqueued less, was in another call, or is the rank of that process "
        "group that did not time out.",
        needs="The standard error of every rank. `NCCL_DEBUG=INFO` adds the hosts.",
        advice="A rank that times out was waiting. Get the stack of the one that did not (py-spy "
        "dump). If none stands out, rerun with TORCH_NCCL_TRACE_BUFFER_SIZE=2000 "
        "TORCH_NCCL_DUMP_ON_TIMEOUT=1 TORCH_NCCL_ENABLE_TIMING=1, and check the dumps.",
    ),
    Example(
        files=synthetic.log(synthetic.timeout(0), synthetic.timeout(2)),
        message="2 ranks timed out waiting in ALLREDUCE number 9 of 256 elements; rank 1 did not",
    ),
)
def watchdog_timeout(job: Job) -> Iterator[Hit]:
    timeouts = _first_by_rank(job, TimedOut)
    if not timeouts:
        return
    enqueued = {rank: work.number for rank, (_, work) in _first_by_rank(job, Enqueued).items()}
    suspicion = (
        _absent_from_groups(job, timeouts)
        or _least_enqueued(timeouts, enqueued)
        or _odd_or_calm(job, timeouts, enqueued)
    )
    if job.is_deduplicated:
        suspicion = _Suspicion([], "Ray left out lines, so others may have too")
    suspects = set(suspicion.ranks)
    victim = next((rank for rank in timeouts if rank not in suspects), next(iter(timeouts)))
    line, work = timeouts[victim]
    known = [rank for rank in suspicion.ranks[:MOST_CANDIDATES] if rank is not None]
    yield Hit(
        at=line,
        message=f"{counted(len(timeouts), 'rank')} timed out waiting in {described_work(work)}; "
        f"{suspicion.reason}",
        blamed=[job.party_with_rank(rank) for rank in known],
        advice=_BARRIER_ADVICE if known == [0] and _is_barrier(work) else None,
    )


def _is_barrier(work: TimedOut) -> bool:
    return work.operation == "BARRIER" or (work.operation, work.elements) == ("ALLREDUCE", 1)


def _absent_from_groups(job: Job, timeouts: Timeouts) -> _Suspicion | None:
    """The members of the named subgroups with time-outs that had none in any group."""
    absent: set[int] = set()
    for group, waits in grouped(waits_of(job), lambda wait: wait.group).items():
        in_group = {wait.rank: wait.group_rank or 0 for wait in waits}
        members = None if group in (None, _DEFAULT_GROUP) else evenly_spaced(in_group)
        # If most are absent, it is more likely their logs that are.
        if members is None or len(members) >= 2 * len(in_group):
            continue
        # Nothing shows a group's last rank, but groups mostly have a power of two.
        lacks_its_last = len(members) == len(in_group) > 1 and (len(members) + 1).bit_count() == 1
        last = members[-1] + members.step
        if lacks_its_last and last in job.reporting_ranks:
            absent.add(last)
        absent.update(members)
    calm = sorted(absent - timeouts.keys())
    return _Suspicion(calm, f"rank {listed(calm)} of that group did not") if calm else None


def _least_enqueued(timeouts: Timeouts, enqueued: Mapping[int | None, int]) -> _Suspicion | None:
    """The ranks without a time-out that enqueued least, or else those short of the awaited work."""
    calm = grouped((rank for rank in enqueued if rank not in timeouts), enqueued.__getitem__)
    if calm:
        behind = calm[min(calm)]
    else:
        awaited = min(work.number or 0 for _, work in timeouts.values())
        behind = [rank for rank, number in enqueued.items() if number < awaited]
    if not behind:
        return None
    return _Suspicion(behind, f"rank {listed(behind)} had enqueued only work {enqueued[behind[0]]}")


def _odd_or_calm(job: Job, timeouts: Timeouts, enqueued: Mapping[int | None, int]) -> _Suspicion:
    """The ranks whose work differs, or the *calm* ones, which did not time out."""
    works = {rank: work for rank, (_, work) in timeouts.items()}
    odd = minority(list(works), lambda rank: comparable(works[rank]))
    highest = max(rank or 0 for rank in [*timeouts, *enqueued, job.roster.highest_rank])
    size = job.world.size if job.world else highest + 1
    everyone = range(0 if None in timeouts else size)
    calm = _calm_in_group(job, timeouts) or MissingRanks(everyone, timeouts.keys())
    # Ranks that wait in other groups are in other work too, so the fewer suspects are the likelier.
    if odd and (not calm or len(odd) < calm.count):
        return _Suspicion(
            odd, f"rank {odd[-1]} was in other work, {described_work(works[odd[-1]])}"
        )
    if job.world is None and calm.count > len(timeouts):
        return _Suspicion([], "most ranks did not, or their logs are missing")
    if not calm:
        return _Suspicion([], "no rank in these logs stands out")
    return _Suspicion(calm.first(most_candidates(job)), f"rank {calm} did not")


def _calm_in_group(job: Job, timeouts: Timeouts) -> MissingRanks | None:
    """If the time-outs are in a group that numbers its ranks anew, those of it that had none."""
    in_group = {
        rank: stated.rank
        for rank, (line, _) in timeouts.items()
        if rank is not None and (stated := line.meaning.first(GroupRank))
    }
    if all(rank == group_rank for rank, group_rank in in_group.items()):
        return None
    for communicator in job.communicators:
        numbering = {job.party_of(rank).rank: rank.rank for rank in communicator.ranks}
        if in_group.items() <= numbering.items():
            return MissingRanks([rank for rank in numbering if rank is not None], set(in_group))
    # Without NCCL's log, rely on groups being evenly spaced.
    members = evenly_spaced(in_group)
    return MissingRanks(members, set(in_group)) if members else None


def is_pairwise(work: TimedOut) -> bool:
    """Such work is numbered by each rank for itself."""
    return work.operation.startswith(("SEND", "RECV", "COALESCED"))


def comparable(work: TimedOut) -> TimedOut:
    """Without the size, in the operations in which that may differ between ranks."""
    if is_pairwise(work) or work.operation.startswith(("ALLTOALL", "SCATTER", "GATHER")):
        return replace(work, elements=None)
    return work


def described_work(work: TimedOut) -> str:
    text = work.operation
    if work.number is not None:
        text += f" number {work.number}"
    if work.elements is not None:
        text += f" of {work.elements} elements"
    return text


def _first_by_rank(job: Job, kind: type[F]) -> dict[int | None, tuple[Line, F]]:
    """Each rank's first such fact. The rank is unknown only if no line gives one."""
    firsts: dict[int | None, tuple[Line, F]] = {}
    for line, fact in job.facts(kind):
        firsts.setdefault(line.job_rank, (line, fact))
    # The exception repeats a rank's line without its prefix.
    if len(firsts) > 1:
        firsts.pop(None, None)
    return firsts
