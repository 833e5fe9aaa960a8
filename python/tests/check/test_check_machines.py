"""`check`'s rules about topologies, and users' expectations. All inputs here are synthetic."""

import pytest

import polars_nccl as pn
from tests.support import ROOT, log, write

XML = (ROOT / "examples/topologies/four_gpus.xml").read_text()


def changed(tmp_path, edit):
    edit(pn.Topology.read(write(tmp_path / "native", XML))).write(tmp_path / "edited.xml")
    return (tmp_path / "edited.xml").read_text()


@pytest.mark.parametrize(
    ("edit", "codes"),
    [
        (lambda machine: machine, []),
        (lambda machine: machine.set_pci(1, width=8), ["pci_link_degraded"]),
        (lambda machine: machine.set_pci(1, speed="2.5 GT/s"), ["pci_link_degraded"]),
        (lambda machine: machine.keep_gpu_pairs([(0, 1), (1, 2)]), ["nvlink_missing"]),
    ],
)
def test_one_machine(edit, codes, tmp_path):
    changed(tmp_path, edit)
    assert pn.check(tmp_path / "edited.xml")["code"].to_list() == codes


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (XML.replace('count="2"', 'count="1"', 1), "nvlink_one_sided"),
        (XML.replace('gdr="1"', 'gdr="0"'), "gpudirect_off"),
    ],
)
def test_damaged_machines(text, code, tmp_path):
    assert pn.check(write(tmp_path / "topo.xml", text))["code"].to_list() == [code]


def test_the_machine_unlike_its_peers_is_named(tmp_path):
    for host in "abc":
        text = XML.replace('speed="100000"', 'speed="50000"') if host == "b" else XML
        write(tmp_path / f"host={host}/topo.xml", text)
    [finding] = pn.check(tmp_path).rows(named=True)
    assert (finding["code"], finding["host"]) == ("machine_differs", "b")
    assert "50000" in finding["message"]


def test_an_attribute_that_one_version_omits_is_no_difference(tmp_path):
    for host in "abc":
        write(tmp_path / f"{host}.xml", XML.replace(' port="1"', "") if host == "b" else XML)
    assert pn.check(tmp_path).is_empty()


def machine(*devices):
    return f'<system version="1"><cpu numaid="0" arch="arm64">{"".join(devices)}</cpu></system>'


def pci(bus, width, inside, kind="0x030200"):
    return (
        f'<pci busid="0000:{bus:02x}:00.0" class="{kind}" device="0x1" link_speed="16 GT/s" '
        f'link_width="{width}">{inside}</pci>'
    )


def gpu(dev, inside=""):
    return f'<gpu dev="{dev}" sm="90" rank="{dev}" gdr="1">{inside}</gpu>'


def nic(dev, width, speed):
    return pci(9 + dev, width, f'<nic><net dev="{dev}" speed="{speed}"/></nic>', "0x020700")


@pytest.mark.parametrize(
    ("devices", "codes"),
    [
        ([pci(1, 1, gpu(0, '<c2c bw="44712" count="5"/>'))], []),
        ([pci(1, 16, gpu(0)), nic(0, 16, 200000), nic(1, 8, 25000)], []),
        ([pci(1, 16, gpu(0)), nic(0, 16, 200000), nic(1, 8, 200000)], ["pci_link_degraded"]),
        (
            [pci(4 + n, 16 >> n, pci(1 + n, 16, gpu(n)), "0x060400") for n in range(2)],
            ["pci_link_degraded"],
        ),
    ],
)
def test_narrow_links_by_design_and_by_fault(devices, codes, tmp_path):
    assert pn.check(write(tmp_path / "topo.xml", machine(*devices)))["code"].to_list() == codes


def test_a_nic_that_no_ring_uses(tmp_path):
    second = '<net name="mlx5_1" dev="1" speed="100000" port="1" guid="0x2" gdr="1"/></nic>'
    write(tmp_path / "topo.xml", XML.replace("</nic>", second))
    gpus = "".join(f'<gpu dev="{dev}"/>' for dev in range(4))
    write(
        tmp_path / "graph.xml",
        '<graphs version="1"><graph id="0" pattern="4" nchannels="1">'
        f'<channel><net dev="0"/>{gpus}<net dev="0"/></channel></graph></graphs>',
    )
    assert pn.check(tmp_path).select("code", "message").rows() == [
        ("nic_unused", "no ring uses mlx5_1")
    ]


@pytest.fixture
def expect(tmp_path, cli):
    write(tmp_path / "runs/rack=7/a.log", log([(1024, 10.0), (1048576, 50.0)]))

    def run(rule):
        rules = write(tmp_path / "rules.toml", f"[[expect]]\n{rule}")
        return cli("check", tmp_path / "runs", "--expect", rules)

    return run


@pytest.mark.parametrize(
    ("rule", "miss"),
    [
        ("where = { size_bytes = 1048576 }\nmin = { busbw_gbs = 20 }", None),
        ("where = { size_bytes = { min = 2000 }, rack = 7 }\nmax = { time_us = 50 }", None),
        ("equal = { dtype = ['half', 'float'], nranks = 2 }\nrows = 2", None),
        ("where = { wrong = { min = 1 } }\nrows = 0", None),
        ("min = { busbw_gbs = 20 }", "busbw_gbs is 0.1, expected at least 20"),
        ("min = { channels = 1 }", "channels is None, expected at least 1 (2 such rows)"),
        ("where = { rack = 8 }\nmin = { busbw_gbs = 0 }", "0 rows of perf matched"),
        ("rows = { max = 1 }", "2 rows of perf matched, not at most 1"),
    ],
)
def test_expectations(expect, rule, miss):
    outcome = expect(f'table = "perf"\n{rule}')
    assert outcome.status == bool(miss)
    assert not miss or ("expectation_failed" in outcome.out and miss in outcome.out)


@pytest.mark.parametrize(
    ("table", "rule", "status"),
    [
        ("tests", "where = { hosts = 'n1' }", 0),
        ("tests", "where = { hosts = 'n9' }", 1),
        ("tests", "equal = { hosts = ['n1', 'n2'] }", 0),
        ("banners", "min = { nccl_version = '2.9' }", 0),
        ("banners", "min = { nccl_version = '2.28.10' }", 1),
        ("files", "min = { modified_at = 2020-01-01 }", 0),
        ("files", "max = { modified_at = 2020-01-01T00:00:00Z }", 1),
    ],
)
def test_expectations_of_lists_versions_and_dates(expect, table, rule, status, tmp_path):
    write(tmp_path / "runs/b.log", "NCCL version 2.28.9+cuda13.0\n")
    assert expect(f'table = "{table}"\n{rule}').status == status


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("table = perf", "not valid TOML"),
        ('table = "prf"', "needs a table"),
        ('table = "perf"\nminimum = { a = 1 }', "no key 'minimum'"),
        ('table = "perf"\nmin = { busbw = 1 }', "no label or column 'busbw'"),
        ('table = "perf"\nmin = { busbw_gbs = "20 GB/s" }', "must be numbers"),
        ('table = "comms"\nequal = { completed = "yes" }', "must be true or false"),
        ('table = "tests"\nmin = { hosts = 2 }', "no min or max"),
        ('table = "graphs"\nequal = { channel_orders = [0, 1] }', "channel_orders holds"),
    ],
)
def test_a_mistaken_rule_never_passes(expect, rule, reason):
    outcome = expect(rule)
    assert (outcome.status, reason in outcome.err) == (2, True), outcome.err
