"""Rules about processes that ended badly, and about failures that no other rule explains."""

from collections.abc import Iterator, Sequence

from polars_nccl._base.groups import grouped
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Exit, Line
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.rules.common import who
from polars_nccl._check.rules.hangs import task_died
from polars_nccl._check.rules.writers import quoted, without_aftermath, writers_of
from polars_nccl._check.signatures.facts import Crashed, JobCancelled
from polars_nccl._check.signatures.signature import EXCEPTIONS, KERNEL, NCCL, PYTHON, TORCH

# An abort is left out: mostly it is the watchdog, ending a victim.
_ADVICE_BY_SIGNAL = {
    "SIGKILL": "Mostly the host's memory ran out, which dmesg -T | grep -i 'killed process' "
    "confirms. Raise the job's limit (--mem, the pod's memory), or use fewer data-loader workers.",
    "SIGBUS": "Mostly /dev/shm is full, which df -h /dev/shm confirms. Enlarge it: --shm-size or "
    "--ipc=host for Docker, a memory emptyDir in Kubernetes.",
    "SIGSEGV": "Rerun with PYTHONFAULTHANDLER=1 and ulimit -c unlimited to see which library "
    "crashes, and install a build of it that matches the others.",
    "SIGILL": "Compare the flags in lscpu with what the libraries were built for, and rebuild.",
    "SIGFPE": "Rerun with PYTHONFAULTHANDLER=1 to find the division, often by an empty size.",
}


@detects(
    Rule(
        code="application_error",
        tier=Tier.CAUSE,
        impact=Impact.CAN_FAIL,
        what="The application's own code raised an exception, and that rank is blamed. A rank that "
        "had already timed out or lost a peer is passed over. A program may also print an "
        "exception that it caught, so this is only an `info` unless something shows a failure.",
        needs="The job's standard error.",
        advice="The fault is in the program or its data, not in NCCL. Read the traceback above "
        "this line; torchrun --tee 3 --log-dir DIR keeps each rank's apart.",
    ),
    Example(
        files=synthetic.log(synthetic.raised("KeyError: 'weight'", rank=1), synthetic.timeout(0)),
        message="KeyError: 'weight', raised at train.py:7 in main",
    ),
)
def application_error(job: Job) -> Iterator[Hit]:
    raised = [line for line in job.lines if line.origin in EXCEPTIONS and line.meaning.is_unknown]
    raised = [line for line in without_aftermath(job, raised) if not line.meaning.has(Crashed)]
    fatal = _uncaught(job, raised)
    if not raised:
        return
    lines = fatal or raised
    message = quoted(lines[:1])
    if lines[0].place:
        message += f", raised at {lines[0].place}"
    if fatal:
        yield Hit(at=lines[0], message=message, blamed=writers_of(job, lines))
    else:
        advice = "Nothing shows that this ended a rank, so the program may have caught it."
        yield Hit(at=lines[0], message=message, advice=advice, is_remark=True)


def _uncaught(job: Job, raised: Sequence[Line]) -> Sequence[Line]:
    if not job.has_failed or job.launches:
        return []
    # PyTorch puts the rank before a traceback only if nothing caught it.
    if certain := [line for line in raised if line.fails_job]:
        return certain
    # A launcher that saw only signals saw no exception end a process.
    codes = [own.exit_code for own in job.exits if own.exit_code is not None]
    if codes and max(codes) <= 0:
        return []
    # So did a job that ran on until it was cancelled.
    if not codes and all(line.meaning.has(JobCancelled) for line in job.failures):
        return []
    # What a process printed before its last traceback, it survived.
    by_writer = grouped(raised, lambda line: (line.file_id, line.process))
    return [own[-1] for own in by_writer.values()]


@detects(
    task_died.rule,
    Example(
        files=synthetic.log(synthetic.summary(rank=1, exit_code=-9)),
        message="rank 1 on node1 died of SIGKILL",
    ),
)
def process_died(job: Job) -> Iterator[Hit]:
    if job.is_finished:
        return
    crashes = [line for line, _ in job.facts(Crashed)]
    deaths = without_aftermath(job, _fatal_signals(job))
    if deaths:
        first = deaths[0]
        blamed = writers_of(job, [own for own in deaths if own.fatal_signal == first.fatal_signal])
        message = f"{who(blamed) or 'a process'} died of {first.fatal_signal}"
        advice = _ADVICE_BY_SIGNAL[first.fatal_signal or ""]
        yield Hit(at=first, message=message, blamed=blamed, advice=advice)
    elif crashes := without_aftermath(job, crashes):
        message = f"a process crashed: {quoted(crashes)}"
        advice = _ADVICE_BY_SIGNAL["SIGSEGV"]
        yield Hit(at=crashes[0], message=message, blamed=writers_of(job, crashes), advice=advice)


