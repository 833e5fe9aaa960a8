"""An inventory of 10,000 topology files, one path matrix, and the search for rings and trees."""

import random
import xml.etree.ElementTree as ET
from pathlib import Path

import polars as pl

import polars_nccl as pn
from benches.measure import compare, ratio, seconds
from benches.synthetic import machine

ORACLE = Path(__file__).parents[2] / "shared/corpus/path-oracle"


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


def inventory(folder: Path) -> pl.DataFrame:
    return pn.scan(folder, "topologies").collect()


def machines(folder: Path, count: int) -> Path:
    rng = random.Random(1)
    folder.mkdir()
    for index in range(count):
        (folder / f"node{index:05}.xml").write_text(machine(rng))
    return folder


def search_every_case(searches: pl.DataFrame) -> None:
    jobs = searches.select("case", "version", "scope").unique(maintain_order=True)
    for case, version, scope in jobs.iter_rows():
        settings = ORACLE / case / "env.txt"
        lines = settings.read_text().split() if settings.exists() else []
        env = dict(line.split("=") for line in lines)
        topology = pn.Topology.read(ORACLE / case / "topology.xml")
        topology.graphs(nccl_version=version, env=env, hosts=1 if scope == "single" else 2)


def graph_search() -> None:
    """Against the times recorded for NCCL's own code, which leave out reading and paths."""
    if not ORACLE.is_dir():
        print(f"graph search: skipped, no corpus at {ORACLE}")
        return
    searches = pl.read_csv(ORACLE / "SEARCH.tsv", separator="\t")
    ours = seconds(lambda: search_every_case(searches), 3)
    baseline = float(searches["cpu_ms"].sum()) / 1e3
    ratio(f"{searches.height} graph searches", ours, baseline, "NCCL on a like machine")


def run(folder: Path) -> None:
    full, tenth = machines(folder / "full", 10_000), machines(folder / "tenth", 1000)
    expected = with_element_tree(full)
    assert inventory(full).select(list(expected[0])).to_dicts() == expected
    compare("10,000 topologies", inventory, full, tenth, with_element_tree, "ElementTree")
    topology = pn.Topology.read(full / "node00000.xml")
    print(f"paths of 8 GPUs and 8 NICs: {1e3 * seconds(topology.paths, 200):.2f} ms")
    graph_search()
