"""The table that `check` returns, and its rows as typed findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._base.hosts import natural

SEVERITIES = ["error", "warning", "info"]
"""The gravest first."""

_SCHEMA = pl.Schema(
    {
        "job": pl.String(),
        "severity": pl.String(),
        "code": pl.String(),
        "file": pl.String(),
        "file_id": pl.Int64(),
        "line": pl.Int64(),
        "host": pl.String(),
        "rank": pl.Int64(),
        "candidates": pl.List(pl.String),
        "message": pl.String(),
        "advice": pl.String(),
    }
)


@dataclass(frozen=True, kw_only=True)
class Finding:
    job: str
    severity: str
    code: str
    file: str | None
    file_id: int | None
    line: int | None
    host: str | None
    rank: int | None
    candidates: Sequence[str] | None
    message: str
    advice: str

    @property
    def culprit(self) -> str:
        """`node2, rank 2`; empty if there is none."""
        rank = None if self.rank is None else f"rank {self.rank}"
        return ", ".join(filter(None, [self.host, rank]))

    @property
    def place(self) -> str:
        """`node2.log:41`; empty if there is none."""
        return ":".join(str(part) for part in (self.file, self.line) if part is not None)


def findings_of(table: pl.DataFrame) -> list[Finding]:
    """The rows of a result of `check`."""
    return [Finding(**row) for row in table.iter_rows(named=True)]


def table_of(findings: Iterable[Finding]) -> pl.DataFrame:
    """Jobs with errors come first. Within a job and a severity, findings keep their order."""

    def gravity(finding: Finding) -> int:
        return SEVERITIES.index(finding.severity)

    by_job = grouped(findings, lambda finding: finding.job)
    jobs = [sorted(own, key=gravity) for own in by_job.values()]
    jobs.sort(key=lambda own: (gravity(own[0]), natural(own[0].job)))
    return pl.DataFrame([vars(finding) for own in jobs for finding in own], _SCHEMA)
