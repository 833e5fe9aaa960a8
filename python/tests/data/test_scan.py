import gzip
import os
import tarfile
import warnings

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import RUNS, damaged_log, log, write


def files(source):
    return pn.scan(source, "files").collect()["file"].to_list()


def test_rows_and_types(tmp_path):
    perf = pn.scan(write(tmp_path / "a.log", log()), "perf").collect()
    assert perf.select("file", "collective", "nranks", "size_bytes", "time_us").rows() == [
        ("a.log", "all_reduce", 2, 1024, 10.0),
        ("a.log", "all_reduce", 2, 1048576, 50.0),
    ]
    assert set(perf.dtypes) == {pl.String(), pl.Int64(), pl.Float64(), pl.Datetime("us")}


def test_many_files_come_in_path_order(tmp_path):
    names = [f"{index % 7}/{index}.log" for index in range(400)]
    for index, name in enumerate(names):
        write(tmp_path / name, log([(1024, index + 1.0)]))
    found = pn.scan(tmp_path, "perf").select("file", "time_us").collect().rows()
    assert found == sorted((name, index + 1.0) for index, name in enumerate(names))


@pytest.mark.parametrize(
    "query",
    [
        lambda f: f.select("time_us", "file"),
        lambda f: f.select(pl.len()),
        lambda f: f.head(0),
        lambda f: f.head(7).filter(pl.col("size_bytes") > 64),
        lambda f: f.filter(pl.col("size_bytes") > 64).head(7).select("program"),
        lambda f: f.slice(20, 30),
        lambda f: f.tail(3),
        lambda f: f.filter(pl.col("time_us") > pl.col("time_us").mean()),
        lambda f: f.filter(pl.col("size_bytes") < 0),
    ],
)
def test_pushdown_changes_nothing(query):
    perf = pn.scan(RUNS, "perf", labels="{program}.txt")
    assert_frame_equal(query(perf).collect(), query(perf.collect()))


def test_nothing_is_parsed_before_collect(tmp_path):
    path = write(tmp_path / "a.log", log())
    perf = pn.scan(tmp_path, "perf")
    write(path, log([(8, 1.0)]))
    assert perf.collect()["size_bytes"].to_list() == [8]


def test_a_limit_leaves_later_files_unread(tmp_path):
    for index in range(200):
        write(tmp_path / f"{index:03}.log", log())
    write(tmp_path / "last.log", damaged_log())
    assert pn.scan(tmp_path, "perf", strict=True).head(3).collect().height == 3


def test_compression_is_told_by_content(tmp_path):
    text = log().encode()
    write(tmp_path / "a.log.gz", gzip.compress(text[:100]) + gzip.compress(text[100:]))
    write(tmp_path / "b.log.zst", pa.compress(text, "zstd", asbytes=True))
    write(tmp_path / "c.gz", text)
    write(tmp_path / "d", gzip.compress(text))
    assert pn.scan(tmp_path, "perf").collect()["time_us"].to_list() == [10.0, 50.0] * 4


