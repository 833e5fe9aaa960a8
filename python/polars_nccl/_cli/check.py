"""`polars-nccl check`"""

from argparse import Namespace
from typing import cast

import polars as pl

from polars_nccl._check import check
from polars_nccl._cli import progress, say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._tables import Source
from polars_nccl._text import printable


def run(args: Namespace) -> bool:
    return show_findings(check(cast("Source", open_tables(args)), expect=args.expect), args.format)


def show_findings(findings: pl.DataFrame, form: str) -> bool:
    """Says whether any is an error. Sentences fit no columns, so people get a list."""
    if form != "table":
        show(findings, form)
    elif findings.is_empty():
        say("no findings")
    else:
        progress.clear()
        for (job,), own in findings.group_by("job", maintain_order=True):
            print(printable(job))
            for row in own.iter_rows(named=True):
                rank = None if row["rank"] is None else f"rank {row['rank']}"
                culprit = ", ".join(filter(None, [row["host"], rank]))
                culprit = culprit or " or ".join((row["candidates"] or [])[:8])
                culprit += " or others" * (len(row["candidates"] or []) > 8)
                place = ":".join(str(row[key]) for key in ("file", "line") if row[key] is not None)
                heading = f"{row['severity']} {row['code']}" + (f": {culprit}" if culprit else "")
                print(f"  {printable(heading)}")
                for line in filter(None, [row["message"], place and f"at {place}", row["advice"]]):
                    print(f"      {printable(line)}")
    return "error" in findings["severity"]
