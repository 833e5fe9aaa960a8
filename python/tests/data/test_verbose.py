"""The reasons that `--verbose` and the logger give for skipping a file. Inputs are synthetic."""

import logging
import os

import pytest

import polars_nccl as pn
from tests.support import log, write

ROWS = [(8, 1.0), (16, 2.0), (32, 3.0)]


def write_at(path, rows, second):
    write(path, log(rows, footer=False))
    os.utime(path, (second, second))
    return path


@pytest.fixture
def reasons(caplog, tmp_path):
    """Gives what has been logged since the last call."""
    caplog.set_level(logging.DEBUG, "polars_nccl")

    def take():
        messages = [message.replace(f"{tmp_path.resolve()}/", "") for message in caplog.messages]
        caplog.clear()
        return sorted(messages)

    return take


def test_a_scan_says_what_it_passes_over(tmp_path, reasons):
    runs = tmp_path / "runs"
    pn.ingest(write(runs / "a.log", log()), runs / "archive")
    write(runs / "100%s.txt", "unrelated")
    (runs / "latest.log").symlink_to("a.log")
    os.mkfifo(runs / "pipe")
    pn.scan(runs).collect()
    assert reasons() == [
        "skipped runs/100%s.txt: nothing in it was recognised",
        "skipped runs/archive: it is an archive within a source; to read it, give its own path",
        "skipped runs/latest.log: it was reached twice, and is the same as runs/a.log",
        "skipped runs/pipe: it is a pipe, a socket or a device",
    ]


def test_an_ingest_says_why_it_skips_and_replaces(tmp_path, reasons):
    runs, archive = tmp_path / "runs", tmp_path / "archive"
    write_at(runs / "a.log", ROWS[:2], 100)
    pn.ingest(runs, archive)
    assert reasons() == []
    write_at(runs / "copy.log", ROWS[:2], 200)
    write_at(runs / "early.log", ROWS[:1], 50)
    pn.ingest(runs, archive)
    assert reasons() == [
        "skipped runs/a.log: it is archived already",
        "skipped runs/copy.log: it is a copy of the archived runs/a.log",
        "skipped runs/early.log: it is an earlier state of the archived runs/a.log",
    ]
    pn.ingest(write_at(runs / "a.log", ROWS, 300), archive)
    assert reasons() == [
        "runs/a.log replaced the archived runs/a.log: it has grown since, or more of it can be read"
    ]


def test_it_can_be_switched_on_and_off_in_one_process(tmp_path, cli):
    write(tmp_path / "a.log", log())
    write(tmp_path / "notes.txt", "unrelated")
    for options in (["--verbose"], [], ["--verbose"]):
        outcome = cli("sql", "SELECT count(*) FROM perf", tmp_path, *options)
        assert outcome.err.count("notes.txt: nothing in it was recognised") == len(options)