def test_a_cut_compressed_file_keeps_its_start(tmp_path):
    packed = gzip.compress(log([(1024, time + 1.0) for time in range(500)]).encode())
    write(tmp_path / "a.gz", packed[: len(packed) // 2])
    with pytest.warns(pn.ProblemWarning, match="unreadable_file"):
        times = pn.scan(tmp_path, "perf").collect()["time_us"].to_list()
    assert len(times) > 100
    assert times == [time + 1.0 for time in range(len(times))]


def test_a_bundle_beside_its_content_counts_once(tmp_path):
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as bundle:
        bundle.add(write(tmp_path / "a.log", log()), "a.log")
    assert pn.scan(tmp_path, "tests").collect()["file"].to_list() == ["a.log"]


def test_links_are_read_once_under_the_real_name(tmp_path):
    real = write(tmp_path / "runs/night/a.log", log())
    write(tmp_path / "elsewhere/b.log", log())
    (tmp_path / "runs/latest").symlink_to("night")
    (tmp_path / "runs/night/up").symlink_to("..")
    (tmp_path / "runs/a.log").symlink_to(real)
    (tmp_path / "runs/outside").symlink_to("../elsewhere")
    os.link(real, tmp_path / "runs/night/hard.log")
    os.mkfifo(tmp_path / "runs/pipe")
    assert files(tmp_path / "runs") == ["night/a.log", "outside/b.log"]
    assert files([tmp_path / "runs/latest", real]) != []
    assert len(files([tmp_path / "runs", tmp_path / "elsewhere", real])) == 2


def test_globs_and_names_that_look_like_them(tmp_path):
    for name in ["x[1]/a.log", "x[1]/sub/b.log", "x[1]/sub/c.txt"]:
        write(tmp_path / name, log())
    assert files(tmp_path / "x[1]/a.log") == ["a.log"]
    assert files(tmp_path / "x[1]/**/*.log") == ["a.log", "sub/b.log"]
    assert files(tmp_path / "x[1]/s*") == ["sub/b.log", "sub/c.txt"]


def test_file_id_follows_place_and_state(tmp_path, monkeypatch):
    path = write(tmp_path / "runs/a.log", log())
    monkeypatch.chdir(tmp_path / "runs")

    def file_id(source):
        return pn.scan(source, "files").collect()["file_id"].item()

    first = file_id(path)
    assert {file_id(source) for source in [".", "..", "a.log", "../runs/*.log"]} == {first}
    os.utime(path, (1, 1))
    assert file_id(path) != first


def test_labels_reach_every_table(tmp_path):
    write(tmp_path / "host=n1/x_y_r2.log", log())
    write(tmp_path / "other.txt", log())
    for table in ["files", "tests", "devices", "perf"]:
        found = pn.scan(tmp_path, table, labels=["{name}_r{r}.log"], tags={"site": 7}).collect()
        assert found.select("name", "r", "label_host", "site").unique(
            maintain_order=True
        ).rows() == [
            ("x_y", "2", "n1", "7"),
            (None, None, None, "7"),
        ]


def test_a_pattern_without_a_match_warns():
    with pytest.warns(UserWarning, match=r"\{a\}.nope matches no file"):
        assert pn.scan(RUNS, "perf", labels="{a}.nope").collect()["a"].is_null().all()


def test_problems_warn_once_or_raise(tmp_path):
    write(tmp_path / "a.log", damaged_log())
    write(tmp_path / "b.log", log())
    write(tmp_path / "notes.txt", "unrelated")
    (tmp_path / "gone.log").symlink_to("nowhere")
    perf = pn.scan(tmp_path, "perf")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert perf.collect().height == perf.collect().height == 4
    assert len(heard) == 1
    assert '2 problems in 2 files; see the "problems" table' in str(heard[0].message)
    problems = pn.scan(tmp_path, "problems").collect()
    assert problems.select("file", "severity").rows() == [
        ("a.log", "warning"),
        ("gone.log", "error"),
    ]
    # Polars 1 wraps what a source raises.
    with pytest.raises((pn.ProblemError, pl.exceptions.ComputeError), match=r"gone\.log"):
        pn.scan(tmp_path, "perf", strict=True).collect()


def test_useless_arguments_say_why(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file or folder"):
        pn.scan(tmp_path / "missing", "perf")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        pn.scan(tmp_path / "*.log", "perf")
    with pytest.raises(ValueError, match=r"no NCCL results recognised .* 1 file$"):
        pn.scan(write(tmp_path / "notes.txt", "hello").parent, "perf")
    with pytest.raises(ValueError, match=r"no table \"pref\"; the tables are .*perf"):
        pn.scan(RUNS, "pref")


def test_the_cluster_fleet(corpus):
    logs = corpus / "perf/xxrjun__nccl-tests-cluster/fleet-cluster00/logs"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pn.ProblemWarning)
        tests = pn.scan(logs, "tests").collect()
    assert (tests.height, tests.filter(pl.col("status") != "passed").height) == (810, 34)
    assert (tests["hosts"].list.len().fill_null(0) > 0).all()
