"""Odd names and kinds of file, and text that must not act on whatever shows it."""

import csv
import io
import itertools
import os
import re
import subprocess
import sys

import pytest

import polars_nccl as pn
from polars_nccl._base.text import UNSAFE
from tests.support import ROOT, RUNS, dumps, fleet, jobs, log, write

TOPOLOGY = ROOT / "examples" / "topologies" / "four_gpus.xml"
NOT_UTF8 = os.fsdecode(b"caf\xe9")
linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, names must be UTF-8")
NAMES = ["a b", "a[1]*?", "a\nb", "%20#{x}", "a\\b"]


def problems(frame):
    return frame.select("file", "code").collect().rows()


@pytest.mark.parametrize("name", [*NAMES, pytest.param(NOT_UTF8, marks=linux)])
def test_any_name_can_be_read_and_written(tmp_path, name):
    path = write(tmp_path / name / name, log())
    for source in (path, path.parent, tmp_path):
        assert pn.scan(source).collect().height == 2
    pn.Topology.read(TOPOLOGY).write(path)
    assert pn.Topology.read(path).fingerprint == pn.Topology.read(TOPOLOGY).fingerprint
    assert pn.write_trace(dumps.dump(path.parent, dumps.call(0, 10)), path) == 1


@pytest.mark.parametrize("name", NAMES)
def test_an_archive_may_have_any_name(tmp_path, name):
    for number in range(2):
        pn.ingest(fleet(tmp_path / "runs", 1, number), tmp_path / name)
    pn.compact(tmp_path / name)
    assert pn.scan(tmp_path / name).collect().height == 4


def test_no_archive_is_written_where_it_could_not_be_read(tmp_path):
    with pytest.raises(ValueError, match="must be UTF-8"):
        pn.ingest(RUNS, tmp_path / NOT_UTF8)
    assert not list(tmp_path.iterdir())


def test_link_loops_and_pipes_in_a_folder(tmp_path):
    write(tmp_path / "runs" / "a.log", log())
    (tmp_path / "runs" / "up").symlink_to("..")
    (tmp_path / "self").symlink_to("self")
    os.mkfifo(tmp_path / "pipe")
    assert problems(pn.scan(tmp_path, "problems")) == [("self", "unreadable_file")]
    with pytest.warns(pn.ProblemWarning):
        assert pn.scan(tmp_path, "tests").collect()["file"].to_list() == ["runs/a.log"]


@pytest.mark.parametrize("args", [["summary"], ["topo", "show"], ["check", RUNS, "--expect"]])
def test_a_named_pipe_is_refused_unopened(cli, tmp_path, args):
    os.mkfifo(tmp_path / "pipe")
    outcome = cli(*args, tmp_path / "pipe")
    assert (outcome.status, "is a pipe" in outcome.err) == (2, True)


def test_a_file_that_vanishes_after_listing(tmp_path):
    fleet(tmp_path, 3)
    tests, found = pn.scan(tmp_path, "tests"), pn.scan(tmp_path, "problems")
    (tmp_path / "00001.log").unlink()
    assert problems(found) == [("00001.log", "unreadable_file")]
    with pytest.warns(pn.ProblemWarning, match="00001.log"):
        assert tests.collect().height == 2


def test_what_may_not_be_read(tmp_path):
    fleet(tmp_path, 2)
    fleet(tmp_path / "shut", 1)
    for name in ("00000.log", "shut"):
        (tmp_path / name).chmod(0)
    # Root reads anything, unless it gives up that right.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    query = "SELECT file, code FROM problems"
    command = [*drop, sys.executable, "-m", "polars_nccl", "sql", query, tmp_path, "--format=csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    (tmp_path / "shut").chmod(0o700)
    if done.stderr.startswith("setpriv"):
        pytest.skip(done.stderr)
    assert done.stdout.split()[1:] == ["00000.log,unreadable_file", "shut,unreadable_file"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("loop", "symbolic links"), ("new/", "is a folder"), ("file/a", "Not a directory")],
)
def test_an_output_that_cannot_be_written(cli, tmp_path, name, reason):
    (tmp_path / "loop").symlink_to("loop")
    write(tmp_path / "file", "")
    outcome = cli("topo", "edit", TOPOLOGY, "--disable-nvlink", "-o", f"{tmp_path}/{name}")
    assert (outcome.status, reason in outcome.err) == (2, True)
    assert sorted(os.listdir(tmp_path)) == ["file", "loop"]


def test_a_replaced_file_keeps_its_mode_and_links(tmp_path):
    path = write(tmp_path / "a.xml", "")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    pn.Topology.read(TOPOLOGY).write(tmp_path / "link")
    assert (path.stat().st_mode & 0o777, "<system" in path.read_text()) == (0o600, True)


@pytest.mark.parametrize("form", ["table", "csv", "json", "markdown"])
def test_no_command_passes_on_control_codes(cli, tmp_path, form):
    code = "\x1b]0;x\x07\x9b\u202e"
    runs = tmp_path / f"k={code}"
    for number, hosts in enumerate(itertools.combinations(["a\u202e", "b", "c", "d"], 2)):
        text = log([(2**26, 9e3 if number < 3 else 1e3)], hosts, footer=number > 0)
        write(runs / f"{number}{code}.log", text + jobs.warn(0, code))
    write(runs / "hang.log", jobs.up(0) + jobs.warn(0, f"Cuda failure '{code}'"))
    xml = write(runs / f"{code}.xml", TOPOLOGY.read_text().replace("x86_64", "\x9b\u202e"))
    for args in [
        ["summary", tmp_path, "--by", "k"],
        ["check", tmp_path],
        ["suspects", tmp_path, "--by", "k"],
        ["compare", tmp_path, tmp_path, "--by", "k"],
        ["sql", "SELECT * FROM warnings", tmp_path],
        ["topo", "diff", tmp_path],
        ["topo", "diff", xml, TOPOLOGY],
    ]:
        outcome = cli(*args, "--format", form)
        assert outcome.out, args
        assert not re.search(UNSAFE, (outcome.out + outcome.err).replace("\n", "")), args
    for args in [["show", xml], ["edit", xml, "--disable-nvlink"], ["show", runs / code]]:
        outcome = cli("topo", *args)
        assert not re.search(UNSAFE, (outcome.out + outcome.err).replace("\n", "")), args


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ["=A1", "+A1", "-A1", "@A1", " =A1", "\uff1dA1"]),
        ("\t=A1", "\\t=A1"),
        ("a;=A1", "a;'=A1"),
        *((text, text) for text in ["-1.5", "a=b", "a; -b"]),
    ],
)
def test_csv_holds_no_formula(cli, text, cell):
    query = f"SELECT '{text}' AS \"{text}\", ['{text}'] AS list FROM tests LIMIT 1"
    out = cli("sql", query, RUNS, "--format", "csv").out
    assert list(csv.reader(io.StringIO(out))) == [[cell, "list"], [cell, cell]]


def test_bytes_print_as_json(cli):
    query = "SELECT CAST('a' AS BYTEA) AS b FROM tests LIMIT 1"
    assert cli("sql", query, RUNS, "--format", "json").out == '[{"b":"a"}]\n'


def test_usage_errors_pass_on_no_control_codes(cli):
    assert "\x1b" not in cli("compact", "a", "\x1b[2J").err


def test_a_glob_follows_no_link_loop(tmp_path):
    write(tmp_path / "sub/a.log", log())
    for name in ("A", "up"):
        (tmp_path / name).symlink_to(".")
    assert pn.scan(f"{tmp_path}/**/*.log", "files").collect()["file"].to_list() == ["sub/a.log"]
