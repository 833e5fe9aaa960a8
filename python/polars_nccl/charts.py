"""The report's charts, for notebooks. They need `pip install 'polars-nccl[report]'`.

Each function returns an Altair chart, and takes `scan`'s options too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from polars_nccl._labels import as_list
from polars_nccl._perf import Perf, load
from polars_nccl._report import data, drawing
from polars_nccl._suspects import survey
from polars_nccl._tables import ScanOptions, Source, Tables

if TYPE_CHECKING:
    import altair as alt
    from typing_extensions import Unpack

__all__ = ["bandwidth", "events", "pairs", "paths", "time"]


def bandwidth(
    perf: Perf, *, by: str | Sequence[str] | None = None, **options: Unpack[ScanOptions]
) -> alt.TopLevelMixin:
    """Median bus bandwidth against size, in a band from the 5th to the 95th percentile.

    There is a panel for each collective and rank count, and a line for each value of `by`.

    Examples
    --------
    >>> pn.charts.bandwidth("examples/runs").save("bandwidth.json")
    """
    return _curves(perf, by, "busbw", options)


def time(
    perf: Perf, *, by: str | Sequence[str] | None = None, **options: Unpack[ScanOptions]
) -> alt.TopLevelMixin:
    """The same as `bandwidth`, for the time.

    Examples
    --------
    >>> pn.charts.time(pn.scan("examples/runs").filter(nranks=4)).save("time.json")
    """
    return _curves(perf, by, "time", options)


def _curves(
    perf: Perf, by: str | Sequence[str] | None, measure: str, options: ScanOptions
) -> alt.TopLevelMixin:
    named = as_list(by)
    return drawing.curves(data.curves(load(perf, named, **options), named), measure)


def pairs(
    source: Source, *, by: str | Sequence[str] | None = None, **options: Unpack[ScanOptions]
) -> alt.TopLevelMixin:
    """The bandwidth between each two hosts, ordered by the sides of a split fabric.

    Examples
    --------
    >>> pn.charts.pairs("examples/pairs").save("pairs.json")
    """
    return drawing.pairs(data.pairs(survey(Tables(source, **options), by)))


def paths(source: Source, **options: Unpack[ScanOptions]) -> alt.TopLevelMixin:
    """The path matrix that each kind of machine logged, with `NCCL_DEBUG_SUBSYS=GRAPH`.

    Examples
    --------
    >>> pn.charts.paths("examples/paths.log").save("paths.json")
    """
    return drawing.paths(data.paths(Tables(source, **options)))


def events(source: Source, **options: Unpack[ScanOptions]) -> alt.TopLevelMixin:
    """The median duration of each NPKit event on each rank.

    Examples
    --------
    >>> pn.charts.events("examples/late_rank").save("events.json")
    """
    return drawing.events(data.events(Tables(source, **options)))
