"""The report's tables: suspects, the findings of `check`, and what could not be read."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed
from polars_nccl._check.result import Finding
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.likeness import like_findings
from polars_nccl._report.page import Cases, Place, Table
from polars_nccl._report.plot import title_of_test
from polars_nccl._suspects.rows import SCHEMA
from polars_nccl._suspects.survey import Survey


class _SuspectRow(NamedTuple):
    action: str
    kind: str
    hosts: str
    test: str
    evidence: Cases


class _FindingRow(NamedTuple):
    severity: str
    code: str
    culprits: str
    message: Cases
    where: Place
    advice: str | None


def ranked_suspects(survey: Survey) -> pl.DataFrame:
    """What is certain comes before what needs another test, and hosts come before links.

    `host_list` has the hosts in Slurm's form, and `title` names the test.
    """
    if survey.table.is_empty():
        return pl.DataFrame(schema={**SCHEMA, "host_list": pl.String, "title": pl.String})
    suspects = survey.table.sort(
        pl.col("action") == "retest",
        pl.col("kind") != "host",
        pl.col("kind") == "link",
        maintain_order=True,
    )
    host_lists = pl.Series([compress(hosts) for hosts in suspects["hosts"].to_list()])
    return suspects.select(*SCHEMA, host_list=host_lists, title=title_of_test(*survey.judged.by))


def suspect_table(suspects: pl.DataFrame) -> Table:
    """A suspect of several tests is one row, and so are all the links that need a retest."""
    is_doubtful_link = (pl.col("kind") == "link") & (pl.col("action") == "retest")
    groups = suspects.with_columns(
        subject=pl.when(~is_doubtful_link).then("host_list")
    ).partition_by("action", "kind", "subject", maintain_order=True)
    columns = ["action", "suspect", "hosts", "test", "evidence"]
    return Table(columns, [_suspect_row(like_suspects) for like_suspects in groups])


def _suspect_row(like_suspects: pl.DataFrame) -> _SuspectRow:
    first = like_suspects.row(0, named=True)
    hosts = first["host_list"]
    evidence = first["evidence"]
    if (link_count := like_suspects["host_list"].n_unique()) > 1:
        members = compress(host for pair in like_suspects["hosts"].to_list() for host in pair)
        hosts = f"{link_count:,} links among {members}"
        evidence = "no host or split explains them"
    test = first["title"]
    if (test_count := like_suspects["title"].n_unique()) > 1:
        test += f", and {counted(test_count - 1, 'other test')}"
    cases = like_suspects.select(
        pl.concat_str("host_list", pl.format("({}):", "title"), "evidence", separator=" ")
    )
    return _SuspectRow(
        action=first["action"],
        kind=first["kind"],
        hosts=hosts,
        test=test,
        evidence=Cases(summary=evidence, cases=cases.to_series().to_list()),
    )


def verdict_lists(survey: Survey) -> dict[str, str]:
    """The hosts of each verdict. Where all is well, none are worth listing."""
    if survey.table.is_empty():
        return {}
    return {word: compress(hosts) for word, hosts in survey.verdicts().items() if hosts}


def finding_table(findings: Sequence[Finding]) -> Table:
    """Gravest first, and what many jobs say alike is one row."""
    columns = ["severity", "finding", "culprit or candidates", "what", "where", "next"]
    return Table(columns, [_finding_row(group) for group in like_findings(findings)])


def _finding_row(group: Sequence[Finding]) -> _FindingRow:
    first = group[0]
    others = f" and {counted(len(group) - 1, 'other')}" if len(group) > 1 else ""
    cases = [": ".join(filter(None, [finding.place, finding.message])) for finding in group]
    return _FindingRow(
        severity=first.severity,
        code=first.code,
        culprits=_culprits(group),
        message=Cases(summary=first.message, cases=cases),
        where=Place(file=first.file or "", line=first.line, others=others),
        advice=first.advice,
    )


def _culprits(findings: Sequence[Finding]) -> str:
    """The commonest first."""
    counts: Counter[str] = Counter()
    for finding in findings:
        counts.update(filter(None, finding.candidates or [finding.culprit]))
    return listed(
        name if count == 1 else f"{name} ({count} times)" for name, count in counts.most_common()
    )


def problem_table(dataset: Dataset) -> Table:
    columns = ["severity", "code", "file", "line", "message"]
    problems = dataset.collect({"problems": None})["problems"]
    return Table(columns, problems.select(columns).sort("severity", "file").rows())
