"""Runs the analyses that a report shows, and writes it."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl
from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.extras import need
from polars_nccl._base.files import replacing
from polars_nccl._base.storage import Location
from polars_nccl._base.text import counted, listed
from polars_nccl._check.run import check
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._perf.expected import GivenTopology, given_hardware, read_expected
from polars_nccl._perf.machine_files import Hardware
from polars_nccl._perf.results import read_results
from polars_nccl._report.curves import expected_notes, plot_curves, series_labels
from polars_nccl._report.events import plot_events
from polars_nccl._report.findings import finding_table, problem_table, suspect_table, verdict_lists
from polars_nccl._report.kinds import read_kinds
from polars_nccl._report.machine import plot_machines
from polars_nccl._report.page import Chart, Page, render
from polars_nccl._report.pairs import plot_pairs
from polars_nccl._report.paths import plot_paths
from polars_nccl._report.plot import Plot
from polars_nccl._suspects.survey import Survey, survey

if TYPE_CHECKING:
    from polars_nccl._report.drawing import Grid


@dataclass(frozen=True)
class _Section:
    """A chart that the report has if its plot has rows."""

    title: str
    caption: str
    plot: Plot
    draw: Callable[[Plot], Grid]


def write_report(
    source: Source,
    path: Location,
    *,
    by: str | Sequence[str] | None = None,
    expect: Location | None = None,
    topology: GivenTopology | None = None,
    **options: Unpack[ScanOptions],
) -> None:
    """Writes the findings of `check` and `suspects`, and then charts, as HTML that works offline.

    This needs `pip install 'polars-nccl[report]'`.

    Parameters
    ----------
    source
        Result files of any kinds, raw or archived.
    path
        The file to write.
    by
        Labels whose values get lines of their own, and are not compared in the search for
        suspects. By default, the lines follow the labels that have a few values.
    expect
        A TOML file of expectations, as for `check`.
    topology
        A topology file or a `Topology` from which to take the expected bandwidth, as for `check`.
    **options
        As for `scan`.

    Raises
    ------
    MissingExtraError
        If the `report` extra is not installed.
    StorageError
        If the file cannot be written. An earlier file of that name then stays as it was.

    Examples
    --------
    >>> from pathlib import Path
    >>> pn.write_report("examples/pairs", "report.html")
    >>> html = Path("report.html").read_text(encoding="utf-8")
    >>> "bad:</span> gpu03" in html, "<h2>Host pairs</h2>" in html
    (True, True)
    """
    dataset = Dataset.open(source, **options)
    # A missing package, or a path that cannot be written, should show before the work is done.
    for module in ("vl_convert", "altair", "jinja2"):
        need(module, "report")
    given = given_hardware(topology, dataset)
    with replacing(path) as draft:
        draft.write_text(render(_page(dataset, by, expect, given)), encoding="utf-8")


def _page(
    dataset: Dataset,
    by: str | Sequence[str] | None,
    expect: Location | None,
    given: Hardware | None,
) -> Page:
    # NPKit's tables are too large to hold, and only one chart reads them.
    dataset = dataset.holding(
        name for name in _native.table_names() if not name.startswith("npkit")
    )
    fleet = survey(dataset, by)
    files = dataset.collect({"files": ["kind", "location"]})["files"].drop_nulls("kind")
    launches = read_results(dataset, {}).launches.collect()
    line_labels = series_labels(launches, dataset.labels) if by is None else as_list(by)
    return Page(
        title=_title(files),
        facts=_facts(files, launches),
        charts=_charts(dataset, fleet, line_labels, given),
        suspects=suspect_table(fleet),
        verdicts=verdict_lists(fleet),
        findings=finding_table(
            check(dataset, expect=expect, topology=given.topology if given else None)
        ),
        problems=problem_table(dataset),
    )


def _title(files: pl.DataFrame) -> str:
    """Names the folder that holds all the files."""
    locations = files["location"].str.strip_chars_start("/").to_list()
    name = posixpath.basename(posixpath.commonpath(locations or [""]))
    return f"NCCL report: {name}" if name else "NCCL report"


def _facts(files: pl.DataFrame, launches: pl.DataFrame) -> list[str]:
    facts = [counted(files.height, "file")]
    if launches.height:
        runs = counted(launches.height, "run")
        failures = launches.filter(pl.col("status") != "passed").height
        facts.append(f"{runs} of nccl-tests, of which {failures:,} did not pass")
    hosts = {host for names in launches["hosts"].drop_nulls().to_list() for host in names}
    if hosts:
        facts.append(counted(len(hosts), "host"))
    for column, prefix in [("gpu", ""), ("nccl_version", "version "), ("network", "network ")]:
        if values := launches[column].drop_nulls().unique().sort().to_list():
            facts.append(prefix + listed(values, 3))
    return facts


def _charts(
    dataset: Dataset, fleet: Survey, line_labels: Sequence[str], given: Hardware | None
) -> list[Chart]:
    # Only now, so that `write_report` can be imported without Altair.
    from polars_nccl._report import drawing

    kinds = read_kinds(dataset)
    results = read_expected(dataset, given, named=line_labels)
    curves = plot_curves(results, line_labels)
    spread = "The median, in a band from the 5th to the 95th percentile."
    sections = [
        _Section(
            "Bus bandwidth",
            " ".join([spread, *expected_notes(results, curves)]),
            curves,
            drawing.draw_bandwidth,
        ),
        _Section("Time", spread, curves, drawing.draw_time),
        _Section(
            "Host pairs",
            "At the largest sizes. Hosts are ordered by side, suspects last.",
            plot_pairs(fleet),
            drawing.draw_pairs,
        ),
        _Section(
            "Machines",
            "Each kind once. GB/s are what NCCL 2.30 assumes of a link, not measurements.",
            plot_machines(kinds),
            drawing.draw_machines,
        ),
        _Section(
            "Paths",
            "From each row's GPU. These are NCCL's estimates, not measurements.",
            plot_paths(dataset, kinds),
            drawing.draw_paths,
        ),
        _Section(
            "NPKit events",
            "A late rank has the shortest collectives.",
            plot_events(dataset),
            drawing.draw_events,
        ),
    ]
    return [
        Chart(
            title=section.title,
            caption=[section.caption, *section.plot.notes],
            spec=drawing.page_spec(section.draw(section.plot)),
        )
        for section in sections
        if section.plot.rows.height
    ]
