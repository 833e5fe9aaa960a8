"""The `polars-nccl` program: lists the commands, runs one, and gives its exit status.

Only the chosen command's module is imported, so that `--help` does not wait for Polars.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Protocol, cast

from polars_nccl import _native
from polars_nccl._base.errors import InternalError, PolarsNcclError, ProblemError
from polars_nccl._base.lazy import pl
from polars_nccl._cli import messages, options, progress, signals
from polars_nccl._cli.status import Exit

COMMANDS = {
    "summary": "median, p95 and CV of the time for each message size",
    "ingest": "add result files to a Parquet archive",
    "compact": "merge an archive's small files, and delete leftovers",
    "sql": "query the tables with Polars SQL",
    "trace": "turn NPKit dumps into a trace for Perfetto",
    "topo": "show, compare and edit topology XML, and compute NCCL's paths",
    "check": "say why each job hung, failed or ran slowly",
    "compare": "say for each size whether the runs got slower or fail; exit 1 if so",
    "trend": "find the nights on which the runs got lastingly slower; exit 1 if they still are",
    "suspects": "find the slow hosts, slow links or split fabric behind pair or group runs",
    "stragglers": "say which rank the others wait for",
    "report": "write findings and charts to one HTML file that works offline",
    "sweep": "run an experiment from a plan, or resume it",
    "tune": "say which settings are fastest at which sizes, and write a tuner file",
}

_EXAMPLES = """
    polars-nccl summary runs/
    polars-nccl ingest runs/ --to archive/
    polars-nccl sql "SELECT file, failure FROM tests WHERE status <> 'passed'" archive/
    """
_STATUSES = """

exit status: 0 fine; 1 an error finding, a regression, a suspect or an unreadable file;
2 could not run"""


class Command(Protocol):
    """What a module in `commands` has."""

    EXAMPLES: str

    def declare(self, parser: options.Parser) -> None: ...

    def run(self, args: argparse.Namespace) -> Exit: ...


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, it is the process's own command, and decides what Ctrl-C does."""
    owns_process = argv is None
    if owns_process:
        signals.die_while_loading()
    _prepare_streams()
    words = list(sys.argv[1:] if argv is None else argv)
    name = _command_name(words)
    try:
        command = cast("Command", import_module(f"{__package__}.commands.{name}"))
    except Exception as error:
        # Python would exit with 1, which a gate takes for a finding.
        messages.say_crash(error)
        return Exit.COULD_NOT_RUN
    args = _parse(name, command, words[1:])
    if owns_process and "polars" in sys.modules:
        signals.die_at_once()
    with messages.warnings_last(), messages.reasons() if args.verbose else nullcontext():
        return _run(command, args)


def _command_name(words: Sequence[str]) -> str:
    """Prints the help or the version and exits, unless the first word is a command."""
    parser = options.Parser(
        prog="polars-nccl",
        description="Tables, archives and answers from NCCL result files.",
        epilog=options.epilog(_EXAMPLES) + _STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {_native.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    return str(parser.parse_args(words[:1] or ["--help"]).command)


def _parse(name: str, command: Command, words: Sequence[str]) -> argparse.Namespace:
    parser = options.Parser(
        prog=f"polars-nccl {name}", **options.style(COMMANDS[name], command.EXAMPLES)
    )
    parser.set_defaults(verbose=False, is_gate=False)
    command.declare(parser)
    if parser.has_actions:
        return parser.parse_args(words)
    # Only a parser without subcommands lets options stand between positional arguments.
    return parser.parse_intermixed_args(words)


def _run(command: Command, args: argparse.Namespace) -> Exit:
    # A gate's status is its verdict, so one that is cut short must not pass for fine.
    status = Exit.CUT_SHORT if args.is_gate else Exit.FINE
    try:
        status = command.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again as it flushes on its way out.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    except KeyboardInterrupt:
        progress.clear()
        return Exit.INTERRUPTED
    except SystemExit:
        raise
    except BaseException as error:
        # A panic in Rust is no `Exception`.
        return _explain(error)
    return status


def _explain(error: BaseException) -> Exit:
    if isinstance(error, PolarsNcclError | OSError) and not isinstance(error, InternalError):
        messages.say(f"error: {error}")
    elif isinstance(error, pl.exceptions.PolarsError):
        # Polars appends its query plan after an empty line.
        reason, _, _ = str(error).partition("\n\n")
        messages.say(f"error: {reason}")
    else:
        messages.say_crash(error)
    return Exit.FOUND_FAULT if isinstance(error, ProblemError) else Exit.COULD_NOT_RUN


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        # Python has none for a descriptor that the shell closed.
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
