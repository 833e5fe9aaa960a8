"""Jobs that are known from launchers, tracebacks and the kernel's log. All inputs are synthetic."""

import os
import time

import pytest

import polars_nccl as pn
from polars_nccl._check.synthetic import raised, summary, timeout
from tests.support import write
from tests.support.jobs import call, info, job, start, up, warn

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
CAUGHT = 'Traceback (most recent call last):\n  File "data.py", line 3, in load\nOSError: busy\n'
CLOSED = "socketProgress: Connection closed by remote peer n0<1>"
TIMEOUTS = timeout(0) + timeout(1) + timeout(3)


def xid(clock, host="node2"):
    event = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."
    return f"Jan 01 {clock} {host} kernel: {event}\n"


def first(source):
    return pn.check(source).select("severity", "code", "host", "rank").row(0)


@pytest.mark.parametrize(
    ("culprit", "expected"),
    [
        (raised("KeyError: 'x'", rank=2) + summary(rank=2, exit_code=1), "application_error"),
        (CAUGHT + summary(rank=2, exit_code=1), "application_error"),
        (raised(ECC, rank=2) + summary(rank=2, exit_code=-6), "device_error"),
        (summary(rank=2, exit_code=-9), "rank_lost"),
        (summary(rank=2, exit_code=-15), "watchdog_timeout"),
        (CAUGHT + summary(rank=2, exit_code=-15), "watchdog_timeout"),
    ],
)
@pytest.mark.parametrize("name", ["node{}.log", "node{}/out", "logs/node{}.err"])
def test_the_culprit_outranks_its_victims(culprit, expected, name, tmp_path):
    for rank in range(4):
        # A victim may fail in any way once it has timed out.
        victim = (
            timeout(rank) + raised("ValueError: nan", rank=rank) + summary(rank=rank, exit_code=-11)
        )
        write(tmp_path / name.format(rank), culprit if rank == 2 else victim)
    assert first(tmp_path) == ("error", expected, "node2", 2)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (xid("11:49:00"), "device_error"),
        (xid("03:00:00"), "watchdog_timeout"),
        (xid("15:00:00"), "watchdog_timeout"),
        (xid("11:49:00").replace("79,", "145, RLW Nonfatal"), "watchdog_timeout"),
    ],
)
def test_an_xid_counts_only_in_the_jobs_time(line, code, tmp_path):
    write(tmp_path / "job.log", TIMEOUTS + summary(rank=0, exit_code=-6))
    write(tmp_path / "kernel.log", line)
    assert pn.check(tmp_path).filter(severity="error")["code"].to_list() == [code]


def test_an_xid_does_not_fail_a_job_that_finished(tmp_path):
    end = "comm 0x10 rank {} nranks 4 cudaDev 0 busId 60 - Destroy COMPLETE"
    job(tmp_path, lambda rank: up(rank) + info(rank, end.format(rank)))
    write(tmp_path / "kernel.log", xid("11:49:00", host="n2"))
    assert pn.check(tmp_path).select("severity", "code").rows() == [("info", "kernel_event")]


@pytest.mark.parametrize(
    "text",
    [
        summary(rank=0, exit_code=3),
        summary(rank=0, exit_code=-6),
        raised("torch.distributed.DistStoreError: Timed out waiting for clients", rank=0),
    ],
)
def test_a_failed_job_always_has_an_error(text, tmp_path):
    assert first(write(tmp_path / "a.log", text)) == ("error", "unexplained_failure", None, None)


def test_two_slurm_jobs_in_a_folder_stay_apart(tmp_path):
    write(tmp_path / "slurm-1.out", raised("KeyError: 'x'", rank=1))
    write(tmp_path / "slurm-2.out", raised(ECC, rank=2))
    assert pn.check(tmp_path).select("job", "code").rows() == [
        ("slurm-1.out", "application_error"),
        ("slurm-2.out", "device_error"),
    ]


def test_a_job_is_no_error_wherever_its_log_has_got_to(tmp_path):
    stages = [
        lambda rank: info(rank, "NCCL version 2.28.9+cuda13.0"),
        lambda rank: start(rank).splitlines(keepends=True)[1],
        lambda rank: up(rank).splitlines(keepends=True)[2],
        call,
        lambda rank: call(rank) + CAUGHT * (rank == 0),
    ]
    lines = [stage(rank) for stage in stages for rank in range(4)]
    for count in range(1, len(lines) + 1):
        write(tmp_path / f"{count}/job.log", "".join(lines[:count]).replace("0xabc", f"0xa{count}"))
    assert set(pn.check(tmp_path)["severity"]) == {"info"}


def test_a_standstill_gives_the_age_of_its_logs(tmp_path):
    job(tmp_path, lambda rank: up(rank) + call(rank) * (2 if rank == 3 else 3))
    assert first(tmp_path) == ("info", "rank_behind", "n3", 3)
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 11_000,) * 2)
    assert first(tmp_path) == ("warning", "rank_behind", "n3", 3)
    assert pn.check(tmp_path)["message"][0].endswith(
        "may still be running (its log was last written 3 hours ago)"
    )


@pytest.mark.parametrize(
    ("trace", "severity"), [("", "info"), (info(1, "transport/net.cc:1134 -> 6"), "error")]
)
def test_a_closed_connection_may_be_a_teardown(trace, severity, tmp_path):
    job(tmp_path, lambda r: up(r, version="2.30.7") + (warn(r, CLOSED) + trace) * (r == 1))
    assert first(tmp_path)[0] == severity


def test_an_address_names_the_peer_that_was_lost(tmp_path):
    def log_of(rank):
        listens = info(rank, f"Bootstrap: Using eth0:10.0.0.{rank}<0>")
        return listens + up(rank) + warn(rank, CLOSED.replace("n0", "10.0.0.3")) * (rank == 1)

    assert first(job(tmp_path, log_of)) == ("error", "rank_lost", "n3", 3)
