"""One topology file: its paths, graphs and predictions, and what-if edits."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping

import polars as pl

from polars_nccl import _native
from polars_nccl._base.credentials import ProviderChoice
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._base.files import replacing
from polars_nccl._base.storage import Location, Storage, StorageOptions, local_path
from polars_nccl._topo import model, settings
from polars_nccl._topo.searches import Search

Device = int | str
Devices = Device | Iterable[Device]
Pairs = Iterable[Iterable[Device]]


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
    def read(
        cls,
        path: Location,
        *,
        storage_options: StorageOptions | None = None,
        credential_provider: ProviderChoice = "auto",
    ) -> Topology:
        """Reads a file, which may be a skeleton: PCI devices without their GPUs and NICs.

        Parameters
        ----------
        path
            A path or URL.
        storage_options, credential_provider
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
        storage = Storage(storage_options, credential_provider)
        return cls(_native.Topology.read(local_path(path), storage.native))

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
        variables = settings.as_texts(env)
        version = None if nccl_version is None else str(nccl_version)
        table, caveats = self._xml.paths(version, variables)
        _warn([*settings.misspellings(variables, "these paths"), *caveats])
        return pl.DataFrame(table)

    def graphs(
        self,
        nccl_version: str | None = None,
        env: Mapping[str, object] | None = None,
        hosts: int = 1,
    ) -> pl.DataFrame:
        """The ring, tree and NVLS graphs that NCCL's search finds.

        Parameters
        ----------
        nccl_version
            `"2.22.3"`, or by default 2.30.7. Another version uses the nearer of these, and warns.
        env
            As for `paths`, and also `NCCL_CROSS_NIC` and `NCCL_NET_DISABLE_INTRA`.
        hosts
            How many such machines the job has.

        Returns
        -------
        polars.DataFrame
            The columns of the `graphs` table, with GPUs by rank, and `group`: the lowest rank of
            the GPUs that NCCL takes for one node. Where it finds no route, the speeds are null and
            there is a warning.

        Raises
        ------
        InputError
            If the topology is a skeleton, or the job needs a network device and it has none.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> topology.graphs().select("algorithm", "channels", "speed_intra_gbs").rows()
        [('Ring', 6, 20.0), ('Tree', 6, 20.0)]
        """
        found = search(self, nccl_version, env, hosts)
        _warn(found.caveats)
        return found.graphs

    def predict(
        self,
        collective: str,
        sizes: int | Iterable[int],
        hosts: int = 1,
        nccl_version: str | None = None,
        env: Mapping[str, object] | None = None,
    ) -> pl.DataFrame:
        """What NCCL's tuning model expects. It is NCCL's own estimate, and poor for small messages.

        Parameters
        ----------
        collective
            `all_reduce`, `all_gather`, `reduce_scatter`, `broadcast` or `reduce`.
        sizes
            In bytes, of the whole buffer, as in nccl-tests' `size` column.
        hosts
            How many such machines the job has. It uses every GPU of each.
        nccl_version
            As for `graphs`.
        env
            As for `graphs`, and also `NCCL_ALGO` and `NCCL_PROTO`.

        Returns
        -------
        polars.DataFrame
            For each `size_bytes`, the `algorithm`, `protocol`, `time_us`, `algbw_gbs` and
            `busbw_gbs`. Where NCCL finds no route, these are null and there is a warning.

        Raises
        ------
        InputError
            As for `graphs`, and if NCCL has no model of the collective, the job has one rank, or
            NCCL would refuse the settings.

        Examples
        --------
        >>> topology = pn.Topology.read("examples/topologies/four_gpus.xml")
        >>> large = topology.predict("all_reduce", [2**30])
        >>> large.select("algorithm", "protocol", pl.col("busbw_gbs").round()).row(0)
        ('Ring', 'Simple', 120.0)
        """
        found = search(self, nccl_version, env, hosts)
        prediction = found.predict(collective, sizes if isinstance(sizes, Iterable) else [sizes])
        _warn([*found.caveats, *prediction.caveats])
        return prediction.table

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


def search(
    topology: Topology,
    nccl_version: str | None = None,
    env: Mapping[str, object] | None = None,
    hosts: int = 1,
) -> Search:
    """Runs NCCL's search once, for a job on `hosts` such machines. It warns of nothing."""
    if not hasattr(hosts, "__index__"):
        raise ArgumentTypeError(f"hosts must be a whole number, not {hosts!r}")
    if not 1 <= hosts <= model.MOST_RANKS:
        raise InputError(f"a job cannot have {hosts} hosts")
    variables = settings.as_texts(env)
    version = None if nccl_version is None else str(nccl_version)
    found = topology._xml.search(version, variables, hosts)
    machine = found.machine()
    cpu = topology.nodes.filter(kind="cpu").row(0, named=True)
    job = model.Job(
        ranks=hosts * machine["gpus"],
        nodes=hosts * machine["groups"],
        sm=machine["sm"],
        cpu_arch=cpu["arch"],
        cpu_vendor=cpu["vendor"],
        has_mixed_gpus=machine["has_mixed_gpus"],
        has_mixed_cpus=machine["has_mixed_cpus"],
    )
    return Search(found=found, job=job, nccl_version=version, env=variables)


def _warn(caveats: Iterable[str]) -> None:
    """Points at the line that called a `Topology`'s method."""
    for caveat in caveats:
        warnings.warn(caveat, stacklevel=3)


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
