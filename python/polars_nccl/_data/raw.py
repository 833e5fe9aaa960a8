"""Reads the tables of raw files through the Rust parsers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from polars_nccl import _native
from polars_nccl._base.lazy import pl
from polars_nccl._data.schemas import Wanted

Progress = Callable[[int, int], None]
"""Hears the bytes done so far, and the bytes in all."""


@dataclass(frozen=True)
class Batch:
    """Some rows of one table."""

    table: str
    arrow: pl.DataFrame | _native.Batches
    """The rows as they came. Rust takes either kind, so Polars need not be loaded for it."""

    @property
    def frame(self) -> pl.DataFrame:
        return self.arrow if isinstance(self.arrow, pl.DataFrame) else pl.DataFrame(self.arrow)


def parse(
    files: _native.Sources, wanted: Wanted, progress: Progress, expected_rows: int | None
) -> Iterator[Batch]:
    """Parses the files once, in path order. With `expected_rows`, workers do not run far ahead."""
    scan = files.scan(wanted, expected_rows)
    while item := scan.next(progress):
        table, rows = item
        yield Batch(table, rows)


def no_progress(_done: int, _total: int) -> None:
    """For callers that show none."""
