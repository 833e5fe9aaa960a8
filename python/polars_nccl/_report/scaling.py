"""Bus bandwidth against the number of nodes, at the largest size that most job sizes ran."""

import polars as pl

from polars_nccl._report.curves import MOST_SERIES
from polars_nccl._report.plot import MOST_PANELS, Plot


def plot_scaling(points: Plot) -> Plot:
    """A panel for each collective and count of ranks on a node that ran on several job sizes."""
    test = ["collective", "detail", "ranks_per_node"]
    rows = (
        points.rows.filter(pl.col("nranks") % pl.col("nnodes") == 0, pl.col("nranks") > 1)
        .drop_nulls("busbw")
        .with_columns(ranks_per_node=pl.col("nranks") // pl.col("nnodes"))
        .with_columns(node_counts=pl.n_unique("nnodes").over(*test, "size_bytes"))
        .filter(pl.col("node_counts") > 1)
        .filter(pl.col("node_counts") == pl.max("node_counts").over(test))
        .filter(pl.col("size_bytes") == pl.max("size_bytes").over(test))
    )
    ranks = pl.format("{} ranks", "ranks_per_node").replace("1 ranks", "1 rank")
    collective = pl.col("collective").fill_null("unknown collective")
    rows = rows.select(
        *("series", "nnodes", "size", "busbw", "busbw_low", "busbw_high", "samples"),
        panel=pl.format("{} of {}, {} a node: {}", collective, "size", ranks, "detail"),
    )
    plot = Plot(rows.sort("panel", "series", "nnodes"), points.notes)
    return plot.commonest("panel", MOST_PANELS, "tests").commonest("series", MOST_SERIES, "lines")
