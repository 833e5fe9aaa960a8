import json

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import RUNS, log, write


@pytest.fixture
def experiment(tmp_path):
    write(tmp_path / "host=old/1.log", log([(1024, 9.0), (1024, 11.0)]))
    write(tmp_path / "host=old/2.log", log([(1024, 10.0)]))
    write(tmp_path / "host=new/1.log", log([(1024, 15.0), (4096, 20.0)]))
    return tmp_path


def test_figures_against_a_baseline(experiment):
    summary = pn.summarize(experiment, by=["host"], baseline={"host": "old"}).collect()
    figures = summary.drop("collective", "nranks", "nnodes", "dtype", "redop")
    assert figures.columns == [
        *("label_host", "size_bytes", "launches", "samples", "median_time_us", "p95_time_us"),
        *("cv_percent", "median_busbw_gbs", "time_vs_baseline_percent"),
    ]
    assert figures.rows() == [
        ("new", 1024, 1, 1, 15.0, 15.0, 0.0, 0.07, 50.0),
        ("new", 4096, 1, 1, 20.0, 20.0, 0.0, 0.2, None),
        pytest.approx(("old", 1024, 2, 3, 10.0, 10.9, 100 * (2 / 3) ** 0.5 / 10, 0.1, 0.0)),
    ]


def test_in_place_and_built_in_columns(experiment):
    summary = pn.summarize(experiment / "host=old/1.log", by="cycle", in_place=True).collect()
    assert summary.select("cycle", "median_time_us").rows() == [(0, 18.0), (1, 22.0)]


def test_rank_counts_are_never_pooled(tmp_path):
    write(tmp_path / "a.log", log([(1024, 10.0)]) + log([(1024, 30.0)], hosts="abcd"))
    summary = pn.summarize(tmp_path, baseline={"nranks": 2}).collect()
    assert summary.select("nranks", "median_time_us").rows() == [(2, 10.0), (4, 30.0)]


def test_wrong_names_are_explained(experiment):
    with pytest.raises(ValueError, match=r"no label or column 'hots'.*label_host"):
        pn.summarize(experiment, by=["hots"])
    with pytest.raises(ValueError, match="baseline's host=older"):
        pn.summarize(experiment, baseline={"host": "older"})


def test_labels_named_like_figures(tmp_path):
    for number in (1, 2):
        write(tmp_path / f"samples={number}/launches=x/a.log", log([(1024, 10.0 * number)]))
    summary = pn.summarize(tmp_path, by=["samples", "launches"], baseline={"samples": 1}).collect()
    columns = "label_samples", "label_launches", "samples", "time_vs_baseline_percent"
    assert summary.select(columns).rows() == [("1", "x", 1, 0.0), ("2", "x", 1, 100.0)]


def test_a_baseline_has_one_value_of_a_label(cli, experiment):
    outcome = cli("summary", experiment, "--baseline", "host=old", "--baseline", "host=new")
    assert (outcome.status, "gives host twice" in outcome.err) == (2, True)


def test_launch_times_explain_an_empty_summary(cli, tmp_path):
    path = write(tmp_path / "a.log", log().replace(" time ", " cputime "))
    assert "samples is 0 for runs with -C 1" in cli("summary", path).err


@pytest.fixture
def twins():
    return (RUNS / "flag_J_json.txt").read_text(), json.loads(
        (RUNS / "flag_J_json.json").read_text()
    )


def samples(source):
    return pn.summarize(source).collect()["samples"].to_list()


def test_text_and_json_of_one_launch_count_once(tmp_path, twins):
    write(tmp_path / "runs/a.txt", twins[0])
    write(tmp_path / "runs/elsewhere/b.json", json.dumps(twins[1]))
    pn.ingest(tmp_path / "runs", tmp_path / "archive")
    assert samples(tmp_path / "runs") == samples(tmp_path / "archive") == [1, 1, 1]
    assert samples(pn.scan(tmp_path / "runs", "perf")) == [2, 2, 2]


def test_json_keys_may_come_in_any_order(tmp_path, twins):
    root = twins[1] | {"env": [f"VARIABLE_{n}=x" for n in range(200)]}
    for first in root:
        for name, rest in {"given": root, "sorted": dict(sorted(root.items()))}.items():
            text = json.dumps({first: None} | rest, indent=2)
            write(tmp_path / f"{first}_{name}.json", text)
    assert pn.scan(tmp_path, "perf").collect().height == 3 * 2 * len(root)


def test_a_device_without_a_host_leaves_the_nodes_unknown(tmp_path, twins):
    del twins[1]["config"]["devices"][0]["hostname"]
    tests = pn.scan(write(tmp_path / "a.json", json.dumps(twins[1])), "tests").collect()
    assert tests.select("nranks", "nnodes").rows() == [(2, None)]


def test_json_stands_in_for_a_cut_text(tmp_path, twins):
    write(tmp_path / "a.txt", twins[0][: twins[0].index("     1048576        262144")])
    write(tmp_path / "a.json", json.dumps(twins[1]))
    assert samples(tmp_path) == [1, 1, 1]


def test_json_of_another_launch_counts(tmp_path, twins):
    twins[1]["results"][-1]["in_place"]["time"] += 1
    write(tmp_path / "a.txt", twins[0])
    write(tmp_path / "a.json", json.dumps(twins[1]))
    assert samples(tmp_path) == [2, 2, 2]


@pytest.mark.parametrize("ingest_labels", [None, False, True])
def test_the_published_v100_summary(corpus, cli, tmp_path, ingest_labels):
    source = corpus / "v100-fixtures/raw/performance"
    label = ["--label", "{fixture}_r{replicate}.log"]
    if ingest_labels is not None:
        assert cli("ingest", source, "--to", tmp_path, *(label * ingest_labels)).status == 0
        source = tmp_path
    how = ["--by", "fixture", "--baseline", "fixture=native_nv2", "--format", "csv"]
    ours = cli("summary", source, *label, *how).csv
    theirs = pl.read_csv(corpus / "v100-fixtures/performance_summary.csv")
    ours = ours.drop("collective", "nranks", "nnodes", "dtype", "redop", "launches")
    assert theirs.height == 15
    assert ours.rows() == [pytest.approx(row, abs=1e-9) for row in sorted(theirs.rows())]


def test_by_a_fact_of_the_launch(tmp_path):
    for gpu, time in [("A100", 20.0), ("H100", 10.0)]:
        write(tmp_path / f"{gpu}.log", log([(1024, time)]).replace("Test GPU", gpu))
    summary = pn.summarize(tmp_path, baseline={"gpu": "A100"}).collect()
    assert summary.select("gpu", "time_vs_baseline_percent").rows() == [("A100", 0), ("H100", -50)]
