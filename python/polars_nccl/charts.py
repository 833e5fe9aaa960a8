"""The report's charts, for notebooks. They need `pip install 'polars-nccl[report]'`.

Each function returns an Altair chart, and takes `scan`'s options too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from typing_extensions import Unpack

from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._perf.expected import GivenTopology, load_expected
from polars_nccl._perf.results import Perf, load, read_results
from polars_nccl._perf.tune.run import Question, read_tuning
from polars_nccl._report import comparisons, drawing
from polars_nccl._report.curves import curve_points, plot_curves
from polars_nccl._report.events import plot_events
from polars_nccl._report.kinds import read_kinds
from polars_nccl._report.machine import plot_machines
from polars_nccl._report.pairs import plot_pairs
from polars_nccl._report.paths import plot_paths
from polars_nccl._report.scaling import plot_scaling
from polars_nccl._report.steps import plot_steps
from polars_nccl._report.variants import plot_variants
from polars_nccl._suspects.survey import survey
from polars_nccl._trend import history

__all__ = ["bandwidth", "events", "machine", "pairs", "paths", "scaling", "time", "trend", "tune"]


def bandwidth(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    keep_wrong: bool = False,
    topology: GivenTopology | None = None,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """Median bus bandwidth against size, in a band from the 5th to the 95th percentile.

    There is a panel for each collective and rank count, and a line for each value of `by`. Where
    a source's launches have graphs, a dashed line is what NCCL's model expects.

    Parameters
    ----------
    perf
        A source, or a frame from `results` or `scan`.
    by
        Labels or columns whose values get lines of their own.
    keep_wrong
        Whether to take in the launches with wrong results.
    topology
        A topology file or a `Topology` from which to take the expected bandwidth, as for
        `summarize`.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If there are no measurements.

    Examples
    --------
    >>> chart = pn.charts.bandwidth("examples/runs", where={"collective": "all_reduce"})
    >>> [panel.title.text for panel in chart.concat]
    ['all_reduce, 2 ranks on 2 hosts: float sum', 'all_reduce, 4 ranks on 4 hosts: float sum']
    """
    labels = as_list(by)
    results = load_expected(perf, labels, topology, **options)
    plot = plot_curves(curve_points(results, labels, keep_wrong=keep_wrong))
    return drawing.draw_bandwidth(plot)


def time(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """Median time against size, in a band from the 5th to the 95th percentile.

    Its panels and lines are those of `bandwidth`.

    Parameters
    ----------
    perf
        A source, or a frame from `results` or `scan`.
    by
        Labels or columns whose values get lines of their own.
    keep_wrong
        Whether to take in the launches with wrong results.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If there are no measurements.

    Examples
    --------
    >>> chart = pn.charts.time(pn.scan("examples/runs").filter(collective="alltoall"))
    >>> [panel.title.text for panel in chart.concat]
    ['alltoall, 4 ranks on 4 hosts: float']
    """
    labels = as_list(by)
    plot = plot_curves(curve_points(load(perf, labels, **options), labels, keep_wrong=keep_wrong))
    return drawing.draw_time(plot)


def scaling(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    keep_wrong: bool = False,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """Median bus bandwidth against the number of nodes, with the 5th to the 95th percentile.

    There is a panel for each collective and count of ranks on a node. It shows one size: the
    largest of those that ran on the most numbers of nodes.

    Parameters
    ----------
    perf
        A source, or a frame from `results` or `scan`.
    by
        Labels or columns whose values get lines of their own.
    keep_wrong
        Whether to take in the launches with wrong results.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If no test ran on several numbers of nodes.

    Examples
    --------
    >>> chart = pn.charts.scaling("examples/runs", where={"collective": "all_reduce"})
    >>> [points] = chart.to_dict()["datasets"].values()
    >>> [point["nnodes"] for point in points]
    [2, 4]
    """
    labels = as_list(by)
    plot = plot_scaling(curve_points(load(perf, labels, **options), labels, keep_wrong=keep_wrong))
    return comparisons.draw_scaling(plot)


def tune(
    perf: Perf,
    *,
    by: str | Sequence[str] | None = None,
    baseline: Mapping[str, object] | None = None,
    in_place: bool = False,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """The time that each variant saves over the default, against size, with `tune`'s choices.

    Where no variant is the default, it shows each one's speed as a share of the fastest's.

    Parameters
    ----------
    perf
        A source, or a frame from `results` or `scan`.
    by, baseline, in_place
        As for `tune`.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If there are fewer than two variants.

    Examples
    --------
    >>> chart = pn.charts.tune("examples/tuning")
    >>> [points] = chart.to_dict()["datasets"].values()
    >>> {point["variant"] for point in points if point["is_chosen"] and not point["is_default"]}
    {'NCCL_ALGO=Tree NCCL_PROTO=LL'}
    """
    question = Question(by=as_list(by), baseline=baseline, in_place=in_place)
    return comparisons.draw_variants(plot_variants(read_tuning(perf, question, **options)))


def trend(
    source: Source,
    *,
    over: str | None = None,
    by: str | Sequence[str] | None = None,
    **options: Unpack[ScanOptions],
) -> drawing.Grid:
    """Each night's time, with the levels and the steps that `trend` finds.

    There is a panel for each series and each range of sizes that stepped, the worst first.

    Parameters
    ----------
    source
        Runs of nccl-tests, raw or archived.
    over, by
        As for `trend`.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If the launches cannot be ordered, or no series has six nights.

    Examples
    --------
    >>> chart = pn.charts.trend("examples/nights", over="date")
    >>> [nights] = chart.to_dict()["datasets"].values()
    >>> [night["at"] for night in nights if night["ratio"]]
    ['2026-03-07']
    """
    labels = as_list(by)
    named = [*as_list(over), *labels]
    results = read_results(Dataset.open(source, **options), history.COLUMNS, named)
    steps = history.trend_of(results, over, labels)
    steps.require_enough_nights()
    return comparisons.draw_steps(plot_steps(steps))


def pairs(
    source: Source, *, by: str | Sequence[str] | None = None, **options: Unpack[ScanOptions]
) -> drawing.Grid:
    """The bandwidth between each two hosts, ordered by the sides of a split fabric.

    Parameters
    ----------
    source
        Runs of nccl-tests on pairs of hosts, raw or archived.
    by
        Labels whose values get panels of their own.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If no test ran on three pairs or more.

    Examples
    --------
    >>> [cells] = pn.charts.pairs("examples/pairs").to_dict()["datasets"].values()
    >>> sorted(cell["column"] for cell in cells if cell["row"] == "gpu01" and cell["slow"])
    ['gpu03']
    """
    return drawing.draw_pairs(plot_pairs(survey(Dataset.open(source, **options), by)))


def machine(source: Source, **options: Unpack[ScanOptions]) -> drawing.Grid:
    """A picture of each kind of machine: its CPUs, switches, GPUs and NICs, and their links.

    Machines of one shape are drawn once, with their count.

    Parameters
    ----------
    source
        Topology files, raw or archived.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels, the commonest kind first.

    Raises
    ------
    InputError
        If there is no whole topology file.

    Examples
    --------
    >>> [shapes] = pn.charts.machine("examples/topologies").to_dict()["datasets"].values()
    >>> [shape["text"] for shape in shapes if shape["role"] == "NIC"]
    ['NET0 mlx5_0 · 100 Gb/s']
    """
    return drawing.draw_machines(plot_machines(read_kinds(Dataset.open(source, **options))))


def paths(source: Source, **options: Unpack[ScanOptions]) -> drawing.Grid:
    """The path matrix of each kind of machine.

    Logs have one with `NCCL_DEBUG_SUBSYS=GRAPH`. A topology file's is computed with NCCL's
    default settings, for the version that the source's logs agree on, or else for 2.30.

    Parameters
    ----------
    source
        Logs of NCCL or topology files, raw or archived.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 logged and 12 computed matrices.

    Raises
    ------
    InputError
        If no log has paths, and no topology file has GPUs.

    Examples
    --------
    >>> [cells] = pn.charts.paths("examples/paths.log").to_dict()["datasets"].values()
    >>> sorted({cell["path_type"] for cell in cells})
    ['LOC', 'PHB']
    """
    dataset = Dataset.open(source, **options)
    return drawing.draw_paths(plot_paths(dataset, read_kinds(dataset)))


def events(source: Source, **options: Unpack[ScanOptions]) -> drawing.Grid:
    """The median duration of each NPKit event on each rank.

    Parameters
    ----------
    source
        NPKit dumps, raw or archived.
    **options
        As for `scan`.

    Returns
    -------
    altair.ConcatChart
        A grid of at most 12 panels.

    Raises
    ------
    InputError
        If there is no dump with whole spans.

    Examples
    --------
    The rank that comes late waits least.

    >>> [points] = pn.charts.events("examples/late_rank").to_dict()["datasets"].values()
    >>> all_reduces = [point for point in points if point["event"] == "ALL_REDUCE_RING (gpu)"]
    >>> min(all_reduces, key=lambda point: point["time"])["rank"]
    2
    """
    return drawing.draw_events(plot_events(Dataset.open(source, **options)))
