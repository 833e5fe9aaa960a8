"""The search and the model, against NCCL's own code and real runs."""

import runpy

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl._topo import model
from polars_nccl._topo.topology import search
from tests.support import ROOT

CHOICE = ["algorithm", "protocol"]


def assert_agrees(table, expected, case):
    assert table.select(CHOICE).rows() == expected.select(CHOICE).rows(), case
    times = expected["time_us"].to_list()
    assert table["time_us"].to_list() == pytest.approx(times, rel=1e-4), case


@pytest.mark.parametrize("version", ["2.22.3", "2.30.7"])
def test_the_model_on_the_graphs_of_the_oracle(corpus, version):
    files = sorted(corpus.glob(f"path-oracle/*/tuning-{version}.csv"))
    assert len(files) >= 24
    for file in files:
        nodes = pn.Topology.read(file.with_name("topology.xml")).nodes
        sm = nodes["sm"].drop_nulls()
        cpu = nodes.filter(kind="cpu").row(0, named=True)
        graphs = pl.read_csv(file.with_name(f"graphs-{version}.csv")).filter(channel=0)
        for (collective, hosts), expected in pl.read_csv(file).group_by("collective", "hosts"):
            job = model.Job(
                ranks=expected["ranks"][0],
                nodes=expected["nodes"][0],
                sm=sm.min(),
                has_mixed_gpus=sm.n_unique() > 1,
                cpu_arch=cpu["arch"],
                cpu_vendor=cpu["vendor"],
            )
            used = graphs.filter(scope="single" if hosts == 1 else "multi")
            table = model.predict(used, job, collective, expected["bytes"], version).table
            if used["speed_intra_gbs"].max() == 0.1:
                assert table["time_us"].is_null().all()
            else:
                assert_agrees(table, expected, (file.parent.name, collective, hosts))


@pytest.mark.parametrize("name", ["l20-16gpu", "h100-oci", "gb200-like-two-hosts"])
def test_from_the_topology_alone(corpus, name):
    folder = corpus / "path-oracle" / name
    topology = pn.Topology.read(folder / "topology.xml")
    oracle = pl.read_csv(folder / "tuning-2.30.7.csv").filter(collective="all_reduce")
    for hosts in (1, 16):
        expected = oracle.filter(hosts=hosts)
        table = search(topology, None, None, hosts).predict("all_reduce", expected["bytes"]).table
        assert_agrees(table, expected, hosts)


def test_the_v100_fixtures_give_the_graphs_that_nccl_dumped(corpus, cli, tmp_path):
    root = corpus / "v100-fixtures"
    fixtures = sorted(root.glob("artifacts/fixtures/*.xml"))
    assert len(fixtures) == 5
    for fixture in fixtures:
        dump = root / "artifacts/resolved" / fixture.stem / "graphs.xml"
        dumped = pn.scan(dump, "graphs").collect().filter(pl.col("channels") > 0)
        graphs = pn.Topology.read(fixture).graphs("2.22.3").drop("group", "origin")
        assert graphs.rows() == dumped.select(graphs.columns).rows()
        output = tmp_path / fixture.name
        assert cli("topo", "graphs", fixture, "--nccl-version", "2.22.3", "-o", output).status == 0

    summary = pl.read_csv(root / "graph_summary.csv").rename(str.lower)
    summary = summary.rename({"xml_index": "index"}).drop("channel_orders")
    # A dump also lists the graphs that NCCL does not use, without channels.
    summary = summary.filter(pl.col("channels") > 0)
    written = pn.scan(tmp_path, "graphs", labels="{fixture}.xml").collect()
    assert sorted(written.select(summary.columns).rows()) == sorted(summary.rows())


def test_the_docs_give_the_error_as_it_is(corpus, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["v100_predicted.py", str(corpus / "v100-fixtures")])
    result = runpy.run_path(str(ROOT / "examples/v100_predicted.py"))["result"]
    page = (ROOT / "docs/expected.md").read_text()
    assert result.height == 15
    for (fixture,), rows in result.group_by("fixture"):
        cells = [
            "{predicted_gbs:.3g} / {measured_gbs:.3g} ({error_percent:+.0f}%)".format(**row)
            for row in rows.iter_rows(named=True)
        ]
        assert f"| `{fixture}` | {' | '.join(cells)} |" in page
