"""Ctrl-C and closed streams. Each command is held at a known point, so nothing is timed."""

import os
import signal
import subprocess
import sys

import pytest

import polars_nccl as pn
from tests.support import ROOT, RUNS, assert_plain_parquet_agrees, fleet, write

EXAMPLES = ROOT / "examples"
PROGRAM = """
import itertools, os, sys, time
from polars_nccl._cli import main, progress

def ready():
    os.write(1, b"ready\\n")

def looping(*_):
    ready()
    while True:
        time.sleep(0.01)

def native(*_):
    # Like Polars and Rust, this never returns to Python to look for signals.
    ready()
    sum(itertools.repeat(0))

{}
sys.exit(main())
"""
READING = "progress.watcher = lambda: {}"
IMPORTING = """
class Finder:
    def find_spec(self, name, *_):
        if name == {!r}:
            looping()
sys.meta_path.insert(0, Finder())
"""


def interrupted(setup, *args, number=signal.SIGINT, inherited=signal.SIG_DFL):
    """The status and the standard error of a command whose group gets a signal once it is ready."""
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM.format(setup), *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, inherited),
    ) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            os.killpg(process.pid, number)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, err


@pytest.mark.parametrize(
    "setup",
    [
        IMPORTING.format("polars_nccl._cli.commands.summary"),
        IMPORTING.format("polars.lazyframe"),
        IMPORTING.format("polars_nccl._perf.results"),
        READING.format("looping"),
        READING.format("native"),
    ],
    ids=["command", "polars", "package", "python", "native"],
)
def test_ctrl_c_ends_a_command_quietly(setup):
    assert interrupted(setup, "summary", RUNS) == (-signal.SIGINT, b"")


def test_a_background_job_goes_on():
    setup = READING.format("lambda *_: (ready(), sys.stdin.read())")
    assert interrupted(setup, "summary", RUNS, inherited=signal.SIG_IGN) == (0, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_output_file_stays_as_it_was(tmp_path, number):
    path = write(tmp_path / "trace.json", "older")
    setup = """
def watch(*_):
    if len(os.listdir(os.path.dirname(sys.argv[-1]))) > 1:
        looping()
progress.watcher = lambda: watch
"""
    outcome = interrupted(setup, "trace", EXAMPLES / "late_rank", "-o", path, number=number)
    assert outcome == (-number, b"")
    assert path.read_text() == "older"
    if number == signal.SIGINT:
        assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_ingest_is_finished_by_the_next(tmp_path):
    runs, archive = fleet(tmp_path / "runs", 20), tmp_path / "archive"
    outcome = interrupted(READING.format("looping"), "ingest", runs, "--to", archive)
    assert outcome == (-signal.SIGINT, b"")
    pn.ingest(runs, archive)
    assert pn.scan(archive, "tests").collect().height == 20
    assert_plain_parquet_agrees(archive)


def test_tidying_that_is_stuck_is_cut_short(tmp_path):
    setup = """
from polars_nccl._cli.commands import compact
def stuck(*_, **__):
    try:
        looping()
    finally:
        time.sleep(600)
compact.compact = stuck
"""
    assert interrupted(setup, "compact", tmp_path) == (-signal.SIGINT, b"")


@pytest.mark.parametrize(("unbuffered", "status"), [("", 1), ("1", 128 + signal.SIGPIPE)])
def test_a_closed_pipe_does_not_pass_a_gate(unbuffered, status):
    with subprocess.Popen(
        [sys.executable, "-m", "polars_nccl", "check", EXAMPLES / "hang"],
        env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


@pytest.mark.parametrize(("stream", "source", "status"), [("stdout", RUNS, 0), ("stderr", "no", 2)])
def test_a_closed_stream_is_no_error(cli, monkeypatch, stream, source, status):
    monkeypatch.setattr(sys, stream, None)
    outcome = cli("summary", source)
    assert (outcome.status, outcome.out, outcome.err) == (status, "", "")
