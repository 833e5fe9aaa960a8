"""Lays out a picture of each kind of machine, in pixels.

The PCI tree runs from the CPUs on the left to a row for each GPU and NIC. The GPUs' own links
follow on the right: a bar for the NVSwitches, and a column for each peer. Lines between GPUs
would be a tangle with eight of them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass

import polars as pl

from polars_nccl._base.text import listed, printable
from polars_nccl._report.devices import Device, device_trees
from polars_nccl._report.kinds import Kind, Kinds
from polars_nccl._report.plot import Plot
from polars_nccl._topo.branches import short_names
from polars_nccl._topo.differences import between_layouts
from polars_nccl._topo.layout_rows import layout_of

_ROW = 25
_BOX_HEIGHT = 20
_CPU_WIDTH = 96
_SWITCH_WIDTH = 46
_CARD_WIDTH = 220
_FORK_WIDTH = 10
_LINK_WIDTH = 126
_NVSWITCH_WIDTH = 62
_PEER_WIDTH = 38
_LINE_HEIGHT = 15
_NOTE_LETTER_WIDTH = 5.5
_LINK_NAMES = {"nvlink": "NVLink", "xgmi": "xGMI", "c2c": "C2C"}


@dataclass(frozen=True, kw_only=True)
class _Shape:
    """A `box` with its text within, a `line` with its text above, or a `note` of text alone."""

    shape: str
    x: float
    y: float
    x2: float
    y2: float
    text: str = ""
    role: str | None = None
    details: str | None = None
    bandwidth_gbs: float | None = None
    differs: bool = False


_SCHEMA = {
    "shape": pl.String,
    **dict.fromkeys(["x", "y", "x2", "y2", "bandwidth_gbs"], pl.Float64),
    **dict.fromkeys(["text", "role", "details"], pl.String),
    "differs": pl.Boolean,
}


@dataclass(frozen=True, kw_only=True)
class _GpuLink:
    """All the lanes from a GPU to one target. The numbers are `None` if any lane's is unknown."""

    source: str
    target: str
    kind: str
    lanes: int | None
    gbs: float | None

    @property
    def words(self) -> str:
        lanes = None if self.lanes is None else f"x{self.lanes}"
        name = " ".join(filter(None, [_LINK_NAMES[self.kind], lanes]))
        return name if self.gbs is None else f"{name} · {self.gbs:.4g} GB/s"


@dataclass(frozen=True)
class _Relative:
    """The kind against which another's differences are marked."""

    title: str
    changed_nodes: set[str]


def plot_machines(kinds: Kinds) -> Plot:
    """A row for each box, line and note."""
    panels = []
    for number, kind in enumerate(kinds.shown):
        relatives = filter(None, (_as_relative(kind, other) for other in kinds.shown[:number]))
        shapes = [asdict(shape) for shape in _picture(kind, next(relatives, None))]
        panels.append(pl.DataFrame(shapes, _SCHEMA).with_columns(panel=pl.lit(kind.title)))
    return Plot(pl.concat(panels) if panels else pl.DataFrame(), kinds.notes)


def _picture(kind: Kind, relative: _Relative | None) -> list[_Shape]:
    roots = device_trees(kind.nodes, kind.links)
    names = short_names(kind.nodes)
    changed_nodes = set() if relative is None else relative.changed_nodes
    picture = _Picture(max(map(_switch_depth, roots), default=0), changed_nodes)
    for root in roots:
        picture.add_tree(root, 0)
        picture.bottom += _ROW // 3
    picture.add_gpu_links(_gpu_links(kind.links), names)
    for sentence in _remarks(kind, relative):
        picture.add_note(sentence, 0, picture.bottom, len(sentence) * _NOTE_LETTER_WIDTH)
        picture.bottom += _LINE_HEIGHT
    return picture.shapes


