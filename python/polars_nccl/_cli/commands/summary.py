"""`polars-nccl summary`"""

from argparse import Namespace

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted
from polars_nccl._cli import options
from polars_nccl._cli.messages import say, say_mixtures
from polars_nccl._cli.output import is_for_programs, show, show_statistics
from polars_nccl._cli.status import Exit, verdict
from polars_nccl._perf import circumstances
from polars_nccl._perf.results import Results
from polars_nccl._perf.summary import Grouping, measured_tables, read_measurements, summary_of

EXAMPLES = """
    polars-nccl summary runs/
    polars-nccl summary runs/ --label '{variant}_r*.log' --by variant --baseline variant=old
    polars-nccl summary archive/ --where cluster=a --format csv
    polars-nccl summary runs/ --topology healthy.xml
    """


def declare(parser: options.Parser) -> None:
    options.add_sources(parser)
    options.add_by(parser)
    options.add_measurements(parser)
    options.add_topology(parser)
    parser.add_argument(
        "--table",
        choices=["perf", "npkit_spans", "calls"],
        help="what to summarize, if the source has several",
    )
    options.add_pairs(
        parser, "--baseline", "compare each time with that of the runs with this label"
    )
    options.add_format(parser)


def run(args: Namespace) -> Exit:
    grouping = Grouping(
        by=args.by,
        baseline=options.baseline(args.baseline),
        in_place=args.in_place,
        keep_wrong=args.keep_wrong,
    )
    dataset = options.open_dataset(args, args.sources)
    results = read_measurements(dataset, grouping, circumstances.COLUMNS, topology=args.topology)
    tables = measured_tables(results)
    shown = _shown_tables(tables, args)
    for table in shown:
        summary = summary_of(results, table, grouping).collect()
        if table != shown[0]:
            print()
        show_table = show_statistics if table == "perf" else show
        show_table(summary, args.format)
        if summary.is_empty():
            say('no measurements; the "files" and "tests" tables say what the source holds')
        elif table == "perf":
            _explain_gaps(summary, results)
            for caveat in results.caveats:
                say(f"expected bandwidth: {caveat}")
            say_mixtures(circumstances.mixtures(results, grouping.named))
    for table in tables:
        if table not in shown and not args.table:
            say(f"the source holds {table} too; choose it with --table {table}")
    return verdict(dataset)


def _shown_tables(tables: list[str], args: Namespace) -> list[str]:
    if args.table is None:
        return tables[:1] if is_for_programs(args.format) else tables
    if args.table not in tables:
        raise InputError(f"the source has no rows in {args.table}")
    return [args.table]


def _explain_gaps(summary: pl.DataFrame, results: Results) -> None:
    if (summary["left_out"] > 0).any():
        runs = counted(results.count_wrong(), "run")
        say(f"left out {runs} with wrong results; --keep-wrong takes them in")
    if (summary["samples"] == 0).any() and results.has_launch_times():
        say(
            "samples is 0 for runs with -C 1, which time the launch and not the operation; "
            "those times are in perf.cpu_time_us"
        )
