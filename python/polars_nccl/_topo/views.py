"""A topology for the eye: a tree, and a matrix of paths."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

Row = dict[str, Any]

_CLASSES = {"0x03": "GPU", "0x12": "GPU", "0x02": "NIC", "0x0604": "switch", "0x0680": "NVSwitch"}


def tree(nodes: pl.DataFrame, links: pl.DataFrame) -> Iterator[str]:
    """A line for each device. A GPU or NIC takes the place of its `pci` element."""
    declared = links.filter(
        ~pl.col("kind").is_in(["pci", "net"]), pl.col("source") != pl.col("target")
    )
    peers: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for source, target, kind, count in declared.select("source", "target", "kind", "count").rows():
        peers[source][kind, target] += count or 0
    # Rows come in the file's order, so a parent is the latest row of its name.
    roots: list[Row] = []
    latest: dict[str | None, Row] = {}
    for row in nodes.to_dicts():
        row["children"] = []
        above = latest.get(row["parent"]) if row["kind"] != "cpu" else None
        if above is not None and above["kind"] == "pci" and row["kind"] in ("gpu", "nic"):
            above.update(row)
            row = above
        else:
            (roots if above is None else above["children"]).append(row)
        latest[row["node"]] = row

    def draw(row: Row, lead: str, below: str) -> Iterator[str]:
        yield f"{lead}{row['node'] or '?'}  {_details(row, peers[row['node']])}".rstrip()
        for child in row["children"]:
            last = child is row["children"][-1]
            yield from draw(
                child, below + ("└─ " if last else "├─ "), below + ("   " if last else "│  ")
            )

    for root in roots:
        yield from draw(root, "", "")


def _details(row: Row, peers: Counter[tuple[str, str]]) -> str:
    def spelt(template: str, *columns: str) -> str | None:
        values = [row[column] for column in columns]
        return None if None in values else template.format(*values)

    role = next((v for k, v in _CLASSES.items() if (row["pci_class"] or "").startswith(k)), None)
    parts = [
        (role if role == "switch" else role and f"bare {role}") if row["kind"] == "pci" else None,
        row["net_name"],
        spelt("dev {}", "dev") if row["kind"] == "gpu" else None,
        spelt("rank {}", "rank"),
        row["arch"] or spelt("sm{}", "sm"),
        spelt("{} {}/{}", "vendor", "familyid", "modelid"),
        row["speed_mbps"] and f"{row['speed_mbps'] / 1000:g} Gb/s",
        " ".join(filter(None, [spelt("x{}", "link_width"), row["link_speed"]])),
        "no GPUDirect" if row["gdr"] is False else None,
    ]
    for kind in dict.fromkeys(kind for kind, _ in peers):
        ends = (
            f"{count}x {to}" if kind != "pcilink" else to
            for (k, to), count in peers.items()
            if k == kind
        )
        parts.append(f"{kind} {' '.join(ends)}")
    return ", ".join(filter(None, parts))


def matrix(paths: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """Like `nvidia-smi topo -m`, with a row for each GPU and NET and a bandwidth in each cell."""
    short = {}
    for row in (
        nodes.filter(pl.col("kind").is_in(["gpu", "net", "cpu"])).drop_nulls("node").to_dicts()
    ):
        host = row["node"][4:].split("-")[0]
        number = row["numaid"] if row["kind"] == "cpu" else row["dev"]
        short[row["node"]] = f"{'' if host == '0' else host + ':'}{row['kind'].upper()}{number}"
    if len(set(short.values())) < len(short):
        short = {}
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for source, target, _, gbs, kind in paths.filter(pl.col("path_type") != "DIS").rows():
        if not (target.startswith("NVS") or source[:3] == target[:3] == "NET"):
            cells[source].setdefault(target, "X" if source == target else f"{kind} {gbs:g}")
    targets = dict.fromkeys(target for row in cells.values() for target in row)
    columns = {
        "from": [short.get(source, source) for source in cells],
        **{short.get(t, t): [row.get(t) for row in cells.values()] for t in targets},
        "node": list(cells),
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
