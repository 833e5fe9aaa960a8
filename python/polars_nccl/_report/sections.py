"""Which charts a report has, and which panel stands beside its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from polars_nccl._data.dataset import Dataset
from polars_nccl._perf.results import Results
from polars_nccl._report import comparisons, drawing, last_calls, pairs, steps, variants
from polars_nccl._report.analyses import Analyses
from polars_nccl._report.curves import curve_points, expected_notes, plot_curves
from polars_nccl._report.events import plot_events
from polars_nccl._report.kinds import read_kinds
from polars_nccl._report.machine import plot_machines
from polars_nccl._report.page import Chart, Statement
from polars_nccl._report.paths import plot_paths
from polars_nccl._report.plot import Plot
from polars_nccl._report.scaling import plot_scaling

_SPREAD = "The median, in a band from the 5th to the 95th percentile."


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    plot: Plot
    draw: Callable[[Plot], drawing.Grid]

    def chart(self, plot: Plot) -> Chart:
        """Of the section's plot, or of a part of it."""
        spec = drawing.page_spec(self.draw(plot))
        return Chart(title=self.title, caption=[self.caption, *plot.notes], spec=spec)


@dataclass(frozen=True, kw_only=True)
class Gallery:
    picture: Chart | None
    charts: Sequence[Chart]


def with_data(
    dataset: Dataset, analyses: Analyses, results: Results, line_labels: Sequence[str]
) -> list[Section]:
    """The sections whose plots have rows."""
    kinds = read_kinds(dataset)
    points = curve_points(results, line_labels, keep_wrong=False)
    curves = plot_curves(points)
    bandwidth_caption = " ".join([_SPREAD, *expected_notes(results, curves)])
    sections = [
        Section("Bus bandwidth", bandwidth_caption, curves, drawing.draw_bandwidth),
        Section("Time", _SPREAD, curves, drawing.draw_time),
        Section("Scaling", _SPREAD, plot_scaling(points), comparisons.draw_scaling),
        Section(
            pairs.TITLE,
            "At the largest sizes. Hosts are ordered by side, suspects last.",
            pairs.plot_pairs(analyses.survey),
            drawing.draw_pairs,
        ),
        Section(
            last_calls.TITLE,
            "The latest collectives, in groups where some ranks are behind.",
            last_calls.plot_last_calls(dataset, analyses.findings),
            drawing.draw_last_calls,
        ),
        Section(
            "Machines",
            "Each kind once. GB/s are what NCCL 2.30 assumes of a link, not measurements.",
            plot_machines(kinds),
            drawing.draw_machines,
        ),
        Section(
            "Paths",
            "From each row's GPU. These are NCCL's estimates, not measurements.",
            plot_paths(dataset, kinds),
            drawing.draw_paths,
        ),
        Section(
            "NPKit events",
            "A late rank has the shortest collectives.",
            plot_events(dataset),
            drawing.draw_events,
        ),
    ]
    if analyses.tuning is not None:
        caption = "Higher is better. Rings mark the choice at each size."
        plot = variants.plot_variants(analyses.tuning)
        sections.insert(0, Section(variants.TITLE, caption, plot, comparisons.draw_variants))
    if analyses.trend is not None:
        caption = "A dot for each night, and a line for the level. Lower is better."
        plot = steps.plot_steps(analyses.trend)
        sections.insert(0, Section(steps.TITLE, caption, plot, comparisons.draw_steps))
    return [section for section in sections if section.plot.rows.height]


def arrange(sections: Sequence[Section], answer: Sequence[Statement]) -> Gallery:
    """The picture is that of the first statement that has one, or else the first panel of all."""
    if not sections:
        return Gallery(picture=None, charts=[])
    by_title = {section.title: section for section in sections}
    lead = sections[0]
    panel = None
    for statement in answer:
        if statement.chart in by_title:
            lead = by_title[statement.chart]
            panel = statement.panel
            break
    is_shown_whole = lead.plot.rows["panel"].n_unique() == 1
    others = [section for section in sections if section is not lead or not is_shown_whole]
    return Gallery(
        picture=lead.chart(lead.plot.only(panel)),
        charts=[section.chart(section.plot) for section in others],
    )
