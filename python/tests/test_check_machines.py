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
        ("rows = { max = 1 }", "2 rows of perf matched"),
    ],
)
def test_expectations(expect, rule, miss):
    outcome = expect(f'table = "perf"\n{rule}')
    assert outcome.status == bool(miss)
    assert not miss or ("expectation_failed" in outcome.out and miss in outcome.out)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("table = perf", "not valid TOML"),
        ('table = "prf"', "needs a table"),
        ('table = "perf"\nminimum = { a = 1 }', "no key 'minimum'"),
        ('table = "perf"\nmin = { busbw = 1 }', "no label or column 'busbw'"),
        ('table = "perf"\nmin = { busbw_gbs = "20 GB/s" }', "must be numbers"),
    ],
)
def test_a_mistaken_rule_never_passes(expect, rule, reason):
    outcome = expect(rule)
    assert (outcome.status, reason in outcome.err) == (2, True), outcome.err
