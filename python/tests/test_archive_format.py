"""The format's promises: to other readers, to later releases, and through compaction."""

import json
import shutil

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import polars_nccl as pn
from tests.support import (
    ROOT,
    RUNS,
    TABLES,
    assert_plain_parquet_agrees,
    assert_same_tables,
    fleet,
    write,
)

V1 = ROOT / "python/tests/archive_v1"


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_version_1_archive_opens_whole():
    """The folder was written by the first release, and must never be written again."""
    for table, rows in json.loads(V1.with_suffix(".json").read_text()).items():
        found = pn.scan(V1, table).collect().sort("file", maintain_order=True)
        assert json.loads(found.select(rows[0].keys()).write_json()) == rows, table


@pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")
def test_a_version_1_archive_knows_its_files(tmp_path):
    archive = shutil.copytree(V1, tmp_path / "archive")
    report = pn.ingest([RUNS / "flag_N3_cycles.txt", RUNS / "all_gather_4r.txt"], archive)
    assert (report.added, report.skipped) == (1, 1)
    pn.compact(archive)
    assert_plain_parquet_agrees(archive)


@pytest.fixture
def nights(tmp_path):
    for night, tags in enumerate([{}, {"cluster": "007"}, {"cluster": "b", "rack": "1"}]):
        pn.ingest(fleet(tmp_path / f"runs/{night}", 2, 2 * night), tmp_path / "archive", tags=tags)
    return tmp_path / "archive"


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("table", ["files", "tests", "perf"])
def test_each_reader_unites_the_labels(nights, table, compacted):
    if compacted:
        pn.compact(nights)
    ours = pn.scan(nights, table).collect()
    glob, schema = f"{nights}/{table}/**/*.parquet", nights / f"_schemas/{table}.parquet"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        frames = [
            pl.DataFrame(database.read_parquet(glob, union_by_name=True)),
            pl.DataFrame(pq.read_table(nights / table, schema=pq.read_schema(schema))),
            pl.scan_parquet(
                glob, schema=pl.read_parquet_schema(schema), missing_columns="insert"
            ).collect(),
        ]
    for theirs in frames:
        theirs = (
            theirs.select(ours.columns).cast(dict(ours.schema)).sort("file", maintain_order=True)
        )
        assert theirs.equals(ours.sort("file", maintain_order=True))
    assert set(ours["cluster"]) == {None, "007", "b"}


def test_a_filter_on_a_label_skips_files(nights):
    for path in (nights / "perf").iterdir():
        if pl.read_parquet(path).get_column("cluster", default=[""])[0] == "b":
            content = path.read_bytes()
            footer = int.from_bytes(content[-8:-4], "little") + 8
            path.write_bytes(
                content[:4] + b"\xff" * (len(content) - 4 - footer) + content[-footer:]
            )
    assert pn.scan(nights, "perf").filter(cluster="007").collect().height == 4
    with pytest.raises((pl.exceptions.PolarsError, pn.ArchiveError)):
        pn.scan(nights, "perf").collect()


def commit(archive, **change):
    number = len(list(archive.glob("_commits/0*.json")))
    write(archive / f"_commits/{number:012}.json", json.dumps({"format_version": 1, **change}))


def test_compaction_keeps_what_it_does_not_know(nights):
    before = pn.scan(nights, "perf").collect()
    future = {"perf": {"file_id": [1], "jitter": [0.5]}, "novel": {"file_id": [1], "x": [[1, 2]]}}
    for table, columns in future.items():
        (nights / table).mkdir(exist_ok=True)
        pl.DataFrame(columns).write_parquet(nights / table / "later.parquet")
    commit(nights, add=[{"path": f"{t}/later.parquet", "rows": 1, "bytes": 1} for t in future])
    old_scan = pn.scan(nights, "perf")
    report = pn.compact(nights)
    assert (report.merged, report.written) == (17, 6)
    assert pn.scan(nights, "perf").filter(pl.col("file_id") != 1).collect().equals(before)
    assert pl.read_parquet(nights / "perf").drop_nulls("jitter")["file_id"].to_list() == [1]
    assert pl.read_parquet(nights / "novel").to_dict(as_series=False) == future["novel"]
    with pytest.raises((pn.ArchiveError, pl.exceptions.ComputeError), match="retry"):
        old_scan.collect()


def test_compaction_commits_before_it_deletes_leftovers(nights):
    leftover = write(nights / "perf/orphan.parquet", "half")
    notes = write(nights / "notes.txt", "mine")
    assert pn.compact(nights).leftovers == 1
    assert (leftover.exists(), notes.exists()) == (False, True)
    assert json.loads((nights / "_commits/000000000004.json").read_text())["remove"] == [
        "perf/orphan.parquet"
    ]
    assert pn.compact(nights) == pn.CompactReport(merged=0, written=0, leftovers=0)


@pytest.mark.parametrize("snapshot", [None, "{", "{}"])
def test_the_snapshot_is_only_a_shortcut(tmp_path, snapshot):
    pn.ingest(fleet(tmp_path / "runs", 2), tmp_path / "archive")
    path = tmp_path / "archive/_commits/snapshot.json"
    path.unlink() if snapshot is None else path.write_text(snapshot)
    assert_same_tables(tmp_path / "runs", tmp_path / "archive")


def test_a_commit_cannot_name_a_file_elsewhere(nights):
    commit(nights, add=[{"path": "../outside.parquet", "rows": 1, "bytes": 1}])
    with pytest.raises(pn.ArchiveError, match="is damaged"):
        pn.compact(nights)


def test_a_table_without_files_is_empty(nights):
    assert [pn.scan(nights, table).collect().height for table in TABLES[-2:]] == [0, 0]
