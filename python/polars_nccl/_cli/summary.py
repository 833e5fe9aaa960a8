"""`polars-nccl summary`"""

from argparse import Namespace

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import is_for_programs, show
from polars_nccl._cli.sources import open_tables
from polars_nccl._perf import LAUNCH_TIMES
from polars_nccl._summary import measurements, require_baseline, summary_of


def run(args: Namespace) -> None:
    baseline: dict[str, str] = {}
    for key, value in args.baseline:
        if baseline.setdefault(key, value) != value:
            raise ValueError(
                f"--baseline gives {key} twice; a baseline has one value of each label"
            )
    named = [*(args.by or ()), *baseline]
    found = measurements(open_tables(args), named)
    most = 1 if is_for_programs(args.format) else None
    chosen = [args.table] if args.table else list(found)[:most]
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
        elif name == "perf" and (summary["samples"] == 0).any() and _has_launch_times(found[name]):
            say(
                "samples is 0 for runs with -C 1, which time the launch and not the operation; "
                "those times are in perf.cpu_time_us"
            )
    for name in found:
        if name not in chosen and not args.table:
            say(f"the source holds {name} too; choose it with --table {name}")


def _has_launch_times(perf: pl.LazyFrame) -> bool:
    timed = pl.any_horizontal(pl.col(LAUNCH_TIMES).is_not_null())
    return bool(perf.select(timed.any()).collect().item())
