"""A machine as a tree of devices, with the words that its picture shows for each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_nccl._base.text import listed
from polars_nccl._topo.branches import Branch, Row, branches, pci_role, short_names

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
    ports: list[Row] = field(default_factory=list)
    """A NIC's rows of kind `net`."""
    children: list[Device] = field(default_factory=list)


def device_trees(nodes: pl.DataFrame, links: pl.DataFrame) -> list[Device]:
    """The CPUs. A GPU or NIC takes the place of its `pci` element, and a NET is part of its NIC."""
    names = short_names(nodes)
    uplinks = dict(links.filter(kind="pci").select("source", "bandwidth_gbs").rows())

    def devices_of(siblings: Sequence[Branch]) -> list[Device]:
        return [device_of(branch) for branch in siblings if branch.row["kind"] != "net"]

    def device_of(branch: Branch) -> Device:
        node = branch.row["node"]
        device = _device(branch.row, names, uplinks.get(node) if node else None)
        device.children = devices_of(branch.children)
        if device.role == "bare" and device.children:
            device.role = "PCI switch"
            device.label = "switch"
        if device.role == "NIC":
            device.ports = [child.row for child in branch.children if child.row["kind"] == "net"]
        if device.ports:
            _describe_ports(device, names)
        return device

    return devices_of(branches(nodes))


def _device(row: Row, names: Mapping[str, str], uplink_gbs: float | None) -> Device:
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
        # It becomes a switch if something turns out to lie within it.
        role = "bare"
        words = [pci_role(row["pci_class"]) or "PCI", row["bus_id"]]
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


def _gdr_remark(rows: Sequence[Row]) -> str | None:
    return "no GDR" if all(row["gdr"] is False for row in rows) else None


def _uplink(row: Row, gbs: float | None) -> str:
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


def _port_speeds(ports: Sequence[Row]) -> str | None:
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
