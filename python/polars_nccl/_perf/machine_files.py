"""Finds the topology file and the graph XML that belong to a launch.

Neither names a host or a run. So a file must lie where the launch would have put it, describe the
launch's GPUs, and have no rival. Another machine's file would accuse a healthy one.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.problems import Reporter
from polars_nccl._perf.blueprints import LINK_COLUMNS, NODE_COLUMNS, blueprint_of
from polars_nccl._perf.setups import Setup
from polars_nccl._topo.layout_rows import RowsByFile, packed
from polars_nccl._topo.rebuild import from_rows
from polars_nccl._topo.topology import Topology, search

XML_KINDS = ["topology_xml", "graph_xml"]
GRAPH_COLUMNS = [
    *("algorithm", "pattern", "channels", "speed_intra_gbs", "speed_inter_gbs"),
    *("type_intra", "type_inter", "same_channels"),
]
"""The columns of `graphs` on which a prediction depends."""
_GPUS_IN_GRAPH = pl.col("channel_orders").list.first().list.len()

_TOPOLOGY_COLUMNS = {
    "topo_nodes": ["file_id", "line", "bus_id", *NODE_COLUMNS],
    "topo_links": ["file_id", "line", *LINK_COLUMNS],
}
_SWEEP_LAUNCH = re.compile(r"/stage=measure/replicate=\d+$")
_SWEEP_STAGES = ["/stage=probe", "/stage=input"]
_EXTENSIONS = re.compile(r"(\.(xml|log|txt|out|json|gz|zst|bz2|xz))+$")
_KIND_IN_NAME = re.compile(r"[-_.]?(topology|topo|graphs?)[-_.]?")


@dataclass(frozen=True, kw_only=True, eq=False)
class Hardware:
    """What all topology files with one fingerprint describe."""

    topology: Topology
    bus_ids: Sequence[str]
    """Of its GPUs; none if the model does not describe it."""
    sm: int | None
    cpu_arch: str | None
    cpu_vendor: str | None
    original: Hardware | None = None
    """The first with the same blueprint, if that is another. `topology` is then that one's."""

    @staticmethod
    def of(topology: Topology) -> Hardware:
        nodes = topology.nodes
        gpus = nodes.filter(kind="gpu")
        if gpus["rank"].count():
            gpus = gpus.drop_nulls("rank")
        cpus = nodes.filter(kind="cpu")
        is_one_host = cpus["host_hash"].drop_nulls().n_unique() <= 1
        is_nvidia = gpus["sm"].null_count() == 0 and gpus["arch"].count() == 0
        bus_ids = _bus_ids(gpus)
        return Hardware(
            topology=topology,
            bus_ids=bus_ids if is_one_host and is_nvidia else [],
            sm=min(gpus["sm"].drop_nulls(), default=None),
            cpu_arch=next(iter(cpus["arch"]), None),
            cpu_vendor=next(iter(cpus["vendor"]), None),
        )

    def is_like(self, setup: Setup) -> bool:
        """Whether it has as many GPUs as each of the launch's hosts used, of their generation."""
        if len(self.bus_ids) != setup.gpus_per_host or self.sm is None:
            return False
        return setup.sm is None or setup.sm // 10 == self.sm // 10

    def has_gpus_of(self, setup: Setup) -> bool:
        """Whether, beyond that, they are in the launch's slots."""
        printed = (bus_id.lower() for bus_id in setup.bus_ids)
        parts = [f":{own[2:]}:" if own.startswith("0x") else own for own in printed]
        are_present = all(any(part in own for own in self.bus_ids) for part in parts)
        return self.is_like(setup) and are_present


@dataclass(frozen=True, kw_only=True)
class Graphs:
    """The graphs that NCCL logged or dumped."""

    rows: tuple[tuple[object, ...], ...]
    """With the `GRAPH_COLUMNS`."""
    gpus: int
    """In a ring's channel."""
    is_networked: bool


class Belongings(NamedTuple):
    """What a launch's files say of its machine."""

    hardware: Hardware | None
    graphs: Graphs | None


class _Place(NamedTuple):
    folder: str
    stem: str | None
    """What `n1.log` and `n1_topo.xml` have in common. Without one, the place is the folder."""


