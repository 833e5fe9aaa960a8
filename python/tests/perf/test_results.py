"""`results`: each launch once, with its facts. Inputs are synthetic, or from `examples`."""

import copy
import json
import os
import random
import shutil

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import RUNS, fleet, log, write


def launches(source, **options):
    return pn.results(source, **options).collect().n_unique(["file_id", "test"])


def test_rows_have_the_facts_of_their_launch(tmp_path, cli):
    write(tmp_path / "a.log", log().replace("#  size", "NCCL version 2.28.9+cuda12.2\n#  size"))
    os.utime(tmp_path / "a.log", (0, 86400))
    results = pn.results(tmp_path).collect()
    assert results.columns[: len(pn.scan(tmp_path).collect_schema())] == (
        pn.scan(tmp_path).collect_schema().names()
    )
    facts = "status", "hosts", "gpu", "nccl_version", pl.col("modified_at").dt.day()
    assert results.select(facts).rows() == [("passed", ["n1", "n2"], "Test GPU", "2.28.9", 2)] * 2
    query = "SELECT gpu, count(*) AS n FROM results JOIN files USING (file_id) GROUP BY gpu"
    assert cli("sql", query, tmp_path, "--format", "csv").csv.rows() == [("Test GPU", 2)]
    assert "results" in cli("sql", "SHOW TABLES", tmp_path).out


def test_probes_are_left_out_unless_asked_for(tmp_path):
    write(tmp_path / "stage=probe/a.log", log(pid=1))
    write(tmp_path / "stage=run/a.log", log(pid=2))
    assert set(pn.results(tmp_path).collect()["stage"]) == {"run"}
    assert set(pn.results(tmp_path, where={"stage": "probe"}).collect()["stage"]) == {"probe"}


def test_a_copy_counts_once(tmp_path):
    fleet(tmp_path / "runs", 3)
    shutil.copytree(tmp_path / "runs", tmp_path / "backup")
    assert launches(tmp_path) == 3


def test_a_launch_inside_a_longer_file_counts_once_and_keeps_its_label(tmp_path):
    parts = [log([(8, 1.0 + night)]) for night in range(3)]
    write(tmp_path / "all.log", "".join(parts))
    for night in range(2):
        write(tmp_path / f"night={night}/a.log", parts[night])
    found = pn.results(tmp_path).select("time_us", "night").sort("time_us").collect()
    assert found.rows() == [(1.0, "0"), (2.0, "1"), (3.0, None)]


def test_raw_and_archived_count_once(tmp_path):
    runs = fleet(tmp_path / "runs", 3)
    write(runs / "hang.log", log([], footer=False))
    pn.ingest(runs, tmp_path / "archive", tags={"site": "a"})
    fleet(runs, 1, start=3)
    both = [runs, tmp_path / "archive"]
    assert pn.results(both).collect()["site"].to_list().count("a") == 6
    assert pn.summarize(both).collect()["samples"].to_list() == [4, 4]
    assert pn.compare(runs, both)["failed_after"].to_list() == [1, 1]


def test_equal_times_of_other_processes_or_hosts_are_other_launches(tmp_path):
    for name, text in {"a": log(), "b": log(pid=7), "c": log(hosts="xy")}.items():
        write(tmp_path / name, text)
    assert launches(tmp_path) == 3


@pytest.mark.parametrize(("rows", "count"), [(3, 1), (2, 1), (1, 2)])
def test_a_cut_copy_needs_enough_rows_to_be_told_from_a_hang(tmp_path, rows, count):
    whole = [(8, 1.0), (16, 2.0), (32, 3.0)]
    write(tmp_path / "whole.log", log(whole))
    write(tmp_path / "cut.log", log(whole[:rows], footer=False))
    assert launches(tmp_path) == count


def test_a_hang_that_overwrote_a_passed_log_is_another_launch(tmp_path):
    path = write(tmp_path / "runs/a.log", log())
    os.utime(path, (1, 1))
    pn.ingest(path, tmp_path / "archive")
    write(path, log(footer=False))
    found = pn.results([path, tmp_path / "archive"]).collect()
    assert set(found["status"]) == {"passed", "incomplete"}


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


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_many_launches_in_both_formats_that_differ_only_at_the_end(tmp_path, twins):
    """As in containers, they have the same hosts and process ids."""
    text, record = twins
    printed = pn.scan(RUNS / "flag_J_json.txt").collect()["in_place_time_us"][-1]
    assert text.count(f"{printed:.2f}") == 1
    rng = random.Random(0)
    for number in range(400):
        # A quarter lie just between two printed values.
        time = 20000 + 3 * number + rng.choice([0.05, *(rng.random() for _ in range(3))])
        own = copy.deepcopy(record)
        own["results"][-1]["in_place"]["time"] = round(time, 6)
        write(tmp_path / f"{number}.json", json.dumps(own))
        if number % 2:
            write(tmp_path / f"{number}.txt", text.replace(f"{printed:.2f}", f"{time:.1f}"))
    formats = pn.results(tmp_path).filter(size_bytes=1024).collect()["format"].to_list()
    assert (formats.count("text"), formats.count("json")) == (200, 200)


def test_a_label_cannot_pass_for_a_fact(tmp_path):
    write(tmp_path / "wrong_results=yes/a.log", log())
    assert pn.results(tmp_path).collect()["label_wrong_results"].to_list() == ["yes", "yes"]
    for source in (tmp_path, pn.scan(tmp_path)):
        summary = pn.summarize(source, by="wrong_results").collect()
        assert summary.select("label_wrong_results", "launches").row(0) == ("yes", 1)
