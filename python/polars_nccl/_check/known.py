"""Warnings whose meaning is known."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from polars_nccl._check.model import Finding, Job, Row, grouped

PEER_CLOSED = r"Connection closed by remote peer|Connection reset by peer"
RDMA_FAILED = r"Got completion.*(?:error|status=)"
VERSION_ADVICE = "Give every host the same NCCL; check LD_LIBRARY_PATH and the container image."
_FLUSH = re.compile(r"Got completion.*(?:error 5|status=5|status=\w+\(5)\b")


@dataclass(frozen=True)
class Known:
    code: str
    pattern: str
    writer_is_at_fault: bool
    advice: str
    is_fatal: bool = False
    """NCCL always fails the call, even if the program then shuts down in good order."""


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
        is_fatal=True,
    ),
    Known(
        "device_error",
        r"(?:cuda|hip) failure|Failed to (?:CUDA|HIP) \w*alloc|cuDriverGetVersion failed",
        True,
        "Check this host's GPUs, driver and free memory (nvidia-smi, Xid lines in dmesg).",
    ),
    Known(
        "rank_count_mismatch",
        r"mismatch in (?:rank count|info from procs)|has already checked in",
        False,
        "The processes disagree on their ranks or number; check what the launcher gives each.",
        is_fatal=True,
    ),
    Known(
        "versions_differ",
        r"Mismatched NCCL version",
        False,
        VERSION_ADVICE,
    ),
    Known(
        "no_algorithm",
        r"no algorithm/protocol available",
        False,
        "Unset NCCL_ALGO and NCCL_PROTO, or choose ones that this hardware has.",
        is_fatal=True,
    ),
    Known(
        "memory_registration",
        r"Unable to register memory|ibv_reg_mr\w* failed|ibv_create_[cq][qp] failed",
        True,
        "Raise the locked-memory limit (ulimit -l), and check the GPUDirect driver.",
    ),
    Known(
        "adapter_event",
        r"Got async (?:error )?event(?!.*(?:reregistration|port active|GID table|established))"
        r"|async fatal event",
        True,
        "Check this host's adapter and cable (ibstat, the port's error counters, dmesg).",
    ),
]
# The fabric causes these, and so does a peer that has gone.
NETWORK = [
    Known(
        "rdma_failure",
        rf"{RDMA_FAILED}|ibv_modify_qp failed",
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


@lru_cache(4096)
def _meaning(message: str) -> Known | None:
    kinds = CAUSES + NETWORK + EFFECTS
    return next((k for k in kinds if re.search(k.pattern, message, re.IGNORECASE)), None)


def _quoted(rows: list[Row]) -> str:
    count = sum(row["repeats"] for row in rows)
    return str(rows[0]["message"]).strip() + (f" ({count} such lines)" if count > 1 else "")


def _without_repeats(job: Job, rows: list[Row]) -> list[Row]:
    """PyTorch quotes NCCL's last error, which is news only if its rank logged no such warning."""
    warned = {job.process(row)["rank"] for row in rows if row["origin"] == "nccl"}

    def is_repeat(row: Row) -> bool:
        if row["origin"] != "torch" or not warned:
            return False
        return row["rank"] is None or None in warned or row["rank"] in warned

    return [row for row in rows if not is_repeat(row)]


def _findings(job: Job, kinds: list[Known]) -> Iterator[Finding]:
    lines = sorted(job.rows["warnings"], key=lambda row: bool(_FLUSH.search(row["message"])))
    found = grouped(lines, lambda row: _meaning(row["message"]))
    for known in kinds:
        if rows := _without_repeats(job, found.get(known, [])):
            blamed = [job.process(row) for row in rows] if known.writer_is_at_fault else []
            severity = "error" if known.is_fatal else job.severity
            yield Finding(known.code, severity, rows[0], _quoted(rows), known.advice, blamed)


def causes(job: Job) -> Iterator[Finding]:
    return _findings(job, CAUSES)


def network(job: Job) -> Iterator[Finding]:
    return _findings(job, NETWORK)


def effects(job: Job) -> Iterator[Finding]:
    return _findings(job, EFFECTS)


def other_warnings(job: Job) -> Iterator[Finding]:
    rows = [
        row
        for row in job.rows["warnings"]
        if row["origin"] == "nccl" and not _meaning(row["message"])
    ]
    for same in grouped(rows, lambda row: row["place"]).values():
        advice = "Such warnings also occur in healthy runs."
        yield Finding("other_warning", "info", same[0], _quoted(same), advice)
