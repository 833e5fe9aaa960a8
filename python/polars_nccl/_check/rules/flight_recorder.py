"""Rules about the dumps of PyTorch's flight recorder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from polars_nccl._base.text import counted
from polars_nccl._check.flight import wording
from polars_nccl._check.flight.dumps import Dump
from polars_nccl._check.flight.mismatches import Difference, differences
from polars_nccl._check.flight.recording import Recording
from polars_nccl._check.flight.standstill import Holdup, Standstill, standstill_of
from polars_nccl._check.flight.synthetic import call, dumps
from polars_nccl._check.job import Job
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules import hangs
from polars_nccl._check.rules.common import MOST_CANDIDATES, who
from polars_nccl._check.rules.watchdog import timed_out_ranks

_NEEDS_DUMPS = "The flight-recorder dump of every rank: see [PyTorch jobs](pytorch.md)."
_LEAST_OUTVOTING = 3
_MOST_DESCRIBED = 3

_DONE = call("all_reduce", "completed")
_ENQUEUED = call("all_reduce")
_STARTED = call("all_reduce", "started")
_TIMED = {**_DONE, "time_discovered_started_ns": 1_800_000_000 * 10**9}


@dataclass(frozen=True, kw_only=True)
class _Reading:
    """What all these rules need to know of a job."""

    recording: Recording
    standstill: Standstill
    is_still: bool
    """Whether some ranks wait, and nothing shows that the job was moving when they were dumped."""
    has_lost_rank: bool
    """Whether the job failed without a time-out, and an awaited rank left no dump.

    The others then dump at once, wherever they are, so that their waits say nothing.
    """

    @property
    def is_hang(self) -> bool:
        return self.is_still and not self.has_lost_rank


_READINGS: WeakKeyDictionary[Job, _Reading] = WeakKeyDictionary()


def _reading(job: Job) -> _Reading:
    if job not in _READINGS:
        recording = Recording.of(job.attached(Dump))
        standstill = standstill_of(recording)
        has_timed_out = bool(recording.waiting and timed_out_ranks(job))
        if has_timed_out:
            # Dumps that a script took earlier do not show the hang.
            is_moving = all(dump.is_fresh for dump in recording.waiting)
        else:
            is_moving = recording.shows_motion
        _READINGS[job] = _Reading(
            recording=recording,
            standstill=standstill,
            is_still=bool(recording.waiting) and not is_moving and not job.is_finished,
            has_lost_rank=bool(standstill.without_dump) and job.has_failed and not has_timed_out,
        )
    return _READINGS[job]


def _parties(job: Job, ranks: Iterable[int]) -> list[Party]:
    return [job.party_with_rank(rank) for rank in ranks]


def _named(job: Job, own: Iterable[Dump]) -> str:
    return who(_parties(job, (dump.rank for dump in own)), _MOST_DESCRIBED)


def _waiting(job: Job, holdup: Holdup) -> str:
    """`rank 0, rank 1 wait in collective 5 of group 2 (all_reduce of 256 float)`"""
    verb = "waits" if len(holdup.waiters) == 1 else "wait"
    return f"{_named(job, holdup.waiters)} {verb} in {wording.of_wait(holdup.wait, holdup.team)}"


def _waiting_alone(job: Job, reading: _Reading, dump: Dump) -> str:
    """One rank's wait, with its frame."""
    wait = dump.waits[0]
    described = wording.of_wait(wait, reading.recording.teams.get(wait.group))
    return f"{_named(job, [dump])} waits in {described}{wording.at(wait.frame)}"


