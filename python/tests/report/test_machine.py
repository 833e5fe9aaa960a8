"""The picture of a machine, and the path matrix of a topology file."""

import csv
import warnings

import pytest

import polars_nccl as pn
from polars_nccl._topo.rebuild import from_rows
from tests.support import ROOT, write

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

FOUR_GPUS = ROOT / "examples/topologies/four_gpus.xml"
SKELETON = """<system version="1"><cpu numaid="0">
<pci busid="0000:10:00.0" class="0x060400"><pci busid="0000:11:00.0" class="0x030200"/></pci>
</cpu></system>"""


def panels(chart):
    """The rows of each panel, by its title."""
    spec = chart.to_dict(validate=False)
    rows = {}
    for panel in spec["concat"]:
        title = panel["title"]["text"]
        rows[title] = spec["datasets"][panel.get("data", spec.get("data"))["name"]]
    return rows


def texts(shapes, **wanted):
    return [row["text"] for row in shapes if row["text"] and wanted.items() <= row.items()]


def test_devices_and_link_speeds():
    [shapes] = panels(pn.charts.machine(FOUR_GPUS)).values()
    assert texts(shapes, role="CPU") == ["CPU0 · Intel"]
    assert texts(shapes, role="PCI switch") == ["switch"]
    assert texts(shapes, role="GPU") == [f"GPU{dev} · sm70" for dev in range(4)]
    assert texts(shapes, shape="line") == ["Gen3 x16 · 12 GB/s"] * 6
    assert texts(shapes, role="GPU links") == ["40"] * 12


def test_like_machines_are_drawn_once_and_the_odd_device_is_marked(tmp_path):
    for number in range(1, 4):
        write(tmp_path / f"n{number}.xml", FOUR_GPUS.read_text().replace("0x1", f"0x{number}"))
    pn.Topology.read(FOUR_GPUS).set_pci(2, width=4).write(tmp_path / "n0.xml")
    pn.Topology.read(FOUR_GPUS).remove("NIC").write(tmp_path / "n4.xml")
    drawn = panels(pn.charts.machine(tmp_path))
    assert list(drawn) == ["3 machines like n1.xml", "n0.xml", "n4.xml"]
    assert texts(drawn["3 machines like n1.xml"], differs=True) == []
    assert texts(drawn["n0.xml"], differs=True) == ["GPU2 · sm70"]
    assert "Gen3 x4 · 3 GB/s" in texts(drawn["n0.xml"])
    assert "it has no NET/0-0, NIC/0-15000" in texts(drawn["n4.xml"], shape="note")[-1]


@pytest.mark.parametrize("chart", [pn.charts.machine, pn.charts.paths])
def test_an_archive_gives_the_same_chart(chart, tmp_path):
    pn.ingest(FOUR_GPUS, tmp_path / "archive")
    assert panels(chart(tmp_path / "archive")) == panels(chart(FOUR_GPUS))


def test_paths_follow_the_version_that_was_logged(tmp_path):
    def types():
        [cells] = panels(pn.charts.paths(tmp_path)).values()
        return [cell["path_type"] for cell in cells if cell["target"] == "GPU1"]

    # NCCL 2.30 routes over links of no lanes, and 2.22 does not.
    write(tmp_path / "topo.xml", FOUR_GPUS.read_text().replace('count="2"', 'count="0"'))
    assert types() == ["NVL", "LOC", "NVL", "NVL"]
    write(tmp_path / "job.log", "NCCL version 2.22.3+cuda12.5\n")
    assert types() == ["PIX", "LOC", "PIX", "PIX"]


def test_a_skeleton_is_drawn_without_invented_speeds(tmp_path):
    path = write(tmp_path / "skeleton.xml", SKELETON)
    [shapes] = panels(pn.charts.machine(path)).values()
    assert texts(shapes, role="bare") == ["bare GPU · 0000:11:00.0"]
    assert texts(shapes, shape="line") == []
    with pytest.raises(ValueError, match="A skeleton has no paths"):
        pn.charts.paths(path)


def test_odd_files_do_not_stop_a_report(tmp_path):
    whole = FOUR_GPUS.read_text()
    slots = "".join(f'<pci busid="{number:04x}:00:00.0"/>' for number in range(700))
    files = {
        "cut": whole[:900],
        "empty": '<system version="1"></system>',
        "huge": f'<system version="1"><cpu numaid="0">{slots}</cpu></system>',
        "nameless": '<system version="1"><cpu><pci><gpu><nvlink/></gpu></pci><net/></cpu></system>',
        "net_alone": '<system version="1"><net/></system>',
        "no_counts": whole.replace('count="2"', 'count="many"'),
        "no_cpu_id": whole.replace('numaid="0"', ""),
        "skeleton": SKELETON,
        "twins": whole.replace("0000:12", "0000:11"),
    }
    for name, text in files.items():
        write(tmp_path / f"in/{name}.xml", text)
    pn.write_report(tmp_path / "in", tmp_path / "report.html")
    assert "Left out: 1 kind of machine" in (tmp_path / "report.html").read_text(encoding="utf-8")
    drawn = panels(pn.charts.machine(tmp_path / "in"))
    assert "cut.xml" not in drawn
    assert texts(drawn["no_counts.xml"], role="GPU links") == ["?"] * 12


def test_lanes_to_nvswitches_are_summed(corpus):
    [shapes] = panels(pn.charts.machine(corpus / "topology/zy-uestc__yccl/topo_h800.xml")).values()
    assert texts(shapes).count("NVLink x8 · 164.8 GB/s") == 8
    assert texts(shapes, role="GPU links") == ["NVSwitch"]


@pytest.mark.parametrize("case", ["dgx1-v100", "h800-gpu0-x4", "gh200-like-pair"])
def test_computed_paths_are_those_of_nccl(case, corpus):
    folder = corpus / "path-oracle" / case
    with (folder / "paths-2.30.7.csv").open() as file:
        expected = [
            row["path_type"]
            for row in csv.DictReader(file)
            if row["source"].startswith("GPU") and row["target"].startswith(("GPU", "NET"))
        ]
    [cells] = panels(pn.charts.paths(folder / "topology.xml")).values()
    assert sorted(cell["path_type"] for cell in cells) == sorted(expected)


def test_a_machine_rebuilt_from_its_rows_has_the_same_paths(corpus):
    files = sorted(corpus.glob("path-oracle/*/topology.xml"))
    assert files
    for file in files:
        topology = pn.Topology.read(file)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert from_rows(topology.nodes, topology.links).paths().equals(topology.paths()), file
