"""Experiments: a plan of launches, and running them."""

from typing import Any

Record = dict[str, Any]
"""The last line of a launch's log, or its row of `commands`."""


def outcome(record: Record) -> str | None:
    """What went wrong, if anything did."""
    if record["timed_out"]:
        return "timed out"
    code = record["exit_code"]
    return "could not be started" if code is None else f"exited with {code}" if code else None