@dataclass(frozen=True)
class MachineFiles:
    """The topology files and graph XMLs of a source."""

    dataset: Dataset
    """Those files alone."""
    topologies: pl.DataFrame
    graphs: pl.DataFrame

    @staticmethod
    def read(dataset: Dataset, files: pl.DataFrame) -> MachineFiles | None:
        """`files` has the `file_id` and `kind` of the files that a pass over `dataset` met."""
        ids = files.filter(pl.col("kind").is_in(XML_KINDS))["file_id"].to_list()
        if dataset.selection is not None:
            # A choice of runs leaves out the files that are no runs.
            listing = pl.DataFrame(dataset.files.listing())
            ids += listing.filter(pl.col("file").str.contains(r"\.xml\b"))["file_id"].to_list()
        if not ids and not (dataset.selection and dataset.archives):
            return None
        own = _only(dataset, ids)
        wanted = {
            "files": ["file_id", "location"],
            "topologies": ["file_id", "fingerprint"],
            "graphs": ["file_id", "origin", *GRAPH_COLUMNS, "channel_orders", "channel_nets"],
        }
        tables = own.collect(wanted, {"graphs": pl.col("origin") == "xml"})
        if tables["topologies"].is_empty() and tables["graphs"].is_empty():
            return None
        locations = tables["files"].unique("file_id")
        topologies = tables["topologies"].join(locations, "file_id").sort("location")
        return MachineFiles(own, topologies, tables["graphs"].join(locations, "file_id"))

    def belongings(
        self, setups: Sequence[Setup], locations: Mapping[int, str]
    ) -> dict[Setup, Belongings]:
        """`locations` has the file of every launch, by `file_id`."""
        logs = {_place(location) for location in locations.values()}
        fingerprints: dict[_Place, set[str]] = defaultdict(set)
        for location, fingerprint in self.topologies.select("location", "fingerprint").rows():
            fingerprints[_owner(location, logs)].add(fingerprint)
        dumps: dict[_Place, set[Graphs]] = defaultdict(set)
        for file in graphs_by(self.graphs, ["file_id", "location"]).iter_rows(named=True):
            dumps[_owner(file["location"], logs)].add(graphs_in(file))

        places = {setup: _places(locations[setup.file_id]) for setup in setups}
        users: dict[_Place, set[object]] = defaultdict(set)
        for setup in setups:
            for place in places[setup]:
                users[place].add((setup.hosts, setup.bus_ids, setup.env))
        hardware = self._hardware(
            own for place in users if len(fingerprints[place]) == 1 for own in fingerprints[place]
        )

        def belongings_of(setup: Setup) -> Belongings:
            nearest = next((own for own in places[setup] if fingerprints[own] or dumps[own]), None)
            if nearest is None or len(fingerprints[nearest]) > 1:
                return Belongings(None, None)
            # Only bus ids can tell whose a file is among launches that differ.
            is_undisputed = len(users[nearest]) == 1
            machine = None
            if fingerprints[nearest]:
                [fingerprint] = fingerprints[nearest]
                machine = hardware.get(fingerprint)
                is_identified = bool(setup.bus_ids) or is_undisputed
                if not (machine and machine.has_gpus_of(setup) and is_identified):
                    return Belongings(None, None)
            if len(dumps[nearest]) != 1 or not is_undisputed:
                return Belongings(machine, None)
            [graphs] = dumps[nearest]
            has_peers = len(setup.hosts) > 1
            fits = graphs.gpus == setup.gpus_per_host and graphs.is_networked == has_peers
            return Belongings(machine, graphs if fits else None)

        return {setup: belongings_of(setup) for setup in setups}

    def _hardware(self, fingerprints: Iterable[str]) -> dict[str, Hardware]:
        """Reads one file of each fingerprint in full. One that NCCL could not use is left out."""
        is_wanted = pl.col("fingerprint").is_in(list(set(fingerprints)))
        firsts = self.topologies.filter(is_wanted).unique("fingerprint", keep="first")
        if firsts.is_empty():
            return {}
        ids = firsts["file_id"].to_list()
        keep = dict.fromkeys(_TOPOLOGY_COLUMNS, pl.col("file_id").is_in(ids))
        reduce = dict.fromkeys(_TOPOLOGY_COLUMNS, packed)
        tables = _only(self.dataset, ids).collect(_TOPOLOGY_COLUMNS, keep, reduce)
        nodes, links = (
            RowsByFile(tables.pop(name), own) for name, own in _TOPOLOGY_COLUMNS.items()
        )
        originals: dict[bytes, _Original] = {}
        hardware = {}
        for file_id, fingerprint in firsts.select("file_id", "fingerprint").rows():
            own_nodes, own_links = nodes[file_id], links[file_id]
            blueprint = blueprint_of(own_nodes, own_links)
            original = originals.get(blueprint)
            if original and original.speaks_for_others:
                hardware[fingerprint] = original.with_bus_ids_of(own_nodes)
                continue
            with suppress(InputError):
                hardware[fingerprint] = Hardware.of(from_rows(own_nodes, own_links))
                originals.setdefault(blueprint, _Original(hardware[fingerprint], own_nodes))
        return hardware


