"""What rules look at, and what they find."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

Row = dict[str, Any]
Severity = Literal["error", "warning", "info"]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass
class Communicator:
    """The ranks of one communicator, as far as their logs are there."""

    ranks: list[Row]
    """Rows of `comms`, each with the count of its collective `calls` and the line of the last."""
    mismatch: list[Row] = field(default_factory=list)
    """Each rank's call at the first place where they differ."""

    @property
    def size(self) -> int:
        return max(rank["nranks"] or 0 for rank in self.ranks)

    @property
    def is_stuck(self) -> bool:
        """It was begun, and no rank got through its initialisation."""
        return all(r["started"] and not r["completed"] and not r["calls"] for r in self.ranks)

    @property
    def missing(self) -> list[int]:
        present = {rank["rank"] for rank in self.ranks}
        return [rank for rank in range(min(self.size, 2**20)) if rank not in present]


@dataclass
class Job:
    name: str = ""
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """Its rows of each table. Repeats of a process's line are one row, with their `repeats`."""
    communicators: list[Communicator] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        """Whether it ran to its end. Whatever is odd in it then caused no hang."""
        if tests := self.rows["tests"]:
            return all(t["status"] == "passed" or t["avg_busbw_gbs"] is not None for t in tests)
        comms = self.rows["comms"]
        return bool(comms) and all(comm["ended"] == "destroyed" for comm in comms)

    @property
    def severity(self) -> Severity:
        return "warning" if self.is_finished else "error"

    @property
    def world(self) -> Communicator | None:
        """Its first communicator of the largest size, whose ranks are the job's."""
        return max(self.communicators, key=lambda c: (c.size, len(c.ranks)), default=None)

    def process(self, row: Row) -> Row:
        """A row's writer with its rank in the job, so that findings agree on the ranks' numbers."""
        world = self.world.ranks if self.world else []
        own = [r for r in world if (r["host"], r["pid"]) == (row.get("host"), row.get("pid"))]
        if len(own) == 1:
            return own[0]
        return {"host": row.get("host"), "rank": row.get("rank") if own or not world else None}

    def rank(self, rank: int) -> Row:
        """What is known about a rank that may have left no log."""
        logged = [*(self.world.ranks if self.world else ()), *self.rows["devices"]]
        return next((row for row in logged if row["rank"] == rank), {"rank": rank, "host": None})


@dataclass
class Finding:
    code: str
    severity: Severity
    evidence: Row
    """The row whose `file`, `file_id` and `line` are cited."""
    message: str
    advice: str
    blamed: Sequence[Row] = ()
    """The `host` and `rank` of the culprit, or of each candidate."""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def minority(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[Row]:
    """The rows that differ from the commonest value; all of them if no value is the commonest."""
    counts = Counter(map(key, rows)).most_common(2)
    if len(counts) < 2:
        return []
    return [row for row in rows if counts[0][1] == counts[1][1] or key(row) != counts[0][0]]


def listed(items: Iterable[object], most: int = 6) -> str:
    texts = list(dict.fromkeys(map(str, items)))
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def who(rows: Iterable[Row]) -> str:
    """`rank 2 on node2, rank 5`"""

    def name(row: Row) -> str:
        rank = None if row.get("rank") is None else f"rank {row['rank']}"
        return " on ".join(filter(None, [rank, row.get("host")])) or "an unknown process"

    return listed(map(name, rows))
