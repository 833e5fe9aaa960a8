"""A machine, as the rules see it, and how machines are built from the topology tables."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from polars_nccl import _native
from polars_nccl._base.groups import grouped
from polars_nccl._check.records import Rings
from polars_nccl._jobs.records import Place, records_of
from polars_nccl._topo import matrices
from polars_nccl._topo.differences import describe, differences

TABLES = ["topologies", "topo_nodes", "topo_links"]


@dataclass(frozen=True, kw_only=True, eq=False)
class TopologyFile(Place):
    fingerprint: str
    host: str | None = None
    """Only a matrix of `nvidia-smi` may name one, by a prompt or a prefix."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Node(Place):
    """A row of `topo_nodes`."""

    node: str
    kind: str
    parent: str | None
    pci_class: str | None
    device_id: str | None
    link_speed: str | None
    link_width: int | None
    modelid: int | None
    dev: int | None
    sm: int | None
    gdr: bool | None
    net_name: str | None
    speed_mbps: int | None

    @property
    def transfer_rate(self) -> float:
        """Of its PCI link, in GT/s; 0 if that is unknown."""
        return _native.Topology.transfer_rate(self.link_speed or "") or 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Link(Place):
    """A row of `topo_links`."""

    source: str
    target: str | None
    kind: str
    count: int | None


class Difference(NamedTuple):
    item: str
    attribute: str
    usual: str | None
    own: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Machine:
    """All topology files with one fingerprint, which need to be examined only once."""

    files: Sequence[TopologyFile]
    nodes: Sequence[Node]
    """Those of the first file, as are the links."""
    links: Sequence[Link]
    usual: "Machine | None" = None
    """The machine that most with the same GPUs and CPUs are, if that is another."""
    differences: Sequence[Difference] = ()
    """From the usual machine."""

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes if node.kind == kind]


@dataclass(frozen=True)
class GraphFile:
    """The rings of a graph XML, with the machine of the one topology file in its folder."""

    rings: Rings
    machine: Machine


def machines_of(tables: Mapping[str, pl.DataFrame]) -> list[Machine]:
    """Takes the whole `TABLES`, without labels."""
    files = records_of(TopologyFile, tables["topologies"].filter(pl.col("gpu_nodes") > 0))
    if not files:
        return []
    by_fingerprint = grouped(files, lambda file: file.fingerprint).values()
    is_first = pl.col("file_id").is_in([alike[0].file_id for alike in by_fingerprint])
    nodes = tables["topo_nodes"].filter(is_first).partition_by("file_id", as_dict=True)
    links = tables["topo_links"].filter(is_first).partition_by("file_id", as_dict=True)

    def frames_of(file: TopologyFile) -> tuple[pl.DataFrame, pl.DataFrame]:
        return nodes[file.file_id,], links.get((file.file_id,), tables["topo_links"].clear())

    machines = {}
    for alike in by_fingerprint:
        if (alike[0].file_id,) in nodes:
            own_nodes, own_links = frames_of(alike[0])
            machines[alike[0]] = Machine(
                files=alike, nodes=records_of(Node, own_nodes), links=records_of(Link, own_links)
            )
    for peers in grouped(list(machines.values()), _model).values():
        usual = max(peers, key=lambda machine: len(machine.files))
        is_majority = 2 * len(usual.files) > sum(len(peer.files) for peer in peers)
        if len(peers) == 1 or not is_majority:
            continue
        usual_facts = describe(*frames_of(usual.files[0]))
        for peer in peers:
            if peer is not usual:
                found = _differences(usual_facts, describe(*frames_of(peer.files[0])))
                machines[peer.files[0]] = replace(peer, usual=usual, differences=found)
    return list(machines.values())


def machines_of_matrices(paths: pl.DataFrame) -> list[Machine]:
    """The machines that `nvidia-smi topo -m` shows, which have no nodes or links.

    A matrix names no model, so all are taken for peers.
    """
    groups = matrices.alike(matrices.matrices_in(paths))
    machines = [Machine(files=list(map(_place_of, group)), nodes=(), links=()) for group in groups]
    if not groups or 2 * len(groups[0]) <= sum(map(len, groups)):
        return machines
    usual, *others = machines
    usual_facts = groups[0][0].facts()
    return [
        usual,
        *(
            replace(other, usual=usual, differences=_differences(usual_facts, group[0].facts()))
            for other, group in zip(others, groups[1:], strict=True)
        ),
    ]


def _place_of(matrix: matrices.Matrix) -> TopologyFile:
    return TopologyFile(
        file=matrix.file,
        file_id=matrix.file_id,
        line=matrix.line,
        fingerprint=matrix.fingerprint,
        host=matrix.host,
    )


def graph_files(all_rings: Sequence[Rings], machines: Sequence[Machine]) -> Iterator[GraphFile]:
    in_folder: dict[str, list[Machine]] = {}
    for machine in machines:
        for file in machine.files:
            in_folder.setdefault(posixpath.dirname(file.file), []).append(machine)
    for rings in all_rings:
        beside = in_folder.get(posixpath.dirname(rings.file), [])
        if len(beside) == 1:
            yield GraphFile(rings, beside[0])


class _Chip(NamedTuple):
    device_id: str | None
    sm: int | None
    modelid: int | None


def _model(machine: Machine) -> frozenset[_Chip]:
    processors = machine.of_kind("gpu") + machine.of_kind("cpu")
    return frozenset(_Chip(node.device_id, node.sm, node.modelid) for node in processors)


def _differences(usual_facts: pl.DataFrame, own_facts: pl.DataFrame) -> list[Difference]:
    # Versions of NCCL differ in which attributes of a device they write.
    is_unknown = pl.any_horizontal(pl.col("first", "second").is_null())
    found = differences(usual_facts, own_facts).filter((pl.col("what") != "device") | ~is_unknown)
    return [Difference(*row) for row in found.select("item", "property", "first", "second").rows()]
