"""A job, as the rules see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from polars_nccl._base.groups import grouped
from polars_nccl._check.records import (
    Banner,
    Call,
    Connection,
    Device,
    Exit,
    Launch,
    Line,
    Measurement,
    NetPath,
    Note,
    ProxyDump,
    ProxyOp,
    Rings,
    Setting,
    WrongRow,
)
from polars_nccl._check.roster import Roster
from polars_nccl._check.rule import Party, Rule
from polars_nccl._check.signatures import facts
from polars_nccl._check.signatures.signature import NCCL, PYTHON, SLURM
from polars_nccl._check.signatures.table import F
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.records import Attachment, Caller, Outcome, Place, Rank, Record

A = TypeVar("A", bound=Attachment)


@dataclass(frozen=True, kw_only=True)
class RankCall:
    """The call that one rank made at some point."""

    rank: Rank
    digest: int
    """Equal for calls that agree."""
    call: Call | None
    """Unknown if the log changed while it was being checked."""


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The first point at which the collective calls of a communicator's ranks differ."""

    communicator: Communicator
    position: int
    """From 0."""
    calls: Sequence[RankCall]
    """Of the ranks that got so far."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """What a process repeats is here once. A job may have no records of most kinds."""

    name: str
    start: Place
    """Its first record."""
    written_at: datetime | None
    """When the newest of its files was last written."""
    launches: Sequence[Launch]
    measurements: Sequence[Measurement]
    wrong_rows: Sequence[WrongRow]
    devices: Sequence[Device]
    banners: Sequence[Banner]
    settings: Sequence[Setting]
    ranks: Sequence[Rank]
    """Of all its communicators whose initialisation was logged."""
    communicators: Sequence[Communicator]
    callers: Sequence[Caller]
    mismatches: Sequence[Mismatch]
    connections: Sequence[Connection]
    net_paths: Sequence[NetPath]
    rings: Sequence[Rings]
    lines: Sequence[Line]
    """NCCL's own first, and then those of other programs."""
    exits: Sequence[Exit]
    notes: Sequence[Note]
    background: Sequence[Line] = ()
    """The lines of a kernel's log that are not about this job."""
    proxy_dumps: Sequence[ProxyDump]
    proxy_ops: Sequence[ProxyOp]
    attachments: Sequence[Attachment]
    """Of every kind. Rules ask for one kind, through `attached`."""

    def attached(self, kind: type[A]) -> list[A]:
        return [attachment for attachment in self.attachments if isinstance(attachment, kind)]

    @cached_property
    def has_failed(self) -> bool:
        """Whether something says so. A log that merely ends may be a running job's."""
        if any(launch.status in ("failed", "incomplete") for launch in self.launches):
            return True
        if Outcome.FAILED in self._attached_outcomes:
            return True
        return bool(self.failures) and not self.may_have_torn_down

    @cached_property
    def failures(self) -> Sequence[Line]:
        """The lines that say so."""
        return [line for line in [*self.lines, *self.exits] if line.fails_job]

    @cached_property
    def may_have_torn_down(self) -> bool:
        """Whether connections closed, and nothing more, in a version that logs no orderly end."""
        if not self.banners or not all(banner.logs_no_end for banner in self.banners):
            return False
        if any(self.noted(facts.TransferStopped)) or not all(own.completed for own in self.ranks):
            return False
        if any(len({rank.calls for rank in own.ranks}) > 1 for own in self.communicators):
            return False
        return self.came_up and all(
            line.origin == NCCL and line.meaning.has(facts.ConnectionClosed)
            for line in self.failures
        )

    @cached_property
    def is_finished(self) -> bool:
        """Whether it ran to its end. Whatever is odd in it then caused no hang."""
        if self.launches:
            return all(
                launch.status == "passed" or launch.avg_busbw_gbs is not None
                for launch in self.launches
            )
        if Outcome.FINISHED in self._attached_outcomes and not self.has_failed:
            return True
        if self._has_crashed:
            return False
        endings = {rank.ended for rank in self.ranks}
        if not endings or None in endings or self.stuck_communicators:
            return False
        # PyTorch also aborts its communicators when all is well.
        return endings == {"destroyed"} or not self.has_failed

    @cached_property
    def came_up(self) -> bool:
        """Whether some rank is known to have got through an initialisation."""
        return bool(self.callers) or any(rank.completed for rank in self.ranks)

    @cached_property
    def got_past_first_transfer(self) -> bool:
        return bool(self.measurements) or max(self._failed_numbers, default=0) > 1

    @cached_property
    def stopped_at_first_transfer(self) -> bool:
        """Both this and `got_past_first_transfer` are false where nothing shows how far it got."""
        is_shown = bool(self.launches) or bool(self._failed_numbers)
        return is_shown and not self.got_past_first_transfer and not self.is_finished

    @cached_property
    def reporting_ranks(self) -> set[int | None]:
        """The ranks that some line shows to exist."""
        reports = {line.job_rank for line in [*self.lines, *self.exits]}
        return reports | {member.rank for member in self.members}

    @cached_property
    def is_deduplicated(self) -> bool:
        """Whether Ray left lines out, so that a rank's silence proves nothing."""
        return any(self.noted(facts.Deduplicated))

    @cached_property
    def stuck_communicators(self) -> Sequence[Communicator]:
        return [communicator for communicator in self.communicators if communicator.is_stuck]

    @cached_property
    def world(self) -> Communicator | None:
        """Its first communicator of the largest size, whose ranks are the job's."""
        return max(self.communicators, key=lambda own: (own.size, len(own.ranks)), default=None)

    @property
    def members(self) -> Sequence[Rank | Device]:
        """Its ranks, as the world communicator or else a launch's device list has them."""
        return self.world.ranks if self.world else self.devices

    def facts(self, kind: type[F]) -> Iterator[tuple[Line, F]]:
        """Each line that states a fact of this kind, with the fact."""
        for line in self.lines:
            if fact := line.meaning.first(kind):
                yield line, fact

    def noted(self, kind: type[F]) -> Iterator[tuple[Note, F]]:
        """The same for the notes."""
        for note in self.notes:
            if fact := note.meaning.first(kind):
                yield note, fact

    def lines_of(self, rule: Rule) -> Sequence[Line]:
        """The lines that are this rule's known messages."""
        return self._lines_by_rule.get(rule, [])

    @cached_property
    def roster(self) -> Roster:
        return Roster(
            members=self.members,
            has_world=self.world is not None,
            devices=self.devices,
            lines=self.lines,
            exits=self.exits,
            notes=self.notes,
            attachments=self.attachments,
        )

    def party_of(self, record: Record) -> Party:
        """A record's writer with its rank in the job, so that findings agree on ranks' numbers."""
        return self.roster.party_of(record)

    def party_with_rank(self, rank: int) -> Party:
        """A rank, which may have left no log, with its host if that is known."""
        return self.roster.party_with_rank(rank)

    def host_at(self, address: str) -> str | None:
        return self.roster.host_at(address)

    @cached_property
    def _has_crashed(self) -> bool:
        """A program may destroy its communicators on its way out of an exception."""
        origins = {line.origin for line in self.failures}
        return any(own.fails_job for own in self.exits) or {PYTHON, SLURM} <= origins

    @cached_property
    def _failed_numbers(self) -> list[int]:
        """Of the works that PyTorch gave up on."""
        numbers = [work.number for _, work in self.facts(facts.FailedWork)]
        return numbers + [work.number for _, work in self.facts(facts.TimedOut) if work.number]

    @cached_property
    def _attached_outcomes(self) -> set[Outcome]:
        return {own[0].outcome_of(own) for own in grouped(self.attachments, type).values()}

    @cached_property
    def _lines_by_rule(self) -> dict[Rule | None, list[Line]]:
        return grouped([*self.lines, *self.exits], lambda line: line.meaning.rule)
