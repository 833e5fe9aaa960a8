"""The format's promises: to other readers, to later releases, and through compaction."""

import itertools
import json
import shutil

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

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
from tests.support.loopback import proxy
from tests.support.s3 import options

# Written by the first release from `examples/` and synthetic files. It must never be written again.
V1 = ROOT / "python/tests/support/archive_v1"
V1_TABLES = sorted(path.stem for path in V1.glob("_schemas/*"))
V1_LABELS = ["group", "step", "job"]

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")


def assert_holds_version_1(archive):
    """Every value that PyArrow finds in the fixture's files, under the same name."""
    for table in V1_TABLES:
        schema = pq.read_schema(V1 / f"_schemas/{table}.parquet")
        stored = pl.DataFrame(pq.read_table(V1 / table, schema=schema))
        found = pn.scan(archive, table).collect().cast({pl.Categorical: pl.String})
        found = found.join(stored, "file_id", "semi", maintain_order="left").select(stored.columns)
        assert stored.height > 0, table
        assert_frame_equal(*(f.sort("file_id", maintain_order=True) for f in (found, stored)))


def test_a_version_1_archive_opens_whole(cli):
    assert len(V1_TABLES) == 21
    assert_holds_version_1(V1)
    labels = pn.scan(V1, "files").select(V1_LABELS).collect().rows()
    assert set(labels) == {("a", None, None), ("b", "2", "17"), (None, None, None)}
    found = cli("sql", V1, "SELECT DISTINCT job FROM calls", "--format", "csv")
    assert found.csv["job"].to_list() == [17]


def test_a_version_1_archive_is_added_to_and_compacted(tmp_path):
    archive = shutil.copytree(V1, tmp_path / "archive")
    runs = [RUNS / "flag_N3_cycles.txt", RUNS / "all_gather_4r.txt"]
    report = pn.ingest(runs[0], archive, tags={"group": "a"})
    assert (report.added, report.skipped) == (0, 1)
    assert pn.ingest(runs[1], archive, tags=dict.fromkeys(V1_LABELS, "new")).added == 1
    assert pn.compact(archive).merged > 0
    assert_holds_version_1(archive)
    added = pn.scan(archive, "tests").filter(file="all_gather_4r.txt").select(V1_LABELS)
    assert added.collect().rows() == [("new", "new", "new")]
    assert_plain_parquet_agrees(archive)


def test_exactly_the_column_names_of_version_1_are_reserved(tmp_path):
    stored = {name for path in V1.glob("_schemas/*") for name in pq.read_schema(path).names}
    reserved = stored - set(V1_LABELS)
    today = {name for table in TABLES for name in pn.scan(V1, table).collect_schema()}
    names = {name.removesuffix("$") for name in today} | {"version"}
    files = pn.scan(fleet(tmp_path, 1), "files", tags=dict.fromkeys(names, "tag")).collect()
    labels = {name for name, value in files.row(0, named=True).items() if value == "tag"}
    assert labels == {f"label_{name}" if name in reserved else name for name in names}


def test_an_archive_gains_a_table_that_it_did_not_know(tmp_path):
    """Taking a table out of the fixture makes today's release a later one."""
    archive = shutil.copytree(V1, tmp_path / "archive")
    shutil.rmtree(archive / "topologies")
    (archive / "_schemas/topologies.parquet").unlink()
    (archive / "_commits/snapshot.json").unlink()
    for path in archive.glob("_commits/*"):
        commit = json.loads(path.read_text())
        commit["add"] = [file for file in commit["add"] if "topologies/" not in file["path"]]
        commit["schemas"].pop("topologies", None)
        write(path, json.dumps(commit))
    assert pn.scan(archive, "topologies").select(V1_LABELS).collect().is_empty()
    pn.ingest(ROOT / "examples/topologies", archive)
    schema = pl.read_parquet_schema(archive / "_schemas/topologies.parquet")
    assert "gpu_nodes" in schema
    pn.compact(archive)
    assert pn.scan(archive, "topologies").select("job", "gpu_nodes").collect().rows() == [(None, 4)]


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


@pytest.mark.parametrize("refused", [{0, 1, 2}, {1, 2}], ids=["commit", "probe"])
def test_a_conflict_on_the_first_commit_is_retried(s3, tmp_path, cli, refused):
    """S3 answers 409, and writes nothing, where two writers put one name at the same moment."""
    puts = itertools.count()

    def contended(request, forward):
        is_first_commit = request.command == "PUT" and request.path.endswith("/000000000000.json")
        if is_first_commit and next(puts) in refused:
            return 409, [], b"<Error><Code>ConditionalRequestConflict</Code></Error>"
        return forward()

    archive = s3.folder()
    with proxy(s3, contended) as port:
        flags = [f"--storage-option={name}={value}" for name, value in options(port).items()]
        assert cli("ingest", fleet(tmp_path, 1), "--to", archive, *flags).status == 0
    assert pn.scan(archive, storage_options=s3.options).collect().height == 2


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
