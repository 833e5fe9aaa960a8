"""How two machines differ.

Their devices are paired, the first machine's take the names of their partners, and the two lists of
facts are then compared. So every name in a difference can be found on the second machine, unless it
is that of a device which it lacks.
"""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._topo.facts import Difference, Facts, Subject, differences, table_of
from polars_nccl._topo.layout import PROPERTIES, Device, Layout, Link, kind_in
from polars_nccl._topo.layout_rows import layout_of
from polars_nccl._topo.pairing import Pairs, pair_devices
from polars_nccl._topo.shape import shape_of
from polars_nccl._topo.topology import Topology

Names = Mapping[str, str]
"""What to call devices instead. One that is left out keeps its name."""
Routes = Mapping[tuple[str, str], str]
"""The path from one device to another, in words."""


def between(
    first: Topology, second: Topology, nccl_version: str | None, env: Mapping[str, object]
) -> pl.DataFrame:
    """How two machines differ in their devices, links and paths."""
    topologies = (first, second)
    routes: Sequence[Routes] = ({}, {})
    if all(topology.nodes.filter(kind="gpu").height for topology in topologies):
        routes = [_routes(topology.paths(nccl_version, env)) for topology in topologies]
    else:
        warnings.warn("a skeleton has no paths to compare", stacklevel=1)
    ours, theirs = (layout_of(topology.nodes, topology.links) for topology in topologies)
    return table_of(between_layouts(ours, theirs, routes))


def between_layouts(
    first: Layout, second: Layout, routes: Sequence[Routes] = ({}, {})
) -> list[Difference]:
    """`routes` has those of each machine."""
    first_routes, second_routes = routes
    second_names = {} if first.shares_bus_ids(second) else _outside_names(second)
    second_facts = _facts(second, second_routes, second_names)

    def under(pairs: Pairs) -> list[Difference]:
        names = _names(first, second, pairs)
        return differences(_facts(first, first_routes, names), second_facts)

    if first.bus_names <= second.bus_names or second.bus_names <= first.bus_names:
        return under(pair_devices(first, second, by_bus_id=True))
    first_shape, second_shape = shape_of(first), shape_of(second)
    if first_shape.key == second_shape.key:
        return under(dict(zip(first_shape.order, second_shape.order, strict=True)))
    pairs = pair_devices(first, second, by_bus_id=False)
    by_place = _without_guessed_links(under(pairs), pairs)
    if first.bus_names.isdisjoint(second.bus_names):
        return by_place
    # Ids may agree by chance, or have shifted since a device is gone. The simpler account stands.
    return min(under(pair_devices(first, second, by_bus_id=True)), by_place, key=len)


def _routes(paths: pl.DataFrame) -> Routes:
    words = pl.format("{}, {} GB/s, {} hops", "path_type", "bandwidth_gbs", "hops")
    routes = paths.group_by("source", "target").agg(words.unique().sort().str.join("; "))
    return {(source, target): route for source, target, route in routes.iter_rows()}


def _facts(layout: Layout, routes: Routes, names: Names) -> Facts:
    def named(name: str) -> str:
        return names.get(name, name)

    facts = {}
    for device in layout.devices.values():
        item = named(device.name)
        facts[Subject("device", item, "present")] = "yes"
        if device.parent is not None:
            facts[Subject("device", item, "parent")] = named(device.parent.name)
        for name, value in zip(PROPERTIES, device.properties, strict=True):
            if value:
                facts[Subject("device", item, name)] = value
        links = filter(None, [device.uplink, *device.links])
        by_end = grouped(links, lambda link: (named(link.target), link.kind))
        for (target, kind), own in by_end.items():
            facts[Subject("link", f"{item} > {target}", kind)] = _widths(own)
    for (source, target), route in routes.items():
        facts[Subject("path", f"{named(source)} > {named(target)}", "route")] = route
    return facts


def _names(first: Layout, second: Layout, pairs: Pairs) -> Names:
    """A missing device whose name would mislead goes by its place, as `NIC in PCI/0-9a000`."""
    names = {ours.name: theirs.name for ours, theirs in pairs.items()}
    shares_bus_ids = first.shares_bus_ids(second)
    uses: Counter[str] = Counter()
    for device in first.devices.values():
        if device in pairs or (shares_bus_ids and device.name not in second.devices):
            continue
        above = device.parent
        while above is not None and above not in pairs:
            above = above.parent
        name = kind_in(device.name) + (f" in {pairs[above].name}" if above else "")
        uses[name] += 1
        names[device.name] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    return names if shares_bus_ids else {**names, **_outside_names(first)}


def _outside_names(layout: Layout) -> Names:
    """A link may lead to a GPU that the job did not use, of which only the bus id is known."""
    targets = {link.target for device in layout.devices.values() for link in device.links}
    outside = targets - layout.devices.keys()
    return {name: f"unlisted {kind_in(name)}" for name in outside if kind_in(name) != "NVS"}


def _without_guessed_links(found: Sequence[Difference], pairs: Pairs) -> list[Difference]:
    """Like GPUs were paired in order, which the links among them may not follow.

    If that makes many links differ, they give way to what each GPU has in all, which is certain.
    """
    among_gpus = {own for own in found if _is_among_gpus(own.subject)}
    others = [own for own in found if own not in among_gpus]
    totals = differences(
        _link_totals({theirs.name: ours for ours, theirs in pairs.items()}),
        _link_totals({theirs.name: theirs for theirs in pairs.values()}),
    )
    links = [own for own in among_gpus if own.subject.what == "link"]
    if len(links) <= len(totals) or not (others or totals):
        return list(found)
    return sorted([*others, *totals], key=lambda own: own.subject)


def _is_among_gpus(subject: Subject) -> bool:
    return subject.what != "device" and {*map(kind_in, subject.ends())} == {"GPU"}


def _link_totals(devices: Mapping[str, Device]) -> Facts:
    facts = {}
    for name, device in devices.items():
        to_gpus = (link for link in device.links if kind_in(link.target) == "GPU")
        for kind, links in grouped(to_gpus, lambda link: link.kind).items():
            facts[Subject("link", f"{name} > GPUs", kind)] = _widths(links)
    return facts


def _widths(links: Sequence[Link]) -> str:
    return "; ".join(sorted(link.width for link in links))
