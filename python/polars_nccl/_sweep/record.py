"""The line of JSON with which a finished step's log ends.

It tells a resumed sweep what is done, and fills the `commands` table.
"""

import json
import os
from pathlib import Path

import msgspec

from polars_nccl._base.errors import storage_error
from polars_nccl._data.stages import describe_failure

_MOST_BYTES = 2**20


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """How a step ran. The command and the environment have their secrets masked."""

    format_version: int = msgspec.field(name="polars_nccl_sweep")
    """Comes first, since readers know the line by its name."""
    command: list[str]
    environment: list[str]
    exit_code: int | None
    timed_out: bool
    started_at_us: int
    duration_s: float
    digest: str

    @property
    def failure(self) -> str | None:
        return describe_failure(self.exit_code, timed_out=self.timed_out)


def read_record(log: Path) -> Record | None:
    """None unless the step has run to its end."""
    try:
        with log.open("rb") as file:
            length = file.seek(0, os.SEEK_END)
            file.seek(max(0, length - _MOST_BYTES))
            last_line = file.read().splitlines()[-1]
        # A path that is no UTF-8 leaves escapes that only `json` takes.
        return msgspec.convert(json.loads(last_line), Record)
    except (FileNotFoundError, IndexError, ValueError, msgspec.ValidationError):
        return None
    except OSError as error:
        raise storage_error(error, f"could not read {log}: {error.strerror}") from None


def append_record(log: Path, record: Record) -> None:
    with log.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        if file.read(1) not in (b"", b"\n"):
            # The zero byte tells readers that the line before it was cut, as a crash's does.
            file.write(b"\0\n")
        file.write(json.dumps(msgspec.to_builtins(record)).encode() + b"\n")
