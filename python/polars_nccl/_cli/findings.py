"""Prints the findings of `check`."""

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import printable
from polars_nccl._check.result import Finding, findings_of
from polars_nccl._cli import progress
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import show

_CANDIDATES_SHOWN = 8


def show_findings(table: pl.DataFrame, form: str) -> None:
    """Sentences fit no columns, so people get a list."""
    if form != "table":
        show(table, form)
    elif table.is_empty():
        say("no findings")
    else:
        progress.clear()
        for job, findings in grouped(findings_of(table), lambda finding: finding.job).items():
            print(printable(job))
            for finding in findings:
                _print(finding)


def _print(finding: Finding) -> None:
    heading = f"{finding.severity} {finding.code}"
    if blamed := finding.culprit or _candidates(finding):
        heading += f": {blamed}"
    print(f"  {printable(heading)}")
    place = f"at {finding.place}" if finding.place else ""
    for line in (finding.message, place, finding.advice):
        if line:
            print(f"      {printable(line)}")


def _candidates(finding: Finding) -> str:
    names = list(finding.candidates or ())
    if len(names) > _CANDIDATES_SHOWN:
        names = [*names[:_CANDIDATES_SHOWN], "others"]
    return f"perhaps {names[0]}" if len(names) == 1 else " or ".join(names)
