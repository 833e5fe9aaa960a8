"""The exit status, which scripts and CI jobs take as a command's verdict."""

from __future__ import annotations

import signal
from enum import IntEnum

from polars_nccl._data.dataset import Dataset


class Exit(IntEnum):
    FINE = 0
    FOUND_FAULT = 1
    """An error finding, a regression, a suspect or an unreadable file."""
    COULD_NOT_RUN = 2
    """Also a crash, which must not pass for a finding."""
    INTERRUPTED = 128 + signal.SIGINT
    CUT_SHORT = 128 + signal.SIGPIPE
    """The output's reader went away before the verdict was given."""


def verdict(*datasets: Dataset, has_fault: bool = False) -> Exit:
    """The status of a command that ran to its end. What it could not read may hide a fault."""
    has_unreadable = any(dataset.reporter.met_unreadable for dataset in datasets)
    return Exit.FOUND_FAULT if has_fault or has_unreadable else Exit.FINE
