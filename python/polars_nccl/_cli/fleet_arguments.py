"""The grammar and help of the commands that judge jobs, fleets and experiments."""

from __future__ import annotations

import argparse

from polars_nccl._cli import options


def _check(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "check",
        "say why each job hung, failed or ran slowly",
        """
        polars-nccl check job-1234/
        polars-nccl check archive/ --where cluster=a --expect acceptance.toml
        """,
    )
    options.add_sources(parser)
    parser.add_argument("--expect", metavar="FILE", help="acceptance rules, in TOML")
    parser.add_argument(
        "--fail-on",
        choices=["error", "warning"],
        default="error",
        help="the least severity that gives exit status 1 (error)",
    )
    options.add_format(parser)


def _compare(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "compare",
        "say for each size whether the runs got slower or fail; exit 1 if so",
        """
        polars-nccl compare old/ new/
        polars-nccl compare archive/ --before driver=570 --after driver=580 --margin 10%
        """,
    )
    parser.add_argument("first", metavar="BEFORE", help=options.SOURCE)
    parser.add_argument("second", metavar="AFTER", nargs="?", help="by default, the same source")
    for side in ("before", "after"):
        options.add_pairs(
            parser, f"--{side}", f"the side {side} is the runs with this value, as for --where"
        )
    options.add_reading(parser)
    options.add_grouping(parser)
    parser.add_argument(
        "--margin", type=_fraction, default=0.05, help="the change that matters (5%%)"
    )
    options.add_format(parser)


def _suspects(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "suspects",
        "find the slow hosts, slow links or split fabric behind pair or group runs",
        """
        polars-nccl suspects pairs/
        polars-nccl suspects archive/ --where night=12 --hosts 'gpu[001-128]'
        """,
    )
    options.add_sources(parser)
    options.add_grouping(parser, in_place=False)
    parser.add_argument(
        "--hosts",
        action="append",
        default=[],
        metavar="LIST|FILE",
        help="the hosts that must all have been tested, as a Slurm host list",
    )
    parser.add_argument(
        "--margin", type=_fraction, default=0.15, help="how far below the best is slow (15%%)"
    )
    options.add_format(parser)


def _report(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "report",
        "write findings and charts to one HTML file that works offline",
        """
        polars-nccl report runs/ -o report.html
        polars-nccl report archive/ --where cluster=a --by driver -o report.html
        """,
    )
    options.add_sources(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    options.add_grouping(parser, in_place=False)
    parser.add_argument("--expect", metavar="FILE", help="acceptance rules, in TOML")


def _sweep(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "sweep",
        "run an experiment from a plan, or resume it",
        """
        polars-nccl sweep plan.toml --dry-run
        polars-nccl sweep plan.toml -o runs/night=12
        """,
    )
    parser.add_argument("plan", metavar="PLAN.toml")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="in place of the plan's")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    parser.add_argument("--retry", action="store_true", help="run again what failed before")
    options.add_format(parser)


def _fraction(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected 5% or 0.05, found {text!r}") from None


COMMANDS = [_check, _compare, _suspects, _report, _sweep]
