"""Input far beyond real use is refused clearly, or costs no more than its size."""

import gzip
import os
import resource
import subprocess
import sys

import pytest

import polars_nccl as pn
from polars_nccl._cli import output
from tests.support import ROOT, RUNS, dumps, jobs, log, write

TOPOLOGY = ROOT / "examples" / "topologies" / "four_gpus.xml"
HUGE = 2_000_000_000


def expanding(head, filler, mebibytes, tail=""):
    """A small gzip file that holds a great deal."""
    middle = gzip.compress(filler * (2**20 // len(filler))) * mebibytes
    return gzip.compress(head.encode()) + middle + gzip.compress(tail.encode())


def codes(source):
    return pn.scan(source, "problems").collect()["code"].to_list()


def test_reading_goes_on_after_a_huge_line(tmp_path):
    path = write(tmp_path / "a.gz", expanding(log(), b"x", 32, "\n" + log()))
    assert codes(path) == ["line_too_long"]
    with pytest.warns(pn.ProblemWarning):
        assert pn.scan(path).collect().height == 4


def test_deep_json_keeps_its_start(tmp_path):
    text = (RUNS / "flag_J_json.json").read_text().rstrip()[:-1] + ',"x":' + "[" * 100_000
    assert codes(write(tmp_path / "a.json", text)) == ["malformed_json"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (expanding("<system>", b" ", 17, "</system>"), "too large"),
        ("<system><cpu>" + "<pci>" * 100_000, "more than 64 deep"),
        ("<system><cpu " + " ".join(f'a{n}="1"' for n in range(999)) + "/>", "256 attributes"),
        ("<system><cpu>" + "<nic/>" * 70_000, "65536 elements"),
    ],
    ids=["bytes", "depth", "attributes", "elements"],
)
def test_xml_beyond_a_limit(tmp_path, content, reason):
    with pytest.raises(ValueError, match=reason):
        pn.Topology.read(write(tmp_path / "a.xml", content))


def test_too_many_devices_for_paths(tmp_path):
    gpus = "".join(
        f'<pci busid="{n:04x}:01:00.0" class="0x030200" link_speed="8 GT/s" link_width="16">'
        f'<gpu dev="{n}" sm="70" rank="{n}" gdr="1"/></pci>'
        for n in range(5000)
    )
    head = TOPOLOGY.read_text().split("<pci")[0]
    topology = pn.Topology.read(write(tmp_path / "a.xml", f"{head}{gpus}</cpu></system>"))
    with pytest.raises(ValueError, match="more than 4096 devices"):
        topology.paths()


def test_a_huge_claim_of_ranks_is_not_counted_out(tmp_path):
    write(tmp_path / "a.log", jobs.up(0, HUGE) + jobs.call(0, nranks=HUGE) + jobs.start(1, HUGE))
    assert pn.check(tmp_path)["host"].to_list() == ["n1"]


def test_huge_numbers_in_a_dumps_names(tmp_path):
    for number in (0, HUGE):
        dumps.dump(tmp_path, dumps.call(0, 1000), rank=number, buffer=number)
    assert pn.scan(tmp_path, "npkit_spans").collect()["rank"].to_list() == [0, HUGE]
    assert pn.write_trace(tmp_path, tmp_path / "trace.json") == 2


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        (["topo", "edit", TOPOLOGY, "--pci-width", "9" * 30], "a number of lanes"),
        (["suspects", RUNS, "--hosts", f"n[1-{HUGE}]"], "expected a range"),
    ],
)
def test_huge_arguments(cli, args, reason):
    outcome = cli(*args)
    assert (outcome.status, reason in outcome.err) == (2, True)


def test_a_huge_cell_pads_no_other_row(cli, tmp_path):
    write(tmp_path / "a.log", jobs.warn(0, "x" * 100_000) + jobs.warn(1, "y"))
    lines = cli("sql", "SELECT message, host FROM warnings", tmp_path).out.splitlines()
    assert (len(lines[1]), lines[2]) == (100_004, "y        n1")


@pytest.mark.parametrize("form", ["table", "markdown", "csv"])
def test_printing_in_pieces_changes_nothing(cli, monkeypatch, form):
    args = "sql", "SELECT size_bytes, collective FROM perf", RUNS, "--format", form
    whole = cli(*args).out
    monkeypatch.setattr(output, "_CHUNK_ROWS", 7)
    assert cli(*args).out == whole


@pytest.mark.parametrize(("filler", "mebibytes"), [(b" ", 100), (b'{"a":0},', 8)])
def test_json_keeps_what_lies_within_its_limits(tmp_path, filler, mebibytes):
    text = (RUNS / "flag_J_json.json").read_text().rstrip()[:-1] + ',"x":['
    path = write(tmp_path / "a.gz", expanding(text, filler, mebibytes, "0]}"))
    assert "unreadable_file" in codes(path)
    with pytest.warns(pn.ProblemWarning, match="over 64 MiB"):
        assert pn.scan(path).collect().height == pn.scan(RUNS / "flag_J_json.json").collect().height


def test_a_file_that_expands_without_end_is_refused_within_bounded_memory(tmp_path):
    path = write(tmp_path / "a.gz", expanding(log(), b"x", 20_000))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "polars_nccl", "summary", path]
    env = os.environ | {"POLARS_MAX_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, env=env)
    assert (done.returncode, "1 MiB" in done.stdout) == (1, True)
    assert "expands more than 500 times" in done.stderr


def test_a_dump_file_that_expands_far_beyond_any_buffer(tmp_path):
    dumps.dump(tmp_path, dumps.call(0, 1000))
    write(tmp_path / "gpu_events_rank_0_buf_1.gz", gzip.compress(bytes(2**20)) * 160)
    assert "unreadable_file" in codes(tmp_path)


def test_deep_toml(cli, tmp_path):
    assert cli("check", RUNS, "--expect", write(tmp_path / "a", "a=" + "[" * 5000)).status == 2
