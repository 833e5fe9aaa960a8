"""Graphs and predictions of a synthetic machine, whose answers can be worked out by hand."""

import xml.etree.ElementTree as ET

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT

FILE = ROOT / "examples/topologies/four_gpus.xml"
GIB = 2**30


@pytest.fixture(scope="module")
def machine():
    return pn.Topology.read(FILE)


def choice(machine, collective, size, version=None, **variables):
    env = {f"NCCL_{name}": value for name, value in variables.items()}
    table = machine.predict(collective, [size], nccl_version=version, env=env)
    return table.select("algorithm", "protocol").row(0)


def test_graphs_have_the_columns_of_the_table(machine, cli, tmp_path):
    assert cli("topo", "graphs", FILE, "-o", tmp_path / "graph.xml").status == 0
    written = pn.scan(tmp_path / "graph.xml", "graphs").collect().filter(pl.col("channels") > 0)
    graphs = machine.graphs()
    assert graphs["channels"].to_list() == [6, 6]
    graphs = graphs.drop("group", "origin", "index")
    assert graphs.equals(written.select(graphs.columns))
    assert graphs.schema == written.select(graphs.columns).schema


def test_a_large_message_fills_six_rings(machine):
    row = machine.predict("all_reduce", GIB).row(0, named=True)
    time_us = 8.4 + 6 * 3.4 + GIB / (6 * 20 * 4 / 6) / 1000
    assert (row["algorithm"], row["protocol"]) == ("Ring", "Simple")
    assert row["time_us"] == pytest.approx(time_us)
    assert row["algbw_gbs"] == pytest.approx(GIB / time_us / 1000)
    assert row["busbw_gbs"] == pytest.approx(1.5 * row["algbw_gbs"])
    assert machine.predict("all_reduce", []).shape == (0, 6)


def test_lists_of_algorithms_and_protocols(machine):
    assert choice(machine, "all_reduce", GIB, ALGO="tree", PROTO="ll") == ("Tree", "LL")
    assert choice(machine, "all_reduce", GIB, ALGO="Tree,RING") == ("Ring", "Simple")
    assert choice(machine, "all_reduce", GIB, PROTO="^Simple") == ("Ring", "LL128")
    assert choice(machine, "all_reduce", GIB, ALGO="ring;allreduce:^ring")[0] == "Tree"
    assert choice(machine, "broadcast", GIB, ALGO="ring;allreduce:^ring")[0] == "Ring"
    assert choice(machine, "reduce", GIB, PROTO="Reduce:LL")[1] == "LL"
    assert choice(machine, "broadcast", GIB, PROTO="Reduce:LL")[1] == "Simple"


def test_naming_protocols_waives_the_conditions_of_ll128(machine):
    pcie = machine.disable_nvlink()
    assert choice(pcie, "all_reduce", 2**19)[1] != "LL128"
    assert choice(pcie, "all_reduce", 2**19, PROTO="^LL")[1] == "LL128"


def test_old_versions_forgive_what_new_ones_refuse(machine):
    with pytest.warns(UserWarning, match="runs Ring"):
        assert choice(machine, "all_gather", GIB, "2.22.3", ALGO="Tree")[0] == "Ring"
    with pytest.warns(UserWarning, match="ignores"):
        assert choice(machine, "all_reduce", GIB, "2.22.3", ALGO="Tree,Rng")[0] == "Tree"
    refusals = {
        "Tree": "no algorithm",
        "Tree,Rng": "Rng",
        "gather:ring": "gather",
        "ring;tree": "first entry",
    }
    for value, message in refusals.items():
        with pytest.raises(pn.InputError, match=message):
            choice(machine, "all_gather", GIB, ALGO=value)


def test_another_version_uses_the_nearer_and_says_so(machine):
    with pytest.warns(UserWarning, match=r"2\.22\.3|unverified") as heard:
        table = machine.predict("all_reduce", [1024], 2, "2.23.4")
    assert any("2.22.3" in str(warning.message) for warning in heard)
    assert table.equals(machine.predict("all_reduce", [1024], 2, "2.22.3"))


def test_no_route_gives_no_bandwidth(machine):
    dead = machine.set_nvlink_count(0).remove("NIC")
    with pytest.warns(UserWarning, match="no route"):
        assert dead.predict("all_reduce", [GIB]).row(0) == (GIB, *[None] * 5)
    with pytest.warns(UserWarning, match="no route"):
        assert dead.graphs()["speed_intra_gbs"].to_list() == [None, None]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--collective", "alltoall"], "no model of alltoall"),
        (["--collective", "gossip"], "expected all_reduce"),
        (["--sizes", "big"], "like 64M"),
        (["--sizes", "9" * 19], "cannot have"),
        (["--hosts", "0"], "hosts"),
        (["--hosts", "9" * 30], "hosts"),
    ],
)
def test_refusals(cli, args, message):
    outcome = cli("topo", "predict", FILE, *args)
    assert outcome.status == 2
    assert message in outcome.err


def test_sizes_as_people_type_them(cli):
    table = cli("topo", "predict", FILE, "--sizes", "8,64M,1.5 GiB,4kb", "--format", "csv").csv
    assert table["size_bytes"].to_list() == [8, 64 << 20, 3 << 29, 4096]


def test_what_if(machine, cli, tmp_path):
    outcome = cli("topo", "edit", FILE, "--disable-nvlink", "--pci-width", "2=4")
    assert ET.fromstring(outcome.out).tag == "system"
    assert "6 x 20 GB/s NVL -> 1 x 3 GB/s PIX" in outcome.err
    assert "119.7 GB/s busbw, Ring Simple -> 3.0 GB/s" in outcome.err

    (tmp_path / "slow.xml").write_text(outcome.out)
    rows = cli("topo", "diff", FILE, tmp_path / "slow.xml", "--format", "csv").csv
    assert "GPU/0-13000" in rows.filter(what="bottleneck", item="1 host")["second"].item()
    assert rows.filter(what="bandwidth")["item"].to_list() == ["1 host", "2 hosts"]
