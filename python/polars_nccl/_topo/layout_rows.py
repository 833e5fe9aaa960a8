"""Makes layouts of the rows of `topo_nodes` and `topo_links`, for one machine or for a fleet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_nccl._topo.layout import PROPERTIES, Device, Layout, Link

_SUBSYSTEM = PROPERTIES.index("subsystem")
_TO_PARENT = ("pci", "net")


def slim(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of `topo_nodes` or `topo_links` in little room.

    Of a node's `attributes` only its `subsystem` is left, and the rows are `packed`.
    """
    if "attributes" in rows.columns:
        ids = pl.element().filter(pl.element().str.starts_with("subsystem_"))
        subsystem = pl.col("attributes").list.eval(ids).list.sort().list.join(" ")
        # How many zeros lead the mask depends on the kernel.
        affinity = pl.col("affinity").str.to_lowercase().str.replace(r"^[0,]+(.)", "$1")
        has_bus_id = pl.col("bus_id").is_not_null()
        rows = rows.with_columns(affinity, subsystem=subsystem, has_bus_id=has_bus_id)
        rows = rows.drop("attributes", "bus_id", "host_hash", "guid", "numaid", "rank")
    return packed(rows)


def packed(rows: pl.DataFrame) -> pl.DataFrame:
    """The same rows with their texts as categories, since a fleet's files repeat most of them."""
    categories = rows.cast({pl.String: pl.Categorical, pl.List(pl.String): pl.List(pl.Categorical)})
    # Any column that is not copied would keep the parser's whole batch in memory.
    return categories[pl.int_range(rows.height, eager=True)]


class RowsByFile:
    """The rows of one file of many, without a search or a frame kept for each."""

    def __init__(self, rows: pl.DataFrame, columns: Iterable[str | pl.Expr]) -> None:
        by_file = rows.sort("file_id", maintain_order=True)
        self._rows = by_file.select(columns).rechunk()
        self._spans: dict[int, range] = {}
        start = 0
        for file_id, count in by_file.group_by("file_id", maintain_order=True).len().iter_rows():
            self._spans[file_id] = range(start, start + count)
            start += count

    def __getitem__(self, file_id: int) -> pl.DataFrame:
        span = self._spans.get(file_id, range(0))
        return self._rows.slice(span.start, len(span))


class Layouts:
    """The layouts of many files. Each is made when it is asked for, and is not kept."""

    def __init__(self, nodes: pl.DataFrame, links: pl.DataFrame) -> None:
        """Takes `slim` rows of `topo_nodes` and `topo_links`."""
        texts = [_as_text(nodes[name]) for name in PROPERTIES]
        self._nodes = RowsByFile(nodes, ["node", "kind", "parent", "dev", "has_bus_id", *texts])
        self._links = RowsByFile(_summed(links), ["source", "kind", "target", "width"])

    def __getitem__(self, file_id: int) -> Layout:
        devices = _devices(self._nodes[file_id].rows())
        for source, kind, target, width in self._links[file_id].rows():
            if (device := devices.get(source)) is None:
                continue
            if kind in _TO_PARENT and device.parent is not None:
                device.uplink = Link(kind, device.parent.name, width)
            else:
                device.links.append(Link(kind, target, width))
        return Layout(devices)


def layout_of(nodes: pl.DataFrame, links: pl.DataFrame) -> Layout:
    """Of the rows of one topology."""
    return Layouts(*(slim(rows).with_columns(file_id=0) for rows in (nodes, links)))[0]


def _as_text(column: pl.Series) -> pl.Expr:
    values = pl.col(column.name)
    return values if column.dtype == pl.Categorical else values.cast(pl.String)


def _summed(links: pl.DataFrame) -> pl.DataFrame:
    lanes = pl.format("x{}", "count")
    speed = pl.format("{} GB/s", pl.col("bandwidth_gbs").round(2))
    totals = [
        pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in ("count", "bandwidth_gbs")
    ]
    return (
        links.filter(pl.col("source") != pl.col("target"))
        .group_by("file_id", "source", "target", "kind", maintain_order=True)
        .agg(totals)
        .with_columns(width=pl.concat_str(lanes, speed, separator=", ", ignore_nulls=True))
    )


def _devices(rows: Sequence[tuple[Any, ...]]) -> dict[str, Device]:
    devices: dict[str, Device] = {}
    uses: Counter[str] = Counter()
    # Rows come in the file's order, so a parent is among the elements that are still open.
    open_nodes: list[str | None] = []
    open_devices: list[Device] = []
    for node, kind, parent_node, dev, has_bus_id, *properties in rows:
        has_parent = kind != "cpu" and parent_node in open_nodes
        depth = open_nodes.index(parent_node) + 1 if has_parent else 0
        del open_nodes[depth:], open_devices[depth:]
        parent = open_devices[-1] if has_parent else None
        if kind in ("gpu", "nic") and parent is not None and parent.kind == "pci":
            slot, parent = parent, parent.parent
            properties[_SUBSYSTEM] = slot.properties[_SUBSYSTEM]
            devices.pop(slot.name, None)
        name = node or kind.upper()
        uses[name] += 1
        device = Device(
            name=name if uses[name] == 1 else f"{name} #{uses[name]}",
            kind=kind,
            dev=dev,
            has_bus_id=has_bus_id,
            properties=tuple(properties),
            parent=parent,
        )
        devices[device.name] = device
        open_nodes.append(node)
        open_devices.append(device)
    _add_children(devices)
    return devices


def _add_children(devices: Mapping[str, Device]) -> None:
    for device in devices.values():
        # A slot that was left out may have held more than its GPU or NIC.
        while device.parent is not None and device.parent.name not in devices:
            device.parent = device.parent.parent
        if device.parent is not None:
            device.parent.children.append(device)
