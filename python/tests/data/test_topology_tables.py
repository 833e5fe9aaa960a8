"""Topology XML, graph XML, and the paths and graphs in logs. All inputs here are synthetic."""

import random
import re
import warnings

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, assert_same_tables, log, write

XML = (ROOT / "examples/topologies/four_gpus.xml").read_text()

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


@pytest.fixture
def read(tmp_path):
    def read(content, table, *columns):
        write(tmp_path / "other.log", log())
        frame = pn.scan([write(tmp_path / "input", content), tmp_path], table).filter(file="input")
        return frame.select(columns).collect().rows()

    return read


def test_the_three_tables(read):
    assert read(XML, "topologies", "pci_nodes", "sum_directed_nvlink_count", "gpu_pci_widths") == [
        (6, 24, [16])
    ]
    nodes = read(XML, "topo_nodes", "node", "kind", "parent", "link_width", "sm", "line")
    assert nodes[2:4] == [
        ("PCI/0-11000", "pci", "PCI/0-10000", 16, None, 5),
        ("GPU/0-11000", "gpu", "PCI/0-11000", 16, 70, 6),
    ]
    links = read(XML, "topo_links", "source", "target", "kind", "count", "bandwidth_gbs")
    assert [*links[1:3], links[-1]] == [
        ("GPU/0-11000", "PCI/0-10000", "pci", 16, 12.0),
        ("GPU/0-11000", "GPU/0-12000", "nvlink", 2, 40.0),
        ("NET/0-0", "NIC/0-15000", "net", None, 12.5),
    ]


def reversed_attributes(tag):
    attributes = re.findall(r'\w+="[^"]*"', tag[2])
    return f"<{tag[1]} {' '.join(reversed(attributes))}{tag[3]}"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: '<?xml version="1.0"?>\r\n' + x.replace("\n", "\r\n").replace("  ", "\t"),
        lambda x: x.encode("utf-16"),
        lambda x: x.replace('"', "'").replace("/>", " />"),
        lambda x: x.replace("/>", ' =""/>'),
        lambda x: x.replace("mlx5_0", "a & b < c").replace("Synthetic:", "--" * 900),
        lambda x: x.replace('sm="70"', 'sm="0x46" sm="80" future="1"'),
        lambda x: x.replace("<cpu ", '<cpu host_hash="0xab" ').replace('guid="0x1"', 'guid="0x2"'),
        lambda x: re.sub(r'rank="\d"', 'rank="9"', x).replace("8.0 GT/s PCIe", "8 GT/s"),
        lambda x: re.sub(r"(<nvlink.*\n)(.*<nvlink.*\n)", r"\2\1", x),
        lambda x: re.sub(r"<(\w+) (.*?)(/?>)", reversed_attributes, x),
    ],
)
def test_equal_hardware_has_one_fingerprint(read, change):
    assert read(change(XML), "topologies", "fingerprint") == read(XML, "topologies", "fingerprint")
    assert read(change(XML), "problems", "code") == []


def test_any_hardware_change_shows(read):
    changes = [
        ('count="2', 'count="1'),
        ('"16"', '"8"'),
        ("8.0", "5.0"),
        ("100000", "50000"),
        ('"70"', '"80"'),
    ]
    found = {read(XML.replace(*change, 1), "topologies", "fingerprint")[0] for change in changes}
    assert len(found | {read(XML, "topologies", "fingerprint")[0]}) == 6


def test_a_spelling_that_changes_the_bandwidth_shows(read):
    known, same, misread = (
        read(XML.replace("8.0 GT/s PCIe", speed), "topologies", "fingerprint")
        for speed in ("32.0 GT/s PCIe", "32 GT/s", "32.0 GT/s")
    )
    assert known == same != misread


def test_values_that_are_no_numbers_are_counted(read):
    text = XML.replace('"16"', '"x4"', 1).replace('"2"', '"two"', 1).replace("100000", "100G")
    assert read(text, "problems", "code", "line", "count") == [("malformed_xml", 4, 3)]
    assert read(text, "topologies", "gpu_nodes", "sum_directed_nvlink_count") == [(4, None)]


def test_several_hosts(read):
    cpu = XML[XML.index("<cpu") : XML.index("</system")]
    hosts = "".join(cpu.replace("<cpu ", f'<cpu host_hash="0x{n}" ') for n in "ba")
    text = f'<system version="1">{hosts}</system>'
    assert read(text, "topologies", "nnodes", "gpu_nodes") == [(2, 8)]
    assert ("GPU/1-11000", "GPU/1-12000") in read(text, "topo_links", "source", "target")


def test_entities_are_never_expanded(read, tmp_path):
    secret = write(tmp_path / "secret.txt", "secret")
    doctype = f'<!DOCTYPE system [<!ENTITY e SYSTEM "file://{secret}">]>'
    assert ("&e;",) in read(doctype + XML.replace("mlx5_0", "&e;"), "topo_nodes", "net_name")


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        (XML[: XML.index('count="2"')], 7, "tag not closed"),
        (XML[: XML.index("</gpu>")], 10, "ends within <gpu>"),
        (XML.replace("</gpu>", "</pci>", 1), 10, "gpu"),
        (XML + XML, 42, "second document"),
        (XML.replace("<nic>", "<pci>" * 100_000), 34, "nested more than 64"),
    ],
    ids=range(5),
)
def test_broken_xml_gives_a_located_problem(read, text, line, reason):
    [(code, found, message)] = read(text, "problems", "code", "line", "message")
    assert (code, found, reason in message) == ("malformed_xml", line, True), message
    assert read(text, "topologies", "fingerprint") == []
    assert read(text, "topo_nodes", "node")[0] == ("CPU/0-0",)


