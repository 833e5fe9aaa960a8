"""Rules about jobs that came up and then stopped."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import counted
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job, Mismatch, RankCall
from polars_nccl._check.records import Line
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules.common import minority, most_candidates, who
from polars_nccl._check.rules.standing import as_standstill
from polars_nccl._check.rules.watchdog import (
    Wait,
    comparable,
    described_work,
    is_pairwise,
    timed_out_ranks,
    waits_of,
)
from polars_nccl._check.signatures.facts import (
    ConnectionClosed,
    JobCancelled,
    NamedPeer,
    TaskDied,
    TransferFailed,
)
from polars_nccl._check.signatures.signature import PYTHON, TORCH
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.records import Place, Process, Rank

# CUDA queues about a thousand launches, so no rank can enqueue much further ahead of another.
_MOST_AHEAD = 4096
_NEEDS_CALLS = (
    "`NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL`. Without `INIT`, only hosts are named."
)


@detects(
    Rule(
        code="collective_mismatch",
        tier=Tier.CAUSE,
        impact=Impact.CAN_FAIL,
        what="At some point the ranks of a communicator made calls that differ in their name, "
        "count, type, reduction or root. The minority is blamed.",
        needs=f"{_NEEDS_CALLS} PyTorch's time-outs or flight-recorder dumps show it too.",
        advice="TORCH_DISTRIBUTED_DEBUG=DETAIL stops at the first call that differs. Make every "
        "rank take the same branch with the same shapes, also where its batch or its experts "
        "differ.",
    ),
    Example(
        files=synthetic.log(
            synthetic.ready(),
            synthetic.all_reduce(0),
            synthetic.all_reduce(1),
            synthetic.all_reduce(2, count=128),
        ),
        message="collective call 1 differs: all_reduce of 256 float, redop sum by rank 0 on node0, "
        "rank 1 on node1; all_reduce of 128 float, redop sum by rank 2 on node2",
    ),
)
def collective_mismatch(job: Job) -> Iterator[Hit]:
    if job.is_deduplicated or (job.launches and job.is_finished):
        return
    for mismatch in job.mismatches:
        if _is_from_lost_lines(mismatch) and not job.has_failed:
            continue
        odd = minority(mismatch.calls, lambda made: made.digest)
        parts = []
        for alike in grouped(mismatch.calls, lambda made: made.digest).values():
            callers = who((job.party_of(made.rank) for made in alike), 3)
            parts.append(f"{_described(alike[0])} by {callers}")
        yield Hit(
            at=odd[0].call or odd[0].rank,
            message=f"collective call {mismatch.position + 1} differs: {'; '.join(parts)}",
            blamed=[job.party_of(made.rank) for made in odd],
        )
        return


def _described(made: RankCall) -> str:
    call = made.call
    if call is None:
        return "one kind of call"
    text = f"{call.collective} of {call.count} {call.dtype}"
    if call.redop is not None:
        text += f", redop {call.redop}"
    if call.root is not None:
        text += f", root {call.root}"
    return text


def _is_from_lost_lines(mismatch: Mismatch) -> bool:
    """A line that was lost shifts a rank's later calls, but not NCCL's own count of them."""
    counts_here = {made.call.op_count for made in mismatch.calls if made.call}
    counts_at_end = {rank.op_count for rank in mismatch.communicator.ranks}
    return len(counts_here) > 1 and len(counts_at_end) == 1


@detects(
    collective_mismatch.rule,
    Example(
        files=synthetic.log(
            synthetic.timeout(0), synthetic.timeout(1), synthetic.timeout(2, elements=128)
        ),
        message="the ranks timed out in different work: ALLREDUCE number 9 of 256 elements by rank "
        "0, rank 1; ALLREDUCE number 9 of 128 elements by rank 2",
    ),
    is_last_resort=True,
)
def timeouts_differ(job: Job) -> Iterator[Hit]:
    waits = (wait for wait in waits_of(job) if wait.work.number and not is_pairwise(wait.work))
    for alike in grouped(waits, lambda wait: (wait.group, wait.work.number)).values():
        odd = minority(alike, lambda wait: comparable(wait.work))
        if not odd or not _are_of_one_group(alike, odd):
            continue
        parts = [
            f"{described_work(work)} by {who((job.party_with_rank(own.rank) for own in same), 3)}"
            for work, same in grouped(alike, lambda wait: comparable(wait.work)).items()
        ]
        yield Hit(
            at=odd[0].line,
            message=f"the ranks timed out in different work: {'; '.join(parts[:3])}",
            blamed=[job.party_with_rank(wait.rank) for wait in odd],
        )
        return


def _are_of_one_group(waits: Sequence[Wait], odd: Sequence[Wait]) -> bool:
    """Groups may share a name or have none, and all number their work alike."""
    if len({wait.group_rank for wait in waits}) < len(waits):
        return False
    if waits[0].group is not None:
        return True
    return len(odd) < len(waits) and all(wait.rank == wait.group_rank for wait in waits)


class _Lag(NamedTuple):
    communicator: Communicator
    behind: Sequence[Rank]


@detects(
    Rule(
        code="rank_behind",
        tier=Tier.SYMPTOM,
        impact=Impact.FAILS,
        what="A rank made fewer collective calls than the others, and is blamed. A rank that waits "
        "in another communicator, timed out or saw a transfer fail is passed over. If most ranks "
        "are behind, this is only a warning. Logs that merely end give "
        "[no error](check.md#jobs-that-may-still-run), and most ranks must then stand at one call.",
        needs=_NEEDS_CALLS,
        advice="Get that process's stack (py-spy dump, gdb): it is busy, blocked or dead outside "
        "NCCL.",
    ),
    Example(
        files=synthetic.log(synthetic.ready(), *map(synthetic.all_reduce, [0, 1, 2, 0, 1])),
        message="rank 2 on node2 made 1 collective call, and the others wait in call 2",
    ),
)
def rank_behind(job: Job) -> Iterator[Hit]:
    lags = [_Lag(own, behind) for own in job.communicators if (behind := _furthest_behind(own))]
    if not lags or job.is_finished or job.is_deduplicated:
        return
    # A rank that waits in one communicator falls behind in its others, and is a victim.
    waiting = {
        (rank.process, rank.device)
        for lag in lags
        for rank in lag.communicator.ranks
        if rank.calls > lag.behind[0].calls
    }

    def not_waiting(lag: _Lag) -> list[Rank]:
        return [rank for rank in lag.behind if (rank.process, rank.device) not in waiting]

    lag = min(lags, key=lambda lag: (not not_waiting(lag), len(lag.behind)))
    suspects = _without_victims(job, not_waiting(lag) or lag.behind)
    counts = sorted(rank.calls for rank in lag.communicator.ranks)
    # Ranks enqueue ahead by differing amounts, so a hang shows as most of them at one call.
    most_are_level = counts[len(counts) // 2] == counts[-1]
    if not suspects or not (most_are_level or job.has_failed):
        return
    first = suspects[0]
    blamed = [job.party_of(rank) for rank in suspects]
    others = f"wait in call {counts[-1]}" if most_are_level else f"made up to {counts[-1]}"
    made = counted(counts[0], "collective call")
    hit = Hit(
        at=Place(file=first.file, file_id=first.file_id, line=first.last_call or first.line),
        message=f"{who(blamed)} made {made}, and the others {others}",
        blamed=blamed,
        is_mild=2 * len(lag.behind) > len(counts),
    )
    yield as_standstill(job, hit)


def _furthest_behind(communicator: Communicator) -> list[Rank]:
    """The ranks with the fewest calls, unless their logs merely lack some lines."""
    by_count = grouped(communicator.ranks, lambda rank: rank.calls)
    fewest, most = min(by_count), max(by_count)
    if not 0 < most - fewest <= _MOST_AHEAD:
        return []
    # A rank that destroyed the communicator has seen its calls end, so all ranks made them.
    if any(rank.ended == "destroyed" for rank in by_count[most]):
        return []
    latest = max(rank.op_count or 0 for rank in by_count[most])
    if latest == 0:
        return by_count[fewest]
    return [rank for rank in by_count[fewest] if rank.op_count != latest]


def _without_victims(job: Job, ranks: Sequence[Rank]) -> list[Rank]:
    """A rank that timed out, or whose transfer failed, was itself waiting in its last call."""
    timed_out = timed_out_ranks(job)
    cut_off = {line.process for line, _ in job.facts(TransferFailed)}
    # Any rank may see connections close once the watchdog ends the others.
    if not timed_out:
        cut_off |= {line.process for line, _ in job.facts(ConnectionClosed)}
    return [
        rank
        for rank in ranks
        if rank.process not in cut_off and job.party_of(rank).rank not in timed_out
    ]


@detects(
    Rule(
        code="rank_lost",
        tier=Tier.SYMPTOM,
        impact=Impact.FAILS,
        what="A process died. A launcher may name it with its signal, or Slurm its task; "
        "an abort does not count, as that is how the watchdog ends a victim. Otherwise ranks saw "
        "connections close, and the candidates are the ranks that neither warned nor timed out: "
        "the peers that the warnings name, or else those with connections to the ranks that "
        "warned.",
        needs="The launcher's output, or `NCCL_DEBUG=WARN`. `INFO` adds the ranks and their "
        "connections.",
        advice="Look there for a crash or an out-of-memory kill with dmesg -T and sacct -j JOB. "
        "Raise --mem for the one, and rerun with PYTHONFAULTHANDLER=1 for the other.",
    ),
    Example(
        files=synthetic.log("srun: error: node1: task 1: Killed\n"),
        message="a process died: srun: error: node1: task 1: Killed",
    ),
)
def task_died(job: Job) -> Iterator[Hit]:
    if job.is_finished:
        return
    for line in job.lines:
        # Tasks that die after Slurm cancels the job are no news.
        if line.meaning.has(JobCancelled):
            return
        if death := line.meaning.first(TaskDied):
            lost = Party(line.host)
            # A task may be a host's launcher. Then its rank lies elsewhere, unless it is 0.
            if death.task and job.party_with_rank(death.task).host == line.host:
                lost = Party(line.host, death.task)
            yield Hit(at=line, message=f"a process died: {line.message}", blamed=[lost])
            return


@detects(
    task_died.rule,
    Example(
        files=synthetic.log(
            synthetic.ready(), synthetic.warning(0, "Connection closed by remote peer node2<4711>")
        ),
        message="a process died: rank 0 on node0 saw a connection close, and rank 2 on node2 did "
        "not warn",
    ),
    yields_to=[task_died],
)
def peer_died(job: Job) -> Iterator[Hit]:
    lines = [line for line, _ in job.facts(ConnectionClosed)]
    if not lines or job.is_finished or job.is_deduplicated or not job.has_failed:
        return
    witnesses = {line.process for line in lines}
    reporters = {line.job_rank for line in job.failures if line.origin in (TORCH, PYTHON)} - {None}
    witnesses |= {member.process for member in job.members if member.rank in reporters}
    silent = _silent_parties(job, lines, witnesses)
    if not silent:
        return
    # The lost rank had a connection to each rank that saw one close.
    witness_ranks = {member.rank for member in job.members if member.process in witnesses}
    links = {(connection.sender, connection.receiver) for connection in job.connections}
    links |= {(receiver, sender) for sender, receiver in links}
    witnesses_linked = Counter(rank for rank, other in links if other in witness_ranks)
    by_links = grouped(silent, lambda party: witnesses_linked[party.rank])
    lost = by_links[max(by_links)]
    saw = sorted(map(job.party_of, lines), key=lambda party: party.rank or 0)
    message = f"a process died: {who(saw, 3)} saw a connection close, and {who(lost)} did not warn"
    yield Hit(at=lines[0], message=message, blamed=lost)


def _silent_parties(job: Job, lines: Sequence[Line], witnesses: Set[Process]) -> list[Party]:
    """Those that did not warn; only the ones on hosts that the warnings name, if there are such."""
    named = (peer.host for line in lines for peer in line.meaning.all(NamedPeer))
    # An address that no line ties to a host names nobody.
    peers = {
        host
        for host in map(job.roster.host_named, named)
        if not host[0].isdecimal() or host in job.roster.hosts
    }
    timed_out = timed_out_ranks(job)
    if not job.members and not timed_out:
        return [Party(host) for host in sorted(peers - {job.party_of(line).host for line in lines})]
    silent = [Party(own.host, own.rank) for own in job.members if own.process not in witnesses]
    if job.world is not None:
        silent += map(job.party_with_rank, job.world.missing.first(most_candidates(job)))
    # The watchdog ends a rank that waited too long, which makes it no culprit.
    silent = [party for party in silent if party.rank not in timed_out]
    return [party for party in silent if party.host in peers] or silent
