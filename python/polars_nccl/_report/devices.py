"""A machine as a tree of devices, with the words that its picture shows for each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_nccl._base.text import listed

_Row = Mapping[str, Any]

# By the start of a `pci` element's class.
_BARE_DEVICES = {
    "0x03": "bare GPU",
    "0x12": "bare GPU",
    "0x02": "bare NIC",
    "0x0680": "bare NVSwitch",
}
_GENERATIONS = {2.5: "Gen1", 5: "Gen2", 8: "Gen3", 16: "Gen4", 32: "Gen5", 64: "Gen6"}
_VENDORS = {"GenuineIntel": "Intel", "AuthenticAMD": "AMD"}


@dataclass(kw_only=True)
class Device:
    node: str | None
    role: str
    """`CPU`, `PCI switch`, `GPU`, `NIC`, or `bare` for a slot that NCCL does not use."""
    label: str
    details: str
    """For the tooltip."""
    uplink: str
    """The link to its parent, in words."""
    uplink_gbs: float | None
    ports: list[_Row] = field(default_factory=list)
    """A NIC's rows of kind `net`."""
    children: list[Device] = field(default_factory=list)


def short_names(nodes: pl.DataFrame) -> dict[str, str]:
    """`GPU3` for `GPU/0-1a000`, or `1:GPU3` on host 1. Namesakes keep their long names."""
    node = pl.col("node")
    number = pl.when(pl.col("kind") == "cpu").then("numaid").otherwise("dev")
    host = node.str.extract("/([^-]+)-")
    prefix = pl.when(host != "0").then(host + ":").otherwise(pl.lit(""))
    name = pl.concat_str(prefix, pl.col("kind").str.to_uppercase(), number)
    names = (
        nodes.filter(pl.col("kind").is_in(["cpu", "gpu", "net"]), node.is_not_null())
        .select(node, name=name)
        .unique()
        .filter(pl.col("name").is_not_null(), pl.col("name").is_unique())
    )
    return dict(names.rows())


def device_trees(nodes: pl.DataFrame, links: pl.DataFrame) -> list[Device]:
    """The CPUs. A GPU or NIC takes the place of its `pci` element, and a NET is part of its NIC."""
    names = short_names(nodes)
    uplinks = dict(links.filter(kind="pci").select("source", "bandwidth_gbs").rows())
    roots: list[Device] = []
    # Rows come in the file's order, so a parent is the latest row of its name.
    latest: dict[str | None, Device] = {}
    for row in nodes.iter_rows(named=True):
        parent = None if row["kind"] == "cpu" else latest.get(row["parent"])
        if row["kind"] == "net":
            if parent is not None and parent.role == "NIC":
                parent.ports.append(row)
                _describe_ports(parent, names)
            continue
        device = _device(row, names, uplinks.get(row["node"]) if row["node"] else None)
        if parent is None:
            roots.append(device)
        elif row["kind"] in ("gpu", "nic") and parent.role == "bare":
            parent.node = device.node
            parent.role = device.role
            parent.label = device.label
            parent.details = device.details
            parent.uplink = device.uplink
            parent.uplink_gbs = device.uplink_gbs
            device = parent
        else:
            parent.children.append(device)
            if parent.role == "bare":
                parent.role = "PCI switch"
                parent.label = "switch"
        latest[row["node"]] = device
    return roots


def _device(row: _Row, names: Mapping[str, str], uplink_gbs: float | None) -> Device:
    name = names.get(row["node"], row["node"])
    role = row["kind"].upper()
    if role == "CPU":
        words = [name or role, _VENDORS.get(row["vendor"], row["arch"])]
    elif role == "GPU":
        generation = None if row["sm"] is None else f"sm{row['sm']}"
        words = [name or role, row["arch"] or generation, _gdr_remark([row])]
    elif role == "NIC":
        words = [role, row["bus_id"]]
    else:
        # It becomes a switch, a GPU or a NIC if something turns out to lie within it.
        role = "bare"
        words = [_bare_name(row["pci_class"] or ""), row["bus_id"]]
    return Device(
        node=row["node"],
        role=role,
        label=_joined(words),
        details=_joined([row["node"], row["bus_id"], row["vendor"], row["device_id"]]),
        uplink=_uplink(row, uplink_gbs),
        uplink_gbs=uplink_gbs,
    )


def _joined(words: Sequence[str | None]) -> str:
    return " · ".join(filter(None, words))


def _bare_name(pci_class: str) -> str:
    names = (name for start, name in _BARE_DEVICES.items() if pci_class.startswith(start))
    return next(names, "PCI")


def _gdr_remark(rows: Sequence[_Row]) -> str | None:
    return "no GDR" if all(row["gdr"] is False for row in rows) else None


def _uplink(row: _Row, gbs: float | None) -> str:
    """Like `Gen4 x16 · 24 GB/s`, less what the file does not say."""
    rate = re.match(r"\d+(\.\d+)?(?= GT/s)", row["link_speed"] or "")
    generation = _GENERATIONS.get(float(rate[0])) if rate else None
    width = f"x{row['link_width']}" if row["link_width"] else None
    slot = " ".join(filter(None, [generation, width]))
    return _joined([slot, None if gbs is None else f"{gbs:.4g} GB/s"])


def _describe_ports(nic: Device, names: Mapping[str, str]) -> None:
    ports = nic.ports
    port_names = [names.get(port["node"], port["node"]) or "NET" for port in ports]
    interfaces = [port["net_name"] for port in ports if port["net_name"]]
    if len(ports) == 1:
        name = " ".join([*port_names, *interfaces])
    elif len(ports) == 2:
        name = ", ".join(port_names)
    else:
        name = f"{len(ports)} NETs"
    nic.label = _joined([name, _port_speeds(ports), _gdr_remark(ports)])
    nic.details = _joined([nic.node, listed(port_names), listed(interfaces)])


def _port_speeds(ports: Sequence[_Row]) -> str | None:
    speeds = [port["speed_mbps"] for port in ports]
    if None in speeds:
        return None
    slowest = min(speeds) / 1000
    fastest = max(speeds) / 1000
    if slowest != fastest:
        return f"{slowest:g} to {fastest:g} Gb/s"
    if len(ports) > 1:
        return f"{fastest:g} Gb/s each"
    return f"{fastest:g} Gb/s"
