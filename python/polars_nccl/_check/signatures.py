"""What log lines mean: the one table of patterns.

The parsers keep a line and say which program wrote it, its *origin*. Each `Signature` that matches
it then adds to its `Meaning`: that the job failed, a typed fact for the rules, or a finding of its
own. A line that matches none means nothing. This is decided here and not while parsing, so that an
archive gains from every pattern that is added later.

To add a known message, add a `Signature` with a `rule`. Its examples become its tests.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import TypeVar, get_type_hints

from polars_nccl._check.rule import Impact, Rule, Tier

NCCL = "nccl"
TORCH = "torch"
SLURM = "slurm"
NCCL_TESTS = "nccl-tests"
"""The origin of a launch's `failure`. The others are values of `origin` in `warnings`."""

# PyTorch's exceptions quote NCCL's last warning.
_NCCL_OR_QUOTED = (NCCL, TORCH)
_NEEDS_WARNINGS = "`NCCL_DEBUG=WARN` or `INFO`, or PyTorch's exception, which quotes the warning."
_NUMBER = "[0-9]{1,18}"


@dataclass(frozen=True)
class Fact:
    """Something that a line says. The fields are filled from the pattern's named groups."""


@dataclass(frozen=True)
class TimedOut(Fact):
    """PyTorch's watchdog gave up on some work. Early versions do not number it."""

    number: int | None
    operation: str
    elements: int | None


@dataclass(frozen=True)
class Enqueued(Fact):
    """The number of the last work that a rank of PyTorch enqueued."""

    number: int


@dataclass(frozen=True)
class GroupRank(Fact):
    """The writer's rank within one of PyTorch's process groups."""

    rank: int


@dataclass(frozen=True)
class TaskDied(Fact):
    """Slurm saw tasks crash or be killed. `task` is unknown if there were several."""

    task: int | None


@dataclass(frozen=True)
class NamedPeer(Fact):
    host: str


@dataclass(frozen=True)
class DeviceFailed(Fact):
    """A call of nccl-tests to CUDA or HIP failed."""

    host: str


class JobCancelled(Fact):
    """Slurm began to end the whole job."""


class ConnectionClosed(Fact):
    """The other end of a connection went away."""


class TransferFailed(Fact):
    """An RDMA transfer ended in an error."""


class TransferFlushed(Fact):
    """An RDMA transfer was dropped because an earlier one had failed."""


class TooSlow(Fact):
    """nccl-tests measured less than NCCL_TESTS_MIN_BW."""


class Blame(Enum):
    NOBODY = auto()
    """The writer may only have noticed."""
    WRITER = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    pattern: str
    """Searched for anywhere in the message, in any letter case."""
    examples: Sequence[str]
    """A message for each wording that the pattern is meant for."""
    origins: Sequence[str] = _NCCL_OR_QUOTED
    fails_job: bool = False
    """Whether the line proves that the job failed."""
    fact: type[Fact] | None = None
    rule: Rule | None = None
    """The finding that the line is by itself. The first signature with one decides."""
    blames: Blame = Blame.NOBODY

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.IGNORECASE)


# These two are also found without a warning, by detectors in `rules.startup`.
RANK_COUNT_MISMATCH = Rule(
    code="rank_count_mismatch",
    tier=Tier.CAUSE,
    impact=Impact.FAILS,
    what="The processes disagree on how many ranks there are, or two took the same rank. Where "
    "the logs show each one's claim, the minority is blamed.",
    needs="`NCCL_DEBUG=INFO` to name the processes; `WARN` shows only that it happened.",
    advice="The processes disagree on their ranks or number; check what the launcher gives each.",
)
VERSIONS_DIFFER = Rule(
    code="versions_differ",
    tier=Tier.CAUSE,
    impact=Impact.CAN_FAIL,
    what="The ranks run different versions of NCCL. The minority is blamed.",
    needs="`NCCL_DEBUG=INFO` and NCCL 2.22 or later, in which every process prints its version.",
    advice="Give every host the same NCCL; check LD_LIBRARY_PATH and the container image.",
)
_RDMA_FAILURE = Rule(
    code="rdma_failure",
    tier=Tier.SYMPTOM,
    impact=Impact.CAN_FAIL,
    what="A transfer over InfiniBand or RoCE failed, or its connection could not be set up. The "
    "fabric causes this, and so does a peer that has died.",
    needs=_NEEDS_WARNINGS,
    advice="Test the path between this host and its peer (ib_write_bw). Error 12 means that the "
    "peer stopped answering, because it died or the link did; 5 only follows another error.",
)

