"""Shows users the built-in columns that are newer than archive format 1.

A label may have the name of such a *later column*. So in batches, archives and analyses its name
ends in a mark that no label can hold: `group$`. Users see it without the mark where they can.
"""

from __future__ import annotations

from collections.abc import Sequence

from polars_nccl._base.lazy import pl

MARK = "$"


def shown(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """A table with these columns as users see it: no mark, unless a label has the plain name."""
    # SQL does not tell letter cases apart.
    taken = {name.lower() for name in names}
    plain = {name: name.removesuffix(MARK) for name in names if name.endswith(MARK)}
    free = {marked: name for marked, name in plain.items() if name not in taken}
    return frame.rename(free) if free else frame
