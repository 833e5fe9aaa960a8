"""What a command says on standard error: remarks, warnings, reasons, and why it stopped."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from polars_nccl._base.text import listed, printable
from polars_nccl._cli import progress

_MOST_NAMES = 6


def say(message: object) -> None:
    progress.clear()
    print(f"polars-nccl: {printable(str(message))}", file=sys.stderr)


def say_mixtures(names: Sequence[str]) -> None:
    """Takes the versions and settings in which the runs of some group differ."""
    if names:
        by = ",".join(names[:_MOST_NAMES])
        differences = listed(names, _MOST_NAMES)
        say(f"some groups mix runs that differ in {differences}; --by {by} would part them")


def say_crash(error: BaseException) -> None:
    if isinstance(error, MemoryError):
        say("error: out of memory")
        return
    progress.clear()
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(printable(line), file=sys.stderr)
    say("error: this is a fault in polars-nccl; please report it with the lines above")


@contextmanager
def warnings_last() -> Iterator[None]:
    """Holds warnings back until the end, where no long table pushes them off the screen."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in heard):
        say(f"warning: {message}")


@contextmanager
def reasons() -> Iterator[None]:
    """Shows what the package logs, such as why a file was skipped."""
    logger = logging.getLogger("polars_nccl")
    handler = _Remarks()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


class _Remarks(logging.Handler):
    """Says each thing once, although a command may read a file twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._said:
            self._said.add(message)
            say(message)