def _as_relative(kind: Kind, other: Kind) -> _Relative | None:
    """None unless they share most devices. Between two other builds, nearly everything differs."""
    layout = layout_of(kind.nodes, kind.links)
    found = between_layouts(layout_of(other.nodes, other.links), layout)
    # A link counts as its source's.
    changed_nodes = {difference.subject.ends()[0] for difference in found}
    nodes = set(kind.nodes["node"])
    other_nodes = set(other.nodes["node"])
    shares_names = len(nodes & other_nodes) > len(nodes | other_nodes) / 2
    if shares_names or len(changed_nodes) < len(layout.devices) / 2:
        return _Relative(other.title, changed_nodes)
    return None


def _remarks(kind: Kind, relative: _Relative | None) -> Iterator[str]:
    if kind.nodes.filter(kind="gpu").is_empty():
        yield "A skeleton: NCCL fills in the GPUs and their links when it starts."
    if relative is not None:
        missing_nodes = relative.changed_nodes.difference(kind.nodes["node"])
        if len(missing_nodes) < len(relative.changed_nodes):
            yield f"A heavy outline marks what differs from {relative.title}."
        if missing_nodes:
            yield f"Unlike {relative.title}, it has no {listed(sorted(missing_nodes), 2)}."
    switch_links = kind.links.filter(kind="pcilink").select("source", "target").drop_nulls()
    if pairs := sorted({" to ".join(sorted(ends)) for ends in switch_links.rows()}):
        yield f"Also linked: {listed(pairs, 2)}."


def _switch_depth(device: Device) -> int:
    """How many switches the longest chain from here holds."""
    depth = max(map(_switch_depth, device.children), default=0)
    return depth + 1 if device.role == "PCI switch" else depth


def _gpu_links(links: pl.DataFrame) -> list[_GpuLink]:
    def total(column: str) -> pl.Expr:
        return pl.when(pl.col(column).null_count() == 0).then(pl.sum(column))

    totals = (
        links.filter(pl.col("kind").is_in(list(_LINK_NAMES)), pl.col("source") != pl.col("target"))
        .group_by("source", "target", "kind", maintain_order=True)
        .agg(lanes=total("count"), gbs=total("bandwidth_gbs"))
    )
    return [_GpuLink(**row) for row in totals.iter_rows(named=True)]


