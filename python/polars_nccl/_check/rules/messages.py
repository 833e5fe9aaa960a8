"""Findings that are single lines: the known messages of `signatures`, and all other warnings."""

from collections.abc import Iterator, Sequence
from functools import partial

from polars_nccl._base.groups import grouped
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Line
from polars_nccl._check.rule import Detector, Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules.writers import quoted, without_aftermath, writers_of
from polars_nccl._check.signatures import codes
from polars_nccl._check.signatures.facts import AllocationFailed, TransferFlushed
from polars_nccl._check.signatures.signature import (
    KERNEL,
    NCCL,
    PYTHON,
    RANKS,
    TORCH,
    TORCHRUN,
    Blame,
    Signature,
)
from polars_nccl._check.signatures.table import SIGNATURES

_TORCH_HEAD = "[E ProcessGroupNCCL.cpp:1] "


def known_messages(tier: Tier) -> list[Detector[Job]]:
    """A detector for each rule of this tier in the table of signatures."""
    by_rule = grouped(SIGNATURES, lambda signature: signature.rule)
    detectors = []
    for rule in codes.IN_ORDER:
        if rule.tier is tier:
            examples = [example for own in by_rule[rule] for example in _examples(own)]
            detect = partial(_known_message, rule)
            detectors.append(Detector(rule=rule, detect=detect, examples=examples))
    return detectors


def _examples(signature: Signature) -> Iterator[Example]:
    for message in signature.examples:
        head = _TORCH_HEAD if signature.origins[0] == TORCH else ""
        files = synthetic.log(_as_printed(signature, head + message))
        yield Example(files=files, message=head + message)


def _as_printed(signature: Signature, message: str) -> str:
    origin = signature.origins[0]
    if origin == NCCL:
        return synthetic.warning(0, message, signature.place or "init.cc")
    if origin == PYTHON:
        return synthetic.raised(message, rank=0)
    if origin == TORCH:
        return f"[rank0]:{message}\n"
    if origin == TORCHRUN:
        return (
            f"W0101 12:00:00.000000 7 torch/distributed/elastic/agent/server/api.py:1] {message}\n"
        )
    if origin == KERNEL:
        # A lesser event counts only if it names one of the job's processes.
        process = synthetic.info(0, "cudaDriverVersion 12080").replace(":100", ":7")
        return f"{process}[81.5] {message}\n"
    return f"{message}\n"


def _known_message(rule: Rule, job: Job) -> Iterator[Hit]:
    lines = job.lines_of(rule)
    if not lines:
        return
    if rule.tier is not Tier.EFFECT:
        lines = without_aftermath(job, lines)
    lines = _without_echoes(job, _without_other_errors(job, lines))
    if not lines:
        return
    first = min(lines, key=_vagueness)
    is_teardown = rule is codes.PEER_CLOSED and job.may_have_torn_down and not job.has_failed
    advice = "A peer that has finished closes its connections too." if is_teardown else None
    yield Hit(
        at=first,
        message=quoted([first, *(line for line in lines if line is not first)]),
        blamed=_blamed(job, lines),
        advice=advice or first.meaning.advice,
        is_remark=is_teardown,
    )


def _vagueness(line: Line) -> int:
    """The kernel saw the fault itself, and a flush only follows another failure."""
    if line.meaning.has(TransferFlushed):
        return 3
    if line.origin == KERNEL:
        return 0
    return 2 if line.meaning.advice is None else 1


def _blamed(job: Job, lines: Sequence[Line]) -> list[Party]:
    blaming = [line for line in lines if line.meaning.blames is not Blame.NOBODY]
    if not blaming:
        return []
    # A broken GPU breaks its peers' contexts too, so the kernel's word decides where it was.
    located = {job.party_of(line).host for line in blaming if line.origin == KERNEL} - {None}
    if located:
        blaming = [line for line in blaming if job.party_of(line).host in located]
    parties = writers_of(job, blaming)
    if all(line.meaning.blames is Blame.HOST for line in blaming):
        return [Party(party.host) if party.host else party for party in parties]
    return parties


def _without_other_errors(job: Job, lines: Sequence[Line]) -> Sequence[Line]:
    """An allocation that failed after another error of CUDA did not lack memory."""
    errors = [*job.lines_of(codes.DEVICE_ERROR), *job.lines_of(codes.DRIVER_TOO_OLD)]
    if not errors:
        return lines
    return [line for line in lines if not line.meaning.has(AllocationFailed)]


def _without_echoes(job: Job, lines: Sequence[Line]) -> Sequence[Line]:
    """PyTorch quotes NCCL's last error, which is news only if its rank logged no such warning."""
    warned = {job.party_of(line).rank for line in lines if line.origin == NCCL}
    if not warned:
        return lines

    def is_echo(line: Line) -> bool:
        if line.origin == NCCL or line.origin not in RANKS:
            return False
        rank = job.party_of(line).rank
        return rank is None or None in warned or rank in warned

    return [line for line in lines if not is_echo(line)]


@detects(
    Rule(
        code="other_warning",
        tier=Tier.REMARK,
        impact=Impact.NONE,
        what="A warning of NCCL's that no other rule knows, once for each place in its source.",
        needs="`NCCL_DEBUG=WARN` or `INFO`.",
        advice="Such warnings also occur in healthy runs.",
    ),
    Example(
        files=synthetic.log(synthetic.warning(0, "Failed to open libibverbs.so[.1]")),
        message="Failed to open libibverbs.so[.1]",
    ),
)
def other_warning(job: Job) -> Iterator[Hit]:
    unknown = (line for line in job.lines if line.origin == NCCL and line.meaning.rule is None)
    for lines in grouped(unknown, lambda line: line.place).values():
        advice = None
        if job.has_failed and lines[0].meaning.is_unknown:
            advice = (
                "The job failed, so this may be a lead, although healthy runs have warnings too."
            )
        yield Hit(at=lines[0], message=quoted(lines), advice=advice)
