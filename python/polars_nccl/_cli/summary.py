"""`polars-nccl summary`"""

from argparse import Namespace

from polars_nccl._cli import say
from polars_nccl._cli.output import show
from polars_nccl._cli.sources import open_tables
from polars_nccl._summary import measurements, require_baseline, summary_of


def run(args: Namespace) -> None:
    baseline = dict(args.baseline)
    named = [*(args.by or ()), *baseline]
    found = measurements(open_tables(args), named)
    # A program that reads the output expects one table.
    chosen = (
        [args.table] if args.table else list(found)[: 1 if args.format in ("csv", "json") else None]
    )
    for name in chosen:
        if name not in found:
            raise ValueError(f"the source has no rows in {name}")
        require_baseline(found[name], baseline)
        summary = summary_of(found[name], named, baseline, args.in_place).collect()
        if name != chosen[0]:
            print()
        show(summary, args.format)
        if summary.is_empty():
            say('no measurements; the "files" and "tests" tables say what the source holds')
    for name in found:
        if name not in chosen and not args.table:
            say(f"the source holds {name} too; choose it with --table {name}")