@pytest.mark.parametrize(
    "text", ["", "<", "<html/>", "<system><planet/></system>", "<!-- x", "<a>" * 9999], ids=range(6)
)
def test_other_xml_is_unrecognised(read, text):
    assert (read(text, "files", "kind"), read(text, "problems", "code")) == ([(None,)], [])


def test_mangled_xml_is_an_answer_or_a_value_error(tmp_path):
    rng, computed = random.Random(1), 0
    values = ['""', '"-1"', '"0"', '"0xffffffffffffffff"', '"0000:11:00.0"', '"0x068000"', '"é"']
    for _ in range(300):
        text = re.sub(
            r'"[^"]*"', lambda m: rng.choice(values) if rng.random() < 0.015 else m[0], XML
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                computed += pn.Topology.read(write(tmp_path / "t.xml", text)).paths().height > 0
            except ValueError:
                continue
    assert computed > 100


@pytest.mark.parametrize(("devs", "expected"), [(["0", "10"], [0, 10]), (["0x1", "10"], [1, 16])])
def test_graph_xml(read, devs, expected):
    gpus = "".join(f'<gpu dev="{dev}"/>' for dev in devs)
    text = f"""<graphs version="1"><graph id="0" pattern="4" nchannels="1" speedintra="20.6"
        typeintra="NVL"><channel><net dev="0"/>{gpus}<net dev="0"/></channel></graph></graphs>"""
    columns = "origin", "algorithm", "speed_intra_gbs", "channel_orders", "channel_nets"
    assert read(text, "graphs", *columns) == [("xml", "Ring", 20.6, [expected], [[0, 0]])]


def info(message, host="n1", pid=100):
    return f"{host}:{pid}:{pid} [0] NCCL INFO {message}\n"


@pytest.mark.parametrize(
    ("line", "target", "kind"),
    [
        ("GPU/1A000 :CPU/1 (2/12/2) ", "CPU/0-1", "PCI"),
        ("GPU/1A000 :CPU/FFFFFFFFFFFFFFFF (2/12.000000/PHB) ", "CPU/0-ffffffffffffff", "PHB"),
        (
            "GPU/1A000 :CPU/ffffffffffffffff-ffffffffffffff (2/12.0/PHB) ",
            "CPU/0-ffffffffffffff",
            "PHB",
        ),
        ("GPU/0-1a000 :DEV/1-a (2/12.0/XGMI)", "DEV/1-a", "XGMI"),
    ],
)
def test_every_spelling_of_a_path(read, line, target, kind):
    found = read(
        info(line), "paths", "source", "target", "hops", "bandwidth_gbs", "path_type", "test"
    )
    assert found == [("GPU/0-1a000", target, 2, 12.0, kind, None)]


def test_paths_once_for_each_host_and_launch(read):
    line = "GPU/1 :NET/0 (3/12.0/PIX) "
    block = info(line) + info(line + "NET/0 (0/0.0/DIS) ", pid=7) + info(line, "n2", 101)
    launch = log().replace("#  size", block + "#  size")
    assert read(launch * 2, "paths", "test", "host", "path_type") == [
        (test, *rest) for test in (0, 1) for rest in [("n1", "PIX"), ("n1", "DIS"), ("n2", "PIX")]
    ]
    assert len(read(launch * 2, "perf", "test")) == 4


def test_cut_and_interleaved_lines_are_counted(read):
    text = info("start", pid=7) + info("GPU/1 :GPU/2 (1/9.0/NVL) GPU/3 (1/9.0/NV")[:-1]
    text += info("GPU/2 :GPU/1 (1/9.0/NVL) ", pid=7) + info("GPU/3 :GPU/1 (1/9.0/NVL) GPU/2 ")
    assert read(text, "paths", "pid", "source", "host") == [
        (100, "GPU/0-1", "n1"),
        (7, "GPU/0-2", "n1"),
        (100, "GPU/0-3", "n1"),
    ]
    assert read(text, "problems", "code", "count") == [("cut_log_line", 2)]


def pattern(number, channels=1):
    rest = "bw 20.0/10.0, type NVL/PIX, sameChannels 1"
    return f"Pattern {number}, crossNic 0, nChannels {channels}, {rest}"


def test_pattern_blocks_of_interleaved_ranks(read, tmp_path):
    lines = ["+ PCI[12.0] - GPU/0-1a000 (4)", pattern(4), " 0 : NET/0-a GPU/0-1a000 GPU/5 NET/0-a"]
    lines += [pattern(3), " 0 : GPU/4 GPU/5", pattern(3, 0), pattern(5, 2), " 0 : GPU/4"]
    text = "".join(info(line) + info(line, pid=101) for line in lines)
    assert read(
        text, "graphs", "index", "algorithm", "channels", "channel_orders", "channel_nets"
    ) == [
        (0, "Ring", 1, [[4, 5]], [[10, 10]]),
        (1, "Tree", 1, [[4, 5]], [[]]),
        (2, "CollNet", 0, [], []),
        (3, "NVLS", 2, None, None),
    ]
    assert read(text, "problems", "code", "count") == [("cut_log_line", 2)]
    write(tmp_path / "topo.xml", XML)
    pn.ingest(tmp_path, tmp_path / "archive")
    assert_same_tables(tmp_path, tmp_path / "archive")
    assert pn.scan(tmp_path / "archive", "graphs").collect_schema()["channel_orders"] == pl.List(
        pl.List(pl.Int64)
    )
