"""Rules about jobs that came up and then stopped."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from polars_nccl._check.known import PEER_CLOSED, RDMA_FAILED
from polars_nccl._check.model import (
    Communicator,
    Finding,
    Job,
    Row,
    grouped,
    minority,
    process_of,
    rank_of,
    who,
)
from polars_nccl._text import counted, listed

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


def _timed_out(job: Job) -> set[int | None]:
    return {row["rank"] for row in _by_rank(job, _TIMEOUT)} - {None}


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
    timed_out = _timed_out(job)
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
    witnesses, timed_out = set(map(process_of, warnings)), _timed_out(job)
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


# Early versions of PyTorch print no SeqNum.
_TIMEOUT = re.compile(r"WorkNCCL\((?:SeqNum=(\d+), )?OpType=(\w+)(?:, NumelIn=(\d+))?")
_ENQUEUED = re.compile(r"[Ll]ast enqueued NCCL work: (-?\d+)")
# Sizes may differ between ranks in these operations.
_UNEVEN = re.compile("SEND|RECV|ALLTOALL|COALESCED|^SCATTER|^GATHER")


def watchdog_timeout(job: Job) -> Iterator[Finding]:
    timeouts, enqueued = _by_rank(job, _TIMEOUT), _by_rank(job, _ENQUEUED)
    if not timeouts:
        return
    ranks = {row["rank"] for row in timeouts}
    highest = max(row["rank"] or 0 for row in timeouts + enqueued)
    size = min(job.world.size if job.world else highest + 1, 2**20)
    calm = [] if ranks == {None} else [rank for rank in range(size) if rank not in ranks]
    calm = _holes(job, timeouts) or calm
    idle = grouped((r for r in enqueued if r["rank"] not in ranks), lambda r: int(r["found"][0]))
    odd = minority(timeouts, lambda r: r["found"][: 2 if _UNEVEN.search(r["found"][1]) else 3])
    awaited = min(int(row["found"][0] or 0) for row in timeouts)
    behind = [row for row in enqueued if int(row["found"][0]) < awaited]
    if behind := idle[min(idle)] if idle else behind:
        suspects = [row["rank"] for row in behind]
        why = f"rank {listed(suspects)} had enqueued only work {behind[0]['found'][0]}"
    # Ranks that wait in other groups are in other work too, so the fewer suspects are the likelier.
    elif odd and not 0 < len(calm) <= len(odd):
        suspects = [row["rank"] for row in odd]
        why = f"rank {odd[-1]['rank']} was in other work, {_work(odd[-1])}"
    elif job.world is None and len(calm) > len(timeouts):
        suspects, why = [], "most ranks did not, or their logs are missing"
    else:
        suspects = calm
        why = f"rank {listed(calm)} did not" if calm else "no rank in these logs stands out"
    first = next((row for row in timeouts if row["rank"] not in suspects), timeouts[0])
    yield Finding(
        "watchdog_timeout",
        "error",
        first,
        f"{counted(len(timeouts), 'rank')} timed out waiting in {_work(first)}; {why}",
        "A rank that times out was waiting. Read the log and the stack of the one that did not, or "
        "whose work differs; if there is none, suspect the network.",
        [job.rank(rank) for rank in suspects[:999] if rank is not None],
    )


def _holes(job: Job, timeouts: list[Row]) -> list[int]:
    """If the time-outs are in a group that numbers its ranks anew, those of it that had none."""
    inner = {
        row["rank"]: int(found[1])
        for row in timeouts
        if row["rank"] is not None and (found := re.search(r"\[Rank (\d+)\]", row["message"]))
    }
    if all(rank == own for rank, own in inner.items()):
        return []
    for communicator in job.communicators:
        ranks = {job.process(rank)["rank"]: rank["rank"] for rank in communicator.ranks}
        if inner.items() <= ranks.items():
            return [rank for rank in ranks if rank not in inner and rank is not None]
    # Without NCCL's log, rely on groups being evenly spaced.
    low, high = min(inner), max(inner)
    step = (high - low) // max(inner[high] - inner[low], 1)
    first = low - step * inner[low]
    if step < 1 or first < 0 or any(first + step * own != rank for rank, own in inner.items()):
        return []
    return [rank for rank in range(first, high, step)[: 2**20] if rank not in inner]


def _work(timeout: Row) -> str:
    number, operation, elements = timeout["found"]
    parts = [operation, number and f"number {number}", elements and f"of {elements} elements"]
    return " ".join(filter(None, parts))


def _by_rank(job: Job, pattern: re.Pattern[str]) -> list[Row]:
    """Each rank's first line of PyTorch's that matches, with the groups `found`."""
    first: dict[int | None, Row] = {}
    for line in job.rows["warnings"]:
        if line["origin"] == "torch" and (found := pattern.search(line["message"])):
            rank = rank_of(line)
            first.setdefault(rank, line | {"rank": rank, "found": found.groups()})
    # The exception repeats a rank's line without its prefix.
    return [row for rank, row in first.items() if rank is not None] or list(first.values())
