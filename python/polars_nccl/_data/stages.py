"""What a sweep leaves in its output, and other analyses must know: its stages and records."""

from typing import Any

import polars as pl

from polars_nccl import _native

Record = dict[str, Any]
"""The last line of a launch's log, or its row of `commands`."""

NO_PROBE = pl.col("stage").ne_missing("probe")
"""Leaves out the probes. They run with logging on, which slows them."""

SAVE_LOG = "record.log"
"""The log of a command that runs only for its output, and whose failure fails nothing."""


def masked(argument: str) -> str:
    """One argument of a command, as a message may quote it."""
    command, _ = _native.mask_launch([argument], [])
    return command[0]


def outcome(record: Record) -> str | None:
    """What went wrong, if anything did."""
    if record["timed_out"]:
        return "timed out"
    code = record["exit_code"]
    return "could not be started" if code is None else f"exited with {code}" if code else None
