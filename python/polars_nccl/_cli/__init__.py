"""The `polars-nccl` command: runs one subcommand, and turns its outcome into an exit status."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from polars_nccl._cli import progress
from polars_nccl._cli.arguments import parse
from polars_nccl._errors import ArchiveError, ProblemError, UnreadableFileWarning
from polars_nccl._text import printable

FINE, FOUND_FAULT, COULD_NOT_RUN = 0, 1, 2


def say(message: object) -> None:
    """Writes to standard error."""
    progress.clear()
    print(f"polars-nccl: {printable(str(message))}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Loaded only now: help and usage errors do not wait for Polars.
    from polars.exceptions import PolarsError

    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", UserWarning)
        try:
            status = int(import_module(f"{__name__}.{args.command}").run(args) or FINE)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would complain again as it flushes on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return FINE
        except KeyboardInterrupt:
            progress.clear()
            return 128 + signal.SIGINT
        except (ArchiveError, ImportError, OSError, PolarsError, ValueError) as error:
            status = FOUND_FAULT if isinstance(error, ProblemError) else COULD_NOT_RUN
            # Polars appends its query plan after an empty line.
            reason = str(error).split("\n\n")[0] if isinstance(error, PolarsError) else error
            say(f"error: {reason}")
    for message in dict.fromkeys(str(warning.message) for warning in heard):
        say(f"warning: {message}")
    unreadable = any(warning.category is UnreadableFileWarning for warning in heard)
    return max(status, FOUND_FAULT) if unreadable else status
