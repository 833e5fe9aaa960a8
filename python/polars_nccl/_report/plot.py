"""What all charts share before they are drawn: the few rows that can be shown legibly."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._perf.results import USUAL

MOST_PANELS = 12


@dataclass(frozen=True)
class Plot:
    """A chart's data."""

    rows: pl.DataFrame
    """The column `panel` is the title of the small chart that a row belongs to."""
    notes: Sequence[str] = ()
    """Sentences on what was left out or pooled."""

    def only(self, panel: str | None) -> "Plot":
        """Keeps the panel with this title, or else the first."""
        titles = self.rows["panel"]
        title = panel if panel is not None and panel in titles else titles[0]
        return Plot(self.rows.filter(panel=title), self.notes)

    def commonest(self, column: str, most: int, noun: str) -> "Plot":
        """Keeps the values of `column` with the most `samples`."""
        totals = self.rows.group_by(column, maintain_order=True).agg(pl.sum("samples"))
        if totals.height <= most:
            return self
        largest = totals.sort("samples", descending=True, maintain_order=True).head(most)
        rows = self.rows.join(largest, column, "semi", maintain_order="left")
        note = (
            f"Shown are the {most} of {totals.height} {noun} with the most data; "
            "--where picks others."
        )
        return Plot(rows, [*self.notes, note])


def title_of_test(*labels: str) -> pl.Expr:
    """Like `all_reduce, 16 ranks on 2 hosts`, after the values of the labels."""
    host_noun = pl.when(pl.col("nnodes") == 1).then(pl.lit("host")).otherwise(pl.lit("hosts"))
    ranks = pl.format("{} ranks", "nranks").replace("1 ranks", "1 rank")
    shape = pl.concat_str(ranks, pl.format(" on {} {}", "nnodes", host_noun), ignore_nulls=True)
    collective = pl.col("collective").fill_null("unknown collective")
    parts = [*labels, collective, shape.replace("", None)]
    return pl.concat_str(parts, separator=", ", ignore_nulls=True)


def detail_of_test(rows: pl.DataFrame, series_columns: Sequence[str] = ()) -> pl.Expr:
    """Like `float sum`. What the lines already tell apart, in `series_columns`, is left out."""
    details = [pl.col("dtype"), pl.col("redop").replace("none", None)]
    if "placement" in rows.columns:
        details.append(pl.col("placement"))
    for mode, default in USUAL.items():
        if mode in rows.columns and mode not in series_columns:
            details.append(pl.when(pl.col(mode) != default).then(pl.format(mode + "={}", mode)))
    if rows["gpu"].n_unique() > 1 and "gpu" not in series_columns:
        details.append(pl.format("on {}", "gpu"))
    return pl.concat_str(details, separator=" ", ignore_nulls=True)
