"""A `Topology` from the rows of `topo_nodes` and `topo_links`, as an archive holds them."""

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import polars as pl

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._topo.topology import Topology

# The PCI class by which a link says what its far end is.
_TARGET_CLASSES = {"GPU": "0x030200", "CPU": "0x068001", "NVS": "0x068000", "PCI": "0x060400"}


def from_rows(nodes: pl.DataFrame, links: pl.DataFrame) -> Topology:
    """The machine of one file's rows. Raises `InputError` if they do not make one."""
    system = ElementTree.Element("system", version="1")
    # Rows come in the file's order, so a parent is the latest row of its name.
    latest: dict[str, ElementTree.Element] = {}
    for node in nodes.iter_rows(named=True):
        parent = system if node["kind"] == "cpu" else latest.get(node["parent"])
        if parent is None or node["node"] is None:
            raise InputError(f"the {node['kind']} of line {node['line']} cannot be placed")
        attributes = dict(attribute.split("=", 1) for attribute in node["attributes"])
        latest[node["node"]] = ElementTree.SubElement(parent, node["kind"], attributes)
    declared_links = links.filter(~pl.col("kind").is_in(["pci", "net"]))
    for link in declared_links.iter_rows(named=True):
        if link["source"] not in latest or link["target"] is None:
            raise InputError(f"the {link['kind']} of line {link['line']} lacks an end")
        ElementTree.SubElement(latest[link["source"]], link["kind"], _link_attributes(link))
    return Topology(_native.Topology(ElementTree.tostring(system, encoding="unicode")))


def _link_attributes(link: Mapping[str, Any]) -> dict[str, str]:
    target_kind, _, target_id = link["target"].partition("/")
    digits = target_id.rpartition("-")[2].zfill(9)
    attributes = {
        "target": f"{digits[:-5]}:{digits[-5:-3]}:{digits[-3:-1]}.{digits[-1]}",
        "tclass": _TARGET_CLASSES[target_kind],
    }
    if link["count"] is not None:
        attributes["count"] = str(link["count"])
    if link["kind"] == "c2c" and link["bandwidth_gbs"] is not None:
        lane_gbs = link["bandwidth_gbs"] / link["count"] if link["count"] else 0
        attributes["bw"] = str(round(lane_gbs * 1000))
    return attributes
