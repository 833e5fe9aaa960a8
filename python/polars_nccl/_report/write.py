"""Runs the analyses that a report shows, and writes it."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

import polars as pl
from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.extras import need
from polars_nccl._base.files import replacing
from polars_nccl._base.storage import Location
from polars_nccl._base.text import counted, listed
from polars_nccl._check.deliveries import read_measured
from polars_nccl._check.result import findings_of
from polars_nccl._check.run import check_measured
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._perf.expected import GivenTopology, given_hardware
from polars_nccl._perf.machine_files import Hardware
from polars_nccl._perf.results import read_results
from polars_nccl._report.analyses import Analyses, find_trend, find_tuning
from polars_nccl._report.answer import answer
from polars_nccl._report.curves import series_labels
from polars_nccl._report.findings import (
    finding_table,
    problem_table,
    ranked_suspects,
    suspect_table,
    verdict_lists,
)
from polars_nccl._report.page import Page, render
from polars_nccl._suspects.survey import survey

# These are too large to hold, and the few parts that read them reduce them as they come.
_STREAMED = ["calls", "npkit_events", "npkit_spans"]


def write_report(
    source: Source,
    path: Location,
    *,
    by: str | Sequence[str] | None = None,
    expect: Location | None = None,
    topology: GivenTopology | None = None,
    **options: Unpack[ScanOptions],
) -> None:
    """Writes the answer in a few sentences, the findings and charts, as HTML that works offline.

    The answer draws on `suspects`, `check`, `trend` and `tune`.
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
    dataset = dataset.holding(name for name in _native.table_names() if name not in _STREAMED)
    fleet = survey(dataset, by)
    files = dataset.collect({"files": ["kind", "location"]})["files"].drop_nulls("kind")
    launches = read_results(dataset, {}).launches.collect()
    line_labels = series_labels(launches, dataset.labels) if by is None else as_list(by)
    results = read_measured(dataset, given, named=line_labels)
    findings = findings_of(check_measured(dataset, expect, results))
    trend = find_trend(dataset, launches, as_list(by))
    analyses = Analyses(
        survey=fleet,
        suspects=ranked_suspects(fleet),
        findings=findings,
        trend=trend,
        tuning=find_tuning(dataset, launches, trend),
    )
    problems = problem_table(dataset)
    statements = answer(analyses, unread_count=len(problems.rows))

    # Only now, so that `write_report` can be imported without Altair.
    from polars_nccl._report import sections

    gallery = sections.arrange(
        sections.with_data(dataset, analyses, results, line_labels), statements
    )
    return Page(
        title=_title(files),
        facts=_facts(files, launches),
        answer=statements,
        picture=gallery.picture,
        charts=gallery.charts,
        suspects=suspect_table(analyses.suspects),
        verdicts=verdict_lists(fleet),
        findings=finding_table(findings),
        problems=problems,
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
        outcome = f", of which {failures:,} did not pass" if failures else ""
        facts.append(f"{runs} of nccl-tests{outcome}")
    hosts = {host for names in launches["hosts"].drop_nulls().to_list() for host in names}
    if hosts:
        facts.append(counted(len(hosts), "host"))
    for column, prefix in [("gpu", ""), ("nccl_version", "version "), ("network", "network ")]:
        if values := launches[column].drop_nulls().unique().sort().to_list():
            facts.append(prefix + listed(values, 3))
    return facts
