"""Measured against expected. The logs are synthetic, but for those of the V100 fixtures.

By NCCL's model, the rings of `four_gpus.xml` give 6 x 20 GB/s, and 12 GB/s without NVLink.
"""

import random
import re
from unittest.mock import create_autospec

import pytest

import polars_nccl as pn
from polars_nccl._perf import expected
from polars_nccl._perf.machine_files import MachineFiles
from tests.support import ROOT, with_wrong_results, write

MACHINE = ROOT / "examples/topologies/four_gpus.xml"
BUSES = ("11", "12", "13", "14")
GIB = 1 << 30
FIXTURES = ["native_nv2", "all_to_all_nv1", "sparse_nv2_ring", "pcie_x16", "pcie_x4"]


def run(busbw=30.0, *, buses=BUSES, hosts=("n1",), gpu="Tesla V100-SXM2", size=GIB, info=()):
    ranks = [(host, bus) for host in hosts for bus in buses]
    algbw = busbw * len(ranks) / (2 * len(ranks) - 2)
    cells = f"{size / algbw / 1e3:.2f} {algbw:.2f} {busbw:.2f} 0"
    lines = [
        "# Collective test starting: all_reduce_perf",
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5"
        " iters: 20 agg iters: 1 validation: 1 graph: 0",
        "# Using devices",
        *(
            f"#  Rank {rank} Group 0 Pid {100 + rank} on {host} device 0 [0000:{bus}:00] {gpu}"
            for rank, (host, bus) in enumerate(ranks)
        ),
        "NCCL version 2.22.3+cuda12.6",
        *(f"{hosts[0]}:100:100 [0] NCCL INFO {text}" for text in info),
        "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
        f"  {size} {size // 4} float sum -1 {cells} {cells}",
        "# Out of bounds values : 0 OK",
        f"# Avg bus bandwidth    : {busbw}",
    ]
    return "\n".join(lines) + "\n"


def logged_graphs(speed):
    settings = f"crossNic 0, nChannels 1, bw {speed}/{speed}, type NVL/PIX, sameChannels 1"
    order = " 0 : GPU/0 GPU/1 GPU/2 GPU/3"
    return [f"Pattern 4, {settings}", order, f"Pattern 1, {settings}", order]


def graph_xml(speed, gpus=4):
    channel = "".join(f'<gpu dev="{dev}"/>' for dev in range(gpus))
    graphs = "".join(
        f'<graph id="{number}" pattern="{pattern}" crossnic="0" nchannels="1" speedintra="{speed}" '
        f'speedinter="{speed}" typeintra="NVL" typeinter="PIX" samechannels="1">'
        f"<channel>{channel}</channel></graph>"
        for number, pattern in enumerate([4, 1])
    )
    return f'<graphs version="1">{graphs}</graphs>'


def setting(name, value):
    return [f"{name} set by environment to {value}"]


def folder(path, files):
    for name, text in files.items():
        write(path / name, text)
    return path


def expectation(source, **options):
    summary = pn.summarize(source, **options).collect()
    if "expected_busbw_gbs" not in summary.columns:
        return None
    return [own and round(own) for own in summary["expected_busbw_gbs"]]


def accused(source, **options):
    return pn.check(source, **options).filter(code="below_expected")["file"].to_list()


@pytest.fixture(scope="module")
def nvlink():
    return MACHINE.read_text()


@pytest.fixture(scope="module")
def pcie():
    return str(pn.Topology.read(MACHINE).disable_nvlink())


def test_the_nearest_evidence_wins_and_a_given_topology_beats_all(tmp_path, nvlink, pcie):
    assert expectation(folder(tmp_path, {"a.log": run()})) is None
    assert expectation(folder(tmp_path, {"topo.xml": pcie})) == [12]
    assert expectation(folder(tmp_path, {"graph.xml": graph_xml(20)})) == [20]
    assert expectation(folder(tmp_path, {"a.log": run(info=logged_graphs(40))})) == [40]
    assert accused(tmp_path) == []
    assert expectation(tmp_path, topology=MACHINE) == [120]
    assert accused(tmp_path, topology=pn.Topology.read(MACHINE)) == ["a.log"]


