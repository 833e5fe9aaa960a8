"""A topology for the eye: a tree of its devices, a matrix of its paths, and its graphs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import polars as pl

from polars_nccl._topo.branches import Branch, Row, branches, pci_role, short_names

_Peers = Mapping[str, Counter[str]]
"""For each kind of link from a device, the lanes to each other device."""


def tree(nodes: pl.DataFrame, links: pl.DataFrame) -> Iterator[str]:
    """A line for each device. A GPU or NIC takes the place of its `pci` element."""
    peers = _peers_by_device(links)

    def draw(branch: Branch, lead: str, indent: str) -> Iterator[str]:
        name = branch.row["node"]
        details = [*_properties(branch.row), *_links(peers.get(name, {}))]
        yield f"{lead}{name or '?'}  {', '.join(filter(None, details))}".rstrip()
        for child in branch.children:
            if child is branch.children[-1]:
                yield from draw(child, indent + "└─ ", indent + "   ")
            else:
                yield from draw(child, indent + "├─ ", indent + "│  ")

    for root in branches(nodes):
        yield from draw(root, "", "")


def _peers_by_device(links: pl.DataFrame) -> Mapping[str | None, _Peers]:
    """The links that the tree's own shape does not show."""
    cross_links = links.filter(
        ~pl.col("kind").is_in(["pci", "net"]), pl.col("source") != pl.col("target")
    )
    peers: dict[str | None, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for link in cross_links.iter_rows(named=True):
        peers[link["source"]][link["kind"]][link["target"]] += link["count"] or 0
    return peers


def _properties(device: Row) -> Iterator[str | None]:
    if device["kind"] == "pci":
        yield pci_role(device["pci_class"])
    yield device["net_name"]
    if device["kind"] == "gpu":
        yield _format_known("dev {}", device["dev"])
    yield _format_known("rank {}", device["rank"])
    yield device["arch"] or _format_known("sm{}", device["sm"])
    yield _format_known("{} {}/{}", device["vendor"], device["familyid"], device["modelid"])
    if device["speed_mbps"]:
        yield f"{device['speed_mbps'] / 1000:g} Gb/s"
    yield " ".join(filter(None, [_format_known("x{}", device["link_width"]), device["link_speed"]]))
    if device["gdr"] is False:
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
    names = short_names(nodes)
    columns: dict[str, list[str | None]] = {"from": [names.get(name, name) for name in rows]}
    for name in dict.fromkeys(name for row in rows.values() for name in row):
        columns[names.get(name, name)] = [row.get(name) for row in rows.values()]
    columns["node"] = list(rows)
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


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
