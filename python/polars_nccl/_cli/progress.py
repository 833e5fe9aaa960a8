"""A line of progress on standard error, for work that keeps someone at a terminal waiting."""

import sys
import time
from collections.abc import Callable

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"
_is_shown = False


def watcher() -> Callable[[int, int], None]:
    """A callback that takes the bytes read so far and in all."""
    next_draw = time.monotonic() + _QUIET_SECONDS

    def watch(done: int, total: int) -> None:
        nonlocal next_draw
        if total and time.monotonic() >= next_draw and sys.stderr.isatty():
            next_draw = time.monotonic() + _REDRAW_SECONDS
            _draw(f"reading {done / total:4.0%}  {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")

    return watch


def clear() -> None:
    """Makes room for other output."""
    if _is_shown:
        _draw("")


def _draw(line: str) -> None:
    global _is_shown
    _is_shown = bool(line)
    print(_ERASE + line, end="", file=sys.stderr, flush=True)
