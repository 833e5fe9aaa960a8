"""The report's charts, for notebooks. They need `pip install 'polars-nccl[report]'`.

Each function returns an Altair chart, and takes `scan`'s options too.
"""

from __future__ import annotations

from collections.abc import Sequence

from typing_extensions import Unpack

from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._perf.results import Perf, load
from polars_nccl._report import data, drawing
from polars_nccl._suspects.survey import survey

__all__ = ["bandwidth", "events", "pairs", "paths", "time"]


def bandwidth(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """Median bus bandwidth against size, in a band from the 5th to the 95th percentile.

    There is a panel for each collective and rank count, and a line for each value of `by`.
    Launches with wrong results are left out, unless `keep_wrong` is set.

    Examples
    --------
    >>> pn.charts.bandwidth("examples/runs").save("bandwidth.json")
    """
    named = as_list(by)
    plot = data.curves(load(perf, named, **options), named, keep_wrong=keep_wrong)
    return drawing.curves(plot, "busbw")


def time(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """The same as `bandwidth`, for the time.

    Examples
    --------
    >>> pn.charts.time(pn.scan("examples/runs").filter(nranks=4)).save("time.json")
    """
    named = as_list(by)
    plot = data.curves(load(perf, named, **options), named, keep_wrong=keep_wrong)
    return drawing.curves(plot, "time")


def pairs(
    source: Source, *, by: str | Sequence[str] | None = None, **options: Unpack[ScanOptions]
) -> drawing.Grid:
    """The bandwidth between each two hosts, ordered by the sides of a split fabric.

    Examples
    --------
    >>> pn.charts.pairs("examples/pairs").save("pairs.json")
    """
    return drawing.pairs(data.pairs(survey(Dataset.open(source, **options), by)))


def paths(source: Source, **options: Unpack[ScanOptions]) -> drawing.Grid:
    """The path matrix that each kind of machine logged, with `NCCL_DEBUG_SUBSYS=GRAPH`.

    Examples
    --------
    >>> pn.charts.paths("examples/paths.log").save("paths.json")
    """
    return drawing.paths(data.paths(Dataset.open(source, **options)))


def events(source: Source, **options: Unpack[ScanOptions]) -> drawing.Grid:
    """The median duration of each NPKit event on each rank.

    Examples
    --------
    >>> pn.charts.events("examples/late_rank").save("events.json")
    """
    return drawing.events(data.events(Dataset.open(source, **options)))