@dataclass(frozen=True)
class _Original:
    """The first machine with some blueprint."""

    hardware: Hardware
    nodes: pl.DataFrame

    @cached_property
    def speaks_for_others(self) -> bool:
        """An error or a caveat that names one of its devices would be untrue of another machine."""
        try:
            caveats = search(self.hardware.topology).caveats
        except InputError:
            return False
        return not any(name in text for text in caveats for name in self.nodes["node"].drop_nulls())

    def with_bus_ids_of(self, nodes: pl.DataFrame) -> Hardware:
        theirs = dict(zip(_bus_ids(self.nodes), _bus_ids(nodes), strict=True))
        bus_ids = [theirs[own] for own in self.hardware.bus_ids]
        return replace(self.hardware, bus_ids=bus_ids, original=self.hardware)


def _bus_ids(nodes: pl.DataFrame) -> list[str]:
    return [(bus_id or "").lower() for bus_id in nodes["bus_id"].to_list()]


def graphs_by(graphs: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """A row for `graphs_in` for each value of the keys whose rings are whole and equally long."""
    is_ring = pl.col("algorithm") == "Ring"
    nets = pl.col("channel_nets").list.first().list.len().fill_null(0)
    return (
        graphs.with_columns(gpus=_GPUS_IN_GRAPH, is_networked=nets > 0)
        .group_by(keys)
        .agg(
            pl.col("gpus").filter(is_ring).unique(),
            pl.col("is_networked").filter(is_ring).any(),
            rows=pl.struct(GRAPH_COLUMNS).unique().sort(),
        )
        .filter(pl.col("gpus").list.len() == 1)
        .with_columns(pl.col("gpus").list.first())
        .filter(pl.col("gpus") > 0)
    )


def graphs_in(row: Mapping[str, Any]) -> Graphs:
    rows = tuple(tuple(graph.values()) for graph in row["rows"])
    return Graphs(rows=rows, gpus=row["gpus"], is_networked=row["is_networked"])


def _only(dataset: Dataset, ids: Sequence[int]) -> Dataset:
    """These raw files, chosen or not, and the archives. Their problems were told already."""
    files = dataset.files.only(ids)
    return replace(dataset, files=files, selection=None, held={}, reporter=Reporter.silent())


def _place(location: str) -> _Place:
    folder, name = posixpath.split(location)
    return _Place(folder, _KIND_IN_NAME.sub("", _EXTENSIONS.sub("", name)))


def _owner(location: str, logs: set[_Place]) -> _Place:
    """A file that is named after a log is that log's alone, and any other is its folder's."""
    place = _place(location)
    return place if place in logs else _Place(place.folder, None)


def _places(log_location: str) -> list[_Place]:
    """Where a launch's files may lie, the nearest first."""
    own = _place(log_location)
    folders = [own.folder]
    if _SWEEP_LAUNCH.search(own.folder):
        folders += [_SWEEP_LAUNCH.sub(stage, own.folder) for stage in _SWEEP_STAGES]
    return [own, *(_Place(folder, None) for folder in folders)]