@detects(
    hangs.collective_mismatch.rule,
    Example(
        files=dumps([_ENQUEUED], [_ENQUEUED], [call("all_reduce", count=128)]),
        message="collective 1 of group 0 differs: all_reduce of 256 float by rank 0, rank 1; "
        "all_reduce of 128 float by rank 2",
    ),
)
def calls_differ(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    found = differences(reading.recording)
    if not found:
        return
    # A rank that goes astray does so in several groups, which can settle a tie in each.
    everywhere = set.intersection(*(set(difference.odd_ranks) for difference in found))
    clearest = min(found, key=lambda difference: len(difference.odd_ranks))
    odd = sorted(everywhere) or clearest.odd_ranks
    hangs_job = reading.is_still or any(difference.is_awaited for difference in found)
    yield Hit(
        at=reading.recording.dumps[odd[0]],
        message=_described(job, clearest),
        blamed=_parties(job, odd),
        advice="Find why that rank took another branch or had another shape or type of data; "
        "NCCL does not compare them, so a call that ends may give wrong numbers. With "
        "TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch raises at the first collective that differs.",
        is_mild=not (hangs_job or job.has_failed),
    )


def _described(job: Job, difference: Difference) -> str:
    variants = [
        f"{wording.of_call(variant.call)} by {who(_parties(job, variant.ranks), _MOST_DESCRIBED)}"
        f"{wording.at(variant.call.site.frame)}"
        for variant in difference.variants[:_MOST_DESCRIBED]
    ]
    if others := difference.variants[_MOST_DESCRIBED:]:
        variants.append(counted(len(others), "other call"))
    title = difference.team.title
    if difference.is_collective:
        return f"collective {difference.number} of {title} differs: {'; '.join(variants)}"
    return (
        f"transfer {difference.number} between two ranks of {title} differs: {'; '.join(variants)}"
    )


@detects(
    hangs.collective_mismatch.rule,
    Example(
        files=dumps([call("recv 0<-1")], [call("recv 1<-0")]),
        message="deadlock: rank 0 waits in a recv from rank 1 in group 0; rank 1 waits in a recv "
        "from rank 0 in group 0",
    ),
    yields_to=[calls_differ],
)
def deadlock(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    if not reading.is_hang or not reading.standstill.cycles:
        return
    cycle = min(reading.standstill.cycles, key=len)
    strayed = [dump for dump in cycle if (step := dump.waits[0].step) and step.breaks_habit]
    blocked = [dump for dump in cycle if dump.is_blocked]
    odd = next((own for own in (strayed, blocked) if len(own) == 1), cycle)
    shown = list(dict.fromkeys([*odd, *cycle]))
    waits = [_waiting_alone(job, reading, dump) for dump in shown[:_MOST_DESCRIBED]]
    if others := shown[_MOST_DESCRIBED:]:
        waits.append(f"the cycle holds {counted(len(others), 'more rank')}")
    if odd is strayed:
        waits.append(f"only rank {odd[0].rank} left the order of its earlier calls")
    yield Hit(
        at=odd[0],
        message=f"deadlock: {'; '.join(waits)}",
        blamed=_parties(job, (dump.rank for dump in odd)),
        advice="These ranks wait for each other. Make them call their groups in the same order, "
        "and give each send its receive: one side sends first, or both use batch_isend_irecv "
        "with peers that agree.",
    )


@detects(
    hangs.collective_mismatch.rule,
    Example(
        files=dumps([_DONE, call("broadcast")], [_DONE], [_DONE], [_DONE]),
        message="rank 0 waits in collective 2 of group 0 (broadcast of 256 float), which none of "
        "the other 3 members made",
    ),
    yields_to=[calls_differ, deadlock],
)
def lone_call(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    idle = reading.standstill.idle
    if not reading.is_hang or len(reading.recording.waiting) != 1 or len(idle) < _LEAST_OUTVOTING:
        return
    holdup = reading.standstill.holdups[idle[0].rank]
    if holdup.wait.seq is None or len(idle) != len(holdup.team.members) - 1:
        return
    [dump] = holdup.waiters
    waiting = _waiting_alone(job, reading, dump)
    yield Hit(
        at=dump,
        message=f"{waiting}, which none of the other {len(idle)} members made",
        blamed=_parties(job, [dump.rank]),
        advice="Look for a collective under a condition such as `if rank == 0`, or for a rank with "
        "more batches than the rest. If the call is right, all the others are held up outside "
        "NCCL: get their stacks (py-spy dump --pid PID).",
    )


@detects(
    hangs.rank_behind.rule,
    Example(
        files=dumps([_DONE, _ENQUEUED], [_DONE, _ENQUEUED], [_DONE]),
        message="rank 0, rank 1 wait in collective 2 of group 0 (all_reduce of 256 float) for "
        "rank 2, which is in no call. Its last was collective 1 of group 0 (all_reduce of 256 "
        "float)",
    ),
    yields_to=[calls_differ, lone_call],
)
def rank_idle(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    idle = reading.standstill.idle
    if not reading.is_hang or not idle:
        return
    first = idle[0]
    holdup = reading.standstill.holdups[first.rank]
    message = f"{_waiting(job, holdup)} for {_named(job, [first])}, which is in no call. "
    if first.last is None:
        message += "It has made none"
    else:
        last = wording.of_step(first.last, reading.recording.teams.get(first.last.group))
        message += f"Its last was {last}{wording.at(first.last.frame)}"
    yield Hit(
        at=first,
        message=message + _and_the_rest(job, reading, idle),
        blamed=_parties(job, (dump.rank for dump in idle)),
        advice="That rank is busy or blocked in what follows its last call, such as a data loader, "
        "a checkpoint or a lock; py-spy dump --pid PID shows where. If the work is merely slow, "
        "raise the timeout of init_process_group.",
    )


def _and_the_rest(job: Job, reading: _Reading, blamed: Sequence[Dump]) -> str:
    text = ""
    if len(blamed) > 1:
        text += f". Likewise awaited: {_named(job, blamed[1:])}"
    if missing := reading.standstill.without_dump:
        text += f". No dump shows {who(_parties(job, missing), _MOST_DESCRIBED)}"
    return text


@detects(
    hangs.rank_behind.rule,
    Example(
        files=dumps([_TIMED, _STARTED], [_TIMED, _ENQUEUED]),
        message="rank 0 waits in collective 2 of group 0 (all_reduce of 256 float); rank 1 has "
        "enqueued it, but its GPU has not started it",
    ),
    yields_to=[calls_differ, rank_idle],
)
def gpu_behind(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    held = reading.standstill.held_by_gpu
    if not reading.is_hang or not held:
        return
    first = held[0]
    holdup = reading.standstill.holdups[first.rank]
    wait = first.waits[0]
    own_call = wording.of_wait(wait, reading.recording.teams.get(wait.group))
    if wait.group == holdup.wait.group and wait.seq is not None and wait.seq == holdup.wait.seq:
        own_call = "it"
    yield Hit(
        at=first,
        message=f"{_waiting(job, holdup)}; {_named(job, [first])} has enqueued {own_call}"
        f"{wording.at(wait.frame)}, but its GPU has not started it"
        f"{_and_the_rest(job, reading, held)}",
        blamed=_parties(job, (dump.rank for dump in held)),
        advice="That GPU is held by an earlier kernel, or has failed. Look for an Xid there "
        "(dmesg -T | grep Xid); if there is none, CUDA_LAUNCH_BLOCKING=1 and py-spy dump show "
        "the kernel that does not end.",
    )


@detects(
    hangs.task_died.rule,
    Example(
        files=dumps([_ENQUEUED], [_ENQUEUED], size=3),
        message="rank 0, rank 1 wait in collective 1 of group 0 (all_reduce of 256 float), and no "
        "dump shows what rank 2 did",
    ),
    yields_to=[calls_differ, deadlock, lone_call, rank_idle, gpu_behind, hangs.task_died],
)
def dump_missing(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    missing = reading.standstill.without_dump
    if not (reading.is_still or job.has_failed):
        # In a job that moves, a dump that is older than the rest is no sign of a death.
        missing = [rank for rank in missing if rank not in reading.recording.dumps]
    if not missing or job.is_finished:
        return
    holdup = reading.standstill.holdups[missing[0]]
    named = who(_parties(job, missing), _MOST_DESCRIBED)
    yield Hit(
        at=holdup.waiters[0],
        message=f"{_waiting(job, holdup)}, and no dump shows what {named} did",
        blamed=_parties(job, missing[:MOST_CANDIDATES]),
        advice="A rank that crashes leaves no dump, but neither may those that the launcher then "
        "ends. Check again with every host's dumps and the launchers' output, and look on the "
        "candidates' hosts for a crash or an out-of-memory kill (dmesg -T).",
        is_mild=not (reading.is_still or job.has_failed),
        is_unproven=True,
    )


_EXPLAINERS = [calls_differ, deadlock, lone_call, rank_idle, gpu_behind, dump_missing]


@detects(
    Rule(
        code="call_stuck",
        tier=Tier.EFFECT,
        impact=Impact.FAILS,
        what="Flight-recorder dumps show a call that did not finish, and no rank that stayed away "
        "from it. Nobody is blamed. Unless a log shows a failure this is only a warning, since a "
        "snapshot of a running job can look the same.",
        needs=_NEEDS_DUMPS,
        advice="Suspect the network or a GPU: look for NCCL's warnings (NCCL_DEBUG=WARN) and for "
        "Xids (dmesg -T). With TORCH_NCCL_ENABLE_TIMING=1, dumps show whose GPU never started "
        "the call; with a larger TORCH_FR_BUFFER_SIZE, they keep more calls.",
    ),
    Example(
        files=dumps([_ENQUEUED], [_ENQUEUED]),
        message="rank 0, rank 1 wait in collective 1 of group 0 (all_reduce of 256 float), and the "
        "dumps show no rank that is to blame",
    ),
    yields_to=_EXPLAINERS,
)
def call_stuck(job: Job) -> Iterator[Hit]:
    reading = _reading(job)
    if not reading.is_still:
        return
    stuck = reading.standstill.stuck
    dump = stuck[0].waiters[0] if stuck else reading.recording.waiting[0]
    waiting = _waiting(job, stuck[0]) if stuck else _waiting_alone(job, reading, dump)
    yield Hit(
        at=dump,
        message=f"{waiting}, and the dumps show no rank that is to blame",
        is_mild=not job.has_failed,
    )


@detects(
    Rule(
        code="calls_under_way",
        tier=Tier.REMARK,
        impact=Impact.NONE,
        what="Flight-recorder dumps hold unfinished calls, but were written while the job moved: "
        "within seconds of a rank's last call, or before other ranks finished the same calls.",
        needs=_NEEDS_DUMPS,
        advice="If the job seems to hang, dump every rank again and check those dumps.",
    ),
    Example(
        files=dumps([_ENQUEUED], [_DONE]),
        message="the dumps were written while the job moved, with unfinished calls on 1 rank",
    ),
    yields_to=[*_EXPLAINERS, call_stuck],
)
def calls_under_way(job: Job) -> Iterator[Hit]:
    waiting = _reading(job).recording.waiting
    if waiting and not job.is_finished:
        ranks = counted(len(waiting), "rank")
        message = f"the dumps were written while the job moved, with unfinished calls on {ranks}"
        yield Hit(at=waiting[0], message=message)
