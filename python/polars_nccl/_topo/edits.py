"""A topology's edits as the command line and plans spell them."""

import re

from polars_nccl._base.errors import InputError
from polars_nccl._topo.topology import Topology

EDITS = ["nvlink-count", "keep-pairs", "disable-nvlink", "pci-width", "pci-speed", "remove"]


def apply(topology: Topology, edit: str, text: str) -> Topology:
    chosen, _, value = text.rpartition("=")
    devices = (chosen or "GPU").split(",")
    if edit == "keep-pairs":
        return topology.keep_gpu_pairs(map(_pair, text.split(",")))
    if edit == "disable-nvlink":
        return topology.disable_nvlink(text.split(","))
    if edit == "remove":
        return topology.remove(text.split(","))
    if edit == "pci-speed":
        return topology.set_pci(devices, speed=value)
    if not re.fullmatch(r"x?\d{1,9}", value):
        raise InputError(f"--{edit} expects a number of lanes, found {value!r}")
    number = int(value.removeprefix("x"))
    if edit == "pci-width":
        return topology.set_pci(devices, width=number)
    if len(_pair(devices[0])) == 2:
        return topology.set_nvlink_count(number, pairs=map(_pair, devices))
    return topology.set_nvlink_count(number, gpus=devices)


def _pair(text: str) -> list[str]:
    """`0-1`, or with a plus sign for names that hold a dash themselves."""
    return text.split("-" if re.fullmatch(r"\d+-\d+", text) else "+")
