"""A machine's *layout*: its devices and links as plain values, by which machines are compared."""

import hashlib
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from polars_nccl import _native

_PCI_PROPERTIES = ["pci_class", "vendor", "device_id", "link_speed", "link_width"]
_CPU_PROPERTIES = ["arch", "familyid", "modelid", "affinity"]
PROPERTIES = [*_PCI_PROPERTIES, *_CPU_PROPERTIES, "sm", "gdr", "speed_mbps", "port", "subsystem"]

Properties = tuple[str | None, ...]
"""The values of the `PROPERTIES`."""


class Link(NamedTuple):
    """All links of one kind from a device to another."""

    kind: str
    target: str
    width: str
    """Like `x16, 24.0 GB/s`."""


@dataclass(kw_only=True, eq=False, slots=True)
class Device:
    """A CPU, switch, GPU, NIC or NET. A GPU or NIC stands for the `pci` element that holds it."""

    name: str
    kind: str
    dev: int | None
    has_bus_id: bool
    properties: Properties
    parent: "Device | None"
    uplink: Link | None = None
    """To its parent."""
    links: list[Link] = field(default_factory=list)
    """Its others, such as NVLinks."""
    children: list["Device"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Layout:
    devices: Mapping[str, Device]
    """By name, each after its parent."""

    @cached_property
    def roots(self) -> list[Device]:
        return [device for device in self.devices.values() if device.parent is None]

    @cached_property
    def bus_names(self) -> set[str]:
        """The names that are made of a bus id."""
        return {device.name for device in self.devices.values() if device.has_bus_id}

    def shares_bus_ids(self, other: "Layout") -> bool:
        """Whether most devices of the smaller have a namesake in the larger."""
        fewest = min(len(self.bus_names), len(other.bus_names))
        return fewest == 0 or 2 * len(self.bus_names & other.bus_names) > fewest

    @cached_property
    def forms(self) -> dict[Device, int]:
        """Each device's *form*: a hash of it and all within it, without any number or bus id."""
        forms: dict[Device, int] = {}
        for device in reversed(list(self.devices.values())):
            # Every host numbers its CPUs alike.
            role = device.name if device.kind == "cpu" else device.kind
            links = sorted((own.kind, kind_in(own.target), own.width) for own in device.links)
            uplink = device.uplink.width if device.uplink else None
            within = sorted(forms[child] for child in device.children)
            forms[device] = digest((role, traits(device.properties), uplink, links, within))
        return forms


def kind_in(name: str) -> str:
    """The `GPU` of `GPU/0-1a000`."""
    return name.partition("/")[0]


def digest(value: object) -> int:
    """Unlike `hash`, it is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest(), "little")


@lru_cache(1024)
def traits(properties: Properties) -> int:
    """A hash of the properties that, like the fingerprint, ignores their spelling."""
    values = dict(zip(PROPERTIES, properties, strict=True))
    speed = values.pop("link_speed") or ""
    rate = _native.Topology.transfer_rate(speed) or speed
    mask = values.pop("affinity") or ""
    cores = sum(int(digit, 16).bit_count() for digit in mask if digit in string.hexdigits)
    return digest(([(text or "").lower() for text in values.values()], rate, cores))
