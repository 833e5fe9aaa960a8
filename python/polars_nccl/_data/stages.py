"""What a sweep leaves in its output, and other analyses must know: its stages and records."""

import polars as pl

NO_PROBE = pl.col("stage").ne_missing("probe")
"""Leaves out the probes. They run with logging on, which slows them."""

SAVE_LOG = "record.log"
"""The log of a command that runs only for its output, and whose failure fails nothing."""


def describe_failure(exit_code: int | None, *, timed_out: bool) -> str | None:
    """What went wrong with a sweep's command, if anything did."""
    if timed_out:
        return "timed out"
    if exit_code is None:
        return "could not be started"
    if exit_code != 0:
        return f"exited with {exit_code}"
    return None
