"""How evidence that is too large to keep joins the one pass of `check`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import polars as pl

from polars_nccl._data.dataset import Dataset
from polars_nccl._jobs.records import Attachment


class Reducer(Protocol):
    """Reduces some tables as they stream past. `evidence` makes one of each kind for each check."""

    @property
    def columns(self) -> Mapping[str, Sequence[str]]:
        """What it reads of each table."""

    def add(self, table: str, rows: pl.DataFrame) -> None:
        """Takes some rows, of any origin, with just those columns. A file's rows come in order."""

    def attachments(self, dataset: Dataset) -> Iterable[Attachment]:
        """What it has kept, once all rows have passed. It may read `dataset` again for details."""
