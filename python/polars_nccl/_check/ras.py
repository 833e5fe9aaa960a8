"""RAS reports, as the rules see them. The rules are in `rules/ras.py`."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, NamedTuple

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._data.dataset import Dataset
from polars_nccl._jobs.records import Attachment, Place

_SUFFIXES = re.compile(r"(\.(txt|text|log|out|json))?(\.(gz|zst))?$", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]+")


class Gpu(NamedTuple):
    """How RAS knows a rank across communicators."""

    address: str | None
    pid: int
    device: int | None


class Statement(NamedTuple):
    """A row of the table `ras`."""

    line: int
    local_time: datetime | None
    kind: str
    comm_id: str | None
    nranks: int | None
    rank: int | None
    ranks: int
    address: str | None
    pid: int | None
    device: int | None
    state: str | None
    collective: str | None
    launched: int
    message: str | None

    @property
    def gpu(self) -> Gpu | None:
        return None if self.pid is None else Gpu(self.address, self.pid, self.device)


@dataclass(frozen=True, kw_only=True, eq=False)
class RasReport(Attachment):
    """One report, or all of a file's events."""

    number: int | None
    """Within its file. Events have none."""
    local_time: datetime | None
    """Only JSON has one."""
    job_size: int | None
    statements: Sequence[Statement]

    def of_kind(self, kind: str) -> list[Statement]:
        return [statement for statement in self.statements if statement.kind == kind]

    def place_of(self, statement: Statement) -> Place:
        return Place(file=self.file, file_id=self.file_id, line=statement.line)


class RasReducer:
    """Keeps the reports whole, but for the events that tell of no death."""

    columns: ClassVar[Mapping[str, Sequence[str]]] = {
        "ras": [
            *("file", "file_id", "report$", "line", "local_time", "kind", "comm_id", "nranks"),
            *("rank", "ranks$", "address$", "pid", "device", "state", "collective", "count"),
            "message",
        ]
    }

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []

    def add(self, _table: str, rows: pl.DataFrame, /) -> None:
        rows = rows.filter((pl.col("kind") != "event") | (pl.col("state") == "dead"))
        rows = rows.rename(lambda name: name.removesuffix("$")).rename({"count": "launched"})
        self._parts.append(rows)

    def attachments(self, _dataset: Dataset, /) -> Iterator[RasReport]:
        if not self._parts:
            return
        for rows in pl.concat(self._parts).partition_by("file_id", "report"):
            statements = [Statement(*row) for row in rows.select(Statement._fields).iter_rows()]
            head = next((own for own in statements if own.kind == "report"), statements[0])
            yield RasReport(
                file=rows["file"][0],
                file_id=rows["file_id"][0],
                line=head.line,
                number=rows["report"][0],
                local_time=head.local_time,
                job_size=head.nranks if head.kind == "report" else None,
                statements=statements,
            )


def moments(reports: Sequence[RasReport]) -> list[RasReport]:
    """A report for each time that RAS was asked, the earliest first.

    `ras-1.txt` and `ras-1.json` are one answer in two forms, and show nothing about progress.
    The JSON, which says more, stands for both. Text has no time, so there the names give the order.
    """
    numbered = [report for report in reports if report.number is not None]
    by_name = grouped(numbered, _name_and_number)
    chosen = [
        max(by_name[name], key=lambda report: report.local_time is not None)
        for name in sorted(by_name)
    ]
    if all(report.local_time for report in chosen):
        chosen.sort(key=lambda report: report.local_time or datetime.min)
    return chosen


def _name_and_number(report: RasReport) -> tuple[str, int]:
    stem = _SUFFIXES.sub("", posixpath.normpath(report.file))
    return _NUMBER.sub(lambda number: number[0].zfill(20), stem), report.number or 0


def job_size(reports: Sequence[RasReport]) -> int:
    """At least so many ranks the job has. PyTorch may never make a communicator of them all."""
    sizes = [0]
    for report in reports:
        gpus = {own.gpu for own in report.statements if own.gpu and own.rank is not None}
        sizes += [len(gpus), report.job_size or 0]
        sizes += {own.nranks or 0 for own in report.statements}
    return max(sizes)


def global_ranks(reports: Sequence[RasReport]) -> dict[Gpu, int | None]:
    """Ranks in the whole job, which only a communicator of all its GPUs shows."""
    statements = [statement for report in reports for statement in report.statements]
    size = job_size(reports)
    claims: dict[Gpu, set[int]] = {}
    for statement in statements:
        if statement.nranks == size and statement.gpu and statement.rank is not None:
            claims.setdefault(statement.gpu, set()).add(statement.rank)
    # Two such communicators may order the GPUs differently, and RAS does not say which came first.
    return {gpu: min(ranks) if len(ranks) == 1 else None for gpu, ranks in claims.items()}
