"""Evens out a stream of batches.

A query on each small batch would cost more than its rows, and a whole table may not fit in memory.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from polars_nccl._data.raw import Batch

CHUNK_CELLS = 1 << 20


def chunks(batches: Iterable[Batch]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each table's name with some of its rows, which keep their order."""
    pending: dict[str, list[pl.DataFrame]] = {}
    cells: Counter[str] = Counter()
    for batch in batches:
        rows = batch.frame
        frames = pending.setdefault(batch.table, [])
        # Raw files and archives may give the columns in different orders.
        if frames and rows.columns != frames[0].columns:
            yield batch.table, pl.concat(frames)
            frames.clear()
        frames.append(rows)
        cells[batch.table] += rows.height * rows.width
        if cells[batch.table] >= CHUNK_CELLS:
            del cells[batch.table]
            yield batch.table, pl.concat(pending.pop(batch.table))
    for table, frames in pending.items():
        yield table, pl.concat(frames)
