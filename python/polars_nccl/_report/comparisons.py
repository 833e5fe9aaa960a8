"""Altair charts that compare runs: across numbers of nodes, across variants and across nights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._base.extras import need
from polars_nccl._report.drawing import Grid, grid_of, line_chart_width, require_rows, size_axis
from polars_nccl._report.plot import Plot

if TYPE_CHECKING:
    import altair as alt
else:
    alt = need("altair", "report")

_SLOWER = "#cf222e"
_FASTER = "#1a7f37"
_MOST_TICKS = 5


def _sized(chart: alt.LayerChart, width: int) -> alt.LayerChart:
    return chart.properties(width=width - 80, height=width // 2 + 20)


def draw_scaling(plot: Plot) -> Grid:
    require_rows(plot)
    width = line_chart_width(plot)
    has_legend = plot.rows["series"].n_unique() > 1

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        axis = alt.Axis(values=rows["nnodes"].unique().sort().to_list(), format="d")
        legend = alt.Legend(title=None, symbolOpacity=1) if has_legend else None
        base = base.encode(
            x=alt.X("nnodes:Q", title="nodes", axis=axis).scale(type="log", nice=False, padding=12),
            color=alt.Color("series:N", legend=legend),
        )
        band = base.mark_area(opacity=0.2).encode(
            y=alt.Y("busbw_low:Q", title="bus bandwidth (GB/s)").axis(tickCount=5),
            y2="busbw_high:Q",
        )
        bandwidth = alt.Tooltip("busbw:Q", title="GB/s", format=".4~r")
        line = base.mark_line(point=True).encode(
            y="busbw:Q", tooltip=["series:N", "nnodes:Q", bandwidth, "samples:Q"]
        )
        return _sized(band + line, width)

    return grid_of(plot, draw, width)


def draw_variants(plot: Plot) -> Grid:
    require_rows(plot)
    width = line_chart_width(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        if not rows["gain_percent"].has_nulls():
            measure = "gain_percent:Q"
            title = "time saved over the default (%)"
            # A variant that takes many times as long would flatten the gains, which matter more.
            scale = alt.Scale(type="symlog", constant=20, padding=10)
        else:
            measure = "speed_percent:Q"
            title = "speed, as a share of the fastest's (%)"
            scale = alt.Scale(padding=10, nice=False)
        base = base.encode(
            x=size_axis(rows),
            y=alt.Y(measure, title=title, scale=scale).axis(tickCount=8, labelOverlap="greedy"),
            color=alt.Color(
                "variant:N",
                legend=alt.Legend(title=None, symbolOpacity=1, columns=3, labelLimit=170),
            ),
            tooltip=[
                "variant:N",
                "size:N",
                alt.Tooltip("time_us:Q", title="time (µs)", format=".4~r"),
                alt.Tooltip(measure, title=title, format=".1f"),
                alt.Tooltip("samples:Q", title="launches"),
            ],
        )
        dots = alt.OverlayMarkDef(size=18)
        dashes = alt.StrokeDash("is_sound:N", legend=None).scale(
            domain=[True, False], range=[[1, 0], [3, 3]]
        )
        lines = base.mark_line(point=dots).encode(strokeDash=dashes)
        rings = base.mark_point(size=130, opacity=alt.expr("datum.is_chosen ? 1 : 0"))
        return _sized(lines + rings, width)

    return grid_of(plot, draw, width)


def draw_steps(plot: Plot) -> Grid:
    require_rows(plot)
    width = line_chart_width(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        nights = rows["at"].unique(maintain_order=True)
        ticks = nights.gather_every(len(nights) // _MOST_TICKS + 1).to_list()
        axis = alt.Axis(values=ticks, labelAngle=0, labelOverlap="greedy")
        x = alt.X("at:O", title=rows["over"][0], axis=axis).scale(domain=nights.to_list())
        base = base.encode(x=x)
        time = alt.Tooltip("time_us:Q", title="time (µs)", format=".4~r")
        dots = base.mark_circle(size=22, opacity=0.7).encode(
            y=alt.Y("time_us:Q", title="time (µs)").scale(zero=False, padding=22).axis(tickCount=5),
            tooltip=["at:N", time],
        )
        level = base.mark_line(interpolate="step-after", color="#1f2328", strokeWidth=1.5).encode(
            y="level_us:Q", order="night:Q"
        )
        steps = base.transform_filter("datum.ratio")
        colour = alt.expr(f"datum.ratio > 1 ? '{_SLOWER}' : '{_FASTER}'")
        rules = steps.mark_rule(color=colour, strokeDash=[4, 3])
        words = (
            steps.transform_calculate(change="format(datum.ratio - 1, '+.0%')")
            .mark_text(color=colour, align="right", baseline="top", dx=-4, fontWeight="bold")
            .encode(text="change:N", y=alt.value(3), tooltip="at:N")
        )
        return _sized(dots + level + rules + words, width)

    return grid_of(plot, draw, width)