# Within a tier, findings come in this order.
SIGNATURES = [
    Signature(
        pattern=r"shared memory segment|failed to extend /dev/shm",
        examples=[
            "Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes",
            "Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)",
        ],
        blames=Blame.WRITER,
        rule=Rule(
            code="shared_memory_exhausted",
            tier=Tier.CAUSE,
            impact=Impact.CAN_FAIL,
            what="NCCL could not get shared memory, mostly because a container's `/dev/shm` is "
            "small. The writer is blamed.",
            needs=_NEEDS_WARNINGS,
            advice="Enlarge /dev/shm: --shm-size or --ipc=host for Docker, a memory emptyDir in "
            "Kubernetes.",
        ),
    ),
    Signature(
        pattern=r"Duplicate GPU detected",
        examples=["Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000"],
        blames=Blame.WRITER,
        rule=Rule(
            code="duplicate_gpu",
            tier=Tier.CAUSE,
            impact=Impact.FAILS,
            what="Two ranks of a communicator use one GPU, which NCCL refuses. The writer is "
            "blamed.",
            needs=_NEEDS_WARNINGS,
            advice="Give each rank its own GPU: set the device from the local rank.",
        ),
    ),
    Signature(
        pattern=r"(?:cuda|hip) failure|Failed to (?:CUDA|HIP) \w*alloc|cuDriverGetVersion failed",
        examples=["Cuda failure 'out of memory'", "Failed to CUDA calloc 10485760 bytes"],
        blames=Blame.WRITER,
        rule=Rule(
            code="device_error",
            tier=Tier.CAUSE,
            impact=Impact.CAN_FAIL,
            what="One of NCCL's calls to CUDA or HIP failed. The writer is blamed.",
            needs=_NEEDS_WARNINGS,
            advice="Check this host's GPUs, driver and free memory (nvidia-smi, Xid lines in "
            "dmesg).",
        ),
    ),
    Signature(
        pattern=r"mismatch in (?:rank count|info from procs)|has already checked in",
        examples=[
            "Bootstrap Root : mismatch in rank count from procs 4 : 8",
            "Bootstrap Root : rank 2 of 4 ranks has already checked in",
        ],
        rule=RANK_COUNT_MISMATCH,
    ),
    Signature(
        pattern=r"Mismatched NCCL version",
        examples=["Mismatched NCCL version detected : rank 1 version 22707 rank 0 version 22809"],
        fails_job=True,
        rule=VERSIONS_DIFFER,
    ),
    Signature(
        pattern=r"no algorithm/protocol available",
        examples=["Error : no algorithm/protocol available for function AllReduce"],
        rule=Rule(
            code="no_algorithm",
            tier=Tier.CAUSE,
            impact=Impact.FAILS,
            what="The settings leave no algorithm for a call on this hardware, so NCCL fails it.",
            needs=_NEEDS_WARNINGS,
            advice="Unset NCCL_ALGO and NCCL_PROTO, or choose ones that this hardware has.",
        ),
    ),
    Signature(
        pattern=r"Unable to register memory|ibv_reg_mr\w* failed|ibv_create_[cq][qp] failed",
        examples=[
            "Call to ibv_reg_mr failed with error Cannot allocate memory",
            "Call to ibv_create_cq failed with error Cannot allocate memory",
        ],
        blames=Blame.WRITER,
        rule=Rule(
            code="memory_registration",
            tier=Tier.CAUSE,
            impact=Impact.CAN_FAIL,
            what="Memory could not be pinned for the network adapter. The writer is blamed.",
            needs=_NEEDS_WARNINGS,
            advice="Raise the locked-memory limit (ulimit -l), and check the GPUDirect driver.",
        ),
    ),
    Signature(
        pattern=r"Got async (?:error )?event"
        r"(?!.*(?:reregistration|port active|GID table|established))|async fatal event",
        examples=["NET/IB : mlx5_0:1 Got async event : port error"],
        blames=Blame.WRITER,
        rule=Rule(
            code="adapter_event",
            tier=Tier.CAUSE,
            impact=Impact.CAN_FAIL,
            what="A network adapter reported a fault of its own or of its port. The writer is "
            "blamed. Routine events, such as a port that comes up, do not count.",
            needs=_NEEDS_WARNINGS,
            advice="Check this host's adapter and cable (ibstat, the port's error counters, "
            "dmesg).",
        ),
    ),
    Signature(
        pattern=r"Got completion.*(?:error|status=)",
        examples=[
            "NET/IB : Got completion from peer 10.0.0.9<4711> with error 12, opcode 0, len 0"
        ],
        fails_job=True,
        fact=TransferFailed,
        rule=_RDMA_FAILURE,
    ),
    Signature(
        pattern=r"ibv_modify_qp failed",
        examples=["Call to ibv_modify_qp failed with error Connection timed out"],
        rule=_RDMA_FAILURE,
    ),
    Signature(
        pattern=r"socket(?:Start|Poll)Connect",
        examples=["socketStartConnect: Connect to 10.0.0.9<4711> failed : No route to host"],
        rule=Rule(
            code="peer_unreachable",
            tier=Tier.SYMPTOM,
            impact=Impact.CAN_FAIL,
            what="A TCP connection to another rank could not be made.",
            needs=_NEEDS_WARNINGS,
            advice="Check NCCL_SOCKET_IFNAME, routes and firewalls, and that the peer is still "
            "alive.",
        ),
    ),
    Signature(
        pattern=r"message truncated|collective mismatch",
        examples=["Message truncated : received 1024 bytes instead of 512"],
        fails_job=True,
        rule=Rule(
            code="size_mismatch",
            tier=Tier.EFFECT,
            impact=Impact.CAN_FAIL,
            what="A rank received more data than it expected.",
            needs=_NEEDS_WARNINGS,
            advice="The ranks disagree on a size or a setting; rerun with "
            "NCCL_DEBUG_SUBSYS=INIT,ENV,COLL.",
        ),
    ),
    Signature(
        pattern=r"Connection closed by remote peer|Connection reset by peer",
        examples=["socketProgress: Connection closed by remote peer 10.0.0.9<4711>"],
        fails_job=True,
        fact=ConnectionClosed,
        rule=Rule(
            code="peer_closed",
            tier=Tier.EFFECT,
            impact=Impact.CAN_FAIL,
            what="The other end of a connection went away. `rank_lost` says which rank, where "
            "the logs show it.",
            needs=_NEEDS_WARNINGS,
            advice="Another process died, and the writer is a victim. Look for the one that did "
            "not warn.",
        ),
    ),
    Signature(
        pattern=r"error: \*\*\* |error: Detected [0-9]+ oom|^srun: error",
        examples=[
            "slurmstepd: error: *** JOB 7 ON node0 CANCELLED AT 2026-01-01T00:00:00 ***",
            "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0",
            "srun: error: node1: task 1: Exited with exit code 1",
        ],
        origins=[SLURM],
        fails_job=True,
        rule=Rule(
            code="job_killed",
            tier=Tier.EFFECT,
            impact=Impact.CAN_FAIL,
            what="Slurm ended the job, or reports that a task ended badly.",
            needs="The job's standard error.",
            advice="A time limit usually ends a hang, and srun's exits follow the first task that "
            "failed.",
        ),
    ),
    # The rest are no findings by themselves.
    Signature(
        pattern=r"Connection (?:closed|reset)|truncated|mismatch|Got completion|failure",
        examples=["Net : Connection closed"],
        origins=[NCCL],
        fails_job=True,
    ),
    Signature(
        pattern=r"Got completion.*(?:error 5|status=5|status=\w+\(5)\b",
        examples=["NET/IB : Got completion from peer 10.0.0.9<4711> with error 5, opcode 0"],
        fact=TransferFlushed,
    ),
    Signature(
        pattern=r"peer (?!localhost(?![\w-]))(?P<host>[a-z][\w-]*)",
        examples=["Connection closed by remote peer node2<4711>"],
        fact=NamedPeer,
    ),
    # Lines of this origin are the watchdog's, or an exception's quotation, which may be any text.
    # So a kind of line that PyTorch also prints when all is well needs an origin of its own.
    Signature(
        pattern=r"^",
        examples=["Socket recv failed while polling for opId=0x7f00"],
        origins=[TORCH],
        fails_job=True,
    ),
    Signature(
        pattern=rf"WorkNCCL\((?:SeqNum=(?P<number>{_NUMBER}), )?OpType=(?P<operation>\w+)"
        rf"(?:, NumelIn=(?P<elements>{_NUMBER}))?",
        examples=[
            "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=256, NumelOut=256, Timeout(ms)=600000)",
            "WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000)",
        ],
        origins=[TORCH],
        fails_job=True,
        fact=TimedOut,
    ),
    Signature(
        pattern=rf"last enqueued NCCL work: (?P<number>-?{_NUMBER})",
        examples=["Last enqueued NCCL work: 8, last completed NCCL work: 8"],
        origins=[TORCH],
        fails_job=True,
        fact=Enqueued,
    ),
    Signature(
        pattern=rf"\[Rank (?P<rank>{_NUMBER})\]",
        examples=["[Rank 2] Watchdog caught collective operation timeout"],
        origins=[TORCH],
        fact=GroupRank,
    ),
    Signature(
        pattern=rf"tasks? (?:(?P<task>{_NUMBER})|[0-9,-]+): "
        r"(?:Killed|Out Of Memory|Segmentation|Bus error)",
        examples=["srun: error: node1: task 1: Killed", "srun: error: node1: tasks 4-7: Bus error"],
        origins=[SLURM],
        fails_job=True,
        fact=TaskDied,
    ),
    Signature(
        pattern=r"CANCELLED",
        examples=["slurmstepd: error: *** STEP 7.0 ON node0 CANCELLED AT 2026-01-01T00:00:00 ***"],
        origins=[SLURM],
        fails_job=True,
        fact=JobCancelled,
    ),
    Signature(
        pattern=r"^(?P<host>\S+): Test (?:CUDA|HIP) failure",
        examples=["node1: Test CUDA failure common.cu:891 'out of memory'"],
        origins=[NCCL_TESTS],
        fails_job=True,
        fact=DeviceFailed,
    ),
    Signature(
        pattern=r"^Avg bus",
        examples=["Avg bus bandwidth : 1.5 FAILED"],
        origins=[NCCL_TESTS],
        fails_job=True,
        fact=TooSlow,
    ),
]

