"""Rules about a machine's hardware, as its topology XML shows it beside the others in a source."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import listed
from polars_nccl._check import synthetic
from polars_nccl._check.machine import Link, Machine, Node
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._jobs.records import Place
from polars_nccl._topo.facts import Difference

_NEEDS_TOPOLOGY = "A topology XML, from `NCCL_TOPO_DUMP_FILE`."
_NVLINK_ADVICE = "Check nvidia-smi nvlink -s, the bridges or the baseboard, and the fabric manager."
_GPU_LANES = 16
# The compute capabilities at which every GPU has that many. Other cards may have fewer by design.
_FULL_WIDTH_SMS = (None, 60, 70, 80, 90, 100, 103)
_PCI_SWITCH_CLASS = "0x0604"


class _Card(NamedTuple):
    """What devices must share for their PCI links to be compared."""

    kind: str
    device_id: str | None
    speed_mbps: int | None
    """One NIC chip is sold on cards of several speeds and widths."""


@detects(
    Rule(
        code="pci_link_degraded",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="A data-centre GPU has fewer than 16 PCI lanes, a GPU or NIC has a narrower or "
        "slower link than others of its model, or a switch has a narrower one. GPUs with C2C or "
        "NVLink to the CPU are exempt.",
        needs=_NEEDS_TOPOLOGY,
        advice="Confirm with lspci -vv under load, then reseat the card or its riser.",
    ),
    Example(
        files={"topo.xml": synthetic.topology(synthetic.gpu(0), synthetic.gpu(1, width=8))},
        message="GPU/0-2000 is x8 at 16 GT/s, not x16 at 16",
    ),
)
def pci_link_degraded(machine: Machine) -> Iterator[Hit]:
    cards = _cards(machine)
    peer_cards = cards | _cards(machine.usual) if machine.usual else cards
    peers = grouped(peer_cards, peer_cards.__getitem__)
    widths = {card: max(node.link_width or 0 for node in own) for card, own in peers.items()}
    rates = {card: max(node.transfer_rate for node in own) for card, own in peers.items()}
    faults: dict[Node, str] = {}
    for device, card in cards.items():
        width = widths[card]
        if device.kind == "gpu" and device.sm in _FULL_WIDTH_SMS:
            width = max(width, _GPU_LANES)
        # Healthy machines have switch ports at low rates.
        rate = device.transfer_rate if device.kind == "pci" else rates[card]
        if (device.link_width or 0) < width or 0 < device.transfer_rate < rate:
            actual = f"x{device.link_width} at {device.transfer_rate:g} GT/s"
            faults[device] = f"{device.node} is {actual}, not x{width} at {rate:g}"
    if faults:
        yield Hit(at=next(iter(faults)), message=listed(faults.values(), 3))


def _cards(machine: Machine) -> dict[Node, _Card]:
    """The devices whose PCI link carries data."""
    # A GPU with C2C or NVLink to its CPU has a token PCI link, such as Grace's single lane.
    exempt = {link.source for link in machine.links if _bypasses_pci(link)}
    speeds = {net.parent: net.speed_mbps for net in machine.of_kind("net")}
    switches = [
        node
        for node in machine.of_kind("pci")
        if node.device_id and (node.pci_class or "").startswith(_PCI_SWITCH_CLASS)
    ]
    return {
        device: _Card(device.kind, device.device_id, speeds.get(device.node))
        for device in [*machine.of_kind("gpu"), *machine.of_kind("nic"), *switches]
        if device.link_width and device.node not in exempt
    }


def _bypasses_pci(link: Link) -> bool:
    leads_to_cpu = (link.target or "").startswith("CPU")
    return link.kind == "c2c" or (link.kind == "nvlink" and leads_to_cpu)


@detects(
    Rule(
        code="nvlink_one_sided",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="Two GPUs disagree on how many NVLinks join them.",
        needs=_NEEDS_TOPOLOGY,
        advice=_NVLINK_ADVICE,
    ),
    Example(
        files={
            "topo.xml": synthetic.topology(
                synthetic.gpu(0, links=synthetic.nvlink(1, count=2)),
                synthetic.gpu(1, links=synthetic.nvlink(0, count=1)),
            )
        },
        message="NVLinks differ by direction: GPU/0-1000 has 2 to GPU/0-2000, which has 1 back",
    ),
)
def nvlink_one_sided(machine: Machine) -> Iterator[Hit]:
    gpus = {gpu.node: gpu for gpu in machine.of_kind("gpu")}
    counts = _nvlink_counts(machine)
    faults = [
        (gpus[target], f"{source} has {count} to {target}, which has {counts[target, source]} back")
        for (source, target), count in counts.items()
        if target in gpus and counts[target, source] < count
    ]
    if faults:
        first_gpu, _ = faults[0]
        texts = listed((text for _, text in faults), 3)
        yield Hit(at=first_gpu, message=f"NVLinks differ by direction: {texts}")


@detects(
    Rule(
        code="nvlink_missing",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="A GPU has fewer NVLinks than others of its generation in the machine, or all links "
        "are down.",
        needs=_NEEDS_TOPOLOGY,
        advice=_NVLINK_ADVICE,
    ),
    Example(
        files={
            "topo.xml": synthetic.topology(
                synthetic.gpu(0, links=synthetic.nvlink(1, count=2)),
                synthetic.gpu(1, links=synthetic.nvlink(0, count=2)),
                synthetic.gpu(2),
            )
        },
        message="GPU/0-3000 has 0 of 2 NVLinks",
    ),
    yields_to=[nvlink_one_sided],
)
def nvlink_missing(machine: Machine) -> Iterator[Hit]:
    gpus = machine.of_kind("gpu")
    totals: Counter[str] = Counter()
    for (source, _), count in _nvlink_counts(machine).items():
        totals[source] += count
    generations = grouped(gpus, lambda gpu: gpu.sm)
    most = {sm: max(totals[gpu.node] for gpu in own) for sm, own in generations.items()}
    short = [gpu for gpu in gpus if totals[gpu.node] < most[gpu.sm]]
    if short:
        texts = (f"{gpu.node} has {totals[gpu.node]} of {most[gpu.sm]} NVLinks" for gpu in short)
        yield Hit(at=short[0], message=listed(texts, 3))
    elif totals and not any(totals.values()):
        yield Hit(at=gpus[0], message="every NVLink has a count of 0")


def _nvlink_counts(machine: Machine) -> Counter[tuple[str, str]]:
    """By source and target. AMD's links count too."""
    counts: Counter[tuple[str, str]] = Counter()
    for link in machine.links:
        if link.kind not in ("nvlink", "xgmi") or link.count is None:
            continue
        if link.target is not None and link.target != link.source:
            counts[link.source, link.target] += link.count
    return counts


