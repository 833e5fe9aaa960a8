"""Synthetic topology files. Each function fills a folder, given a size."""

import random
import re
from pathlib import Path

from benches.synthetic import machine, sweep


def _with_own_bus_ids(xml: str, rng: random.Random) -> str:
    """A hypervisor gives each device a PCI domain of its choice."""
    domains = iter(rng.sample(range(1, 2**16), xml.count("busid=")))
    return re.sub(r'busid="[^"]*"', lambda _: f'busid="{next(domains):04x}:00:00.0"', xml)


def cloud_fleet(folder: Path, machines: int) -> None:
    """Like machines, of which 40% have bus ids of their own. One of those lacks a NIC."""
    rng = random.Random(1)
    folder.mkdir(parents=True)
    for number in range(machines):
        xml = machine(rng)
        if number == 1:
            xml = re.sub(r'<pci busid="0000:32:00.0".*?</pci>\n', "", xml, count=1, flags=re.DOTALL)
        if number % 5 < 2:
            xml = _with_own_bus_ids(xml, rng)
        (folder / f"node{number}.xml").write_text(xml)


def measured_fleet(folder: Path, machines: int) -> None:
    """Like machines that all have bus ids of their own, each with a run on its eight GPUs."""
    rng = random.Random(1)
    folder.mkdir(parents=True)
    for number in range(machines):
        xml = _with_own_bus_ids(machine(rng), rng)
        gpus = iter(re.findall(r'busid="([^"]*)\.0" class="0x030200"', xml))
        first, *others = re.split(r"0000:1\d:00", sweep(rng, [f"node{number}"] * 2))
        log = first + "".join(next(gpus) + part for part in others)
        (folder / f"node{number}.xml").write_text(xml)
        (folder / f"node{number}.log").write_text(log)


def odd_fleet(folder: Path, machines: int) -> None:
    """40% have bus ids of their own, and a port whose speed no other has."""
    rng = random.Random(1)
    folder.mkdir(parents=True)
    for number in range(machines):
        xml = machine(rng)
        if number % 5 < 2:
            xml = _with_own_bus_ids(xml.replace('"400000"', f'"{100_000 + number}"', 1), rng)
        (folder / f"node{number}.xml").write_text(xml)


def one_machine(folder: Path, gpus: int) -> None:
    """Each GPU shares a switch with a NIC, and has NVLinks to the NVSwitches."""

    def pci(dev: int, bus: int, kind: str, inside: str) -> str:
        link = 'link_speed="32.0 GT/s PCIe" link_width="16"'
        return f'<pci busid="{dev + 1:04x}:0{bus}:00.0" class="{kind}" {link}>\n{inside}</pci>\n'

    switches = []
    for dev in range(gpus):
        links = '<nvlink target="0000:01:00.0" count="18" tclass="0x068000"/>'
        gpu = f'<gpu dev="{dev}" sm="90" rank="{dev}" gdr="1">{links}</gpu>\n'
        net = (
            f'<net name="mlx5_{dev}" dev="{dev}" speed="400000" port="1" guid="{dev:#x}" gdr="1"/>'
        )
        cards = pci(dev, 1, "0x030200", gpu) + pci(dev, 2, "0x020700", f"<nic>{net}</nic>\n")
        switches.append(pci(dev, 0, "0x060400", cards))
    cpu = '<cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">\n'
    folder.mkdir(parents=True)
    (folder / "topo.xml").write_text(
        f'<system version="1">\n{cpu}{"".join(switches)}</cpu>\n</system>\n'
    )