def test_an_archive_and_a_choice_of_runs_give_the_same(tmp_path, nvlink):
    raw = folder(tmp_path / "raw", {"a.log": run(), "topo.xml": nvlink})
    pn.ingest(raw, tmp_path / "archive")
    for source in (raw, tmp_path / "archive"):
        for where in ({}, {"nranks": 4}):
            assert expectation(source, where=where) == [120]
            assert accused(source, where=where) == ["a.log"]


@pytest.mark.parametrize(
    "text",
    [
        run(buses=BUSES[:2]),
        run(buses=("11", "11", "12", "12")),
        run(gpu="NVIDIA A100-PCIE-40GB"),
        run(gpu="AMD Instinct MI300X"),
        run(info=setting("NCCL_MAX_NCHANNELS", 1)),
        run(info=setting("NCCL_GRAPH_FILE", "slow.xml")),
    ],
    ids=["fewer GPUs", "shared GPUs", "other GPUs", "AMD", "capped", "own graphs"],
)
def test_a_run_that_the_topology_does_not_describe_is_not_judged(tmp_path, nvlink, text):
    folder(tmp_path, {"a.log": text, "topo.xml": nvlink})
    assert (expectation(tmp_path), accused(tmp_path)) == (None, [])
    with pytest.warns(UserWarning, match="does not apply to 1 run"):
        assert accused(tmp_path, topology=MACHINE) == []


def test_a_file_in_doubt_is_nobodys(tmp_path, nvlink, pcie):
    other = run(31, buses=("21", "22", "23", "24"))
    cases = {
        "other slots": {"a.log": other, "topo.xml": nvlink},
        "rivals": {"a.log": run(), "x.xml": nvlink, "y.xml": pcie},
        "elsewhere": {"runs/a.log": run(), "topo.xml": nvlink},
        "other count": {"a.log": run(), "graph.xml": graph_xml(40, gpus=8)},
        "two users": {"a.log": run(), "b.log": other, "graph.xml": graph_xml(40)},
        "one host's graphs": {"a.log": run(hosts=("n1", "n2")), "graph.xml": graph_xml(40)},
    }
    for name, files in cases.items():
        assert expectation(folder(tmp_path / name, files)) is None, name


def test_a_file_named_after_a_log_is_that_logs_alone(tmp_path, nvlink, pcie):
    logs = {f"{host}.log": run(hosts=[host]) for host in ("n1", "n2", "n3")}
    folder(tmp_path, {**logs, "n1.xml": nvlink, "n2_topo.xml": pcie})
    assert expectation(tmp_path, by="file") == [120, 12, None]
    assert expectation(tmp_path) == [None]
    assert accused(tmp_path) == ["n1.log"]


def test_a_sweeps_launches_take_their_variants_files_and_probes_are_not_judged(
    tmp_path, nvlink, pcie
):
    files = {
        "variant=a/stage=probe/topology.xml": nvlink,
        "variant=a/stage=probe/output.log": run(1),
        "variant=a/stage=measure/replicate=1/output.log": run(110),
        "variant=b/stage=input/topology.xml": pcie,
        "variant=b/stage=measure/replicate=1/output.log": run(2),
    }
    assert expectation(folder(tmp_path, files), by="variant") == [120, 12]
    assert accused(tmp_path) == ["variant=b/stage=measure/replicate=1/output.log"]


@pytest.mark.parametrize(
    ("name", "value", "busbw"),
    [("NCCL_PROTO", "LL", 39), ("NCCL_ALGO", "Tree", 83)],
)
def test_shown_settings_count(tmp_path, name, value, busbw):
    source = folder(tmp_path, {"a.log": run(36, info=setting(name, value))})
    [found] = expectation(source, topology=MACHINE)
    assert found == pytest.approx(busbw, abs=2)
    assert accused(source, topology=MACHINE) == []


def test_nothing_is_expected_where_nccl_finds_no_route(tmp_path):
    # Without P2P, four GPUs' traffic does not fit through their switch's one link to the CPU.
    source = folder(tmp_path, {"a.log": run(1, info=setting("NCCL_P2P_DISABLE", 1))})
    with pytest.warns(UserWarning, match="no route"):
        assert expectation(source, topology=MACHINE) is None


def test_small_messages_and_wrong_results_are_not_judged(tmp_path, nvlink):
    files = {"small.log": run(1, size=1 << 20), "wrong.log": with_wrong_results(run())}
    folder(tmp_path, {**files, "topo.xml": nvlink})
    assert accused(tmp_path) == []
    assert expectation(tmp_path)[1] is None