F = TypeVar("F", bound=Fact)


@dataclass(frozen=True, kw_only=True)
class Meaning:
    """What all the signatures that match a line say of it."""

    fails_job: bool
    rule: Rule | None
    blames: Blame
    facts: Sequence[Fact]

    def all(self, kind: type[F]) -> Iterator[F]:
        return (fact for fact in self.facts if isinstance(fact, kind))

    def first(self, kind: type[F]) -> F | None:
        return next(self.all(kind), None)

    def has(self, kind: type[Fact]) -> bool:
        return self.first(kind) is not None


@lru_cache(4096)
def meaning_of(origin: str, message: str) -> Meaning:
    matching = [
        signature
        for signature in SIGNATURES
        if origin in signature.origins and signature.regex.search(message)
    ]
    known = next((signature for signature in matching if signature.rule), None)
    return Meaning(
        fails_job=any(signature.fails_job for signature in matching),
        rule=known.rule if known else None,
        blames=known.blames if known else Blame.NOBODY,
        facts=[
            _fact(signature.fact, match)
            for signature in matching
            if signature.fact
            for match in signature.regex.finditer(message)
        ],
    )


def _fact(kind: type[Fact], match: re.Match[str]) -> Fact:
    numbers = _NUMBER_FIELDS[kind]
    values = {
        name: int(text) if text is not None and name in numbers else text
        for name, text in match.groupdict().items()
    }
    return kind(**values)


def _number_fields(kind: type[Fact]) -> set[str]:
    return {name for name, hint in get_type_hints(kind).items() if hint in (int, int | None)}


_NUMBER_FIELDS = {own.fact: _number_fields(own.fact) for own in SIGNATURES if own.fact}
