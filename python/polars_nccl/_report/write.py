"""One HTML file with a source's findings and charts."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import polars as pl
from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.extras import need
from polars_nccl._base.files import replacing
from polars_nccl._base.hosts import compress
from polars_nccl._base.storage import Location
from polars_nccl._base.text import counted, listed
from polars_nccl._check.model import Row, grouped
from polars_nccl._check.run import SEVERITIES, check
from polars_nccl._check.wording import culprit, place
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._perf.results import read_results
from polars_nccl._report import data, page
from polars_nccl._suspects.survey import Survey, survey


def write_report(
    source: Source,
    path: Location,
    *,
    by: str | Sequence[str] | None = None,
    expect: Location | None = None,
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
        A TOML file of acceptance rules, as for `check`.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.write_report("examples/pairs", "report.html")
    """
    dataset = Dataset.open(source, **options)
    library = need("vl_convert", "report").javascript_bundle
    version = need("altair", "report").SCHEMA_VERSION.rsplit(".", 1)[0]
    with replacing(path) as draft:
        dataset = dataset.holding(
            name for name in _native.table_names() if not name.startswith("npkit")
        )
        found = survey(dataset, by)
        files = dataset.collect({"files": ["kind", "location"]})["files"].drop_nulls("kind")
        charts = list(_charts(dataset, found, by))
        parts = [
            _overview(dataset, files),
            page.heading("Findings"),
            *_suspects(found),
            *_findings(check(dataset, expect=expect)),
            *_problems(dataset),
            page.gallery(charts),
        ]
        name = posixpath.basename(
            posixpath.commonpath(files["location"].str.strip_chars_start("/").to_list() or [""])
        )
        html = page.document(
            f"NCCL report: {name}" if name else "NCCL report",
            parts,
            library(vl_version=version) if charts else "",
        )
        draft.write_text(html, encoding="utf-8")


def _overview(dataset: Dataset, files: pl.DataFrame) -> str:
    tests = read_results(dataset, {}).launches.collect()
    hosts = {host for own in tests["hosts"].drop_nulls().to_list() for host in own}
    facts = [counted(files.height, "file")]
    if tests.height:
        unwell = tests.filter(pl.col("status") != "passed").height
        facts.append(
            f"{counted(tests.height, 'run')} of nccl-tests, of which {unwell:,} did not pass"
        )
    facts += [counted(len(hosts), "host")] * bool(hosts)
    for column, prefix in [("gpu", ""), ("nccl_version", "version "), ("network", "network ")]:
        if values := tests[column].drop_nulls().unique().sort().to_list():
            facts.append(prefix + listed(values, 3))
    return page.paragraph(" · ".join(facts))


def _suspects(found: Survey) -> Iterator[str]:
    table = found.table.sort(
        pl.col("action") == "retest", pl.col("kind") == "link", maintain_order=True
    )
    if table.is_empty():
        return
    tests = table.select(data.test_title(*found.judged.by)).to_series()
    rows = [
        (row["action"], row["kind"], compress(row["hosts"]), test, row["evidence"])
        for test, row in zip(tests, table.iter_rows(named=True), strict=True)
    ]
    yield page.table(["action", "suspect", "hosts", "test", "evidence"], rows)
    yield from (page.named(word, compress(own)) for word, own in found.verdicts().items() if own)


def _findings(findings: pl.DataFrame) -> Iterator[str]:
    """Gravest first, and what many jobs say alike is one row."""
    ordered = findings.sort(pl.col("severity").cast(pl.Enum(SEVERITIES)), maintain_order=True)
    alike = grouped(ordered.to_dicts(), itemgetter("severity", "code", "message", "advice"))
    rows = []
    for (severity, code, message, advice), own in alike.items():
        where = place(own[0]) + f" and {counted(len(own) - 1, 'other')}" * (len(own) > 1)
        rows.append((severity, code, _culprits(own), message, where, advice))
    columns = ["severity", "finding", "culprit or candidates", "what", "where", "next"]
    yield page.table(columns, rows) if rows else page.paragraph("No single job shows a fault.")


def _culprits(findings: Sequence[Row]) -> str:
    """The commonest first."""
    counts: Counter[str] = Counter()
    for row in findings:
        counts.update(row["candidates"] or [culprit(row)])
    return listed(name + f" ({n} times)" * (n > 1) for name, n in counts.most_common() if name)


def _problems(dataset: Dataset) -> Iterator[str]:
    problems = dataset.collect({"problems": None})["problems"]
    if problems.height:
        yield page.paragraph("What could not be read is missing from this report:")
        columns = ["severity", "code", "file", "line", "message"]
        yield page.table(columns, problems.select(columns).sort("severity", "file").rows())


def _charts(dataset: Dataset, found: Survey, by: str | Sequence[str] | None) -> Iterator[str]:
    from polars_nccl._report import drawing

    named = _telling_labels(dataset) if by is None else as_list(by)
    curves = data.curves(read_results(dataset, {}, named), named)
    spread = "The median, in a band from the 5th to the 95th percentile."
    sections: list[tuple[str, str, data.Plot, Callable[[data.Plot], drawing.Grid]]] = [
        ("Bus bandwidth", spread, curves, lambda plot: drawing.curves(plot, "busbw")),
        ("Time", spread, curves, lambda plot: drawing.curves(plot, "time")),
        (
            "Host pairs",
            "At the largest sizes. Hosts are ordered by side, suspects last.",
            data.pairs(found),
            drawing.pairs,
        ),
        (
            "Paths",
            "As NCCL logged them. These are its estimates, not measurements.",
            data.paths(dataset),
            drawing.paths,
        ),
        (
            "NPKit events",
            "A late rank has the shortest collectives.",
            data.events(dataset),
            drawing.events,
        ),
    ]
    for title, caption, plot, draw in sections:
        if plot.rows.height:
            spec = draw(plot).to_dict(validate=False)
            yield page.chart(title, [caption, *plot.notes], spec)


def _telling_labels(dataset: Dataset) -> list[str]:
    """Pooling a few variants would hide their differences in the band."""
    tests = read_results(dataset, {}).launches.collect()
    chosen: list[str] = []
    for label in (label for label in dataset.labels if tests.schema[label] == pl.String):
        lines = tests.n_unique([*chosen, label])
        more = lines > (tests.n_unique(chosen) if chosen else 1)
        if more and lines <= data.MOST_SERIES and label not in ("replicate", "stage"):
            chosen.append(label)
    return chosen
