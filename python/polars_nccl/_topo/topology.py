"""One topology file: its paths, and what-if edits."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from polars_nccl import _native
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._base.files import replacing
from polars_nccl._base.storage import Location, Storage, StorageOptions, local_path

Device = int | str
Devices = Device | Iterable[Device]
Pairs = Iterable[Iterable[Device]]

_MODELLED = ["P2P_LEVEL", "P2P_DISABLE", "NET_GDR_LEVEL", "NVB_DISABLE", "PXN_DISABLE"]
# Settings in their own right, which only look like slips of the pen.
_LOOKALIKES = ["IB_DISABLE", "NET_GDR_READ", "P2P_PXN_LEVEL"]


class Topology:
    """A machine as NCCL's topology XML describes it. Each edit returns a new one.

    A device is given as a GPU's `dev` number, a node's name such as `GPU/0-1a000`, a bus id, a
    network device's name, or `"GPU"`, `"NIC"` or `"NET"` for all of that kind.

    Examples
    --------
    >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
    >>> topology.disable_nvlink().paths().filter(target="GPU/0-12000").row(0)
    ('GPU/0-11000', 'GPU/0-12000', 4, 12.0, 'PIX')
    """

    def __init__(self, _xml: _native.Topology, /) -> None:
        if not isinstance(_xml, _native.Topology):
            raise ArgumentTypeError("open a topology with Topology.read(path)")
        self._xml = _xml

    @classmethod
    def read(cls, path: Location, *, storage_options: StorageOptions | None = None) -> Topology:
        """Reads a file, which may be a skeleton: PCI devices without their GPUs and NICs.

        Parameters
        ----------
        path
            A path or URL.
        storage_options
            As for `scan`.

        Returns
        -------
        Topology

        Raises
        ------
        InputError
            If the file is no whole topology.
        StorageError
            If it cannot be read.

        Examples
        --------
        >>> pn.Topology.read("examples/topologies/four_gpus.xml")  # doctest: +ELLIPSIS
        <Topology ...: 4 GPUs, 1 NICs>
        """
        return cls(_native.Topology.read(local_path(path), Storage(storage_options).native))

    def write(self, path: Location) -> None:
        """Writes XML for `NCCL_TOPO_FILE`. Unknown attributes and elements stay; comments go.

        Parameters
        ----------
        path
            A local file, which is replaced whole or not at all.

        Raises
        ------
        StorageError
            If it cannot be written.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.disable_nvlink().write("pcie.xml")
        >>> written = pn.Topology.read("pcie.xml")
        >>> written.links.filter(kind="nvlink")["count"].sum()
        0
        """
        with replacing(path) as draft:
            draft.write_bytes(str(self).encode())

    def __str__(self) -> str:
        return self._xml.xml()

    def __repr__(self) -> str:
        summary = self._table("topologies").row(0, named=True)
        return "<Topology {fingerprint}: {gpu_nodes} GPUs, {nic_nodes} NICs>".format(**summary)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _from_text, (str(self),)

    @property
    def fingerprint(self) -> str:
        """As in the `topologies` table: equal for equal hardware."""
        return str(self._table("topologies")["fingerprint"].item())

    @property
    def nodes(self) -> pl.DataFrame:
        """Its rows of `topo_nodes`."""
        return self._table("topo_nodes")

    @property
    def links(self) -> pl.DataFrame:
        """Its rows of `topo_links`."""
        return self._table("topo_links")

    def _table(self, name: str) -> pl.DataFrame:
        return pl.DataFrame(self._xml.table(name)).drop("file", "file_id")

    def paths(
        self, nccl_version: str | None = None, env: Mapping[str, object] | None = None
    ) -> pl.DataFrame:
        """The hops, bandwidth and type of the path from each GPU and NET, as NCCL computes them.

        Parameters
        ----------
        nccl_version
            Such as `"2.22.3"`; by default 2.30.7. Other series than 2.18, 2.22 and 2.30 follow the
            documented behaviour, and warn that they are unverified.
        env
            NCCL's settings. `NCCL_P2P_LEVEL`, `NCCL_P2P_DISABLE`, `NCCL_NET_GDR_LEVEL`,
            `NCCL_NVB_DISABLE` and `NCCL_PXN_DISABLE` count. The process's own are never read.

        Returns
        -------
        polars.DataFrame
            `source`, `target`, `hops`, `bandwidth_gbs` and `path_type`, as in the `paths` table.

        Raises
        ------
        InputError
            If the topology is a skeleton, or the version is no version.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.paths("2.22.3").filter(target="GPU/0-12000").row(0)
        ('GPU/0-11000', 'GPU/0-12000', 1, 40.0, 'NVL')
        """
        settings = {
            name: str(int(value) if isinstance(value, bool) else value)
            for name, value in (env or {}).items()
        }
        version = None if nccl_version is None else str(nccl_version)
        table, caveats = self._xml.paths(version, settings)
        for caveat in [*_misspelling_warnings(settings), *caveats]:
            warnings.warn(caveat, stacklevel=2)
        return pl.DataFrame(table)

    def set_nvlink_count(
        self, count: int, *, gpus: Devices | None = None, pairs: Pairs | None = None
    ) -> Topology:
        """Sets the lanes of every NVLink, of those of some `gpus`, or of some `pairs`.

        A pair that had no link gets one. NCCL 2.30 still routes over a link of count 0, so prefer
        `disable_nvlink` to that.

        Parameters
        ----------
        count
            The lanes of each link.
        gpus
            The GPUs whose links change; by default all.
        pairs
            In place of `gpus`, the pairs of GPUs whose links change, like `[(0, 1)]`.

        Returns
        -------
        Topology
            The edited copy.

        Raises
        ------
        InputError
            If a device is not there, or the edit does not apply to it.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.set_nvlink_count(1).links.filter(kind="nvlink")["count"].sum()
        12
        """
        if pairs is None:
            return Topology(self._xml.nvlink_count(count, _device_names(gpus)))
        if gpus is not None:
            raise InputError("give gpus or pairs, not both")
        return Topology(self._xml.pair_count(count, _pair_names(pairs)))

    def keep_gpu_pairs(self, pairs: Pairs) -> Topology:
        """Removes the NVLinks between GPUs, except between these pairs, which must have one.

        Parameters
        ----------
        pairs
            Pairs of GPUs, like `[(0, 1), (2, 3)]`.

        Returns
        -------
        Topology
            The edited copy.

        Raises
        ------
        InputError
            If a device is not there, or the edit does not apply to it.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.keep_gpu_pairs([(0, 1), (2, 3)]).links.filter(kind="nvlink").height
        4
        """
        return Topology(self._xml.keep_pairs(_pair_names(pairs)))

    def disable_nvlink(self, gpus: Devices | None = None) -> Topology:
        """Removes all NVLinks, or those of some GPUs, in a way that holds in every version.

        Parameters
        ----------
        gpus
            One GPU or several; by default all.

        Returns
        -------
        Topology
            The edited copy.

        Raises
        ------
        InputError
            If a device is not there, or the edit does not apply to it.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.disable_nvlink(0).paths().filter(target="GPU/0-12000")["path_type"][0]
        'PIX'
        """
        return Topology(self._xml.disable_nvlink(_device_names(gpus)))

    def set_pci(
        self,
        devices: Devices = "GPU",
        *,
        width: int | None = None,
        speed: str | float | None = None,
    ) -> Topology:
        """Sets the lanes or the speed of some devices' PCI links.

        Parameters
        ----------
        devices
            One device or several; by default all GPUs.
        width
            The number of lanes.
        speed
            Like `"gen4"`, or 16 for 16 GT/s.

        Returns
        -------
        Topology
            The edited copy.

        Raises
        ------
        InputError
            If a device is not there, or the edit does not apply to it.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.set_pci(0, width=4).nodes.filter(kind="gpu")["link_width"].to_list()
        [4, 16, 16, 16]
        """
        if width is None and speed is None:
            raise InputError("give a width or a speed")
        xml = self._xml
        names = _device_names(devices)
        if width is not None:
            xml = xml.pci_width(width, names)
        if speed is not None:
            xml = xml.pci_speed(str(speed), names)
        return Topology(xml)

    def remove(self, devices: Devices) -> Topology:
        """Removes some devices, everything below them, and the links to them.

        Parameters
        ----------
        devices
            One device or several.

        Returns
        -------
        Topology
            The edited copy.

        Raises
        ------
        InputError
            If a device is not there, or the edit does not apply to it.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.remove(3).nodes.filter(kind="gpu").height
        3
        """
        return Topology(self._xml.remove(_device_names(devices)))


def _misspelling_warnings(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if not name.upper().startswith("NCCL_"):
            continue
        if name.removeprefix("NCCL_") in _MODELLED + _LOOKALIKES:
            continue
        stem = name.upper().removeprefix("NCCL_")
        for suggestion in difflib.get_close_matches(stem, _MODELLED, n=1, cutoff=0.8):
            yield f"{name} has no effect on these paths; did you mean NCCL_{suggestion}?"


def _from_text(xml: str) -> Topology:
    return Topology(_native.Topology(xml))


def _device_names(devices: Devices | None) -> list[str]:
    if devices is None:
        return ["GPU"]
    return [str(devices)] if isinstance(devices, int | str) else [str(device) for device in devices]


def _pair_names(pairs: Pairs) -> list[list[str]]:
    pair_names = [_device_names(pair) for pair in pairs]
    if any(len(pair) != 2 for pair in pair_names):
        raise InputError("expected pairs of GPUs, like [(0, 1), (2, 3)]")
    return pair_names
