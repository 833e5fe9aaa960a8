"""Prints the findings of `check`."""

import polars as pl

from polars_nccl._base.text import printable
from polars_nccl._check.model import Row
from polars_nccl._check.wording import culprit, place
from polars_nccl._cli import progress
from polars_nccl._cli.messages import say
from polars_nccl._cli.output import show

_CANDIDATES_SHOWN = 8


def show_findings(findings: pl.DataFrame, form: str) -> None:
    """Sentences fit no columns, so people get a list."""
    if form != "table":
        show(findings, form)
    elif findings.is_empty():
        say("no findings")
    else:
        progress.clear()
        for (job,), own in findings.group_by("job", maintain_order=True):
            print(printable(job))
            for row in own.iter_rows(named=True):
                _print(row)


def _print(finding: Row) -> None:
    candidates, where = finding["candidates"] or [], place(finding)
    blamed = culprit(finding) or " or ".join(candidates[:_CANDIDATES_SHOWN])
    blamed += " or others" * (len(candidates) > _CANDIDATES_SHOWN)
    heading = f"{finding['severity']} {finding['code']}" + (blamed and f": {blamed}")
    print(f"  {printable(heading)}")
    for line in filter(None, [finding["message"], where and f"at {where}", finding["advice"]]):
        print(f"      {printable(line)}")
