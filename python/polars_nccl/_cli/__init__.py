"""The `polars-nccl` command: runs one subcommand, and turns its outcome into an exit status."""

import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from polars_nccl._cli import progress
from polars_nccl._errors import ArchiveError, ProblemError
from polars_nccl._lazy import pl
from polars_nccl._text import printable

FINE, FOUND_FAULT, COULD_NOT_RUN = 0, 1, 2
# Their exit status is a verdict, so one that is cut short must not pass for fine.
_GATES = ("check", "compare", "suspects", "sweep")
_TIDY_SECONDS = 0.7


def say(message: object) -> None:
    """Writes to standard error."""
    progress.clear()
    print(f"polars-nccl: {printable(str(message))}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, it is the process's own command, and decides what Ctrl-C does."""
    owns_interrupts = argv is None
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    if owns_interrupts and not ignored:
        # As it loads, Polars hooks the signal, and passes it on only to a handler.
        signal.signal(signal.SIGINT, _die)
    from polars_nccl._cli.arguments import parse

    _prepare_streams()
    args = parse(argv)
    args.reporters = []
    # A trace of raw dumps is done sooner than Polars loads, and returns to Python for each batch.
    if owns_interrupts and args.command != "trace":
        import_module("polars")
        # Python's handler would wait for Polars and Rust to return. A sweep has launches to end.
        action = signal.default_int_handler if args.command == "sweep" else signal.SIG_DFL
        signal.signal(signal.SIGINT, signal.SIG_IGN if ignored else action)
    status = 128 + signal.SIGPIPE if args.command in _GATES else FINE
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", UserWarning)
        try:
            status = int(import_module(f"{__name__}.{args.command}").run(args) or FINE)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would complain again as it flushes on its way out.
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        except KeyboardInterrupt:
            progress.clear()
            return 128 + signal.SIGINT
        except (ArchiveError, ImportError, OSError, ValueError, pl.exceptions.PolarsError) as error:
            status = FOUND_FAULT if isinstance(error, ProblemError) else COULD_NOT_RUN
            # Polars appends its query plan after an empty line.
            reason = (
                str(error).split("\n\n")[0]
                if isinstance(error, pl.exceptions.PolarsError)
                else error
            )
            say(f"error: {reason}")
        except SystemExit:
            raise
        except BaseException as error:
            # Python would exit with 1, which a gate takes for a finding. A panic is no Exception.
            status = COULD_NOT_RUN
            _report_crash(error)
    for message in dict.fromkeys(str(warning.message) for warning in heard):
        say(f"warning: {message}")
    unreadable = any(reporter.met_unreadable for reporter in args.reporters)
    return max(status, FOUND_FAULT) if unreadable else status


def _report_crash(error: BaseException) -> None:
    if isinstance(error, MemoryError):
        say("error: out of memory")
        return
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(printable(line), file=sys.stderr)
    say("error: this is a fault in polars-nccl; please report it with the lines above")


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        # Python has none for a descriptor that the shell closed.
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _die(*_: object) -> None:
    """Only death by the signal itself also stops the shell's loop or script."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)


@contextmanager
def time_to_tidy() -> Iterator[None]:
    """Ctrl-C gives this work a moment to unwind, and then ends the process all the same."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_DFL:
        yield
        return
    deadline = threading.Timer(_TIDY_SECONDS, os.kill, (os.getpid(), signal.SIGINT))

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        deadline.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, signal.SIG_DFL) is not interrupt:
            _die()
