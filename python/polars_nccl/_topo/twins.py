"""Finds *twins*: topology files whose rows are equal, in their order, but for their bus ids.

Twins have one shape. Most cloud VMs of a type are twins, and one query finds them all much sooner
than a shape could be worked out for each.
"""

import polars as pl

from polars_nccl._topo.layout import PROPERTIES

_NODE_FACTS = ["kind", "has_bus_id", *PROPERTIES]
_LINK_FACTS = ["kind", "count", "bandwidth_gbs"]


def first_twins(nodes: pl.DataFrame, links: pl.DataFrame) -> dict[int, int]:
    """For each file with nodes, the least `file_id` among its twins. Takes `slim` rows."""
    aliases = _aliases(nodes.lazy())
    own_nodes = _listed(nodes.lazy(), ["node", "parent"], _NODE_FACTS, aliases)
    own_links = _listed(links.lazy(), ["source", "target"], _LINK_FACTS, aliases)
    files = own_nodes.join(own_links, "file_id", "left", suffix="_of_links")
    first = pl.min("file_id").over("rows", "rows_of_links")
    # On these long lists the streaming engine needs more time and memory.
    return dict(files.select("file_id", first=first).collect(engine="in-memory").iter_rows())


def _aliases(nodes: pl.LazyFrame) -> pl.LazyFrame:
    """Names each device with a bus id by its place among those of its file: `GPU#3`."""
    kind = pl.col("node").cast(pl.String).str.split("/").list.first()
    place = pl.int_range(pl.len()).over("file_id")
    named = nodes.filter("has_bus_id").select("file_id", "node").unique(maintain_order=True)
    alias = pl.format("{}#{}", kind, place).cast(pl.Categorical)
    return named.select("file_id", name="node", alias=alias)


def _listed(
    rows: pl.LazyFrame, names: list[str], facts: list[str], aliases: pl.LazyFrame
) -> pl.LazyFrame:
    """Each file's `rows` as one value, with aliases in the columns that hold names."""
    for column in names:
        keys = ["file_id", column]
        rows = rows.join(aliases.rename({"name": column}), keys, "left", maintain_order="left")
        rows = rows.with_columns(pl.coalesce("alias", column).alias(column)).drop("alias")
    return rows.group_by("file_id").agg(rows=pl.struct(*names, *facts))
