"""A topology for the eye: a tree of its devices, a matrix of its paths, and its graphs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields

import polars as pl

# What a `pci` element is, by the start of its class. A bare device is one that NCCL does not use.
_PCI_ROLES = {
    "0x03": "bare GPU",
    "0x12": "bare GPU",
    "0x02": "bare NIC",
    "0x0604": "switch",
    "0x0680": "bare NVSwitch",
}

_Peers = Mapping[str, Counter[str]]
"""For each kind of link from a device, the lanes to each other device."""


@dataclass(frozen=True, kw_only=True)
class _Node:
    """The columns of `topo_nodes` that are shown."""

    node: str | None
    parent: str | None
    kind: str
    pci_class: str | None
    net_name: str | None
    dev: int | None
    numaid: int | None
    rank: int | None
    arch: str | None
    sm: int | None
    vendor: str | None
    familyid: int | None
    modelid: int | None
    speed_mbps: int | None
    link_width: int | None
    link_speed: str | None
    gdr: bool | None


@dataclass
class _Branch:
    device: _Node
    children: list[_Branch] = field(default_factory=list)


def _read_nodes(nodes: pl.DataFrame) -> list[_Node]:
    columns = [column.name for column in fields(_Node)]
    return [_Node(**row) for row in nodes.select(columns).iter_rows(named=True)]


def tree(nodes: pl.DataFrame, links: pl.DataFrame) -> Iterator[str]:
    """A line for each device. A GPU or NIC takes the place of its `pci` element."""
    peers = _peers_by_device(links)

    def draw(branch: _Branch, lead: str, indent: str) -> Iterator[str]:
        name = branch.device.node
        details = [*_properties(branch.device), *_links(peers.get(name, {}))]
        yield f"{lead}{name or '?'}  {', '.join(filter(None, details))}".rstrip()
        for child in branch.children:
            if child is branch.children[-1]:
                yield from draw(child, indent + "└─ ", indent + "   ")
            else:
                yield from draw(child, indent + "├─ ", indent + "│  ")

    for root in _roots(nodes):
        yield from draw(root, "", "")


def _roots(nodes: pl.DataFrame) -> list[_Branch]:
    roots: list[_Branch] = []
    # Rows come in the file's order, so a parent is the latest row of its name.
    latest: dict[str | None, _Branch] = {}
    for device in _read_nodes(nodes):
        parent = None if device.kind == "cpu" else latest.get(device.parent)
        branch = _Branch(device)
        if parent is None:
            roots.append(branch)
        elif parent.device.kind == "pci" and device.kind in ("gpu", "nic"):
            branch = parent
            branch.device = device
        else:
            parent.children.append(branch)
        latest[device.node] = branch
    return roots


def _peers_by_device(links: pl.DataFrame) -> Mapping[str | None, _Peers]:
    """The links that the tree's own shape does not show."""
    cross_links = links.filter(
        ~pl.col("kind").is_in(["pci", "net"]), pl.col("source") != pl.col("target")
    )
    peers: dict[str | None, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for link in cross_links.iter_rows(named=True):
        peers[link["source"]][link["kind"]][link["target"]] += link["count"] or 0
    return peers


def _properties(device: _Node) -> Iterator[str | None]:
    if device.kind == "pci":
        pci_class = device.pci_class or ""
        yield from (role for start, role in _PCI_ROLES.items() if pci_class.startswith(start))
    yield device.net_name
    if device.kind == "gpu":
        yield _format_known("dev {}", device.dev)
    yield _format_known("rank {}", device.rank)
    yield device.arch or _format_known("sm{}", device.sm)
    yield _format_known("{} {}/{}", device.vendor, device.familyid, device.modelid)
    if device.speed_mbps:
        yield f"{device.speed_mbps / 1000:g} Gb/s"
    yield " ".join(filter(None, [_format_known("x{}", device.link_width), device.link_speed]))
    if device.gdr is False:
        yield "no GPUDirect"


def _format_known(template: str, *values: object) -> str | None:
    return None if None in values else template.format(*values)


def _links(peers: _Peers) -> Iterator[str]:
    for kind, lanes in peers.items():
        if kind == "pcilink":
            targets = list(lanes)
        else:
            targets = [f"{count}x {target}" for target, count in lanes.items()]
        yield f"{kind} {' '.join(targets)}"


def matrix(paths: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """Like `nvidia-smi topo -m`, with a row for each GPU and NET and a bandwidth in each cell."""
    source = pl.col("source")
    target = pl.col("target")
    is_between_nets = source.str.starts_with("NET") & target.str.starts_with("NET")
    shown_paths = paths.filter(
        pl.col("path_type") != "DIS", ~target.str.starts_with("NVS"), ~is_between_nets
    )
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for path in shown_paths.iter_rows(named=True):
        is_diagonal = path["source"] == path["target"]
        cell = "X" if is_diagonal else f"{path['path_type']} {path['bandwidth_gbs']:g}"
        rows[path["source"]].setdefault(path["target"], cell)
    short_names = _short_names(nodes)
    columns: dict[str, list[str | None]] = {"from": [short_names.get(name, name) for name in rows]}
    for name in dict.fromkeys(name for row in rows.values() for name in row):
        columns[short_names.get(name, name)] = [row.get(name) for row in rows.values()]
    columns["node"] = list(rows)
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _short_names(nodes: pl.DataFrame) -> dict[str, str]:
    """`GPU3` for `GPU/0-1a000`, or `1:GPU3` on host 1. There are none if two would be alike."""
    names = {}
    for device in _read_nodes(nodes):
        if device.node is None or device.kind not in ("gpu", "net", "cpu"):
            continue
        host = device.node.partition("/")[2].partition("-")[0]
        number = device.numaid if device.kind == "cpu" else device.dev
        name = f"{device.kind.upper()}{number}"
        names[device.node] = name if host == "0" else f"{host}:{name}"
    return names if len(set(names.values())) == len(names) else {}


def graph_tables(graphs: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each graph, and one for each of their channels."""
    summary = graphs.drop("origin", "index", "graph_id", "channel_orders", "channel_nets")
    channels = []
    for graph in graphs.iter_rows(named=True):
        for number, ranks in enumerate(graph["channel_orders"]):
            stops = [str(rank) for rank in ranks]
            nets = graph["channel_nets"][number]
            if nets:
                stops = [f"NET{nets[0]}", *stops, f"NET{nets[-1]}"]
            name = {"group": graph["group"], "algorithm": graph["algorithm"]}
            channels.append({**name, "channel": number, "ranks": " ".join(stops)})
    return summary, pl.DataFrame(channels)
