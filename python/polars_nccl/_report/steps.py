"""The series that `trend` judged: a panel for each series and range of sizes, with its steps."""

import polars as pl

from polars_nccl._base.text import size
from polars_nccl._perf.results import USUAL, like_keys
from polars_nccl._report.plot import MOST_PANELS, Plot, detail_of_test, title_of_test
from polars_nccl._trend.history import Trend

TITLE = "Trend"


def plot_steps(trend: Trend) -> Plot:
    """A row for each night. The first night after a step has the `ratio` of the two levels."""
    series = trend.series.sort("curve", "night")
    built_in = like_keys(list(USUAL))
    labels = [key for key in trend.keys if key not in built_in]
    bands = [_band(*ends) for ends in series.select("min_bytes", "max_bytes").rows()]
    panel = pl.format("{}: {}, {}", title_of_test(*labels), detail_of_test(series), "band")
    # Two ranges of sizes with the same ends are still two curves.
    number = pl.col("curve").rank("dense").over("panel")
    numbered = pl.when(number > 1).then(pl.format("{} ({})", "panel", number)).otherwise("panel")
    ratio = (pl.col("level_us") / pl.col("level_us").shift()).over("panel")
    rows = (
        series.with_columns(band=pl.Series(bands, dtype=pl.String))
        .select("at", "night", "time_us", "level_us", "curve", panel=panel)
        .with_columns(panel=numbered)
        .with_columns(ratio=pl.when(ratio != 1).then(ratio), over=pl.lit(trend.over))
    )
    # The worst of the latest steps comes first, then any other step.
    latest_ratio = pl.col("ratio").drop_nulls().last().over("panel")
    rows = rows.sort(latest_ratio, descending=True, nulls_last=True, maintain_order=True)
    panels = rows["panel"].unique(maintain_order=True)
    if len(panels) <= MOST_PANELS:
        return Plot(rows)
    shown = rows.filter(pl.col("panel").is_in(panels.head(MOST_PANELS).to_list()))
    return Plot(
        shown, [f"Shown are {MOST_PANELS} of {len(panels):,} series, those with steps first."]
    )


def _band(smallest: int, largest: int) -> str:
    return size(smallest) if smallest == largest else f"{size(smallest)} to {size(largest)}"
