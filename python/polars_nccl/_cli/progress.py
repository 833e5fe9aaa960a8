"""A line of progress on standard error, for work that keeps someone at a terminal waiting."""

import sys
import time
from collections.abc import Callable

_QUIET_SECONDS = 0.5
_ERASE = "\r\x1b[K"
_shown = False


def watcher() -> Callable[[int, int], None]:
    """A callback that takes the bytes read so far and in all."""
    due = time.monotonic() + _QUIET_SECONDS

    def watch(done: int, total: int) -> None:
        global _shown
        nonlocal due
        if total and time.monotonic() >= due and sys.stderr.isatty():
            due, _shown = time.monotonic() + 0.1, True
            line = f"reading {done / total:4.0%}  {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            print(_ERASE + line, end="", file=sys.stderr, flush=True)

    return watch


def clear() -> None:
    global _shown
    if _shown:
        _shown = False
        print(_ERASE, end="", file=sys.stderr, flush=True)
