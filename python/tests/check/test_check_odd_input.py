"""`check` neither crashes nor invents, whatever its files are called, labelled or mixed with.

All inputs here are synthetic, but for the examples.
"""

import json
import shutil

import pytest
from polars.testing import assert_frame_equal

import polars_nccl as pn
from tests.support import ROOT, log, write
from tests.support.jobs import call, info, job, start, up, warn

pytestmark = pytest.mark.filterwarnings("ignore::polars_nccl.ProblemWarning")

TIMEOUT = (
    "[E ProcessGroupNCCL.cpp:1] [PG 3 Rank 0] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=8, Timeout(ms)=10) ran for 11 milliseconds."
)
DUPLICATE = "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000"
NO_MEMORY = "Cuda failure 'out of memory'"


@pytest.fixture
def verdict(cli):
    """The exit status, and the findings, on which Python and the command line must agree."""

    def run(source):
        columns = ["severity", "code", "host", "rank", "candidates"]
        findings = pn.check(source).select(columns).rows()
        outcome = cli("check", source, "--format", "csv")
        assert outcome.csv.select(columns[:-1]).rows() == [row[:-1] for row in findings]
        return outcome.status, [row for row in findings if row[1] != "job_unfinished"]

    return run


def quotation(rank, text):
    lines = ["ncclInvalidUsage: This usually reflects invalid usage.", "Last error:", text]
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


def test_one_process_with_several_gpus_fails_before_any_init_line(verdict, cli, tmp_path):
    header = log(rows=(), hosts=["n0"] * 2, footer=False)
    write(tmp_path / "a.log", header.replace("101 on n0 device 0", "100 on n0 device 1"))
    with (tmp_path / "a.log").open("a") as file:
        file.write(warn(0, NO_MEMORY))
    status, findings = verdict(tmp_path)
    assert (status, findings[0]) == (1, ("error", "out_of_memory", "n0", None, None))
    pn.write_report(tmp_path / "a.log", tmp_path / "report.html")
    assert "out_of_memory" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "name",
    [
        *("lora_rank1/train.log", "lora_rank=1/train.log", "rank1_lr3/train.log"),
        *("lora_rank1.log", "local_rank1.log", "node-rank1.log", "frank1.log", "8rank_1node.log"),
    ],
)
def test_no_rank_is_read_into_a_name(name, verdict, tmp_path):
    write(tmp_path / name, TIMEOUT + "\n")
    assert verdict(tmp_path) == (1, [("error", "watchdog_timeout", None, None, None)])


@pytest.mark.parametrize(
    "name", ["rank{}/train.log", "lora_rank16/rank_{}.log", "rank{}/lora_rank16/a", "a-rank{}.err"]
)
def test_a_file_or_folder_named_for_its_rank_gives_it(name, verdict, tmp_path):
    for rank in (0, 1, 3):
        write(tmp_path / name.format(rank), TIMEOUT + "\n")
    assert verdict(tmp_path) == (1, [("error", "watchdog_timeout", None, 2, None)])


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"[rank1]:{TIMEOUT}", "watchdog_timeout"),
        ("slurmstepd: error: *** JOB 1 ON n0 CANCELLED AT 2026-01-01T00:00:00 ***", "job_killed"),
        ("0: srun: error: n1: task 1: Killed ", "rank_lost"),
    ],
)
def test_a_launchers_line_counts_when_a_record_follows_on_it(line, code, verdict, tmp_path):
    opening = "".join(up(rank) for rank in range(4))
    apart = write(tmp_path / "apart/a.log", f"{opening}{line}\n{call(0)}")
    glued = write(tmp_path / "glued/a.log", f"{opening}{line}{call(0)}")
    status, findings = verdict(glued)
    assert (status, findings) == verdict(apart)
    assert code in [finding[1] for finding in findings]
    warnings = [pn.scan(path, "warnings").drop("file_id").collect() for path in (glued, apart)]
    assert_frame_equal(*warnings)


@pytest.mark.parametrize(
    "opening",
    [
        "<!-- {} -->\nIt fails:\n",
        "<!-- {}\n",
        '<!-- {} -->\nMy topology:\n<system version="1"></system>\n',
    ],
)
def test_a_log_may_open_with_a_long_comment(opening, verdict, tmp_path):
    text = opening.format("Describe the fault. " * 100) + warn(0, DUPLICATE)
    path = write(tmp_path / "issue.md", text)
    assert verdict(path) == (1, [("error", "duplicate_gpu", "n0", None, None)])
    assert pn.check(path)["line"].to_list() == [text.count("\n")]


@pytest.mark.parametrize("version", ["2..9", ".2.9", "2." + "9" * 30 + ".1"])
def test_a_garbled_banner_gives_no_version(version, verdict, tmp_path):
    job(tmp_path, lambda rank: up(rank, version=version if rank == 1 else "2.28.9"))
    assert verdict(tmp_path) == (0, [])
    assert pn.scan(tmp_path, "banners").collect()["nccl_version"].to_list() == ["2.28.9"] * 3


