"""What the text view and the picture of a machine share: its tree, and names for its devices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

# By the start of a `pci` element's class. A bare device is one that NCCL does not use.
_PCI_ROLES = {
    "0x03": "bare GPU",
    "0x12": "bare GPU",
    "0x02": "bare NIC",
    "0x0604": "switch",
    "0x0680": "bare NVSwitch",
}

Row = Mapping[str, Any]
"""A row of `topo_nodes`."""


@dataclass
class Branch:
    row: Row
    children: list[Branch] = field(default_factory=list)


def branches(nodes: pl.DataFrame) -> list[Branch]:
    """The roots of the tree. A GPU or NIC takes the place of its `pci` element."""
    roots: list[Branch] = []
    # Rows come in the file's order, so a parent is the latest row of its name.
    latest: dict[str | None, Branch] = {}
    for row in nodes.iter_rows(named=True):
        parent = None if row["kind"] == "cpu" else latest.get(row["parent"])
        branch = Branch(row)
        if parent is None:
            roots.append(branch)
        elif parent.row["kind"] == "pci" and row["kind"] in ("gpu", "nic"):
            branch = parent
            branch.row = row
        else:
            parent.children.append(branch)
        latest[row["node"]] = branch
    return roots


def pci_role(pci_class: str | None) -> str | None:
    """What a `pci` element is that holds no GPU or NIC."""
    roles = (role for start, role in _PCI_ROLES.items() if (pci_class or "").startswith(start))
    return next(roles, None)


def short_names(nodes: pl.DataFrame) -> dict[str, str]:
    """`GPU3` for `GPU/0-1a000`, or `1:GPU3` on host 1. Namesakes keep their long names."""
    node = pl.col("node")
    number = pl.when(pl.col("kind") == "cpu").then("numaid").otherwise("dev")
    host = node.str.extract("/([^-]+)-")
    prefix = pl.when(host != "0").then(host + ":").otherwise(pl.lit(""))
    name = pl.concat_str(prefix, pl.col("kind").str.to_uppercase(), number)
    names = (
        nodes.filter(pl.col("kind").is_in(["cpu", "gpu", "net"]), node.is_not_null())
        .select(node, name=name)
        .unique()
        .filter(pl.col("name").is_not_null(), pl.col("name").is_unique())
    )
    return dict(names.rows())
