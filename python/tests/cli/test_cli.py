import json
import subprocess
import sys

import pytest

from polars_nccl._cli import progress
from tests.support import ROOT, RUNS, damaged_log, log, write


def test_summary_for_people(cli, tmp_path):
    outcome = cli("summary", write(tmp_path / "a.log", log([(2**26, 862.8), (1000, 5.0)])))
    assert (outcome.status, outcome.err) == (0, "")
    header, small, large = outcome.out.splitlines()
    assert "1000 B" in small
    assert "64 MiB" in large
    assert header.index("median_time_us") + len("median_time_us") == large.index("862.80") + 6


def test_formats(cli, tmp_path):
    query = "sql", "SELECT size_bytes, cpu_time_us, time_us FROM perf LIMIT 1"
    path = write(tmp_path / "a.log", log())
    assert cli(*query, path, "--format", "csv").out.splitlines()[1] == "1024,,10.0"
    assert json.loads(cli(*query, path, "--format", "json").out) == [
        {"size_bytes": 1024, "cpu_time_us": None, "time_us": 10.0}
    ]
    assert cli(*query, path, "--format", "markdown").out.splitlines()[1:] == [
        "| ---: | ---: | ---: |",
        "| 1 KiB | - | 10.00 |",
    ]


@pytest.mark.parametrize("form", ["table", "csv", "json", "markdown"])
def test_every_column_prints(cli, form):
    outcome = cli("sql", "SELECT * FROM tests JOIN files USING (file_id)", RUNS, "--format", form)
    assert outcome.status == 0
    assert "node1" in outcome.out


def test_where_and_a_query_that_comes_last(cli, tmp_path):
    for name in "abc":
        write(tmp_path / f"host={name}/x.log", log())
    options = "--where", "host=a", "--where", "host=c", "--format", "csv"
    found = cli("sql", tmp_path, *options, "SELECT label_host FROM tests").csv
    assert found["label_host"].to_list() == ["a", "c"]


@pytest.mark.parametrize("form", ["table", "csv", "json", "markdown"])
def test_text_from_files_stays_text(cli, tmp_path, form):
    write(tmp_path / "=1+1|<b>\x1b[2J\x9b.log", damaged_log())
    outcome = cli("sql", "SELECT file FROM tests", tmp_path, "--format", form)
    assert not {"\x1b", "\x9b"} & set(outcome.out + outcome.err)
    expected = {
        "table": "\n=1+1|<b>\\x1b",
        "csv": "\n'=1+1",
        "json": '"=1+1',
        "markdown": r"\|\<b\>",
    }
    assert expected[form] in outcome.out


def test_exit_status(cli, tmp_path):
    write(tmp_path / "a.log", damaged_log())
    outcome = cli("summary", tmp_path)
    assert (outcome.status, outcome.err.count("\n")) == (0, 1)
    assert cli("summary", tmp_path, "--strict").status == 1
    (tmp_path / "b.log").symlink_to("nowhere")
    outcome = cli("summary", tmp_path)
    assert (outcome.status, outcome.out.count("\n")) == (1, 3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["summary", "missing"], "no such file or folder: missing"),
        (["summary", RUNS, "--where", "a=b"], "no label or column 'a'"),
        (["summary", RUNS, "--tag", "a"], "expected NAME=VALUE"),
        (["summary", RUNS, "--label", "{a"], "a brace has no partner"),
        (["sql", "SELECT nope FROM perf", RUNS], "nope"),
        (["sql", "SELEKT 1", RUNS], "SELEKT"),
    ],
)
def test_could_not_run(cli, args, message):
    outcome = cli(*args)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def run_without_polars(*args):
    command = [sys.executable, "-X", "importtime", "-m", "polars_nccl", *args]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "polars_nccl._base.text" in done.stderr
    assert "polars.dataframe" not in done.stderr
    return done.stdout


def test_help_has_examples_and_loads_no_polars():
    assert "polars-nccl summary runs/" in run_without_polars("--help")


def test_a_trace_of_raw_dumps_loads_no_polars(tmp_path):
    run_without_polars("trace", ROOT / "examples" / "late_rank", "-o", tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-m", "polars_nccl", "sql", "SELECT * FROM perf", RUNS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_for_terminals(cli, monkeypatch, terminal):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert ("reading" in cli("summary", RUNS).err) == terminal


@pytest.mark.parametrize("fault", [KeyError("device"), MemoryError(), BaseException("panic")])
def test_a_crash_is_no_finding(cli, monkeypatch, fault):
    def crash(*_, **__):
        raise fault

    monkeypatch.setattr("polars.SQLContext.execute", crash)
    outcome = cli("sql", "SELECT * FROM perf", RUNS)
    assert (outcome.status, "polars-nccl: error: " in outcome.err) == (2, True)
