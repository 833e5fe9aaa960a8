"""Rules about topology files. Each looks at one machine, beside the others in the source."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.text import listed
from polars_nccl._check.model import Finding, Row, grouped
from polars_nccl._check.slowness import GDR_ADVICE, UNUSED_ADVICE
from polars_nccl._topo.differences import describe, differences


@dataclass
class Machine:
    """All files with one fingerprint, which need to be examined only once."""

    files: list[Row]
    nodes: pl.DataFrame
    links: pl.DataFrame
    usual: "Machine | None" = None
    """The commonest machine with the same GPUs and CPUs, if that is another."""

    def of_kind(self, kind: str) -> list[Row]:
        return self.nodes.filter(kind=kind).to_dicts()


def machines_of(tables: Mapping[str, pl.LazyFrame]) -> list[Machine]:
    files = tables["topologies"].filter(pl.col("gpu_nodes") > 0).collect().to_dicts()
    kinds = list(grouped(files, lambda row: row["fingerprint"]).values())
    sample = pl.col("file_id").is_in([own[0]["file_id"] for own in kinds])
    nodes, links = (tables[name].filter(sample).collect() for name in ("topo_nodes", "topo_links"))
    nodes_of, links_of = (f.partition_by("file_id", as_dict=True) for f in (nodes, links))
    machines = [
        Machine(own, nodes_of[key], links_of.get(key, links.clear()))
        for own in kinds
        if (key := (own[0]["file_id"],)) in nodes_of
    ]

    def model(machine: Machine) -> frozenset[tuple[object, ...]]:
        parts = machine.nodes.filter(pl.col("kind").is_in(["gpu", "cpu"]))
        return frozenset(parts.select("device_id", "sm", "modelid").rows())

    for peers in grouped(machines, model).values():
        usual = max(peers, key=lambda machine: len(machine.files))
        if 2 * len(usual.files) > sum(len(machine.files) for machine in peers):
            for machine in peers:
                machine.usual = usual if machine is not usual else None
    return machines


def _rate(device: Row) -> float:
    found = re.match(r"\d+(\.\d+)?(?= ?GT/s)", device["link_speed"] or "")
    return float(found[0]) if found else 0.0


def _pci_devices(machine: Machine) -> list[Row]:
    """The devices whose PCI link carries data, each with the `model` that it can be compared by."""
    links = machine.links.select("source", "target", "kind").rows()
    # A GPU with C2C or NVLink to its CPU has a token PCI link, such as Grace's single lane.
    coherent = {a for a, b, kind in links if kind == "c2c" or (kind, b[:3]) == ("nvlink", "CPU")}
    # One NIC chip is sold on cards of several speeds and widths.
    speeds = {net["parent"]: net["speed_mbps"] for net in machine.of_kind("net")}
    switches = [
        pci
        for pci in machine.of_kind("pci")
        if pci["device_id"] and (pci["pci_class"] or "").startswith("0x0604")
    ]
    return [
        device | {"model": (device["kind"], device["device_id"], speeds.get(device["node"]))}
        for device in [*machine.of_kind("gpu"), *machine.of_kind("nic"), *switches]
        if device["link_width"] and device["node"] not in coherent
    ]


def pci_link_degraded(machine: Machine) -> Iterator[Finding]:
    devices = _pci_devices(machine)
    peers = devices + (_pci_devices(machine.usual) if machine.usual else [])
    slow = []
    for device in devices:
        same = [peer for peer in peers if peer["model"] == device["model"]]
        width = max(16 * (device["kind"] == "gpu"), *(peer["link_width"] for peer in same))
        # Healthy machines have switch ports at low rates.
        rate = _rate(device) if device["kind"] == "pci" else max(map(_rate, same))
        if device["link_width"] < width or 0 < _rate(device) < rate:
            now = f"x{device['link_width']} at {_rate(device):g} GT/s"
            slow.append(device | {"text": f"{device['node']} is {now}, not x{width} at {rate:g}"})
    if slow:
        advice = "Confirm with lspci -vv under load, then reseat the card or its riser."
        yield Finding(
            "pci_link_degraded", "warning", slow[0], listed((d["text"] for d in slow), 3), advice
        )


def nvlink_missing(machine: Machine) -> Iterator[Finding]:
    gpus = {gpu["node"]: gpu for gpu in machine.of_kind("gpu")}
    links = machine.links.filter(
        pl.col("kind").is_in(["nvlink", "xgmi"]), pl.col("source") != pl.col("target")
    )
    lanes: Counter[tuple[str, str]] = Counter()
    total = dict.fromkeys(gpus, 0)
    for source, target, count in links.select("source", "target", "count").drop_nulls().rows():
        lanes[source, target] += count
        total[source] = total.get(source, 0) + count
    advice = "Check nvidia-smi nvlink -s, the bridges or the baseboard, and the fabric manager."
    uneven = [(a, b) for (a, b), count in lanes.items() if b in gpus and lanes[b, a] < count]
    if uneven:
        texts = (f"{a} has {lanes[a, b]} to {b}, which has {lanes[b, a]} back" for a, b in uneven)
        yield Finding(
            "nvlink_one_sided",
            "warning",
            gpus[uneven[0][1]],
            f"NVLinks differ by direction: {listed(texts, 3)}",
            advice,
        )
        return
    most = {
        sm: max(total[g["node"]] for g in own)
        for sm, own in grouped(gpus.values(), lambda g: g["sm"]).items()
    }
    short = [gpu for node, gpu in gpus.items() if total[node] < most[gpu["sm"]]]
    if short:
        texts = (f"{g['node']} has {total[g['node']]} of {most[g['sm']]} NVLinks" for g in short)
        yield Finding("nvlink_missing", "warning", short[0], listed(texts, 3), advice)
    elif lanes and not any(total.values()):
        first = next(iter(gpus.values()))
        yield Finding("nvlink_missing", "warning", first, "every NVLink has a count of 0", advice)


def gpudirect_off(machine: Machine) -> Iterator[Finding]:
    parents = dict(machine.nodes.select("node", "parent").rows())

    def top_switch(node: str) -> str | None:
        """The outermost PCI element above a device. Devices that share one need no CPU."""
        chain = [node]
        while (parent := parents.get(chain[-1])) and parent not in chain:
            chain.append(parent)
        return next((above for above in reversed(chain[1:]) if above.startswith("PCI")), None)

    nets = grouped(machine.of_kind("net"), lambda net: top_switch(net["node"]))
    off = []
    for gpu in machine.of_kind("gpu"):
        beside = nets.get(top_switch(gpu["node"]), [])
        if beside and (gpu["gdr"] is False or all(net["gdr"] is False for net in beside)):
            off.append(gpu | {"net": beside[0]["net_name"] or beside[0]["node"]})
    if off:
        pairs = listed((f"{gpu['node']} and {gpu['net']}" for gpu in off), 3)
        message = f"GPUDirect RDMA is off although a PCI switch joins {pairs}"
        yield Finding("gpudirect_off", "warning", off[0], message, GDR_ADVICE)


def machine_differs(machine: Machine) -> Iterator[Finding]:
    if machine.usual is not None:
        found = differences(*(describe(m.nodes, m.links) for m in (machine.usual, machine)))
        # Versions of NCCL differ in which attributes they write.
        unknown = pl.any_horizontal(pl.col("first", "second").is_null())
        found = found.filter((pl.col("what") != "device") | ~unknown)
        if found.is_empty():
            return
        texts = (
            f"{item} {name} is {now or 'missing'}, not {usual or 'missing'}"
            for _, item, name, usual, now in found.rows()
        )
        yield Finding(
            "machine_differs",
            "warning",
            {"line": 1},
            f"unlike {len(machine.usual.files)} machines of its model: {listed(texts, 3)}",
            "See all differences with `polars-nccl topo diff`.",
        )


def unused_nics(tables: Mapping[str, pl.LazyFrame], machines: list[Machine]) -> Iterator[Finding]:
    """Pairs a graph file with the one topology file in its folder."""
    graphs = tables["graphs"].filter(origin="xml", algorithm="Ring").collect().to_dicts()
    files = [(row, machine) for machine in machines for row in machine.files]
    beside = grouped(files, lambda pair: posixpath.dirname(pair[0]["file"]))
    for graph in graphs:
        used = {net for nets in graph["channel_nets"] or () for net in nets}
        if not used or len(pairs := beside.get(posixpath.dirname(graph["file"]), [])) != 1:
            continue
        nets, gpus = pairs[0][1].of_kind("net"), pairs[0][1].of_kind("gpu")
        fastest = max((net["speed_mbps"] or 0 for net in nets), default=0)
        idle = [n for n in nets if n["speed_mbps"] == fastest and n["dev"] not in used]
        # A job on some of the GPUs is right to use only as many NICs.
        if idle and len(used) < len(gpus):
            message = f"no ring uses {listed(net['net_name'] or net['node'] for net in idle)}"
            yield Finding("nic_unused", "warning", graph, message, UNUSED_ADVICE)
