"""The variants that `tune` judged, against size: a panel for each test, and a line for each."""

import polars as pl

from polars_nccl._base.text import listed, size
from polars_nccl._perf.tune.run import Tuning
from polars_nccl._report.curves import MOST_SERIES
from polars_nccl._report.plot import MOST_PANELS, Plot, detail_of_test, title_of_test

TITLE = "Variants"


def plot_variants(tuning: Tuning) -> Plot:
    """`gain_percent` is over the default, and `speed_percent` a share of the fastest's speed."""
    points = tuning.points().filter(pl.col("size_bytes") > 0)
    is_sound = pl.col("fault").is_null()
    fastest = pl.col("time_us").filter(is_sound).min().over(*tuning.keys, "size_bytes")
    rows = points.select(
        *("size_bytes", "variant", "time_us", "gain_percent", "is_default", "is_chosen", "fault"),
        speed_percent=100 * fastest / pl.col("time_us"),
        size=pl.Series(map(size, points["size_bytes"]), dtype=pl.String),
        is_sound=is_sound,
        samples="launches",
        panel=pl.format("{}: {}", title_of_test(), detail_of_test(points)),
    )
    notes = []
    if faulty := rows.filter(~is_sound)["variant"].to_list():
        notes.append(f"Dashed for failures or wrong results: {listed(faulty)}.")
    plot = Plot(rows, notes).commonest("panel", MOST_PANELS, "tests")
    return _best_variants(plot)


def _best_variants(plot: Plot) -> Plot:
    """A grid of settings has more variants than colours. The default and the choices come first."""
    merits = plot.rows.group_by("variant", maintain_order=True).agg(
        pl.col("is_default").any(), pl.sum("is_chosen"), pl.mean("speed_percent")
    )
    if merits.height <= MOST_SERIES:
        return plot
    best = merits.sort(
        "is_default", "is_chosen", "speed_percent", descending=True, nulls_last=True
    ).head(MOST_SERIES)
    rows = plot.rows.join(best, "variant", "semi", maintain_order="left")
    return Plot(
        rows, [*plot.notes, f"Shown are the best {MOST_SERIES} of {merits.height} variants."]
    )
