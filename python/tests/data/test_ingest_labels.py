"""Archived launches keep their labels when their file is read again, grows or is copied."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import polars_nccl as pn
from tests.support import ROOT, RUNS, TABLES, assert_plain_parquet_agrees, log, write
from tests.support.dumps import call, dump

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


@pytest.fixture
def archive(tmp_path):
    yield tmp_path / "archive"
    assert_plain_parquet_agrees(tmp_path / "archive")


@pytest.fixture(params=["python", "executor", "command"])
def ingest(request, archive, cli):
    def run(source, reparse=False, **tags):
        if request.param == "command":
            options = [f"--tag={name}={value}" for name, value in tags.items()]
            options += ["--reparse"] if reparse else []
            outcome = cli("ingest", source, "--to", archive, *options)
            assert outcome.status == 0, outcome.err
            return
        with ThreadPoolExecutor(1) as pool:
            executor = pool if request.param == "executor" else None
            pn.ingest(source, archive, tags=tags, reparse=reparse, executor=executor)

    return run


def distinct(archive, table, *columns):
    return set(pn.scan(archive, table).select(columns).collect().rows())


def night(number):
    """A launch between two log lines. All name the night in their host."""
    prefix = f"host{number}:{number}:{number} [0] NCCL INFO"
    launch = log([(1024, number + 0.5)], hosts=[f"host{number}"] * 2, pid=number)
    return (
        f"{prefix} NCCL_ALGO set by environment to Ring\n{launch}"
        f"{prefix} NCCL_PROTO set by environment to LL\n"
    )


@pytest.mark.parametrize("compacted", [False, True])
def test_a_log_appended_to_each_night(tmp_path, archive, ingest, compacted):
    path = tmp_path / "runs/all.log"
    ingest(write(tmp_path / "runs/other.log", night(9)), night=9, cluster="a")
    for last in (1, 2, 3):
        write(path, "".join(night(number) for number in range(1, last + 1)))
        ingest(path, night=last, **({"cluster": "a"} if last == 1 else {}))
        if compacted:
            pn.compact(archive)

    def assert_nights(cluster_of_all_log):
        clusters = {1: cluster_of_all_log, 2: cluster_of_all_log, 3: cluster_of_all_log, 9: "a"}
        for table, host in [
            ("tests", pl.col("hosts").list.first()),
            ("perf", pl.format("host{}", pl.col("time_us").cast(pl.Int64))),
            ("devices", "host"),
            ("settings", "host"),
        ]:
            expected = {(f"host{n}", str(n), cluster) for n, cluster in clusters.items()}
            assert distinct(archive, table, host, "night", "cluster") == expected, table
        assert pn.scan(archive, "perf").collect().height == 4

    assert_nights("a")
    ingest(path, reparse=True)
    assert_nights("a")
    ingest(path, reparse=True, cluster="b")
    assert_nights("b")


def test_a_launch_under_way_stays_with_its_night(tmp_path, archive, ingest):
    path = tmp_path / "a.log"
    ingest(write(path, log([(8, 1.0)], footer=False)), night=1)
    ingest(write(path, log([(8, 1.0), (16, 2.0)]) + log([(8, 3.0)], pid=7)), night=2)
    assert distinct(archive, "perf", "time_us", "night") == {(1.0, "1"), (2.0, "1"), (3.0, "2")}


def test_a_new_tag_does_not_reach_back(tmp_path, archive, ingest):
    ingest(write(tmp_path / "a.log", night(1)))
    ingest(write(tmp_path / "a.log", night(1) + night(2)), night=2)
    assert distinct(archive, "perf", "time_us", "night") == {(1.5, None), (2.5, "2")}


def test_reparse_changes_only_the_tags_given(tmp_path, archive, ingest):
    runs = shutil.copytree(ROOT / "examples/topologies", tmp_path / "runs")
    write(runs / "a.log", night(1))
    dump(runs / "dump", call(0, 100))
    ingest(runs, cluster="a", rack="wrong")
    ingest(runs, reparse=True, rack="7")
    for table in TABLES:
        assert distinct(archive, table, "cluster", "rack") <= {("a", "7")}, table
    assert distinct(archive, "npkit_events", "cluster") == {("a",)}


def test_a_dump_that_grows_is_one_run(tmp_path, archive, ingest):
    dump(tmp_path / "dump", call(0, 100))
    ingest(tmp_path / "dump", night=1)
    dump(tmp_path / "dump", call(0, 100) + call(1000, 1100))
    ingest(tmp_path / "dump", night=2)
    assert distinct(archive, "npkit_events", "night") == {("1",)}


@pytest.mark.parametrize("parts_stay", [True, False])
def test_concatenating_strips_no_labels(tmp_path, archive, ingest, parts_stay):
    for number in (1, 2):
        write(tmp_path / f"runs/night={number}/a.log", night(number))
    ingest(tmp_path / "runs")
    if not parts_stay:
        shutil.rmtree(tmp_path / "runs")
    ingest(write(tmp_path / "all.log", night(1) + night(2)))
    labelled = {row for row in distinct(archive, "perf", "time_us", "night") if row[1]}
    assert labelled == {(1.5, "1"), (2.5, "2")}
    assert (("night=1/a.log",) in distinct(archive, "perf", "file")) == parts_stay


def test_labels_of_a_version_1_archive_are_carried_over(tmp_path, archive, ingest):
    shutil.copytree(ROOT / "python/tests/support/archive_v1", archive)
    name = "flag_N3_cycles.txt"

    def rows():
        frame = pn.scan(archive, "perf").filter(pl.col("file").str.ends_with(name)).collect()
        return frame.drop("file", "file_id")

    before = rows()
    assert before["group"].is_not_null().any()
    ingest(shutil.copy(RUNS / name, tmp_path), reparse=True)
    assert rows().equals(before)


@pytest.mark.parametrize("name", ["a.log", "copy.log"])
def test_a_file_skipped_with_other_tags_says_so(tmp_path, archive, cli, name):
    pn.ingest(write(tmp_path / "a.log", log()), archive, tags={"night": 1, "rack": 1})
    path = tmp_path / name
    if not path.exists():
        write(path, log())
    with pytest.warns(UserWarning, match=r"1 file .*night=2.*a\.log .*night=1.*reparse=True"):
        pn.ingest(path, archive, tags={"night": 2})
    outcome = cli("ingest", path, "--to", archive, "--tag", "job=7")
    assert outcome.status == 0
    assert "no job. To retag all its launches, ingest it again with --reparse" in outcome.err
    assert cli("ingest", path, "--to", archive, "--tag", "night=1").err == ""
    assert cli("ingest", path, "--to", archive, "--tag", "night=2", "--reparse").err == ""
    assert distinct(archive, "perf", "night", "rack") == {("2", "1")}
