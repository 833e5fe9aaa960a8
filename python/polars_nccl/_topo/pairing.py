"""Finds which device of one machine stands for which of another, where names cannot tell.

Going down from the CPUs, the children of two paired devices are paired by ever weaker likeness.
What is then left over on both sides has moved.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._topo.layout import Device, Layout, digest, traits

Pairs = dict[Device, Device]
"""For devices of the first machine, those of the second."""


class _Marks(NamedTuple):
    """What a device can be known by."""

    kind: str
    traits: int
    form: int
    outline: int
    """A hash of the kinds within it, which a slow link does not change."""
    first_gpu: int | None
    """The lowest `dev` within it."""
    first_net: int | None


_LIKENESSES: Sequence[Callable[[_Marks], Hashable]] = [
    lambda own: (own.form, own.first_gpu, own.first_net),
    lambda own: (own.form, own.first_gpu),
    lambda own: own.form,
    lambda own: (own.outline, own.first_gpu),
    lambda own: own.outline,
    lambda own: (own.kind, own.traits, own.first_net),
    lambda own: (own.kind, own.traits, own.first_gpu),
    lambda own: (own.kind, own.traits),
    lambda own: own.kind,
]


def pair_devices(first: Layout, second: Layout, *, by_bus_id: bool) -> Pairs:
    """With `by_bus_id`, devices with one bus id are a pair whatever else they are."""
    pairing = _Pairing(_marks(first) | _marks(second))
    namesakes = [
        (device, second.devices[name])
        for name, device in first.devices.items()
        if name in second.devices and (device.kind == "cpu" or (by_bus_id and device.has_bus_id))
    ]
    pairing.add(namesakes)
    pairing.match(first.roots, second.roots)
    for kind in ("pci", "gpu", "nic", "net"):
        ours, theirs = (
            [device for device in layout.devices.values() if device.kind == kind]
            for layout in (first, second)
        )
        # A NIC that is gone and another kind of NIC elsewhere are not one that has moved.
        pairing.match(ours, theirs, _LIKENESSES if kind == "gpu" else _LIKENESSES[:-1])
    return pairing.pairs


class _Pairing:
    def __init__(self, marks: dict[Device, _Marks]) -> None:
        self.pairs: Pairs = {}
        self._taken: set[Device] = set()
        self._marks = marks

    def add(self, pairs: Sequence[tuple[Device, Device]]) -> None:
        """Pairs these, and then their children."""
        self.pairs.update(pairs)
        self._taken.update(theirs for _, theirs in pairs)
        for ours, theirs in pairs:
            self.match(ours.children, theirs.children)

    def match(
        self,
        ours: Iterable[Device],
        theirs: Iterable[Device],
        likenesses: Sequence[Callable[[_Marks], Hashable]] = _LIKENESSES,
    ) -> None:
        """Pairs those that are still free. Equally like ones are taken in order."""
        for likeness in likenesses:
            ours = [device for device in ours if device not in self.pairs]
            theirs = [device for device in theirs if device not in self._taken]
            if not ours or not theirs:
                return
            candidates = self._by(likeness, theirs)
            found: list[tuple[Device, Device]] = []
            for key, alike in self._by(likeness, ours).items():
                found += zip(alike, candidates.get(key, ()), strict=False)
            self.add(found)

    def _by(
        self, likeness: Callable[[_Marks], Hashable], devices: Iterable[Device]
    ) -> dict[Hashable, list[Device]]:
        return grouped(devices, lambda device: likeness(self._marks[device]))


def _marks(layout: Layout) -> dict[Device, _Marks]:
    marks: dict[Device, _Marks] = {}
    for device in reversed(list(layout.devices.values())):
        within = [marks[child] for child in device.children]
        gpus = [device.dev] if device.kind == "gpu" else [own.first_gpu for own in within]
        nets = [device.dev] if device.kind == "net" else [own.first_net for own in within]
        marks[device] = _Marks(
            kind=device.kind,
            traits=traits(device.properties),
            form=layout.forms[device],
            outline=digest((device.kind, sorted(own.outline for own in within))),
            first_gpu=_lowest(gpus),
            first_net=_lowest(nets),
        )
    return marks


def _lowest(numbers: Iterable[int | None]) -> int | None:
    return min((number for number in numbers if number is not None), default=None)