def _fatal_signals(job: Job) -> list[Exit]:
    """Without those of a launcher that was itself ending the process, or of a cancelled job."""
    closed = {(own.file_id, own.pid) for own in job.exits if own.event == "closing"}
    return [
        own
        for own in job.exits
        if own.fatal_signal in _ADVICE_BY_SIGNAL
        and (own.pid is None or (own.file_id, own.pid) not in closed)
    ]


@detects(
    Rule(
        code="unexplained_failure",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="The job failed, and no rule knows why. The best lead is shown: the first warning "
        "that is neither known nor harmless, or else the first sign of the failure. Nobody is "
        "blamed.",
        needs="The job's standard error.",
        advice="Read the lines above this one. Rerun with NCCL_DEBUG=INFO, and check every host's "
        "output together with that of dmesg -T.",
    ),
    Example(
        files=synthetic.log(
            synthetic.warning(1, "Attribute busid of node nic not found"),
            synthetic.summary(rank=1, exit_code=1),
        ),
        message="the job failed; the best lead is from rank 1 on node1: Attribute busid of node "
        "nic not found",
    ),
    is_last_resort=True,
)
def unknown_warning_in_failed_job(job: Job) -> Iterator[Hit]:
    # These have verdicts of their own, which say more than a warning that may be old.
    was_cancelled = all(line.meaning.has(JobCancelled) for line in job.failures)
    if not job.has_failed or job.is_finished or job.launches or was_cancelled:
        return
    warnings = (line for line in job.lines if line.origin in (NCCL, TORCH))
    if leads := [line for line in warnings if line.meaning.is_unknown]:
        yield _lead(job, leads[0])


@detects(
    unknown_warning_in_failed_job.rule,
    Example(
        files=synthetic.log(synthetic.raised("RuntimeError: NCCL error: internal error", rank=1)),
        message="the job failed; the best lead is from rank 1: RuntimeError: NCCL error: internal "
        "error",
    ),
    is_last_resort=True,
)
def failed_without_a_cause(job: Job) -> Iterator[Hit]:
    if not job.has_failed or job.is_finished:
        return
    if signs := sorted(job.failures, key=_vagueness):
        yield _lead(job, signs[0])
    else:
        yield Hit(at=job.start, message="the job failed, and nothing in these files says why")


def _vagueness(line: Line) -> int:
    """An exception says most, unless it is only a launcher's report of its worker's end."""
    if line.origin == PYTHON:
        is_launchers = "ChildFailedError" in line.message
        return 4 if is_launchers else 0
    if isinstance(line, Exit):
        return 2 if line.root_cause else 3
    return 1


def _lead(job: Job, line: Line) -> Hit:
    party = job.party_of(line)
    writer = f" from {who([party])}" if party.host or party.rank is not None else ""
    text = quoted([line])
    if isinstance(line, Exit) and line.exit_code is not None:
        text = f"it ended with {line.signal or f'exit code {line.exit_code}'}"
    return Hit(at=line, message=f"the job failed; the best lead is{writer}: {text}")


@detects(
    Rule(
        code="kernel_event",
        tier=Tier.REMARK,
        impact=Impact.NONE,
        what="The kernel's log reports a fault that is not taken for the job's: it is of another "
        "host, lies more than an hour before the job's failure or after it, may be any program's, "
        "or the job ran to its end.",
        needs="The output of `dmesg -T` or `journalctl -k`, beside the job's logs.",
        advice="Compare its time with the job's; date shows whether the two clocks have one zone. "
        "After an Xid, test that GPU with dcgmi diag -r 3.",
    ),
    Example(
        files={"dmesg.log": "[81.5] Out of memory: Killed process 7 (python) total-vm:1024kB\n"},
        message="Out of memory: Killed process 7 (python) total-vm:1024kB",
    ),
)
def kernel_event(job: Job) -> Iterator[Hit]:
    unknown = [line for line in job.lines if line.origin == KERNEL and line.meaning.is_unknown]
    lines = [line for line in [*job.background, *unknown] if not line.meaning.is_harmless]
    for alike in grouped(lines, lambda line: line.meaning.rule).values():
        yield Hit(at=alike[-1], message=quoted(alike[::-1]))
