"""What a later ingest makes of files that it, or the archive, has met before."""

import gzip
import os
import shutil

import pytest

import polars_nccl as pn
from tests.support import ROOT, assert_plain_parquet_agrees, assert_same_tables, log, write
from tests.support.dumps import call, dump

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

XML = (ROOT / "examples/topologies/four_gpus.xml").read_text()
HUNG = log([], footer=False)
LONG = log([(1024, 1.0), (2048, 2.0), (4096, 3.0)])
SHORT = LONG[: LONG.index("        4096") + 20]


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "data/runs"


@pytest.fixture
def archive(tmp_path):
    yield tmp_path / "archive"
    assert_plain_parquet_agrees(tmp_path / "archive")


@pytest.fixture
def ingest(runs, archive):
    def run(source=runs, **options):
        report = pn.ingest(source, archive, **options)
        return report.added, report.replaced, report.skipped

    return run


def times(archive):
    return sorted(pn.scan(archive, "perf").select("file", "time_us").collect().rows())


def mixed(folder):
    for name, text in {
        "a.log": log(),
        "hung.log": HUNG,
        "t.xml": XML,
        "x.bin": "\1" * 9999,
    }.items():
        write(folder / "night" / name, text)
    dump(folder / "night/dump", call(0, 100))


def test_unchanged_files_however_they_are_reached(runs, archive, ingest):
    mixed(runs)
    assert ingest() == (5, 0, 0)
    before = sorted(archive.rglob("*"))
    assert ingest() == ingest(runs.parent) == ingest(runs / "night") == (0, 0, 5)
    with pytest.warns(UserWarning, match="skipped 5 files"):
        assert ingest(tags={"a": 1}) == (0, 0, 5)
    assert sorted(archive.rglob("*")) == before
    assert_same_tables(runs, archive)


def test_a_folder_moved_whole_twice_and_then_grown(runs, archive, ingest):
    mixed(runs)
    ingest()
    for name in ("first", "second"):
        runs = runs.rename(runs.with_name(name))
        assert ingest(runs) == (0, 0, 5)
    write(runs / "night/hung.log", LONG)
    assert ingest(runs) == (0, 1, 4)
    assert pn.scan(archive, "tests").collect()["status"].to_list() == ["passed"] * 2


def test_copied_renamed_and_compressed_measurements(runs, archive, ingest):
    write(runs / "a.log", LONG)
    dump(runs / "dump", call(0, 100))
    ingest()
    before = times(archive)
    write(runs / "other/b.txt", LONG)
    write(runs / "a.log.gz", gzip.compress(LONG.encode()))
    shutil.copytree(runs / "dump", runs / "copy", copy_function=shutil.copy)
    write(runs / "new.log", log(pid=5))
    assert ingest() == (1, 0, 5)
    assert times(archive) == [*before, ("new.log", 10.0), ("new.log", 50.0)]


@pytest.mark.parametrize("text", [XML, HUNG], ids=["xml", "hung"])
def test_equal_evidence_from_another_host_or_night_is_kept(runs, archive, ingest, text):
    first = write(runs / "n1/file", text)
    ingest()
    shutil.copytree(runs / "n1", runs / "n2")
    assert ingest() == (1, 0, 1)
    os.utime(first, (1e9, 1e9))
    assert ingest() == (1, 0, 1)
    write(runs / "n2/file.gz", gzip.compress(text.encode()))
    (runs / "n2/file").unlink()
    assert ingest() == (0, 0, 2)


def test_copies_of_a_new_file_are_all_kept(runs, archive, ingest):
    for name in "abc":
        write(runs / name, LONG)
    assert ingest() == (3, 0, 0)
    assert_same_tables(runs, archive)


@pytest.mark.parametrize("start", ["", HUNG[:30], HUNG, SHORT], ids=range(4))
def test_a_log_that_grows_is_replaced(runs, archive, ingest, start):
    write(runs / "neighbour.log", log(pid=5))
    write(runs / "a.log", start)
    ingest()
    write(runs / "a.log", LONG)
    assert ingest() == (0, 1, 1)
    assert_same_tables(runs, archive)


