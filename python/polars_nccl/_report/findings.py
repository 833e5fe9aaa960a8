"""The report's tables: suspects, the findings of `check`, and what could not be read."""

from collections import Counter
from typing import NamedTuple

import polars as pl

from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed
from polars_nccl._check.result import SEVERITIES, findings_of
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.page import Place, Table
from polars_nccl._report.plot import title_of_test
from polars_nccl._suspects.survey import Survey


class _FindingRow(NamedTuple):
    severity: str
    code: str
    culprits: str
    message: str
    where: Place
    advice: str | None


def suspect_table(survey: Survey) -> Table:
    """What is certain comes before what needs another test, and hosts come before links."""
    columns = ["action", "suspect", "hosts", "test", "evidence"]
    if survey.table.is_empty():
        return Table(columns, [])
    suspects = survey.table.sort(
        pl.col("action") == "retest", pl.col("kind") == "link", maintain_order=True
    )
    host_lists = pl.Series("hosts", [compress(hosts) for hosts in suspects["hosts"].to_list()])
    test = title_of_test(*survey.judged.by).alias("test")
    return Table(columns, suspects.select("action", "kind", host_lists, test, "evidence").rows())


def verdict_lists(survey: Survey) -> dict[str, str]:
    """The hosts of each verdict. Where all is well, none are worth listing."""
    if survey.table.is_empty():
        return {}
    return {word: compress(hosts) for word, hosts in survey.verdicts().items() if hosts}


def finding_table(findings: pl.DataFrame) -> Table:
    """Gravest first, and what many jobs say alike is one row."""
    gravest_first = findings.sort(pl.col("severity").cast(pl.Enum(SEVERITIES)), maintain_order=True)
    groups = gravest_first.partition_by(
        "severity", "code", "message", "advice", maintain_order=True
    )
    columns = ["severity", "finding", "culprit or candidates", "what", "where", "next"]
    return Table(columns, [_finding_row(like_findings) for like_findings in groups])


def _finding_row(like_findings: pl.DataFrame) -> _FindingRow:
    [first] = findings_of(like_findings.head(1))
    others = ""
    if like_findings.height > 1:
        others = f" and {counted(like_findings.height - 1, 'other')}"
    return _FindingRow(
        severity=first.severity,
        code=first.code,
        culprits=_culprits(like_findings),
        message=first.message,
        where=Place(file=first.file or "", line=first.line, others=others),
        advice=first.advice,
    )


def _culprits(findings: pl.DataFrame) -> str:
    """The commonest first."""
    counts: Counter[str] = Counter()
    for finding in findings_of(findings):
        counts.update(filter(None, finding.candidates or [finding.culprit]))
    return listed(
        name if count == 1 else f"{name} ({count} times)" for name, count in counts.most_common()
    )


def problem_table(dataset: Dataset) -> Table:
    columns = ["severity", "code", "file", "line", "message"]
    problems = dataset.collect({"problems": None})["problems"]
    return Table(columns, problems.select(columns).sort("severity", "file").rows())
