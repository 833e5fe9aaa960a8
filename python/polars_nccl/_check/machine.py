"""A machine, as the rules see it, and how machines are built from the topology tables."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import polars as pl

from polars_nccl import _native
from polars_nccl._base.groups import grouped
from polars_nccl._check.records import Rings
from polars_nccl._jobs.records import Place, records_of
from polars_nccl._topo import matrices
from polars_nccl._topo.differences import between_layouts
from polars_nccl._topo.facts import Difference, differences
from polars_nccl._topo.fleet import Build, Fleet, Kind, count_machines
from polars_nccl._topo.layout import PROPERTIES, Layout
from polars_nccl._topo.layout_rows import RowsByFile

_CHIP_PLACES = [PROPERTIES.index(name) for name in ("device_id", "sm", "modelid")]


@dataclass(frozen=True, kw_only=True, eq=False)
class TopologyFile(Place):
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Machine:
    """All topology files with one fingerprint, which need to be examined only once."""

    files: Sequence[TopologyFile]
    nodes: Sequence[Node]
    """Those of the first file, as are the links."""
    links: Sequence[Link]
    usual: "Machine | None" = None
    """One of the shape that most with the same GPUs and CPUs have, if that is another."""
    usual_count: int = 0
    """How many have that shape."""
    differences: Sequence[Difference] = ()
    """From the usual machine."""

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes if node.kind == kind]


@dataclass(frozen=True)
class GraphFile:
    """The rings of a graph XML, with the machine of the one topology file in its folder."""

    rings: Rings
    machine: Machine


@dataclass(frozen=True, kw_only=True)
class _Usual:
    machine: Machine
    layout: Layout
    count: int


class Machines:
    """Those of a source's topology files. Each is made when it is asked for, and is not kept."""

    def __init__(self, tables: Mapping[str, pl.DataFrame]) -> None:
        """Takes what a `Fleet` does."""
        with_gpus = tables["topologies"].filter(pl.col("gpu_nodes") > 0)
        self._fleet = Fleet({**tables, "topologies": with_gpus})
        self._nodes = _rows_by_file(Node, self._fleet.nodes)
        self._links = _rows_by_file(Link, self._fleet.links)

    def by_shape(self) -> Iterator[Iterator[Machine]]:
        layouts = self._fleet.layouts
        models = grouped(self._fleet.shapes, lambda shape: _model(layouts[shape[0].first_id]))
        for commonest, *others in models.values():
            yield map(self._machine, commonest)
            usual = self._usual(commonest, others)
            for shape in others:
                yield self._beside(usual, shape) if usual else map(self._machine, shape)

    def graph_files(self, all_rings: Iterable[Rings]) -> Iterator[GraphFile]:
        in_folder: dict[str, list[Build]] = {}
        for build in self._fleet.builds:
            for file in build.files:
                in_folder.setdefault(posixpath.dirname(file), []).append(build)
        rings_of: dict[Build, list[Rings]] = {}
        for rings in all_rings:
            beside = in_folder.get(posixpath.dirname(rings.file), [])
            if len(beside) == 1:
                rings_of.setdefault(beside[0], []).append(rings)
        for build, own in rings_of.items():
            machine = self._machine(build)
            yield from (GraphFile(rings, machine) for rings in own)

    def _usual(self, commonest: Kind, others: Sequence[Kind]) -> _Usual | None:
        """None without a majority."""
        count = count_machines(commonest)
        if not 0 < sum(map(count_machines, others)) < count:
            return None
        layout = self._fleet.layouts[commonest[0].first_id]
        return _Usual(machine=self._machine(commonest[0]), layout=layout, count=count)

    def _beside(self, usual: _Usual, shape: Kind) -> Iterator[Machine]:
        for build in shape:
            found = between_layouts(usual.layout, self._fleet.layouts[build.first_id])
            yield replace(
                self._machine(build),
                usual=usual.machine,
                usual_count=usual.count,
                differences=list(filter(_is_known, found)),
            )

    def _machine(self, build: Build) -> Machine:
        files = zip(build.files, build.file_ids, strict=True)
        return Machine(
            files=[TopologyFile(file=file, file_id=file_id) for file, file_id in files],
            nodes=records_of(Node, self._nodes[build.first_id]),
            links=records_of(Link, self._links[build.first_id]),
        )


def _rows_by_file(kind: type[Place], rows: pl.DataFrame) -> RowsByFile:
    return RowsByFile(rows, [field.name for field in fields(kind) if field.name in rows.columns])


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
    odd = (
        replace(
            other,
            usual=usual,
            usual_count=len(usual.files),
            differences=differences(usual_facts, group[0].facts()),
        )
        for other, group in zip(others, groups[1:], strict=True)
    )
    return [usual, *odd]


def _place_of(matrix: matrices.Matrix) -> TopologyFile:
    return TopologyFile(
        file=matrix.file,
        file_id=matrix.file_id,
        line=matrix.line,
        host=matrix.host,
    )


def _model(layout: Layout) -> frozenset[tuple[str | None, ...]]:
    """What its GPUs and CPUs are."""
    processors = (own for own in layout.devices.values() if own.kind in ("gpu", "cpu"))
    return frozenset(tuple(own.properties[place] for place in _CHIP_PLACES) for own in processors)


def _is_known(difference: Difference) -> bool:
    """Versions of NCCL differ in which attributes of a device they write."""
    return difference.subject.what != "device" or None not in (difference.first, difference.second)
