"""Rules about jobs that came up and then stopped."""

import re
from collections.abc import Iterator

from polars_nccl._check.known import PEER_CLOSED
from polars_nccl._check.model import Finding, Job, Row, grouped, listed, minority, who
from polars_nccl._text import counted


def _call(call: Row) -> str:
    details = [f"{key} {call[key]}" for key in ("redop", "root") if call[key] is not None]
    return ", ".join([f"{call['collective']} of {call['count']} {call['dtype']}", *details])


def collective_mismatch(job: Job) -> Iterator[Finding]:
    if job.rows["tests"] and job.is_finished:
        return
    for communicator in job.communicators:
        if odd := minority(communicator.mismatch, _call):
            kinds = grouped(communicator.mismatch, _call).items()
            parts = (f"{text} by rank {listed(c['rank'] for c in calls)}" for text, calls in kinds)
            yield Finding(
                "collective_mismatch",
                job.severity,
                odd[0],
                f"collective call {odd[0]['nth'] + 1} differs: {'; '.join(parts)}",
                "Find why that rank's program took another branch or had another shape of data.",
                [job.process(call) for call in odd],
            )
            return


def rank_behind(job: Job) -> Iterator[Finding]:
    lagging = []
    for communicator in job.communicators:
        counts = sorted(rank["calls"] for rank in communicator.ranks)
        behind = [rank for rank in communicator.ranks if rank["calls"] == counts[0]]
        # Ranks enqueue ahead by differing amounts, so a hang shows as most of them at one call.
        if len(behind) < len(counts) and counts[len(counts) // 2] == counts[-1]:
            lagging.append((communicator, behind, counts[-1]))
    if not lagging or job.is_finished:
        return
    # A rank that waits in one communicator falls behind in its others, and is a victim.
    waiting = {
        (r["host"], r["pid"]) for c, _, most in lagging for r in c.ranks if r["calls"] == most
    }
    _, behind, most = min(
        lagging, key=lambda x: sum((r["host"], r["pid"]) in waiting for r in x[1])
    )
    behind = [r for r in behind if (r["host"], r["pid"]) not in waiting] or behind
    blamed = [job.process(rank) for rank in behind]
    yield Finding(
        "rank_behind",
        "error",
        behind[0] | {"line": behind[0]["last_call"] or behind[0]["line"]},
        f"{who(blamed)} made {counted(behind[0]['calls'], 'collective call')}, "
        f"and the others wait in call {most}",
        "Get that process's stack (py-spy dump, gdb): it is busy, blocked or dead outside NCCL.",
        blamed,
    )


def rank_lost(job: Job) -> Iterator[Finding]:
    warnings = [w for w in job.rows["warnings"] if re.search(PEER_CLOSED, w["message"])]
    if not warnings or job.is_finished or job.world is None:
        return
    ranks = job.world.ranks
    witnesses = {(warning["host"], warning["pid"]) for warning in warnings}
    silent = [rank for rank in ranks if (rank["host"], rank["pid"]) not in witnesses]
    silent += [job.rank(rank) for rank in job.world.missing[:999]]
    # The lost rank had a connection to each rank that saw one close.
    links = {frozenset((c["sender"], c["receiver"])) for c in job.rows["connections"]}
    seen = [rank["rank"] for rank in ranks if (rank["host"], rank["pid"]) in witnesses]
    score = {
        s["rank"]: sum(frozenset((s["rank"], other)) in links for other in seen) for s in silent
    }
    lost = [rank for rank in silent if score[rank["rank"]] == max(score.values())]
    killed = {
        w["host"] for w in job.rows["warnings"] if re.search("Killed|Memory|Segm", w["message"])
    }
    lost = [rank for rank in lost if rank["host"] in killed] or lost
    if lost:
        yield Finding(
            "rank_lost",
            "error",
            warnings[0],
            f"a process died: rank {listed(seen)} saw its connections close, "
            f"and {who(lost)} did not warn",
            "Look there for a crash or an out-of-memory kill (dmesg, the scheduler's log).",
            lost,
        )


_TIMEOUT = re.compile(r"WorkNCCL\(SeqNum=(\d+), OpType=(\w+)(?:, NumelIn=(\d+))?")
_ENQUEUED = re.compile(r"[Ll]ast enqueued NCCL work: (-?\d+)")


def watchdog_timeout(job: Job) -> Iterator[Finding]:
    lines = [row for row in job.rows["warnings"] if row["origin"] == "torch"]
    timeouts = _by_rank(lines, _TIMEOUT)
    if not timeouts:
        return
    ranks = {row["rank"] for row in timeouts}
    size = job.world.size if job.world else max((r["rank"] or 0 for r in lines), default=0) + 1
    calm = [] if ranks == {None} else [r for r in range(min(size, 2**20)) if r not in ranks]
    enqueued = _by_rank(lines, _ENQUEUED)
    least = min((int(row["found"][0]) for row in enqueued), default=0)
    behind = [row["rank"] for row in enqueued if int(row["found"][0]) == least]
    # Sizes may differ between ranks in these operations.
    uneven = re.compile("SEND|RECV|ALLTOALL|COALESCED|SCATTER$|^GATHER")
    odd = minority(timeouts, lambda r: r["found"][: 2 if uneven.search(r["found"][1]) else 3])
    if 0 < len(behind) < len(enqueued):
        suspects, why = behind, f"rank {listed(behind)} had enqueued only work {least}"
    elif odd and len(odd) < len(timeouts):
        suspects = [row["rank"] for row in odd]
        why = f"rank {listed(suspects)} was in other work, {_work(odd[0])}"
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


def _work(timeout: Row) -> str:
    number, operation, elements = timeout["found"]
    return f"{operation} number {number}" + (f" of {elements} elements" if elements else "")


def _by_rank(lines: list[Row], pattern: re.Pattern[str]) -> list[Row]:
    """Each rank's first line that matches, with the groups `found`."""
    first: dict[int | None, Row] = {}
    for line in lines:
        if found := pattern.search(line["message"]):
            first.setdefault(line["rank"], line | {"found": found.groups()})
    return list(first.values())
