"""An inventory of 10,000 topology files, and one path matrix."""

import random
import xml.etree.ElementTree as ET
from pathlib import Path

import polars_nccl as pn
from benches.measure import report, seconds
from benches.synthetic import machine


def with_element_tree(folder: Path) -> list[dict[str, object]]:
    """The counts of `topologies`, but no fingerprint."""
    rows = []
    for path in sorted(folder.iterdir()):
        root = ET.parse(path).getroot()
        counts = [int(link.attrib["count"]) for link in root.iter("nvlink")]
        slots = [pci for pci in root.iter("pci") if pci.find("gpu") is not None]
        names = "cpu", "pci", "gpu", "nic", "net"
        rows.append(
            {
                **{f"{name}_nodes": len(list(root.iter(name))) for name in names},
                "nvlink_records": len(counts),
                "positive_nvlink_records": sum(count > 0 for count in counts),
                "sum_directed_nvlink_count": sum(counts),
                "gpu_pci_widths": sorted({int(pci.attrib["link_width"]) for pci in slots}),
                "gpu_pci_speeds": sorted({pci.attrib["link_speed"] for pci in slots}),
            }
        )
    return rows


def run(folder: Path) -> None:
    rng = random.Random(1)
    for index in range(10_000):
        (folder / f"node{index:05}.xml").write_text(machine(rng))
    expected = with_element_tree(folder)
    assert pn.scan(folder, "topologies").select(list(expected[0])).collect().to_dicts() == expected
    ours = seconds(lambda: pn.scan(folder, "topologies").collect())
    report("10,000 topologies", ours, seconds(lambda: with_element_tree(folder), 3), "ElementTree")
    topology = pn.Topology.read(folder / "node00000.xml")
    print(f"paths of 8 GPUs and 8 NICs: {1e3 * seconds(topology.paths, 200):.2f} ms")
