"""What rules look at, and what they find."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from polars_nccl._base.text import listed

Row = dict[str, Any]
Severity = Literal["error", "warning", "info"]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_TROUBLE = re.compile(r"(?i)Connection (closed|reset)|truncated|mismatch|Got completion|failure")
_RANK = r"(?:global[_-]?)?rank[_=.-]?(\d{1,9})"
# A folder is a rank's only if that is all its name says: `lora_rank16` is an experiment's.
_RANK_FOLDER = re.compile(_RANK, re.IGNORECASE)
# A file's name says more, as `train_rank3.log` does. But some ranks are not the job's.
_RANK_IN_NAME = re.compile(
    rf"(?<![a-z])(?<!lora[_.-])(?<!low[_.-])(?<!local[_.-])(?<!node[_.-]){_RANK}(?![a-z\d])",
    re.IGNORECASE,
)


def process_of(row: Row) -> tuple[str | None, int | None]:
    return row.get("host"), row.get("pid")


def rank_of(row: Row) -> int | None:
    """A row that no log line precedes may still lie in a file named for its rank."""
    if row["rank"] is not None or row.get("origin") == "slurm":
        return cast("int | None", row["rank"])
    *folders, name = row["file"].split("/")
    if named := _RANK_IN_NAME.findall(name):
        return int(named[-1])
    for folder in reversed(folders):
        if found := _RANK_FOLDER.fullmatch(folder):
            return int(found[1])
    return None


def release(banner: Row) -> tuple[int, int]:
    """The 2 and 28 of NCCL 2.28.9."""
    major, minor, _ = banner["nccl_version"].split(".")
    return int(major), int(minor)


def is_leader(banner: Row) -> bool:
    """Up to 2.21 only a rank 0 prints the banner."""
    return release(banner) < (2, 22)


@dataclass
class Communicator:
    """The ranks of one communicator, as far as their logs are there."""

    ranks: list[Row]
    """Rows of `comms`, each with the count of its collective `calls`, the line of the
    `last_call` and its `op_count`."""
    mismatch: list[Row] = field(default_factory=list)
    """Each rank's call at the first place where they differ."""

    @cached_property
    def size(self) -> int:
        return max(rank["nranks"] or 0 for rank in self.ranks)

    @property
    def is_stuck(self) -> bool:
        """It was begun, and no rank got through its initialisation."""
        return all(r["started"] and not r["completed"] and not r["calls"] for r in self.ranks)

    @cached_property
    def missing(self) -> list[int]:
        present = {rank["rank"] for rank in self.ranks}
        size = 0 if None in present else min(self.size, 2**20)
        return [rank for rank in range(size) if rank not in present]


@dataclass
class Job:
    name: str = ""
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """Its rows of each table. Repeats of a process's line are one row, with their `repeats`."""
    communicators: list[Communicator] = field(default_factory=list)

    @cached_property
    def is_troubled(self) -> bool:
        """Whether something says that it failed. A log that merely ends may be a running job's."""
        return any(test["status"] != "passed" for test in self.rows["tests"]) or any(
            row["origin"] != "nccl" or _TROUBLE.search(row["message"])
            for row in self.rows["warnings"]
        )

    @cached_property
    def is_finished(self) -> bool:
        """Whether it ran to its end. Whatever is odd in it then caused no hang."""
        if tests := self.rows["tests"]:
            return all(t["status"] == "passed" or t["avg_busbw_gbs"] is not None for t in tests)
        endings = {comm["ended"] for comm in self.rows["comms"]}
        if not endings or None in endings or any(c.is_stuck for c in self.communicators):
            return False
        # PyTorch also aborts its communicators when all is well.
        return endings == {"destroyed"} or not self.is_troubled

    @property
    def severity(self) -> Severity:
        return "warning" if self.is_finished else "error"

    @cached_property
    def world(self) -> Communicator | None:
        """Its first communicator of the largest size, whose ranks are the job's."""
        return max(self.communicators, key=lambda c: (c.size, len(c.ranks)), default=None)

    @cached_property
    def _by_process(self) -> dict[tuple[str | None, int | None], list[Row]]:
        return grouped(self.world.ranks if self.world else self.rows["devices"], process_of)

    @cached_property
    def _by_rank(self) -> dict[int, Row]:
        logged = [*(self.world.ranks if self.world else ()), *self.rows["devices"]]
        return {row["rank"]: row for row in reversed(logged)}

    def process(self, row: Row) -> Row:
        """A row's writer with its rank in the job, so that findings agree on the ranks' numbers."""
        if row.get("origin") == "torch" and row["rank"] is not None:
            # PyTorch's lines name no process, but their rank is already the job's.
            return self.rank(row["rank"])
        own = self._by_process.get(process_of(row), [])
        # A process that drives several GPUs has a rank for each.
        alike = [r for r in own if len(own) == 1 or r["device"] == row.get("device")]
        if len(alike) == 1:
            return alike[0]
        return {"host": row.get("host"), "rank": row.get("rank") if own or not self.world else None}

    def rank(self, rank: int) -> Row:
        """What is known about a rank that may have left no log."""
        return self._by_rank.get(rank, {"rank": rank, "host": None})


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


def who(rows: Iterable[Row], most: int = 6) -> str:
    """`rank 2 on node2, rank 5`"""

    def name(row: Row) -> str:
        rank = None if row.get("rank") is None else f"rank {row['rank']}"
        return " on ".join(filter(None, [rank, row.get("host")])) or "an unknown process"

    return listed(map(name, rows), most)
