"""Who waits for whom, from the dumps of NCCL's proxy threads."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import listed
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import ProxyOp
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.rules.common import who
from polars_nccl._check.waits import dead_ends

Snapshot = Sequence[ProxyOp]
"""The operations in one dump of one rank."""

_CYCLES_SHOWN = 3
_PROGRESS = attrgetter(
    "op_count", "peer", "channel", "state", "posted", "received", "transmitted", "done"
)


@detects(
    Rule(
        code="proxy_stall",
        tier=Tier.SYMPTOM,
        impact=Impact.CAN_FAIL,
        what="Proxy dumps show which rank waits for which. The candidates are where those waits "
        "end: a rank that waits for nobody, or ranks that wait for each other. It is only a "
        "warning unless two dumps show no progress. Dumps cannot show waits on NVLink or shared "
        "memory, and cover only a process's newest communicator, so an empty one proves nothing. "
        "NCCL's own dumps give no direction for collectives.",
        needs="`NCCL_PROXY_DUMP_SIGNAL=10`, and `kill -10` to every rank twice, seconds apart.",
        advice="Run py-spy dump and nvidia-smi where the waits end. Ranks that wait for each "
        "other point to the link between them, or to calls in different orders.",
    ),
    Example(
        files=synthetic.log(synthetic.ready(), "ACTIVE OPS\n[0-1|3| Recv 1R/0]\n[X]\n"),
        message="the waits of rank 2 end at rank 1 on node1 (one dump does not prove a stall)",
    ),
)
def proxy_stall(job: Job) -> Iterator[Hit]:
    snapshots = _snapshots(job)
    latest = {rank: own[-1] for rank, own in snapshots.items()}
    graph = {rank: _awaited_peers(snapshot, latest) for rank, snapshot in latest.items()}
    ends = dead_ends(graph)
    if not ends:
        return
    waiting = sorted(rank for rank, peers in graph.items() if peers)
    idle = [job.party_with_rank(end[0]) for end in ends if len(end) == 1]
    cycles = [end for end in ends if len(end) > 1]
    parts = [f"the waits of rank {listed(waiting)} end at {who(idle)}"] if idle else []
    parts += [f"ranks {listed(cycle)} wait for each other" for cycle in cycles[:_CYCLES_SHOWN]]

    is_proven = all(_stands_still(snapshots[rank]) for rank in waiting)
    proof = "two dumps show no progress" if is_proven else "one dump does not prove a stall"
    if job.is_finished:
        proof += "; the job went on later"
    yield Hit(
        at=latest[waiting[0]][0],
        message=f"{'; '.join(parts)} ({proof})",
        blamed=[job.party_with_rank(rank) for end in ends for rank in end],
        is_mild=not is_proven,
    )


def _snapshots(job: Job) -> dict[int, list[Snapshot]]:
    """Each rank's dumps, oldest first."""
    dumps = grouped(job.proxy_ops, lambda op: (op.dump, (op.file_id, op.job_rank)))
    for dump in job.proxy_dumps:
        dumps.setdefault((dump.dump, (dump.file_id, dump.job_rank)), [])
    snapshots: dict[int, list[Snapshot]] = {}
    for number, (file_id, rank) in sorted(dumps, key=lambda key: key[0] or 0):
        if rank is not None:
            snapshots.setdefault(rank, []).append(dumps[number, (file_id, rank)])
    return snapshots


def _awaited_peers(snapshot: Snapshot, latest: Mapping[int, Snapshot]) -> set[int]:
    awaited: set[int] = set()
    starved: set[int] = set()
    for siblings in grouped(snapshot, lambda op: op.line).values():
        some_are_done = any(op.state == "done" for op in siblings)
        for op in siblings:
            if op.peer is None or op.state == "done":
                continue
            if op.state in ("receiving", "sending") or (some_are_done and op.kind == "p2p"):
                awaited.add(op.peer)
            elif op.direction == "send" and op.state == "waiting_for_gpu":
                starved.add(op.peer)
            # Where a collective has no direction, only a peer without work shows anything.
            elif op.direction is None and op.peer in latest and not latest[op.peer]:
                awaited.add(op.peer)
    # A sender whose GPU has nothing to send is held up by its own receives, if it has any.
    return awaited or starved


def _stands_still(snapshots: Sequence[Snapshot]) -> bool:
    if len(snapshots) < 2:
        return False
    return list(map(_PROGRESS, snapshots[-2])) == list(map(_PROGRESS, snapshots[-1]))
