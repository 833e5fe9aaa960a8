"""What Ctrl-C and its kin do to a command.

Python's own handler runs only when Polars or Rust returns, which may take minutes. So a command
normally dies by the signal at once. Work with something to undo asks for `time_to_tidy`, and a
sweep, which must end its launches, for `as_interrupts`. A signal that was ignored stays ignored.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TIDY_SECONDS = 0.7


def die_while_loading() -> None:
    """As it loads, Polars hooks the signal, and passes it on only to a handler."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _die)


def die_at_once() -> None:
    """Takes the signal back from Polars, once that is loaded."""
    is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    signal.signal(signal.SIGINT, signal.SIG_IGN if is_ignored else signal.SIG_DFL)


def _die(*_: object) -> None:
    """Only death by the signal itself also stops the shell's loop or script."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)


@contextmanager
def time_to_tidy() -> Iterator[None]:
    """Ctrl-C gives this work a moment to unwind, and then ends the process all the same."""
    earlier = signal.getsignal(signal.SIGINT)
    if earlier not in (signal.SIG_DFL, _die):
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
        was_interrupted = signal.signal(signal.SIGINT, earlier) is not interrupt
        if was_interrupted:
            _die()


@contextmanager
def as_interrupts() -> Iterator[None]:
    """A launch has its own session, so it would outlive a scheduler's or a terminal's signal."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    fatal = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
