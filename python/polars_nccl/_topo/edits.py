"""A topology's edits as the command line and plans spell them."""

import re

from polars_nccl._base.errors import InputError
from polars_nccl._topo.topology import Topology

EDITS = ["nvlink-count", "keep-pairs", "disable-nvlink", "pci-width", "pci-speed", "remove"]


def apply(topology: Topology, edit: str, text: str) -> Topology:
    """`text` is a list with commas, or for an edit that sets something `[LIST=]VALUE`."""
    if edit == "keep-pairs":
        return topology.keep_gpu_pairs(map(_split_pair, text.split(",")))
    if edit == "disable-nvlink":
        return topology.disable_nvlink(text.split(","))
    if edit == "remove":
        return topology.remove(text.split(","))
    devices, _, value = text.rpartition("=")
    return _set(topology, edit, (devices or "GPU").split(","), value)


def _set(topology: Topology, edit: str, devices: list[str], value: str) -> Topology:
    if edit == "pci-speed":
        return topology.set_pci(devices, speed=value)
    if not re.fullmatch(r"x?\d{1,9}", value):
        raise InputError(f"--{edit} expects a number of lanes, found {value!r}")
    lanes = int(value.removeprefix("x"))
    if edit == "pci-width":
        return topology.set_pci(devices, width=lanes)
    if len(_split_pair(devices[0])) == 2:
        return topology.set_nvlink_count(lanes, pairs=map(_split_pair, devices))
    return topology.set_nvlink_count(lanes, gpus=devices)


def _split_pair(text: str) -> list[str]:
    """`0-1`, or with a plus sign for names that hold a dash themselves."""
    return text.split("-" if re.fullmatch(r"\d+-\d+", text) else "+")
