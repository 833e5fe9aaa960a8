"""A machine's *shape*: its layout, whatever its devices' bus ids, numbers and order.

Cloud VMs of one type have one shape, although each may have bus ids and a fingerprint of its own.
The devices are put in an order that their names do not affect, and the machine is hashed in that
order. So equal hashes prove equal shapes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._topo.layout import Device, Layout, digest

# Eight GPUs that are all linked take about 40. The limit keeps huge files linear.
_MOST_ROUNDS = 256


class Shape(NamedTuple):
    key: int
    order: Sequence[Device]
    """In machines with one `key`, the devices at one place correspond."""


class _Edge(NamedTuple):
    """A link between the devices at two places."""

    source: int
    target: int
    label: int


class _Graph(NamedTuple):
    """A machine whose devices go by their places. Each comes after its parent."""

    forms: tuple[int, ...]
    parents: tuple[int | None, ...]
    edges: tuple[_Edge, ...]


def shape_of(layout: Layout) -> Shape:
    forms = layout.forms
    order = list(_in_order(layout.roots, forms))
    graph = _graph(layout, order)
    if graph.edges:
        # Devices of one form can swap places in the tree, but not among links that join them.
        colours = dict(zip(order, _colours(graph), strict=True))
        order = list(_in_order(layout.roots, colours))
        graph = _graph(layout, order)
    return Shape(digest((graph.forms, [tuple(edge) for edge in graph.edges])), order)


def _in_order(siblings: Sequence[Device], ranks: Mapping[Device, int]) -> Iterator[Device]:
    for device in sorted(siblings, key=ranks.__getitem__):
        yield device
        if device.children:
            yield from _in_order(device.children, ranks)


def _graph(layout: Layout, order: Sequence[Device]) -> _Graph:
    places = {device.name: place for place, device in enumerate(order)}
    edges = [
        _Edge(places[device.name], places[link.target], _label(link.kind, link.width))
        for device in order
        for link in device.links
        if link.target in layout.bus_names
    ]
    return _Graph(
        forms=tuple(layout.forms[device] for device in order),
        parents=tuple(places[own.parent.name] if own.parent else None for own in order),
        edges=tuple(sorted(edges)),
    )


@lru_cache(256)
def _label(kind: str, width: str) -> int:
    return digest((kind, width))


@lru_cache(256)
def _colours(graph: _Graph) -> Sequence[int]:
    """A number for each place, in which linked devices all differ.

    Of devices that their neighbours do not tell apart, each is singled out in turn. The least of
    the outcomes does not depend on the devices' order, and the search goes on from there.
    """
    refinement = _Refinement(_neighbours(graph))
    linked = sorted({place for edge in graph.edges for place in (edge.source, edge.target)})
    colours = refinement.of({place: graph.forms[place] for place in refinement.neighbours})
    while refinement.rounds < _MOST_ROUNDS:
        by_colour = grouped(linked, colours.__getitem__)
        tied = [colour for colour, places in by_colour.items() if len(places) > 1]
        if not tied:
            break
        outcomes = []
        for place in by_colour[min(tied)]:
            outcomes.append(refinement.of(colours | {place: colours[place] + 1}))
            if refinement.rounds >= _MOST_ROUNDS:
                break
        colours = min(outcomes, key=lambda outcome: sorted(outcome.values()))
    return [colours.get(place, form) for place, form in enumerate(graph.forms)]


@dataclass
class _Refinement:
    """Colour refinement: in each round, a device's colour takes in those of its neighbours."""

    neighbours: Mapping[int, Sequence[tuple[int, int]]]
    rounds: int = 0
    """So far, over all calls."""

    def of(self, colours: dict[int, int]) -> dict[int, int]:
        """Goes on until a round tells no more devices apart."""
        while self.rounds < _MOST_ROUNDS:
            self.rounds += 1
            count = len(set(colours.values()))
            # The hash of whole numbers is the same in every process.
            colours = {
                place: hash((colours[place], *sorted((way, colours[at]) for way, at in ways)))
                for place, ways in self.neighbours.items()
            }
            if len(set(colours.values())) == count:
                break
        return colours


def _neighbours(graph: _Graph) -> dict[int, list[tuple[int, int]]]:
    """For the linked devices and those above them, each way out: its label, and where it leads."""
    up, down = 0, 1
    neighbours: dict[int, list[tuple[int, int]]] = {}
    for source, target, label in graph.edges:
        neighbours.setdefault(source, []).append((label, target))
        neighbours.setdefault(target, []).append((-label, source))
    for place, parent in reversed(list(enumerate(graph.parents))):
        if place in neighbours and parent is not None:
            neighbours[place].append((up, parent))
            neighbours.setdefault(parent, []).append((down, place))
    return neighbours
