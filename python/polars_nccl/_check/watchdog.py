"""What PyTorch's time-outs say about the ranks."""

import re
from collections.abc import Iterator

from polars_nccl._base.text import counted, listed
from polars_nccl._check.model import Finding, Job, Row, grouped, minority, rank_of

# Early versions of PyTorch print no SeqNum.
_TIMEOUT = re.compile(r"WorkNCCL\((?:SeqNum=(\d+), )?OpType=(\w+)(?:, NumelIn=(\d+))?")
_ENQUEUED = re.compile(r"[Ll]ast enqueued NCCL work: (-?\d+)")
# Sizes may differ between ranks in these operations.
_UNEVEN = re.compile("SEND|RECV|ALLTOALL|COALESCED|^SCATTER|^GATHER")


def timed_out_ranks(job: Job) -> set[int | None]:
    return {row["rank"] for row in _by_rank(job, _TIMEOUT)} - {None}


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