def test_like_machines_are_searched_once(tmp_path, nvlink, monkeypatch):
    for number in range(20):
        host = f"n{number}"
        folder(tmp_path / host, {"a.log": run(110 if number else 20, hosts=[host])})
        write(tmp_path / host / "topo.xml", nvlink.replace('guid="0x1"', f'guid="0x1{number}"'))
    searches = []
    search = expected.search
    monkeypatch.setattr(expected, "search", lambda *args: searches.append(args) or search(*args))
    assert accused(tmp_path) == ["n0/a.log"]
    assert len(searches) == 1


def with_own_bus_ids(path, machines):
    """Each machine's bus ids are in another order. It gives the folders."""
    folders = []
    for number, machine in enumerate(machines):
        xml = machine
        buses = [f"{bus:02x}" for bus in random.Random(number).sample(range(32, 256), 4)]
        for old, new in zip(BUSES, buses, strict=True):
            xml = xml.replace(f"0000:{old}:", f"0000:{new}:")
        files = {"a.log": run(buses=buses, hosts=[f"n{number}"]), "topo.xml": xml}
        folders.append(folder(path / f"machine={number}", files))
    return folders


def test_machines_that_differ_only_in_bus_ids_are_searched_once(tmp_path, monkeypatch):
    healthy = MACHINE.read_text()
    narrow = healthy.replace('count="2"', 'count="1"')
    with_own_bus_ids(tmp_path, [healthy, narrow] * 3)
    searches = []
    search = expected.search
    monkeypatch.setattr(expected, "search", lambda *args: searches.append(args) or search(*args))
    assert expectation(tmp_path, by="machine") == [120, 60] * 3
    assert len(searches) == 2


def test_a_caveat_names_each_machines_own_devices(tmp_path):
    def caveats(source):
        return set(expected.load_expected(source, [], None).caveats)

    one_sided = re.sub("<nvlink.*", "", MACHINE.read_text(), count=1)
    first, second = map(caveats, with_own_bus_ids(tmp_path, [one_sided] * 2))
    assert first != second
    assert caveats(tmp_path) == first | second


def test_the_commands_take_a_topology(tmp_path, cli):
    source = folder(tmp_path / "runs", {"a.log": run()})
    assert "expected_busbw_gbs" in cli("summary", source, "--topology", MACHINE).out
    assert cli("check", source, "--topology", MACHINE).status == 0
    outcome = cli("check", source, "--topology", MACHINE, "--fail-on", "warning")
    assert (outcome.status, "25% of the 120 GB/s" in outcome.out) == (1, True)
    assert cli("check", source, "--topology", source / "a.log").status == 2


def test_the_chart_and_the_report_draw_it(tmp_path, cli):
    source = folder(tmp_path / "runs", {"a.log": run()})
    [points] = pn.charts.bandwidth(source, topology=MACHINE).to_dict()["datasets"].values()
    assert [round(point["expected"]) for point in points] == [120]
    assert cli("report", source, "--topology", MACHINE, "-o", tmp_path / "r.html").status == 0
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ("below_expected" in html, "Dashed" in html) == (True, True)


def test_a_report_reads_the_machines_once_for_findings_and_charts(tmp_path, monkeypatch):
    source = folder(tmp_path / "runs", {"a.log": run(), "a.xml": MACHINE.read_text()})
    belongings = create_autospec(MachineFiles.belongings, side_effect=MachineFiles.belongings)
    monkeypatch.setattr(MachineFiles, "belongings", belongings)
    pn.write_report(source, tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ("below_expected" in html, "Dashed" in html) == (True, True)
    assert belongings.call_count == 1


def test_a_frame_cannot_take_a_topology(tmp_path):
    results = pn.results(folder(tmp_path, {"a.log": run()}))
    with pytest.raises(TypeError, match="topology applies to a source"):
        pn.summarize(results, topology=MACHINE)


@pytest.mark.parametrize("fixture", FIXTURES)
def test_the_v100_fixtures(corpus, fixture):
    root = corpus / "v100-fixtures"
    logs = sorted(root.glob(f"raw/performance/{fixture}_r*.log"))
    assert accused(logs, topology=root / f"artifacts/fixtures/{fixture}.xml") == []
    against_native = accused(logs, topology=root / "artifacts/fixtures/native_nv2.xml")
    assert len(against_native) == (2 if fixture.startswith("pcie") else 0)
