"""All analyses agree on what a job is, and obey the `job` label. All inputs are synthetic."""

import json
import logging

import pytest

import polars_nccl as pn
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.events import plot_events
from tests.support import ROOT, dumps, log, with_wrong_results, write
from tests.support.jobs import call, inspected, job, up


def found(source, **options):
    return (
        pn.check(source, **options)
        .remove(code="job_unfinished")
        .select("job", "code", "host")
        .rows()
    )


@pytest.mark.parametrize("opening", [up, lambda rank: ""], ids=["ids", "calls only"])
def test_a_label_joins_files_wherever_they_lie(opening, tmp_path):
    for rank in range(4):
        text = opening(rank) + call(rank) * (1 if rank == 2 else 2)
        write(tmp_path / f"raw/{'wxyz'[rank]}/job=17/out", text)
    pn.ingest(tmp_path / "raw", tmp_path / "archive")
    for source in ("raw", "archive"):
        assert found(tmp_path / source) == [("17", "rank_behind", "n2")]


def test_different_labels_are_never_one_job(tmp_path):
    for rank, name in enumerate("aaab"):
        write(tmp_path / f"{name}-{rank}.log", up(rank) + call(rank) * (1 if rank == 3 else 2))
    assert [row[1:] for row in found(tmp_path)] == [("rank_behind", "n3")]
    assert found(tmp_path, labels="{job}-*.log") == []


def test_a_label_names_the_job_of_a_machine_and_blames_no_healthy_launch(tmp_path):
    machine = (ROOT / "examples/topologies/four_gpus.xml").read_text()
    write(tmp_path / "topo.xml", machine.replace('width="16"', 'width="4"'))
    write(tmp_path / "good.log", log(hosts=["n1", "n2"]))
    write(tmp_path / "bad.log", with_wrong_results(log(hosts=["n3", "n4"])))
    assert pn.check(tmp_path, tags={"job": "x"}).select("job", "code", "candidates").rows() == [
        ("x", "wrong_results", ["n3", "n4"]),
        ("x", "pci_link_degraded", None),
    ]


def test_the_log_says_why_files_are_one_job(tmp_path, caplog, cli):
    job(tmp_path, up)
    said = cli("check", tmp_path, "--verbose").err
    assert "0.log and 3.log are one job: they share the communicator 0xabc" in said
    with caplog.at_level(logging.DEBUG, "polars_nccl"):
        pn.check(tmp_path, tags={"job": 7})
    assert "0.log and 1.log are one job: both have the label job=7" in caplog.messages


def test_a_label_sorts_dumps_for_offsets_traces_and_reports(tmp_path):
    source = tmp_path / "dumps"
    for name, ahead in [("a", 5_000_000), ("b", 70_000_000)]:
        dumps.dump(source / f"host0/job={name}", dumps.call(0, 1000))
        dumps.dump(source / f"host1/job={name}", dumps.call(0, 1000, ahead), rank=1)
    offsets = pn.clock_offsets(source).filter(rank=1).select("job", "offset_ns")
    assert offsets.rows() == [("a", 5_000_000), ("b", 70_000_000)]
    pn.write_trace(source, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert sorted(names) == ["a, rank 0", "a, rank 1", "b, rank 0", "b, rank 1"]
    assert set(plot_events(Dataset.open(source)).rows["panel"]) == {"a", "b"}


def test_dumps_that_repeat_a_rank_stay_apart_under_one_label(tmp_path):
    for name, ahead in [("a", 5_000_000), ("b", 70_000_000)]:
        dumps.dump(tmp_path / name, dumps.call(0, 1000))
        dumps.dump(tmp_path / name, dumps.call(0, 1000, ahead), rank=1)
    offsets = pn.clock_offsets(tmp_path, tags={"job": "x"}).filter(rank=1)
    assert offsets["offset_ns"].to_list() == [5_000_000, 70_000_000]


@pytest.mark.parametrize(
    "name", ["{job}/n{rank}/out", "{job}-n{rank}.log", "{rank}x/job={job}/out"]
)
def test_timed_jobs_with_one_id_are_told_apart(name, tmp_path):
    for pid, (job_name, times) in enumerate({"a": (10, 30), "b": (90, 40)}.items()):
        for rank, time_us in enumerate(times):
            record = inspected(rank, 0, time_us).replace('"pid": 7', f'"pid": {700 + pid}')
            write(tmp_path / name.format(job=job_name, rank=rank), record)
    late = pn.stragglers(tmp_path).select("rank", "imposed_wait_ns").rows()
    assert late[:2] == [(1, 50_000), (0, 20_000)]
