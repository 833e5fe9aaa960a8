import json

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import RUNS, assert_same_tables, damaged_log, log, write
from tests.support.dumps import RING, RING_END, dump, sync


def test_an_archive_gives_the_raw_tables(tmp_path):
    options = {"labels": ["{program}.txt"], "tags": {"cluster": "007"}}
    report = pn.ingest(RUNS, tmp_path / "x=[1]", **options)
    assert report.added == len(list(RUNS.iterdir()))
    assert report.rows["perf"] == pn.scan(RUNS, "perf").collect().height
    assert_same_tables(RUNS, tmp_path / "x=[1]", **options)


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_row_groups_keep_their_order_whoever_encodes_them(tmp_path, monkeypatch, threads):
    monkeypatch.setenv("RAYON_NUM_THREADS", str(threads))
    halves = [((RING, RING_END)[at % 2], 10 + at, at) for at in range(60_000)]
    for rank in range(8):
        dump(tmp_path / "dump", [*sync(0, 10), *halves], rank=rank)
    pn.ingest(tmp_path / "dump", tmp_path / "archive")
    [path] = (tmp_path / "archive/npkit_events").iterdir()
    assert pq.read_metadata(path).num_row_groups == 8
    found = pq.read_table(path)
    assert found["size_bytes"].to_pylist() == [0, 0, *range(60_000)] * 8
    assert found["rank"].to_pylist() == sorted([*range(8)] * 60_002)


def test_an_archive_can_be_labelled_afterwards(tmp_path):
    pn.ingest(RUNS, tmp_path)
    options = {"labels": ["{program}.txt"], "tags": {"cluster": "a"}}
    assert_same_tables(RUNS, tmp_path, options, **options)


@pytest.mark.parametrize("table", ["files", "tests", "devices", "perf"])
def test_other_readers_see_the_same_rows(tmp_path, table):
    pn.ingest(RUNS, tmp_path)
    ours = pn.scan(tmp_path, table).collect()
    assert_frame_equal(pl.DataFrame(pq.read_table(tmp_path / table)), ours)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        theirs = pl.DataFrame(database.read_parquet(f"{tmp_path}/{table}/**/*.parquet"))
    assert_frame_equal(theirs.cast(dict(ours.schema)), ours)
    [path] = (tmp_path / table).iterdir()
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"


def test_archives_and_folders_mix(tmp_path):
    pn.ingest(write(tmp_path / "a.log", log()), tmp_path / "archive", tags={"old": "yes"})
    new = write(tmp_path / "night=2/b.log", log())
    found = pn.scan([tmp_path / "archive", new], "tests").select("file", "old", "night").collect()
    assert sorted(found.rows()) == [("a.log", "yes", None), ("b.log", None, "2")]


def test_problems_are_archived_unless_strict(tmp_path):
    path = write(tmp_path / "a.log", damaged_log())
    with pytest.raises(pn.ProblemError, match=r"a\.log:9"):
        pn.ingest(path, tmp_path / "archive", strict=True)
    assert list((tmp_path / "archive").rglob("*.parquet")) == []
    with pytest.warns(pn.ProblemWarning, match="1 problem in 1 file"):
        pn.ingest(path, tmp_path / "archive")
    with pytest.warns(pn.ProblemWarning, match="records 1 problem"):
        pn.scan(tmp_path / "archive", "perf")


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    mine = write(tmp_path / "thesis.tex", "mine")
    with pytest.raises(pn.ArchiveError, match=r"not empty \(it holds thesis.tex\)"):
        pn.ingest(RUNS, tmp_path)
    assert list(tmp_path.iterdir()) == [mine]


def test_a_newer_format_is_refused(tmp_path):
    pn.ingest(RUNS, tmp_path)
    write(tmp_path / "_commits/000000000002.json", json.dumps({"format_version": 2}))
    with pytest.raises(pn.ArchiveError, match=r"format 2.*upgrade"):
        pn.scan(tmp_path, "perf")
