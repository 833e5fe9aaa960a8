"""Real topologies and logs, against their authors' tables and NCCL's own code."""

import csv
import runpy
import xml.etree.ElementTree as ET

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows(path, **options):
    with path.open() as file:
        return list(csv.DictReader(file, **options))


def test_the_v100_inventory_and_graphs(corpus):
    root = corpus / "v100-fixtures"
    ours = pn.scan(root / "artifacts/fixtures", "topologies", labels="{fixture}.xml").collect()
    ours = ours.explode("gpu_pci_widths", "gpu_pci_speeds", empty_as_null=True)
    theirs = pl.read_csv(root / "xml_inventory.csv")
    assert sorted(ours.select(theirs.columns).rows()) == sorted(theirs.rows())

    graphs = pn.scan(root / "artifacts/resolved", "graphs", labels="{fixture}/*", strict=True)
    theirs = (
        pl.read_csv(root / "graph_summary.csv").rename(str.lower).rename({"xml_index": "index"})
    )
    expected = [
        (
            *row,
            [[int(dev, 16) for dev in order.split("-")] for order in orders.split(";")]
            if orders
            else [],
        )
        for *row, orders in theirs.rows()
    ]
    assert sorted(graphs.select(theirs.columns).collect().rows()) == sorted(expected)


def test_the_v100_fixtures_from_edits_give_the_logged_paths(corpus, tmp_path, monkeypatch):
    root = corpus / "v100-fixtures"
    monkeypatch.setattr("sys.argv", ["", root / "artifacts/fixtures/native_nv2.xml", tmp_path])
    runpy.run_path(str(ROOT / "examples/v100_fixtures.py"))
    matrix = pl.read_csv(
        root / "gpu_path_matrix.csv", schema_overrides={"source_gpu_id": pl.String}
    )
    assert matrix.height == 80
    between_gpus = pl.all_horizontal(pl.col("source", "target").str.starts_with("GPU"))
    for (name,), entries in matrix.group_by("fixture"):
        expected = [(f"GPU/0-{a.lower()}", f"GPU/{b}", *rest) for _, a, b, *rest in entries.rows()]
        made = pn.Topology.read(tmp_path / f"{name}.xml")
        assert str(made) == str(pn.Topology.read(root / f"artifacts/fixtures/{name}.xml"))
        computed = made.paths("2.22.3").filter(between_gpus)
        logged = pn.scan(root / f"raw/paths/{name}.*", "paths").filter(between_gpus).collect()
        assert computed.rows() == logged.select(computed.columns).rows() == expected


def test_paths_equal_those_of_nccl(corpus):
    tables = sorted(corpus.glob("path-oracle/*/paths-*.csv"))
    wrong = []
    for path in tables:
        settings = path.with_name("env.txt")
        env = (
            dict(line.split("=") for line in settings.read_text().split())
            if settings.exists()
            else {}
        )
        ours = pn.Topology.read(path.with_name("topology.xml")).paths(path.stem[6:], env)
        unreachable = (pl.col("hops") == 0) & (pl.col("source") != pl.col("target"))
        kind = pl.when(unreachable).then(pl.lit("DIS")).otherwise("path_type")
        if ours.rows() != pl.read_csv(path).with_columns(path_type=kind).rows():
            wrong.append(f"{path.parent.name} {path.stem}")
    assert (len(tables), wrong) == (191, [])


def test_the_manifest(corpus, tmp_path):
    root = corpus / "topology"
    names = "topologies", "topo_links", "graphs", "paths"
    tables = {name: pn.scan(root, name).collect() for name in names}
    for entry in rows(root / "MANIFEST.tsv", delimiter="\t"):
        topologies, links, graphs, paths = (t.filter(file=entry["path"]) for t in tables.values())
        found = {}
        if entry["kind"] == "topo_xml":
            counts = "gpu_nodes", "nic_nodes", "net_nodes", "nvlink_records", "xgmi_records"
            found = dict(
                zip(
                    ["gpu", "nic", "net", "nvlink", "xgmi"],
                    topologies.select(counts).row(0),
                    strict=True,
                )
            )
            assert links.filter(kind="nvlink").height == found["nvlink"]
            pn.Topology.read(root / entry["path"]).write(tmp_path / "copy.xml")
            trees = [
                ET.parse(path).iter() for path in (root / entry["path"], tmp_path / "copy.xml")
            ]
            assert [(e.tag, e.attrib) for e in trees[0]] == [(e.tag, e.attrib) for e in trees[1]]
        elif entry["kind"] == "graph_xml":
            found = {"graph": graphs.height, "channel": graphs["channel_orders"].list.len().sum()}
        elif entry["kind"] == "log":
            found = {"path_entries": paths.n_unique(["host", "source", "target"])}
        assert found == {key: int(entry[f"n_{key}"]) for key in found}, entry["path"]


def test_every_file_can_be_shown(corpus, cli):
    for entry in rows(corpus / "topology/MANIFEST.tsv", delimiter="\t"):
        if entry["kind"] == "topo_xml":
            path = corpus / "topology" / entry["path"]
            assert cli("topo", "show", path).out.count(", rank ") == int(entry["n_gpu"])
            outcome = cli("topo", "paths", path)
            assert ("skeleton" in outcome.err, "GPU" in outcome.out) == (
                entry["n_gpu"] == "0",
                entry["n_gpu"] != "0",
            )