def test_a_later_major_version_is_no_old_one(verdict, tmp_path):
    job(tmp_path / "absent", lambda rank: start(rank, version="3.0.1"), ranks=[0, 1, 3])
    assert verdict(tmp_path / "absent") == (1, [("error", "rank_absent", None, 2, None)])
    job(tmp_path / "early", lambda rank: info(rank, "NCCL version 3.0.1+cuda14.0"))
    assert verdict(tmp_path / "early") == (0, [])


def test_a_harmless_warning_hides_no_quoted_error(verdict, tmp_path):
    harmless = warn(0, "Failed to open libibverbs.so[.1]")
    write(tmp_path / "a.log", harmless + quotation(1, DUPLICATE))
    status, findings = verdict(tmp_path)
    assert (status, findings[0]) == (1, ("error", "duplicate_gpu", None, 1, None))


@pytest.mark.parametrize(
    ("quoting_rank", "blamed", "message"),
    [
        (0, ("n0", 0, None), NO_MEMORY),
        (2, (None, None, ["n0", "n2"]), f"{NO_MEMORY} (2 such lines)"),
    ],
)
def test_a_quotation_repeats_only_its_own_ranks_warning(
    quoting_rank, blamed, message, verdict, tmp_path
):
    opening = "".join(up(rank) for rank in range(4))
    write(tmp_path / "a.log", opening + warn(0, NO_MEMORY) + quotation(quoting_rank, NO_MEMORY))
    assert verdict(tmp_path) == (1, [("error", "out_of_memory", *blamed)])
    assert pn.check(tmp_path)["message"].to_list() == [message]


def test_a_lost_rank_is_cited_at_the_first_line_that_shows_it(tmp_path):
    closed = "Connection closed by remote peer n2<1>"
    flushed = f"Got completion with error 5: {closed}"
    write(tmp_path / "a.log", quotation(0, flushed) + quotation(1, closed))
    assert pn.check(tmp_path).filter(code="rank_lost")["line"].to_list() == [3]


WORKING_NAMES = [
    *("calls", "last_call", "repeats", "member", "hash", "nth", "found", "shape", "model", "text"),
    *("net", "nets", "candidates", "advice", "rows", "len", "literal", "first", "second"),
    *("what", "item", "name", "count_right", "op_count_right", "calls_right", "samples", "panel"),
    *("series", "time", "busbw", "placement", "size", "speed", "slow", "failed", "action"),
    *("evidence", "launches", "group", "step", "pairs", "row", "column", "x", "y", "total_ms"),
]
TAGS = dict.fromkeys(WORKING_NAMES, "100") | {"stage": "save"}


@pytest.fixture
def faults(tmp_path):
    """A source with faults for every family of rules."""
    source = tmp_path / "faults"
    for name in ("hang", "pairs", "topologies"):
        shutil.copytree(ROOT / "examples" / name, source / name)
    healthy = (source / "topologies/four_gpus.xml").read_text()
    write(source / "topologies/copy.xml", healthy)
    write(source / "topologies/narrow.xml", healthy.replace('width="16"', 'width="4"'))
    job(source / "mismatch", lambda rank: up(rank) + call(rank, count=8 + rank // 3))
    write(source / "timeout/a.log", "".join(f"[rank{rank}]:{TIMEOUT}\n" for rank in (0, 2)))
    write(source / "memory/a.log", warn(0, NO_MEMORY) * 2)
    record = {"polars_nccl_sweep": 1, "command": ["run"], "environment": [], "exit_code": 1}
    record |= {"timed_out": False, "started_at_us": 1, "duration_s": 1}
    write(source / "sweep/output.log", json.dumps(record) + "\n")
    return source


def test_no_other_label_than_job_changes_a_finding(faults, cli, tmp_path):
    plain = pn.check(faults)
    assert {
        *("rank_behind", "collective_mismatch", "watchdog_timeout", "out_of_memory"),
        *("pci_link_degraded", "command_failed"),
    } <= set(plain["code"])
    assert_frame_equal(pn.check(faults, tags=TAGS), plain)
    pn.ingest(faults, tmp_path / "archive", tags=TAGS)
    assert_frame_equal(pn.check(tmp_path / "archive"), plain, check_row_order=False)
    arguments = [f"--tag={name}={value}" for name, value in TAGS.items()]
    assert cli("check", faults, *arguments) == cli("check", faults)


def test_no_label_changes_a_report(faults, tmp_path):
    pn.write_report(faults, tmp_path / "plain.html")
    pn.write_report(faults, tmp_path / "labelled.html", tags=TAGS)
    is_same = (tmp_path / "plain.html").read_text() == (tmp_path / "labelled.html").read_text()
    assert is_same


def test_a_strict_gate_fails_on_warnings_but_not_on_remarks(cli, tmp_path):
    healthy = (ROOT / "examples/topologies/four_gpus.xml").read_text()
    narrow = write(tmp_path / "narrow.xml", healthy.replace('width="16"', 'width="4"'))
    remark = write(tmp_path / "remark.log", warn(0, "Failed to open libibverbs.so[.1]"))
    error = write(tmp_path / "error.log", warn(0, DUPLICATE))
    sources = [remark, narrow, error]
    assert [cli("check", source).status for source in sources] == [0, 0, 1]
    assert [cli("check", source, "--fail-on", "warning").status for source in sources] == [0, 1, 1]
