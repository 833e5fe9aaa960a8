"""The tables' columns, as Rust declares them, and requests for some of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from polars_nccl import _native
from polars_nccl._base.lazy import pl

Columns = Sequence[str] | None
"""Some columns and labels of a table, or `None` for all of them."""
Wanted = Mapping[str, Columns]
"""The columns to read, by table."""


def empty_table(table: str, labels: Iterable[str] = ()) -> pl.DataFrame:
    """A table's columns, without rows."""
    # Polars 1 makes a frame of Arrow data by a query, which `scan` must not run.
    return pl.Series(_native.empty_table(table, list(labels))).struct.unnest()


def merged(*requests: Wanted) -> dict[str, Columns]:
    """The tables and columns that any of the requests asks for."""
    union: dict[str, Columns] = {}
    for request in requests:
        for table, columns in request.items():
            earlier = union.get(table, [])
            if earlier is None or columns is None:
                union[table] = None
            else:
                union[table] = list(dict.fromkeys([*earlier, *columns]))
    return union
