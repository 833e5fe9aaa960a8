"""The command line's grammar and help. Each command's work is in the module of its name."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from textwrap import dedent, indent

Parser = argparse.ArgumentParser

_SOURCE = "a file, folder, glob or archive"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    argv = list(sys.argv[1:] if argv is None else argv)
    top = Parser(
        prog="polars-nccl",
        description="Tables, archives and answers from NCCL result files.",
        epilog=_examples("""
            polars-nccl summary runs/
            polars-nccl ingest runs/ --to archive/
            polars-nccl sql "SELECT file, failure FROM tests WHERE status <> 'passed'" archive/
            """)
        + "\n\nexit status: 0 fine; 1 an error finding, a regression or an unreadable file; "
        "2 could not run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for declare in (_summary, _ingest, _sql, _trace):
        declare(commands)
    if argv and argv[0] in commands.choices:
        # Only a parser without subcommands lets options stand between positional arguments.
        command = argparse.Namespace(command=argv[0])
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:], command)
    return top.parse_args(argv or ["--help"])


def _summary(commands: argparse._SubParsersAction[Parser]) -> None:
    parser = _command(
        commands,
        "summary",
        "median, p95 and CV of the time for each message size",
        """
        polars-nccl summary runs/
        polars-nccl summary runs/ --label '{variant}_r*.log' --by variant --baseline variant=old
        polars-nccl summary archive/ --where cluster=a --format csv
        """,
    )
    _sources(parser)
    _grouping(parser)
    parser.add_argument(
        "--table", choices=["perf", "npkit_spans"], help="what to summarize, if the source has both"
    )
    _pairs(parser, "--baseline", "compare each time with that of the runs with this label")
    _format(parser)


def _ingest(commands: argparse._SubParsersAction[Parser]) -> None:
    parser = _command(
        commands,
        "ingest",
        "add result files to a Parquet archive",
        """
        polars-nccl ingest runs/ --to archive/
        polars-nccl ingest runs/ --to archive/ --label '{night}/*.log' --tag cluster=a
        """,
    )
    _sources(parser, where=False)
    parser.add_argument("--to", required=True, metavar="ARCHIVE", help="created if it is missing")
    _format(parser)


def _sql(commands: argparse._SubParsersAction[Parser]) -> None:
    parser = _command(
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
    _sources(parser)
    _format(parser)


def _trace(commands: argparse._SubParsersAction[Parser]) -> None:
    parser = _command(
        commands,
        "trace",
        "turn NPKit dumps into a trace for Perfetto",
        """
        polars-nccl trace dump/ -o trace.json.gz
        polars-nccl trace hosts/ -o trace.json --apply-offsets --rank 0,2 --start 1.5 --end 2
        polars-nccl trace --npkit_dump_dir dump/ --output_dir out/
        """,
    )
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=_SOURCE)
    parser.add_argument("-o", "--output", metavar="FILE", help="compressed if it ends in .gz")
    parser.add_argument("--rank", action="extend", type=_ranks, help="keep only these ranks")
    parser.add_argument("--event", action="extend", type=_list, help="keep only these events")
    for flag in ("--start", "--end"):
        parser.add_argument(flag, type=float, metavar="SECONDS", help="after the first span")
    parser.add_argument("--apply-offsets", action="store_true", help="align the ranks' clocks")
    _reading(parser)
    stock = parser.add_argument_group("in place of NPKit's and MSCCL's generators")
    stock.add_argument("--npkit_dump_dir", metavar="FOLDER", help="a SOURCE")
    stock.add_argument("--input_dir", metavar="FOLDER", help="the same, for MSCCL's event names")
    stock.add_argument(
        "--npkit_event_header_path", dest="npkit_events", metavar="FILE", help="as --npkit-events"
    )
    stock.add_argument(
        "--output_dir", metavar="FOLDER", help="write npkit_event_trace.json there, in their format"
    )


def _command(
    commands: argparse._SubParsersAction[Parser], name: str, purpose: str, examples: str
) -> Parser:
    return commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=_examples(examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when an option is added.
        allow_abbrev=False,
    )


def _examples(lines: str) -> str:
    return "examples:\n" + indent(dedent(lines).strip(), "  ")


def _sources(parser: Parser, *, where: bool = True) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=_SOURCE)
    _reading(parser, where=where)


def _reading(parser: Parser, *, where: bool = True) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--label",
        action="append",
        metavar="PATTERN",
        help="take labels from the end of each path: {name} takes one, * is anything",
    )
    _pairs(group, "--tag", "give every file this label")
    if where:
        _pairs(group, "--where", "use only the runs with this label")
    group.add_argument(
        "--npkit-events",
        metavar="NAME|FILE",
        help="the producer of NPKit dumps, or its npkit_event.h, where ids are ambiguous",
    )
    group.add_argument("--strict", action="store_true", help="stop if anything cannot be read")


def _grouping(parser: Parser) -> None:
    parser.add_argument(
        "--by",
        action="extend",
        type=_list,
        metavar="COLUMN",
        help="also group by this label or column",
    )
    parser.add_argument("--in-place", action="store_true", help="use the in-place measurements")


def _format(parser: Parser) -> None:
    parser.add_argument("--format", choices=["table", "csv", "json", "markdown"], default="table")


def _pairs(parser: argparse._ActionsContainer, flag: str, purpose: str) -> None:
    parser.add_argument(flag, action="append", type=_pair, default=[], metavar="K=V", help=purpose)


def _list(text: str) -> list[str]:
    return text.split(",")


def _ranks(text: str) -> list[int]:
    try:
        return [int(rank) for rank in _list(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers like 0,2, found {text!r}") from None


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, found {text!r}")
    return key, value


class _Version(argparse.Action):
    def __call__(self, parser: Parser, *_: object, **__: object) -> None:
        from polars_nccl import __version__

        print(parser.prog, __version__)
        parser.exit()
