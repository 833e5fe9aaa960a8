"""A scan answers as `scan_parquet` does on the same rows, and can be sent to another process."""

import copy
import io
import pickle
import subprocess
import sys
import tarfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from polars_nccl import _native
from tests.support import RUNS, fleet, log, write
from tests.support.dumps import call, dump

LARGE = pl.col("size_bytes") > 1024
QUERIES = {
    "index": lambda f: f.with_row_index().select("index"),
    "index and a column": lambda f: f.with_row_index(offset=5).select("time_us", "index"),
    "filter on the index": lambda f: f.with_row_index().filter(pl.col("index") > 2).select("index"),
    "index, then filter": lambda f: f.with_row_index().filter(LARGE).select("index"),
    "filter, then index": lambda f: f.filter(LARGE).with_row_index().select("index"),
    "constant filter": lambda f: f.filter(pl.lit(True)).with_row_index().select("index"),
    "slice": lambda f: f.with_row_index().slice(2, 3).select("index"),
    "head, then index": lambda f: f.head(3).with_row_index().select("index"),
    "empty head": lambda f: f.with_row_index().head(0).select("index"),
    "tail": lambda f: f.with_row_index().tail(2).select("index"),
    "length": lambda f: f.select(pl.len()),
    "length of a head": lambda f: f.head(3).select(pl.len()),
    "length of a filter": lambda f: f.filter(LARGE).select(pl.len()),
    "literal": lambda f: f.select(pl.lit(1)),
    "literal in each row": lambda f: f.with_columns(one=1).select("one"),
    "range": lambda f: f.select(pl.int_range(pl.len())),
    "nothing selected": lambda f: f.select(),
    "all dropped": lambda f: f.drop(pl.all()),
    "cross join": lambda f: f.join(pl.LazyFrame({"k": [1, 2]}), how="cross").select("k").sort("k"),
    "twice": lambda f: pl.concat([f, f]).with_row_index().select("index"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for night in (1, 2):
        fleet(folder / f"runs/night={night}", 2, start=10 * night)
    pn.ingest(folder / "runs", folder / "archive")
    with tarfile.open(folder / "runs.tar.gz", "w:gz") as bundle:
        bundle.add(folder / "runs", "runs")
    dump(folder / "dump", call(0, 100))
    return folder


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("runs", {}),
        ("archive", {}),
        ("runs", {"where": {"night": 2, "size_bytes": 2048}}),
        ("dump", {}),
    ],
    ids=["files", "archive", "where", "no rows"],
)
def test_queries_of_few_columns(folder, tmp_path, source, options, engine):
    scan = pn.scan(folder / source, **options)
    scan.collect().write_parquet(tmp_path / "rows.parquet")
    oracle = pl.scan_parquet(tmp_path / "rows.parquet")
    for name, query in QUERIES.items():
        ours, theirs = (query(frame).collect(engine=engine) for frame in (scan, oracle))
        assert (ours.schema, ours.shape) == (theirs.schema, theirs.shape), name
        assert ours.equals(theirs), name


def run_python(code, content, cwd):
    """Gives `content` to a new process as its standard input, and unpickles what it prints."""
    header = "import pickle, sys, polars_nccl as pn; "
    command = [sys.executable, "-c", f"{header}pickle.dump({code}, sys.stdout.buffer)"]
    done = subprocess.run(command, input=content, cwd=cwd, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)


def test_another_process_in_another_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    labelled = {"labels": "{number}.log", "tags": {"site": "a"}}
    scans = [
        pn.scan("runs").filter(LARGE).select("file", "time_us"),
        pn.scan("runs/*/*0.log", "tests", strict=True),
        pn.scan("runs.tar.gz", where={"night": 2}, **labelled),
        pn.scan("archive", where={"number": "00011", "size_bytes": 2048}, **labelled),
        pn.scan(["archive", "runs"], "devices", where={"nranks": 2}),
        pn.scan("dump", "npkit_events", npkit_events="nccl-patch"),
        pn.results("archive"),
        pn.summarize(pn.scan("runs")).lazy().sort("size_bytes"),
    ]
    code = "[scan.collect() for scan in pickle.load(sys.stdin.buffer)]"
    for scan, frame in zip(scans, run_python(code, pickle.dumps(scans), tmp_path), strict=True):
        assert frame.height > 0
        assert_frame_equal(frame, scan.collect())


def test_standard_input_travels_with_its_scan(tmp_path):
    scan = run_python("pn.scan('-')", log().encode(), tmp_path)
    assert scan.select("file", "time_us").collect().rows() == [("-", 10.0), ("-", 50.0)]


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda scan: pickle.loads(pickle.dumps(scan)),
        lambda scan: pl.LazyFrame.deserialize(io.BytesIO(scan.serialize())),
    ],
    ids=["deepcopy", "pickle", "serialize"],
)
def test_a_copy_keeps_the_listing_and_the_commit(tmp_path, duplicate):
    runs, archive = fleet(tmp_path / "runs", 1), tmp_path / "archive"
    pn.ingest(runs, archive)
    scan = pn.scan([runs, archive])
    pn.ingest(fleet(runs, 1, start=1), archive)
    second = duplicate(scan)
    assert second.collect().height == 4
    assert_frame_equal(duplicate(second).collect(), scan.collect())


def test_a_copy_says_when_its_archive_was_compacted(tmp_path):
    runs, archive = tmp_path / "runs", tmp_path / "archive"
    for start in range(2):
        pn.ingest(fleet(runs, 1, start), archive)
    pickled = pickle.dumps(pn.scan(archive))
    pn.compact(archive)
    # Polars 1 wraps what a source raises.
    with pytest.raises((pn.ArchiveError, pl.exceptions.ComputeError), match="retry with a new"):
        pickle.loads(pickled).collect()


def test_a_copy_is_strict_if_its_scan_was(tmp_path):
    pickled = pickle.dumps(pn.scan(write(tmp_path / "a.log", log()), strict=True))
    (tmp_path / "a.log").unlink()
    with pytest.raises((pn.ProblemError, pl.exceptions.ComputeError), match=r"a\.log"):
        pickle.loads(pickled).collect()


def test_another_release_is_refused(monkeypatch):
    pickled = pickle.dumps(pn.scan(RUNS))
    monkeypatch.setattr(_native, "__version__", "99.0.0")
    with pytest.raises((pn.InputError, pl.exceptions.ComputeError), match="that made it"):
        pickle.loads(pickled).collect()
