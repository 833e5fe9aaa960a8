"""What rules about single lines share: which of them are news, and who wrote them."""

from collections.abc import Sequence
from typing import TypeVar

from polars_nccl._check.job import Job
from polars_nccl._check.records import Exit, Line
from polars_nccl._check.rule import Party
from polars_nccl._check.signatures.facts import JobCancelled, TimedOut
from polars_nccl._check.signatures.signature import CPP, KERNEL, NCCL, PYTHON, RANKS

L = TypeVar("L", bound=Line)

_MOST_QUOTED = 400


def quoted(lines: Sequence[Line]) -> str:
    text = lines[0].message.strip().partition("\n")[0]
    if len(text) > _MOST_QUOTED:
        text = f"{text[:_MOST_QUOTED]}..."
    count = sum(line.repeats for line in lines)
    return f"{text} ({count} such lines)" if count > 1 else text


def writers_of(job: Job, lines: Sequence[Line]) -> list[Party]:
    """Each once. Copies of a line may say less about its writer than the line does."""
    parties = list(dict.fromkeys(map(job.party_of, lines)))
    ranked = [party for party in parties if party.rank is not None]
    if ranked:
        covered = {None, *(party.host for party in ranked)}
        return [party for party in parties if party.rank is not None or party.host not in covered]
    raiser = job.roster.raiser_in(lines[0].file_id)
    if raiser and lines[0].origin in RANKS and parties in ([Party()], [Party(raiser.host)]):
        is_only_one = len(lines) == 1 and lines[0].repeats == 1
        return [raiser if is_only_one else Party(raiser.host)]
    return [party for party in parties if party.host]


def without_aftermath(job: Job, lines: Sequence[L]) -> list[L]:
    """Drops what a rank reports once it is a victim, as it may then fail in any way."""
    if not lines:
        return []
    timeouts = _Firsts(job, [line for line, _ in job.facts(TimedOut)])
    symptoms = _Firsts(job, [own for own in job.lines if own.meaning.is_symptom and own.fails_job])
    cancellations = _Firsts(job, [line for line in job.failures if line.meaning.has(JobCancelled)])

    def is_aftermath(line: Line) -> bool:
        if line.origin in (NCCL, KERNEL):
            return False
        if isinstance(line, Exit):
            return (
                cancellations.precede_in_file(line)
                or timeouts.precede(line)
                or (job.party_of(line).rank is not None and symptoms.precede(line))
            )
        # PyTorch quotes NCCL's warning only after it has said that the call failed.
        is_raised = line.origin in (PYTHON, CPP) and not line.meaning.is_symptom
        return timeouts.precede(line) or (is_raised and symptoms.precede(line))

    aftermath = {line for line in lines if is_aftermath(line)}
    copied = {line.message for line in aftermath if line.rank is not None}
    return [
        line
        for line in lines
        if line not in aftermath and (line.rank is not None or line.message not in copied)
    ]


class _Firsts:
    """Where the first of some lines stands in each file, and the first of each rank."""

    def __init__(self, job: Job, lines: Sequence[Line]) -> None:
        self._job = job
        self._in_file: dict[int, int] = {}
        self._of_rank: dict[tuple[int, int | None], int] = {}
        for line in sorted(lines, key=lambda line: line.line or 0):
            self._in_file.setdefault(line.file_id, line.line or 0)
            self._of_rank.setdefault((line.file_id, job.party_of(line).rank), line.line or 0)

    def precede_in_file(self, line: Line) -> bool:
        number = line.line or 0
        return self._in_file.get(line.file_id, number) < number

    def precede(self, line: Line) -> bool:
        """Whether one by the same rank does; by any rank, if the line names none."""
        rank = self._job.party_of(line).rank
        if rank is None:
            return self.precede_in_file(line)
        number = line.line or 0
        return self._of_rank.get((line.file_id, rank), number) < number