class _Picture:
    """One machine's shapes, which are added from the top down."""

    def __init__(self, switch_depth: int, changed_nodes: Collection[str]) -> None:
        self.shapes: list[_Shape] = []
        self.bottom = 0.0
        self._changed_nodes = changed_nodes
        self._gpu_rows: dict[str, float] = {}
        switches_width = switch_depth * (_SWITCH_WIDTH + _LINK_WIDTH)
        self._card_x = _CPU_WIDTH + _LINK_WIDTH + switches_width

    def add_tree(self, device: Device, x: float) -> tuple[float, float]:
        """Adds a device and all below it. Gives the point at which its own link ends."""
        if device.role == "CPU":
            width = _CPU_WIDTH
        elif device.role == "PCI switch":
            width = _SWITCH_WIDTH
        else:
            x = max(x, self._card_x)
            width = _CARD_WIDTH
        if device.children:
            y = self._add_children(device.children, x + width)
        else:
            y = self.bottom + _ROW / 2
            self.bottom += _ROW
        if device.role == "GPU" and device.node:
            self._gpu_rows[device.node] = y
        box = _Shape(
            shape="box",
            x=x,
            y=y - _BOX_HEIGHT / 2,
            x2=x + width,
            y2=y + _BOX_HEIGHT / 2,
            text=printable(device.label),
            role=device.role,
            details=printable(device.details),
            differs=device.node in self._changed_nodes,
        )
        self.shapes.append(box)
        return x, y

    def _add_children(self, children: Sequence[Device], x: float) -> float:
        """Gives the height at which their links meet."""
        fork_x = x + _FORK_WIDTH
        heights = []
        for child in children:
            child_x, y = self.add_tree(child, x + _LINK_WIDTH)
            self._add_link(child.uplink, child.uplink_gbs, fork_x, child_x, y)
            heights.append(y)
        middle = (heights[0] + heights[-1]) / 2
        self.shapes.append(_Shape(shape="line", x=fork_x, y=heights[0], x2=fork_x, y2=heights[-1]))
        self._add_link("", None, x, fork_x, middle)
        return middle

    def _add_link(self, text: str, gbs: float | None, x: float, x2: float, y: float) -> None:
        self.shapes.append(
            _Shape(shape="line", x=x, y=y, x2=x2, y2=y, text=text, bandwidth_gbs=gbs)
        )

    def add_note(self, text: str, x: float, y: float, width: float) -> None:
        self.shapes.append(
            _Shape(shape="note", x=x, y=y, x2=x + width, y2=y + _LINE_HEIGHT, text=printable(text))
        )

    def add_gpu_links(self, links: Sequence[_GpuLink], names: dict[str, str]) -> None:
        links = [link for link in links if link.source in self._gpu_rows]
        switch_links = [link for link in links if link.target.startswith("NVS")]
        peer_links = [link for link in links if not link.target.startswith("NVS")]
        x = self._card_x + _CARD_WIDTH
        if switch_links:
            self._add_nvswitch(switch_links, x)
            x += _LINK_WIDTH + _FORK_WIDTH + _NVSWITCH_WIDTH
        if peer_links:
            self._add_peers(peer_links, names, x + _FORK_WIDTH)

    def _add_nvswitch(self, links: Sequence[_GpuLink], x: float) -> None:
        """NCCL takes all of a machine's NVSwitches for one."""
        bar_x = x + _LINK_WIDTH + _FORK_WIDTH
        heights = [self._gpu_rows[link.source] for link in links]
        for link, y in zip(links, heights, strict=True):
            self._add_link(link.words, link.gbs, x, bar_x, y)
        bar = _Shape(
            shape="box",
            x=bar_x,
            y=min(heights) - _BOX_HEIGHT / 2,
            x2=bar_x + _NVSWITCH_WIDTH,
            y2=max(heights) + _BOX_HEIGHT / 2,
            text="NVSwitch",
            role="GPU links",
            details="All NVSwitches, as one",
        )
        self.shapes.append(bar)

    def _add_peers(self, links: Sequence[_GpuLink], names: dict[str, str], x: float) -> None:
        """A link is in its source's row, so one that is declared one way only shows as such."""
        targets = [link.target for link in links]
        has_gpu_peer = any(target in self._gpu_rows for target in targets)
        peers = list(dict.fromkeys([*self._gpu_rows, *targets] if has_gpu_peer else targets))
        headings = [names.get(peer, peer) for peer in peers]
        # A peer that the file lacks has only its long name.
        widths = [max(_PEER_WIDTH, 7 * len(heading) + 4) for heading in headings]
        link_names = listed(_LINK_NAMES[link.kind] for link in links)
        self.add_note(f"{link_names}, in GB/s, to", x, -2 * _LINE_HEIGHT, max(sum(widths), 150))
        for peer, heading, width in zip(peers, headings, widths, strict=True):
            self.add_note(heading, x + 3, -_LINE_HEIGHT, width)
            links_by_source = {link.source: link for link in links if link.target == peer}
            for gpu, y in self._gpu_rows.items():
                link = links_by_source.get(gpu)
                cell = _Shape(
                    shape="box",
                    x=x,
                    y=y - _BOX_HEIGHT / 2,
                    x2=x + width - 3,
                    y2=y + _BOX_HEIGHT / 2,
                    text=_cell_text(link),
                    role="GPU links" if link and link.lanes != 0 else "no link",
                    details=f"{names.get(gpu, gpu)} to {heading}: {link.words if link else 'none'}",
                )
                self.shapes.append(cell)
            x += width


def _cell_text(link: _GpuLink | None) -> str:
    if link is None:
        return ""
    return "?" if link.gbs is None else f"{link.gbs:.4g}"
