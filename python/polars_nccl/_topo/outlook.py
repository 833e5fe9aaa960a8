"""What a change to a topology means for a job: its channels, its bandwidth and its bottleneck."""

import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted, size
from polars_nccl._topo.searches import Search
from polars_nccl._topo.topology import Topology, search

# The model's corrections for size have ended by here.
_LARGE_BYTES = 2**30
_NO_ROUTE = "no route found"
_COLUMNS = ["what", "item", "property", "first", "second"]


class _Subject(NamedTuple):
    what: str
    item: str
    property: str


def compare(
    first: Topology, second: Topology, nccl_version: str | None, env: Mapping[str, object]
) -> pl.DataFrame:
    """Rows like those of `differences`, changed or not, for a job on one host and on two.

    A job that neither topology can run has none.
    """
    rows = []
    for hosts in (1, 2):
        if not any(_can_run(topology, hosts) for topology in (first, second)):
            continue
        before = _facts(first, hosts, nccl_version, env)
        after = _facts(second, hosts, nccl_version, env)
        for subject in before | after:
            rows.append((*subject, before.get(subject), after.get(subject)))
    return pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")


def changes(comparison: pl.DataFrame) -> pl.DataFrame:
    """The rows that differ, and with them the bottleneck of their job, even if that is the same."""
    differs = pl.col("first").ne_missing(pl.col("second"))
    job_differs = differs.any().over("item")
    return comparison.filter(differs | (job_differs & (pl.col("what") == "bottleneck")))


def sentences(comparison: pl.DataFrame) -> Iterator[str]:
    """A line for each row that differs, and for each bandwidth and bottleneck."""
    for row in comparison.iter_rows(named=True):
        before = row["first"] or "none"
        after = row["second"] or "none"
        subject = f"{row['item']}: {row['what']} of {row['property']}"
        if row["what"] == "bottleneck":
            if row["second"]:
                yield f"{subject}: {after}"
        elif before != after:
            yield f"{subject}: {before} -> {after}"
        elif row["what"] == "bandwidth":
            yield f"{subject}: {after}, as before"


def _can_run(topology: Topology, hosts: int) -> bool:
    nodes = topology.nodes
    gpus = nodes.filter(pl.col("rank").is_not_null(), kind="gpu").height
    return gpus > 1 if hosts == 1 else gpus > 0 and "net" in nodes["kind"]


def _facts(
    topology: Topology, hosts: int, nccl_version: str | None, env: Mapping[str, object]
) -> dict[_Subject, str | None]:
    job = counted(hosts, "host")
    bandwidth = _Subject("bandwidth", job, f"all_reduce at {size(_LARGE_BYTES)}")
    if not _can_run(topology, hosts):
        return {bandwidth: "cannot run"}
    try:
        found = search(topology, nccl_version, env, hosts)
        prediction = found.predict("all_reduce", [_LARGE_BYTES])
    except InputError as error:
        # The edit or the other differences are still worth having.
        warnings.warn(f"cannot tell the bandwidth on {job}: {error}", stacklevel=1)
        return {bandwidth: "unknown"}
    for caveat in [*found.caveats, *prediction.caveats]:
        warnings.warn(caveat, stacklevel=1)

    facts = _channel_facts(found, job)
    estimate = prediction.table.row(0, named=True)
    if estimate["busbw_gbs"] is None:
        facts[bandwidth] = _NO_ROUTE
    else:
        facts[bandwidth] = "{busbw_gbs:.1f} GB/s busbw, {algorithm} {protocol}".format(**estimate)
    facts[_Subject("bottleneck", job, "Ring")] = found.bottleneck
    return facts


def _channel_facts(found: Search, job: str) -> dict[_Subject, str | None]:
    graphs = found.graphs
    has_groups = graphs["group"].n_unique() > 1
    facts: dict[_Subject, str | None] = {}
    for graph in graphs.iter_rows(named=True):
        name = graph["algorithm"]
        if has_groups:
            name += f" in group {graph['group']}"
        channels = "{channels} x {speed_intra_gbs:g} GB/s {type_intra}"
        if graph["speed_intra_gbs"] is None:
            channels = _NO_ROUTE
        elif found.job.nodes > 1:
            channels += ", {speed_inter_gbs:g} GB/s {type_inter} to the network"
        facts[_Subject("channels", job, name)] = channels.format(**graph)
    return facts
