"""The command line's grammar and help. Each command's work is in the module of its name."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from polars_nccl._cli import fleet_arguments, options, topo_arguments
from polars_nccl._cli.options import Parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    argv = list(sys.argv[1:] if argv is None else argv)
    top = Parser(
        prog="polars-nccl",
        description="Tables, archives and answers from NCCL result files.",
        epilog=options.epilog("""
            polars-nccl summary runs/
            polars-nccl ingest runs/ --to archive/
            polars-nccl sql "SELECT file, failure FROM tests WHERE status <> 'passed'" archive/
            """)
        + "\n\nexit status: 0 fine; 1 an error finding, a regression, a suspect or an "
        "unreadable file; "
        "2 could not run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for declare in (
        _summary,
        _ingest,
        _compact,
        _sql,
        _trace,
        topo_arguments.declare,
        *fleet_arguments.COMMANDS,
    ):
        declare(commands)
    if argv and argv[0] in commands.choices and argv[0] != "topo":
        # Only a parser without subcommands lets options stand between positional arguments.
        command = argparse.Namespace(command=argv[0])
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:], command)
    return top.parse_args(argv or ["--help"])


def _summary(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "summary",
        "median, p95 and CV of the time for each message size",
        """
        polars-nccl summary runs/
        polars-nccl summary runs/ --label '{variant}_r*.log' --by variant --baseline variant=old
        polars-nccl summary archive/ --where cluster=a --format csv
        """,
    )
    options.add_sources(parser)
    options.add_grouping(parser)
    parser.add_argument(
        "--table",
        choices=["perf", "npkit_spans", "calls"],
        help="what to summarize, if the source has several",
    )
    options.add_pairs(
        parser, "--baseline", "compare each time with that of the runs with this label"
    )
    options.add_format(parser)


def _ingest(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "ingest",
        "add result files to a Parquet archive",
        """
        polars-nccl ingest runs/ --to archive/
        polars-nccl ingest runs/ --to archive/ --label '{night}/*.log' --tag cluster=a
        polars-nccl ingest /shared/runs --to s3://bucket/nccl --dask tcp://scheduler:8786
        """,
    )
    options.add_sources(parser, where=False)
    parser.add_argument("--to", required=True, metavar="ARCHIVE", help="created if it is missing")
    parser.add_argument(
        "--reparse",
        action="store_true",
        help="read archived files again; labels given replace theirs, others stay",
    )
    parser.add_argument("--dask", metavar="ADDRESS", help="parse on this Dask scheduler's workers")
    options.add_format(parser)


def _compact(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "compact",
        "merge an archive's small files, and delete leftovers",
        "polars-nccl compact archive/",
    )
    parser.add_argument("archive", metavar="ARCHIVE")
    options.add_storage(parser)
    options.add_format(parser)


def _sql(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "sql",
        "query the tables with Polars SQL",
        """
        polars-nccl sql "SHOW TABLES" runs/
        polars-nccl sql "SELECT * FROM problems" runs/
        polars-nccl sql "SELECT collective, max(busbw_gbs) FROM perf GROUP BY 1" archive/
        """,
    )
    parser.add_argument("query", metavar="QUERY", help="the query; it may also come last")
    options.add_sources(parser)
    options.add_format(parser)


def _trace(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "trace",
        "turn NPKit dumps into a trace for Perfetto",
        """
        polars-nccl trace dump/ -o trace.json.gz
        polars-nccl trace hosts/ -o trace.json --apply-offsets --rank 0,2 --start 1.5 --end 2
        polars-nccl trace --npkit_dump_dir dump/ --output_dir out/
        """,
    )
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=options.SOURCE)
    parser.add_argument("-o", "--output", metavar="FILE", help="compressed if it ends in .gz")
    parser.add_argument(
        "--rank", action="extend", type=options.rank_list, help="keep only these ranks"
    )
    parser.add_argument(
        "--event", action="extend", type=options.comma_list, help="keep only these events"
    )
    for flag in ("--start", "--end"):
        parser.add_argument(flag, type=float, metavar="SECONDS", help="after the first span")
    parser.add_argument("--apply-offsets", action="store_true", help="align the ranks' clocks")
    options.add_reading(parser)
    stock = parser.add_argument_group("in place of NPKit's and MSCCL's generators")
    stock.add_argument("--npkit_dump_dir", metavar="FOLDER", help="a SOURCE")
    stock.add_argument("--input_dir", metavar="FOLDER", help="the same, for MSCCL's event names")
    stock.add_argument(
        "--npkit_event_header_path", dest="npkit_events", metavar="FILE", help="as --npkit-events"
    )
    stock.add_argument(
        "--output_dir", metavar="FOLDER", help="write npkit_event_trace.json there, in their format"
    )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from polars_nccl import __version__

        print(parser.prog, __version__)
        parser.exit()