def test_a_log_that_grew_and_was_put_away(runs, archive, ingest):
    write(runs / "running.log", SHORT)
    ingest()
    (runs / "running.log").unlink()
    write(runs / "done/1.log.gz", gzip.compress(LONG.encode()))
    assert ingest() == (0, 1, 0)
    assert_same_tables(runs, archive)


def test_a_dump_that_grows_shrinks_and_is_overwritten(runs, archive, ingest):
    dump(runs, call(0, 100))
    ingest()
    dump(runs, call(0, 100) + call(1000, 1100))
    dump(runs, call(0, 100), rank=1)
    assert ingest() == (0, 1, 0)
    assert_same_tables(runs, archive)
    dump(runs, call(0, 100))
    assert ingest() == (0, 0, 1)
    dump(runs, call(7, 100))
    assert ingest() == (1, 0, 0)


@pytest.mark.parametrize("name", ["a.log", "stale/copy.log"])
def test_an_earlier_state_is_skipped(runs, archive, ingest, name):
    write(runs / "a.log", LONG)
    ingest()
    os.utime(write(runs / name, SHORT), (1e9, 1e9))
    assert ingest()[:2] == (0, 0)
    assert times(archive) == [("a.log", 1.0), ("a.log", 2.0), ("a.log", 3.0)]


@pytest.mark.parametrize("other", [[1.0, 2.0, 4.0], [1.0, 2.5], [1.0, 2.0, 4.0, 5.0]])
def test_a_path_reused_by_another_run_keeps_both(runs, archive, ingest, other):
    write(runs / "a.log", LONG)
    ingest()
    # The next run is first met while it has printed only what the last one began with.
    write(runs / "a.log", HUNG)
    ingest()
    write(runs / "a.log", log([(1024 << n, time) for n, time in enumerate(other)]))
    assert ingest() == (0, 1, 0)
    assert [time for _, time in times(archive)] == sorted([1.0, 2.0, 3.0, *other])


def test_rows_outlive_their_file(runs, archive, ingest):
    write(runs / "a.log", LONG).with_name("b.log").write_text(log())
    ingest()
    (runs / "a.log").unlink()
    assert ingest(reparse=True) == (0, 1, 0)
    assert len(times(archive)) == 5


def test_reparse_corrects_labels_also_after_a_move(runs, archive, ingest):
    mixed(runs)
    write(runs / "copy.log", log())
    ingest(tags={"cluster": "wrong"})
    assert ingest(tags={"cluster": "a"}, reparse=True) == (0, 6, 0)
    assert_same_tables(runs, archive, tags={"cluster": "a"})
    moved = runs.rename(runs.with_name("moved"))
    ingest(moved)
    assert ingest(moved, tags={"cluster": "b"}, reparse=True) == (0, 6, 0)
    assert_same_tables(moved, archive, tags={"cluster": "b"})


def test_a_file_that_could_not_be_read_is_tried_again(runs, archive, ingest):
    write(runs / "a.log", log(pid=5))
    (runs / "b.log").symlink_to("../target")
    write(runs / "c.gz", gzip.compress(LONG.encode())[:-60])
    assert ingest() == (3, 0, 0)
    with pytest.warns(pn.ProblemWarning, match="unreadable_file"):
        assert ingest() == (0, 0, 3)
    (runs / "b.log").unlink()
    write(runs / "b.log", log(pid=6))
    write(runs / "c.gz", gzip.compress(LONG.encode()))
    assert ingest() == (0, 2, 1)
    assert_same_tables(runs, archive)


@pytest.mark.parametrize("glob", ["", "*", "**/*"])
def test_an_archive_inside_its_source_is_not_ingested(runs, archive, glob):
    write(archive.parent / "a.log", LONG)
    reports = [pn.ingest(archive.parent / glob, archive) for _ in range(2)]
    assert [(report.added, report.skipped) for report in reports] == [(1, 0), (0, 1)]
