"""Rules about jobs that came up and then stopped."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from polars_nccl._base.text import counted
from polars_nccl._check.known import PEER_CLOSED, RDMA_FAILED
from polars_nccl._check.model import (
    Communicator,
    Finding,
    Job,
    Row,
    grouped,
    minority,
    process_of,
    who,
)
from polars_nccl._check.watchdog import timed_out_ranks

# CUDA queues about a thousand launches, so no rank can enqueue much further ahead of another.
_MOST_AHEAD = 4096
_LOST_ADVICE = "Look there for a crash or an out-of-memory kill (dmesg, the scheduler's log)."


def _call(call: Row) -> str:
    details = [f"{key} {call[key]}" for key in ("redop", "root") if call[key] is not None]
    return ", ".join([f"{call['collective']} of {call['count']} {call['dtype']}", *details])


def collective_mismatch(job: Job) -> Iterator[Finding]:
    if job.rows["tests"] and job.is_finished:
        return
    for communicator in job.communicators:
        if odd := minority(communicator.mismatch, _call):
            kinds = grouped(communicator.mismatch, _call).items()
            parts = (f"{text} by {who(map(job.process, calls), 3)}" for text, calls in kinds)
            if _lost_lines(communicator) and not job.is_troubled:
                continue
            yield Finding(
                "collective_mismatch",
                job.severity,
                odd[0],
                f"collective call {odd[0]['nth'] + 1} differs: {'; '.join(parts)}",
                "Find why that rank's program took another branch or had another shape of data.",
                [job.process(call) for call in odd],
            )
            return


def _lost_lines(communicator: Communicator) -> bool:
    """A line that was lost shifts a rank's later calls, but not NCCL's own count of them."""
    shifted = len({call["op_count"] for call in communicator.mismatch}) > 1
    return shifted and len({rank["op_count"] for rank in communicator.ranks}) == 1


def _lag(communicator: Communicator) -> list[Row]:
    """The ranks with the fewest calls, unless their logs merely lack some lines."""
    counts = sorted({rank["calls"] for rank in communicator.ranks})
    ahead = [rank for rank in communicator.ranks if rank["calls"] == counts[-1]]
    # A rank that destroyed the communicator has seen its calls end, so all ranks made them.
    if len(counts) == 1 or any(rank["ended"] == "destroyed" for rank in ahead):
        return []
    latest = max(rank["op_count"] or 0 for rank in ahead)
    return [
        rank
        for rank in communicator.ranks
        if rank["calls"] == counts[0] >= counts[-1] - _MOST_AHEAD
        and not 0 < latest == rank["op_count"]
    ]


def _writers(job: Job, pattern: str) -> list[Row]:
    return [w for w in job.rows["warnings"] if re.search(pattern, w["message"])]


def rank_behind(job: Job) -> Iterator[Finding]:
    lagging = [(c, behind) for c in job.communicators if (behind := _lag(c))]
    if not lagging or job.is_finished:
        return
    # A rank that waits in one communicator falls behind in its others, and is a victim.
    waiting = {
        (process_of(rank), rank["device"])
        for communicator, behind in lagging
        for rank in communicator.ranks
        if rank["calls"] > behind[0]["calls"]
    }

    def is_waiting(rank: Row) -> bool:
        return (process_of(rank), rank["device"]) in waiting

    communicator, behind = min(lagging, key=lambda x: (all(map(is_waiting, x[1])), len(x[1])))
    counts = sorted(rank["calls"] for rank in communicator.ranks)
    few = 2 * len(behind) <= len(counts)
    behind = [rank for rank in behind if not is_waiting(rank)] or behind
    blamed = [job.process(rank) for rank in behind]
    # One that timed out, or whose transfer failed, was itself waiting in its last call. But any
    # rank may see connections close once the watchdog ends the others.
    timed_out = timed_out_ranks(job)
    broken = RDMA_FAILED if timed_out else f"{RDMA_FAILED}|{PEER_CLOSED}"
    failed = set(map(process_of, _writers(job, broken)))
    blamed = [r for r in blamed if process_of(r) not in failed and r["rank"] not in timed_out]
    # Ranks enqueue ahead by differing amounts, so a hang shows as most of them at one call.
    level = counts[len(counts) // 2] == counts[-1]
    if not blamed or not (level or job.is_troubled):
        return
    first = next((r for r in behind if process_of(r) == process_of(blamed[0])), behind[0])
    others = f"wait in call {counts[-1]}" if level else f"made up to {counts[-1]}"
    yield Finding(
        "rank_behind",
        "error" if few else "warning",
        first | {"line": first["last_call"] or first["line"]},
        f"{who(blamed)} made {counted(counts[0], 'collective call')}, and the others {others}",
        "Get that process's stack (py-spy dump, gdb): it is busy, blocked or dead outside NCCL.",
        blamed,
    )


_CRASH = re.compile(r"tasks? ([\d,-]+): (?:Killed|Out Of Memory|Segmentation|Bus error)")


def rank_killed(job: Job) -> Iterator[Finding]:
    """Slurm names the task that died. Those that die after it cancels the job are no news."""
    lines = [row for row in job.rows["warnings"] if row["origin"] == "slurm"]
    for row in takewhile(lambda row: "CANCELLED" not in row["message"], lines):
        if (found := _CRASH.search(row["message"])) and not job.is_finished:
            # A task may be a host's launcher. Then its rank lies elsewhere, unless it is 0.
            rank = job.rank(int(found[1])) if found[1].isdigit() and found[1] != "0" else {}
            lost = rank if rank.get("host") == row["host"] else {"host": row["host"]}
            message = f"a process died: {row['message']}"
            yield Finding("rank_lost", "error", row, message, _LOST_ADVICE, [lost])
            return


def rank_lost(job: Job) -> Iterator[Finding]:
    warnings = _writers(job, PEER_CLOSED)
    if not warnings or job.is_finished or any(rank_killed(job)):
        return
    witnesses, timed_out = set(map(process_of, warnings)), timed_out_ranks(job)
    ranks = job.world.ranks if job.world else job.rows["devices"]
    silent = [rank for rank in ranks if process_of(rank) not in witnesses]
    silent += [job.rank(rank) for rank in job.world.missing[:999]] if job.world else []
    # The watchdog ends a rank that waited too long, which makes it no culprit.
    silent = [rank for rank in silent if rank["rank"] not in timed_out]
    peers = {host for w in warnings for host in re.findall(r"peer ([A-Za-z][\w-]*)", w["message"])}
    peers -= {"localhost"}
    if not ranks and not timed_out:
        silent = [
            {"host": host, "rank": None} for host in sorted(peers - {h for h, _ in witnesses})
        ]
    silent = [rank for rank in silent if rank["host"] in peers] or silent
    # The lost rank had a connection to each rank that saw one close.
    seen = {rank["rank"] for rank in ranks if process_of(rank) in witnesses}
    links = {(c["sender"], c["receiver"]) for c in job.rows["connections"]}
    links |= {(receiver, sender) for sender, receiver in links}
    score = Counter(rank for rank, other in links if other in seen)
    if likely := grouped(silent, lambda rank: score[rank["rank"]]):
        lost = likely[max(likely)]
        saw = sorted(map(job.process, warnings), key=lambda rank: rank["rank"] or 0)
        yield Finding(
            "rank_lost",
            "error",
            warnings[0],
            f"a process died: {who(saw, 3)} saw a connection close, and {who(lost)} did not warn",
            _LOST_ADVICE,
            lost,
        )
