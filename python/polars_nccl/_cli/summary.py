"""`polars-nccl summary`"""

from argparse import Namespace
from collections.abc import Sequence

import polars as pl

from polars_nccl._cli import say
from polars_nccl._cli.output import is_for_programs, show, show_statistics
from polars_nccl._cli.sources import open_tables
from polars_nccl._perf import circumstances
from polars_nccl._perf.results import LAUNCH_TIMES, Results
from polars_nccl._perf.summary import Grouping, measured_tables, read_measurements, summary_of
from polars_nccl._text import counted, listed


def run(args: Namespace) -> None:
    grouping = Grouping(
        by=args.by or (),
        baseline=_baseline(args.baseline),
        in_place=args.in_place,
        keep_wrong=args.keep_wrong,
    )
    results = read_measurements(open_tables(args), grouping, circumstances.COLUMNS)
    found = measured_tables(results)
    if args.table and args.table not in found:
        raise ValueError(f"the source has no rows in {args.table}")
    most = 1 if is_for_programs(args.format) else None
    chosen = [args.table] if args.table else found[:most]
    for name in chosen:
        summary = summary_of(results, name, grouping).collect()
        if name != chosen[0]:
            print()
        (show_statistics if name == "perf" else show)(summary, args.format)
        if summary.is_empty():
            say('no measurements; the "files" and "tests" tables say what the source holds')
        elif name == "perf":
            _explain_gaps(summary, results)
            say_mixtures(circumstances.mixtures(results, grouping.named))
    for name in found:
        if name not in chosen and not args.table:
            say(f"the source holds {name} too; choose it with --table {name}")


def say_mixtures(names: Sequence[str]) -> None:
    if names:
        say(
            f"some groups mix runs that differ in {listed(names)}; "
            f"--by {','.join(names[:6])} would part them"
        )


def _baseline(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    baseline: dict[str, str] = {}
    for key, value in pairs:
        if baseline.setdefault(key, value) != value:
            raise ValueError(
                f"--baseline gives {key} twice; a baseline has one value of each label"
            )
    return baseline


def _explain_gaps(summary: pl.DataFrame, results: Results) -> None:
    if (summary["left_out"] > 0).any():
        wrong = results.launches.filter("wrong_results").collect().height
        say(f"left out {counted(wrong, 'run')} with wrong results; --keep-wrong takes them in")
    has_launch_times = pl.any_horizontal(pl.col(LAUNCH_TIMES).is_not_null()).any()
    if (summary["samples"] == 0).any() and results.rows.select(has_launch_times).collect().item():
        say(
            "samples is 0 for runs with -C 1, which time the launch and not the operation; "
            "those times are in perf.cpu_time_us"
        )
