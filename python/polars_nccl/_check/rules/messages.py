"""Findings that are single lines: the known messages of `signatures`, and all other warnings."""

from collections.abc import Iterator, Sequence
from functools import partial

from polars_nccl._base.groups import grouped
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Line
from polars_nccl._check.rule import Detector, Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.signatures import NCCL, SIGNATURES, TORCH, Blame, Signature, TransferFlushed


def known_messages(tier: Tier) -> list[Detector[Job]]:
    """A detector for each rule of this tier in the table of signatures."""
    detectors = []
    for rule, signatures in grouped(SIGNATURES, lambda signature: signature.rule).items():
        if rule is not None and rule.tier is tier:
            examples = [example for own in signatures for example in _examples(own)]
            detect = partial(_known_message, rule)
            detectors.append(Detector(rule=rule, detect=detect, examples=examples))
    return detectors


def _examples(signature: Signature) -> Iterator[Example]:
    for message in signature.examples:
        line = synthetic.warning(0, message) if NCCL in signature.origins else f"{message}\n"
        yield Example(files=synthetic.log(line), message=message)


def _known_message(rule: Rule, job: Job) -> Iterator[Hit]:
    lines = job.lines_of(rule)
    if not lines:
        return
    # A flush only follows another failure, so that one is quoted.
    lines = sorted(lines, key=lambda line: line.meaning.has(TransferFlushed))
    lines = _without_echoes(job, lines)
    blamed = [job.party_of(line) for line in lines if line.meaning.blames is Blame.WRITER]
    yield Hit(at=lines[0], message=_quoted(lines), blamed=blamed)


def _without_echoes(job: Job, lines: Sequence[Line]) -> Sequence[Line]:
    """PyTorch quotes NCCL's last error, which is news only if its rank logged no such warning."""
    warned = {job.party_of(line).rank for line in lines if line.origin == NCCL}
    if not warned:
        return lines

    def is_echo(line: Line) -> bool:
        return line.origin == TORCH and (line.rank is None or None in warned or line.rank in warned)

    return [line for line in lines if not is_echo(line)]


def _quoted(lines: Sequence[Line]) -> str:
    text = lines[0].message.strip()
    count = sum(line.repeats for line in lines)
    return f"{text} ({count} such lines)" if count > 1 else text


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
        yield Hit(at=lines[0], message=_quoted(lines))
