"""Warnings whose meaning is known."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from polars_nccl._check.model import Finding, Job, Row, grouped

PEER_CLOSED = r"Connection closed by remote peer|Connection reset by peer"


@dataclass(frozen=True)
class Known:
    code: str
    pattern: str
    writer_is_at_fault: bool
    advice: str


CAUSES = [
    Known(
        "shared_memory_exhausted",
        r"shared memory segment|failed to extend /dev/shm",
        True,
        "Enlarge /dev/shm: --shm-size or --ipc=host for Docker, a memory emptyDir in Kubernetes.",
    ),
    Known(
        "duplicate_gpu",
        r"Duplicate GPU detected",
        True,
        "Give each rank its own GPU: set the device from the local rank.",
    ),
    Known(
        "device_error",
        r"(?i)(?:cuda|hip) failure|Failed to (?:CUDA|HIP) \w*alloc|cuDriverGetVersion failed",
        True,
        "Check this host's GPUs, driver and free memory (nvidia-smi, Xid lines in dmesg).",
    ),
    Known(
        "rank_count_mismatch",
        r"mismatch in (?:rank count|info from procs)|has already checked in",
        False,
        "The processes disagree on their ranks or number; check what the launcher gives each.",
    ),
    Known(
        "versions_differ",
        r"Mismatched NCCL version",
        False,
        "Give every host the same NCCL; check LD_LIBRARY_PATH and the container image.",
    ),
    Known(
        "no_algorithm",
        r"no algorithm/protocol available",
        False,
        "Unset NCCL_ALGO and NCCL_PROTO, or choose ones that this hardware has.",
    ),
    Known(
        "memory_registration",
        r"Unable to register memory|ibv_reg_mr\w* failed|ibv_create_[cq][qp] failed",
        True,
        "Raise the locked-memory limit (ulimit -l), and check the GPUDirect driver.",
    ),
    Known(
        "adapter_event",
        r"(?i)Got async (?:error )?event(?!.*(?:reregistration|port active))|async fatal event",
        True,
        "Check this host's adapter and cable (ibstat, the port's error counters, dmesg).",
    ),
    Known(
        "rdma_failure",
        r"Got completion.*(?:error|status=)|ibv_modify_qp failed",
        False,
        "Test the path between this host and its peer (ib_write_bw). Error 12 means that the peer "
        "stopped answering, because it died or the link did; 5 only follows another error.",
    ),
    Known(
        "peer_unreachable",
        r"socket(?:Start|Poll)Connect",
        False,
        "Check NCCL_SOCKET_IFNAME, routes and firewalls, and that the peer is still alive.",
    ),
]
EFFECTS = [
    Known(
        "size_mismatch",
        r"message truncated|collective mismatch",
        False,
        "The ranks disagree on a size or a setting; rerun with NCCL_DEBUG_SUBSYS=INIT,ENV,COLL.",
    ),
    Known(
        "peer_closed",
        PEER_CLOSED,
        False,
        "Another process died, and the writer is a victim. Look for the one that did not warn.",
    ),
    Known(
        "job_killed",
        r"error: \*\*\* |oom.kill|^srun: error",
        False,
        "A time limit usually ends a hang, and srun's exits follow the first task that failed.",
    ),
]


def _meaning(row: Row) -> Known | None:
    return next((k for k in CAUSES + EFFECTS if re.search(k.pattern, row["message"])), None)


def _quoted(rows: list[Row]) -> str:
    count = sum(row["repeats"] for row in rows)
    return str(rows[0]["message"]).strip() + (f" ({count} such lines)" if count > 1 else "")


def _findings(job: Job, kinds: list[Known]) -> Iterator[Finding]:
    found = grouped((row for row in job.rows["warnings"] if row["origin"] != "torch"), _meaning)
    for known in kinds:
        if rows := found.get(known):
            blamed = [job.process(row) for row in rows] if known.writer_is_at_fault else []
            yield Finding(known.code, job.severity, rows[0], _quoted(rows), known.advice, blamed)


def causes(job: Job) -> Iterator[Finding]:
    return _findings(job, CAUSES)


def effects(job: Job) -> Iterator[Finding]:
    return _findings(job, EFFECTS)


def other_warnings(job: Job) -> Iterator[Finding]:
    rows = [row for row in job.rows["warnings"] if row["origin"] == "nccl" and not _meaning(row)]
    for same in grouped(rows, lambda row: row["place"]).values():
        advice = "Such warnings also occur in healthy runs."
        yield Finding("other_warning", "info", same[0], _quoted(same), advice)