@detects(
    Rule(
        code="machine_differs",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="A machine is unlike most others in the source that have the same GPUs and CPUs. "
        "They are compared by [shape](topology.md#the-odd-machine), so bus ids may differ.",
        needs="The topology XML or `nvidia-smi topo -m` of at least three machines.",
        advice="See all differences with `polars-nccl topo diff`.",
    ),
    Example(
        files={
            "node0.xml": synthetic.topology(synthetic.gpu(0), synthetic.gpu(1)),
            "node1.xml": synthetic.topology(synthetic.gpu(0), synthetic.gpu(1)),
            "node2.xml": synthetic.topology(synthetic.gpu(0)),
        },
        message="unlike 2 machines of its model: GPU/0-2000 is missing",
    ),
)
def machine_differs(machine: Machine) -> Iterator[Hit]:
    if machine.usual is None or not machine.differences:
        return
    texts = map(_in_words, machine.differences)
    file = machine.files[0]
    # A matrix of nvidia-smi has no nodes, and names no model.
    peers = "machines of its model" if machine.nodes else "other machines"
    yield Hit(
        at=Place(file=file.file, file_id=file.file_id, line=1),
        message=f"unlike {machine.usual_count} {peers}: {listed(texts, 3)}",
    )


def _in_words(difference: Difference) -> str:
    subject, usual, own = difference
    if subject.property == "present":
        return f"{subject.item} is {'extra' if own == 'yes' else 'missing'}"
    return f"{subject.item} {subject.property} is {own or 'missing'}, not {usual or 'missing'}"
