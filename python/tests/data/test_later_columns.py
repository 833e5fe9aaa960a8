"""A later release's built-in column beside labels of its name.

That release is stood in for: its `perf` has a column `group`, which the parser fills with 7. The
Rust tests of `reserved.rs` show that declaring it gives the name `group$`, as here.
"""

import json

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import polars_nccl as pn
from polars_nccl import _native
from polars_nccl._data.dataset import Dataset
from tests.support import fleet, write

GROUP = pl.lit(7, pl.Int64).alias("group$")


@pytest.fixture
def later_reader(monkeypatch):
    empty_table, scan_next = _native.empty_table, _native.Scan.next

    def widened(table, batch):
        return pl.DataFrame(batch).with_columns(GROUP) if table == "perf" else batch

    def next_batch(scan, watch):
        item = scan_next(scan, watch)
        return item and (item[0], widened(*item))

    monkeypatch.setattr(_native.Scan, "next", next_batch)
    monkeypatch.setattr(
        _native, "empty_table", lambda table, labels: widened(table, empty_table(table, labels))
    )


def later_ingest(runs, archive):
    """Ingests, and then adds the column to the new file and to its commit."""
    pn.ingest(runs, archive)
    path = max(archive.glob("_commits/0*.json"))
    commit = json.loads(path.read_text())
    [part] = [archive / file["path"] for file in commit["add"] if file["path"].startswith("perf/")]
    rows = pq.read_table(part)
    rows = rows.append_column("group$", [[7] * len(rows)])
    pq.write_table(rows, part, compression="zstd", store_schema=False)
    commit["schemas"].setdefault("perf", []).append({"name": "group$", "type": "int64"})
    write(path, json.dumps(commit))
    (archive / "_commits/snapshot.json").unlink()


def pairs(frame, label):
    return set(frame.lazy().select(label, "group$").collect().rows())


@pytest.mark.parametrize("label", ["group", "Group"])
@pytest.mark.parametrize("label_first", [True, False])
def test_an_archive_holds_both_in_either_order(tmp_path, later_reader, label, label_first):
    archive = tmp_path / "archive"
    steps = [
        lambda: pn.ingest(fleet(tmp_path / "a", 1), archive, tags={label: "mine"}),
        lambda: later_ingest(fleet(tmp_path / "b", 1, 1), archive),
    ]
    for step in steps if label_first else reversed(steps):
        step()
    expected = {("mine", None), (None, 7)}
    assert pairs(pn.scan(archive), label) == expected
    pn.compact(archive)
    assert pairs(pn.scan(archive), label) == expected
    schema = pl.read_parquet_schema(archive / "_schemas/perf.parquet")
    assert (schema[label], schema["group$"]) == (pl.String, pl.Int64)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        theirs = database.read_parquet(f"{archive}/perf/*.parquet").select('"group", group$')
        assert set(theirs.fetchall()) == expected


@pytest.mark.parametrize("label", ["group", "GROUP"])
def test_one_sources_label_settles_the_name_for_all(tmp_path, later_reader, label):
    archive = tmp_path / "archive"
    later_ingest(fleet(tmp_path / "old", 1), archive)
    runs = fleet(tmp_path / f"{label}=mine", 1, 1)
    assert pairs(pn.scan(runs), label) == {("mine", 7)}
    assert pairs(pn.scan([runs, archive]), label) == {("mine", 7), (None, 7)}
    assert pairs(pn.scan(archive, tags={label: "new"}), label) == {("new", 7)}


@pytest.mark.parametrize("tags", [{}, {"group": "mine"}])
def test_an_analysis_reads_it_by_one_name(tmp_path, later_reader, tags):
    later_ingest(fleet(tmp_path / "old", 1), tmp_path / "archive")
    dataset = Dataset.open([fleet(tmp_path / "runs", 1, 1), tmp_path / "archive"], tags=tags)
    assert dataset.collect({"perf": ["group$"]})["perf"]["group$"].to_list() == [7] * 4


@pytest.mark.parametrize(
    ("label", "expected"),
    [("job", ["job", "group"]), ("group", ["group", "group$"]), ("Group", ["Group", "group$"])],
)
def test_it_has_its_plain_name_unless_a_label_does(tmp_path, later_reader, label, expected):
    perf = pn.scan(fleet(tmp_path, 1), tags={label: "mine"})
    assert perf.select(expected).collect().rows() == [("mine", 7)] * 2


def test_no_label_can_hold_the_mark(tmp_path):
    runs = fleet(tmp_path / "group$=x", 1)
    assert "group$" not in pn.scan(runs).collect_schema()
    with pytest.raises(ValueError, match="hold only letters"):
        pn.scan(runs, tags={"group$": "x"})
