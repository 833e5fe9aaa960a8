"""Altair charts of plots. Each is a grid of panels, as many to a row as fit the page."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._base.extras import need
from polars_nccl._base.hosts import natural
from polars_nccl._report.plot import Plot

if TYPE_CHECKING:
    import altair as alt
else:
    alt = need("altair", "report")

Grid = alt.ConcatChart
_PAGE_PIXELS = 1180
_PANEL_GAP = 20
_TITLE_LETTER_PIXELS = 8
_SIZE_LABEL = (
    "datum.value / pow(1024, floor(log(datum.value) / log(1024) + 1e-9)) + ' ' + "
    "['B', 'KiB', 'MiB', 'GiB', 'TiB'][floor(log(datum.value) / log(1024) + 1e-9)]"
)
_ROLE_COLOURS = {
    "CPU": "#cfe2f7",
    "PCI switch": "#e4e7eb",
    "GPU": "#c9ebc5",
    "NIC": "#fde3b8",
    "GPU links": "#e0d4f5",
    "bare": "#ffffff",
    "no link": "#ffffff",
}


def require_rows(plot: Plot) -> None:
    if plot.rows.is_empty():
        raise InputError(". ".join(["the source has no data for this chart", *plot.notes[:1]]))


def grid_of(plot: Plot, draw: Callable[[pl.DataFrame, alt.Chart], Any], width: int) -> Grid:
    """`draw` takes one panel's rows and a chart of them. `width` is a whole panel's, in pixels."""
    panels = []
    datasets: dict[str, object] = {}
    for (title,), rows in plot.rows.group_by("panel", maintain_order=True):
        # Named rows are free of Altair's limit of 5,000, and are not checked again for each layer.
        name = f"panel{len(datasets)}"
        datasets[name] = rows.drop("panel").to_dicts()
        base = alt.Chart(alt.NamedData(name))
        # A title that is wider than its panel would push the last panel of a row off the page.
        heading = alt.Title(title, fontSize=12, anchor="start", limit=width - _PANEL_GAP)
        panels.append(draw(rows, base).properties(title=heading))
    grid = alt.ConcatChart(concat=panels, columns=max(1, _PAGE_PIXELS // width))
    grid.datasets = datasets
    grid.config = {"view": {"stroke": None}, "legend": {"orient": "top", "labelLimit": 300}}
    return grid


def page_spec(grid: Grid) -> dict[str, Any]:
    """For Vega-Lite, with long titles on several lines. A notebook's chart keeps plain strings."""
    spec: dict[str, Any] = grid.to_dict(validate=False)
    for panel in spec["concat"]:
        title = panel["title"]
        title["text"] = textwrap.wrap(title["text"], title["limit"] // _TITLE_LETTER_PIXELS)
    return spec


def size_axis(rows: pl.DataFrame) -> alt.X:
    sizes = rows["size_bytes"].unique().sort()
    ticks = sizes.gather_every(len(sizes) // 6 + 1).to_list()
    axis = alt.Axis(values=ticks, labelExpr=_SIZE_LABEL)
    return alt.X("size_bytes:Q", title="size", axis=axis).scale(type="log", nice=False, padding=8)


def line_chart_width(plot: Plot) -> int:
    """Of a whole panel, in pixels: two or three fill a row."""
    return 580 if plot.rows["panel"].n_unique() <= 2 else 390


def draw_bandwidth(plot: Plot) -> Grid:
    return _draw_curves(plot, "busbw", "bus bandwidth (GB/s)", alt.Scale(type="linear"))


def draw_time(plot: Plot) -> Grid:
    return _draw_curves(plot, "time", "time (µs)", alt.Scale(type="log"))


def _draw_curves(plot: Plot, measure: str, title: str, scale: alt.Scale) -> Grid:
    require_rows(plot)
    has_legend = plot.rows["series"].n_unique() > 1
    width = line_chart_width(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        base = base.encode(
            x=size_axis(rows),
            color=alt.Color(
                "series:N", legend=alt.Legend(title=None, symbolOpacity=1) if has_legend else None
            ),
        )
        band = base.mark_area(opacity=0.2).encode(
            y=alt.Y(f"{measure}_low:Q", title=title, scale=scale).axis(tickCount=5),
            y2=f"{measure}_high:Q",
        )
        tooltips = [alt.Tooltip(f"{measure}:Q", title=title, format=".4~r"), "samples:Q"]
        line = base.mark_line(point=alt.OverlayMarkDef(size=18)).encode(
            y=f"{measure}:Q", tooltip=["series:N", "size:N", *tooltips]
        )
        layers = band + line
        if measure == "busbw" and "expected" in rows.columns and rows["expected"].count():
            layers += _draw_expected(rows, base)
        return layers.properties(width=width - 80, height=width // 2 + 20)

    return grid_of(plot, draw, width)


def _draw_expected(rows: pl.DataFrame, base: alt.Chart) -> alt.Chart:
    # A line needs two sizes, and a launch may have one.
    marks = alt.OverlayMarkDef(size=18, filled=False, fill="white")
    tooltip = alt.Tooltip("expected:Q", title="expected (GB/s)", format=".4~r")
    lines: alt.Chart = base.mark_line(strokeDash=[5, 4], strokeWidth=1.5, point=marks).encode(
        y="expected:Q", detail="series:N", tooltip=["size:N", tooltip]
    )
    if rows.n_unique(["size_bytes", "expected"]) == rows["size_bytes"].n_unique():
        # Lines that coincide would pass for that of the series drawn last.
        lines = lines.encode(color=alt.value("#424a53"))
    return lines


def draw_pairs(plot: Plot) -> Grid:
    require_rows(plot)
    block_count = int(plot.rows.select(pl.max("y")).item()) + 1
    cell_pixels = 14 if block_count < 30 else 12
    if plot.rows["panel"].n_unique() == 1:
        cell_pixels = min(36, max(11, 380 // block_count))

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        order = rows.sort("y")["row"].unique(maintain_order=True).to_list()
        base = base.encode(
            x=alt.X("column:N", title=None).scale(domain=order),
            y=alt.Y("row:N", title=None).scale(domain=order),
            tooltip=[
                "row:N",
                "column:N",
                alt.Tooltip("busbw:Q", title="GB/s"),
                "slow:Q",
                "failed:Q",
            ],
        )
        colour = alt.Color(
            "speed:Q", title="bandwidth against the best mode; \N{MULTIPLICATION SIGN} failed"
        )
        colour = colour.scale(scheme="redyellowblue", domain=[0.5, 1], clamp=True)
        cells = base.mark_rect().encode(
            color=colour.legend(format="%", titleLimit=400, values=[0.5, 0.75, 1])
        )
        crosses = base.transform_filter("datum.failed > 0").mark_text(
            text="\N{MULTIPLICATION SIGN}", fontSize=cell_pixels
        )
        return (cells + crosses).properties(
            width=alt.Step(cell_pixels), height=alt.Step(cell_pixels)
        )

    return grid_of(plot, draw, max(block_count * cell_pixels + 120, 290))


def draw_machines(plot: Plot) -> Grid:
    require_rows(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        # The positions are pixels already.
        base = base.encode(x=alt.X("x:Q", scale=None), y=alt.Y("y:Q", scale=None))
        spans = base.encode(x2="x2:Q", y2="y2:Q")
        is_line = alt.datum.shape == "line"
        is_box = alt.datum.shape == "box"
        thickness = alt.expr("clamp(sqrt(datum.bandwidth_gbs) / 2.5, 1, 4.5)")
        lines = spans.transform_filter(is_line).mark_rule(color="#8c959f", strokeWidth=thickness)
        fill = alt.Fill("role:N", legend=None).scale(
            domain=list(_ROLE_COLOURS), range=list(_ROLE_COLOURS.values())
        )
        boxes = (
            spans.transform_filter(is_box)
            .mark_rect(
                cornerRadius=3,
                stroke=alt.expr("datum.differs ? '#1f2328' : '#c4ccd4'"),
                strokeWidth=alt.expr("datum.differs ? 2.5 : 1"),
            )
            .encode(fill=fill, tooltip="details:N")
        )
        words = base.encode(text="text:N").transform_filter("datum.text")
        room = alt.expr("datum.x2 - datum.x - 2")
        box_words = (
            words.transform_filter(is_box)
            .transform_calculate(
                centre="(datum.x + datum.x2) / 2", middle="(datum.y + datum.y2) / 2"
            )
            .mark_text(fontSize=11, limit=room)
            .encode(
                x=alt.X("centre:Q", scale=None),
                y=alt.Y("middle:Q", scale=None),
                tooltip="details:N",
            )
        )
        small_print: dict[str, Any] = {"fontSize": 10, "color": "#424a53", "align": "left"}
        line_words = words.transform_filter(is_line).mark_text(dx=6, dy=-8, **small_print)
        notes = words.transform_filter(alt.datum.shape == "note").mark_text(dy=8, **small_print)
        return alt.layer(lines, boxes, box_words, line_words, notes).properties(
            width=rows["x2"].max(), height=rows["y2"].max()
        )

    widest = int(plot.rows.select(pl.max("x2")).item())
    return grid_of(plot, draw, widest + _PANEL_GAP)


def draw_paths(plot: Plot) -> Grid:
    require_rows(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        targets = sorted(rows["target"].unique(), key=natural)
        sources = sorted(rows["source"].unique(), key=natural)
        angle = 0 if max(map(len, targets)) <= len("GPU15") else -45
        base = base.encode(
            x=alt.X("target:N", title=None).scale(domain=targets).axis(labelAngle=angle),
            y=alt.Y("source:N", title=None).scale(domain=sources),
            tooltip=["source:N", "target:N", "path_type:N", "bandwidth_gbs:Q"],
        )
        colour = alt.Color(
            "path_type:N",
            title="path type; the numbers are GB/s",
            sort=_native.Topology.path_types(),
        )
        cells = base.mark_rect(stroke="white").encode(
            color=colour.scale(scheme="set3").legend(titleLimit=400)
        )
        off_diagonal = base.transform_filter("datum.source != datum.target")
        numbers = off_diagonal.mark_text(fontSize=11).encode(
            text=alt.Text("bandwidth_gbs:Q", format=".4~r")
        )
        return (cells + numbers).properties(width=alt.Step(44), height=alt.Step(24))

    column_counts = plot.rows.group_by("panel").agg(pl.n_unique("target"))["target"]
    return grid_of(plot, draw, max(44 * max(column_counts) + 120, 380))


def draw_last_calls(plot: Plot) -> Grid:
    require_rows(plot)

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        order = rows["row"].unique(maintain_order=True).to_list()
        base = base.encode(
            x=alt.X("place:O", axis=None),
            y=alt.Y("row:N", title=None).scale(domain=order).axis(labelLimit=220, labelFontSize=12),
            tooltip=["row:N", "call:Q", "state:N"],
        )
        colour = alt.Color("state:N", title=None).scale(
            domain=["entered", "not entered"], range=["#cfe2f7", "#ff9d96"]
        )
        cells = base.mark_rect(stroke="white", strokeWidth=3).encode(color=colour)
        numbers = base.mark_text(fontSize=12).encode(text="call:Q")
        return (cells + numbers).properties(width=alt.Step(60), height=alt.Step(34))

    return grid_of(plot, draw, 540)


def draw_events(plot: Plot) -> Grid:
    require_rows(plot)
    has_few_ranks = plot.rows["rank"].n_unique() <= 10

    def draw(rows: pl.DataFrame, base: alt.Chart) -> object:
        return (
            base.mark_point(size=70)
            .encode(
                x=alt.X("time:Q", title="median duration (µs)").scale(type="log").axis(tickCount=6),
                y=alt.Y("event:N", title=None, sort="-x").axis(labelLimit=320, grid=True),
                color="rank:N" if has_few_ranks else "rank:Q",
                tooltip=["event:N", "rank:N", "time:Q", "total_ms:Q", "samples:Q"],
            )
            .properties(width=700, height=22 * rows["event"].n_unique())
        )

    return grid_of(plot, draw, _PAGE_PIXELS)
