"""Aggregates *pools*: rows that each hold a list of figures, in place of a row for each figure."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

_SLAB_FIGURES = 1 << 18


def aggregate(pools: pl.DataFrame, keys: Sequence[str], figures: Sequence[pl.Expr]) -> pl.DataFrame:
    """As `group_by(keys).agg(figures)`, for figures that explode the lists.

    That copies them several times, so the groups are taken a slab at a time.
    """
    lists = [name for name, dtype in pools.schema.items() if dtype == pl.List]
    size = pl.sum_horizontal(pl.col(lists).list.len()).cast(pl.Int64)
    # No label can bear these names, since none holds a blank.
    groups = (
        pools.select(*keys, size.alias("pool size"))
        .with_row_index("pool number")
        .group_by(keys)
        .agg("pool number", pl.sum("pool size"))
    )
    slab = pl.col("pool size").cum_sum() // _SLAB_FIGURES
    numbers = pl.col("pool number").explode(empty_as_null=False)
    slabs = groups.select("pool number", slab=slab).group_by("slab").agg(numbers)["pool number"]
    parts = chain([pools.clear()], (pools[own] for own in slabs))
    return pl.concat(part.group_by(keys).agg(figures) for part in parts)
