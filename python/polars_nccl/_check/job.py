"""A job, as the rules see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from polars_nccl._base.groups import grouped
from polars_nccl._check.records import (
    Banner,
    Call,
    Connection,
    Device,
    Launch,
    Line,
    NetPath,
    ProxyDump,
    ProxyOp,
    Rings,
    Setting,
    WrongRow,
)
from polars_nccl._check.rule import Party, Rule
from polars_nccl._check.signatures import TORCH, F
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.records import Attachment, Caller, Outcome, Place, Process, Rank, Record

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
    launches: Sequence[Launch]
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
    proxy_dumps: Sequence[ProxyDump]
    proxy_ops: Sequence[ProxyOp]
    attachments: Sequence[Attachment]
    """Of every kind. Rules ask for one kind, through `attached`."""

    def attached(self, kind: type[A]) -> list[A]:
        return [attachment for attachment in self.attachments if isinstance(attachment, kind)]

    @cached_property
    def has_failed(self) -> bool:
        """Whether something says so. A log that merely ends may be a running job's."""
        if any(launch.status != "passed" for launch in self.launches):
            return True
        if Outcome.FAILED in self._attached_outcomes:
            return True
        return any(line.meaning.fails_job for line in self.lines)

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
        endings = {rank.ended for rank in self.ranks}
        if not endings or None in endings or self.stuck_communicators:
            return False
        # PyTorch also aborts its communicators when all is well.
        return endings == {"destroyed"} or not self.has_failed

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

    def lines_of(self, rule: Rule) -> Sequence[Line]:
        """The lines that are this rule's known messages."""
        return self._lines_by_rule.get(rule, [])

    def party_of(self, record: Record) -> Party:
        """A record's writer with its rank in the job, so that findings agree on ranks' numbers."""
        if isinstance(record, Line) and record.origin == TORCH and record.rank is not None:
            # PyTorch's lines name no process, but their rank is already the job's.
            return self.party_with_rank(record.rank)
        members = self._members_by_process.get(record.process, [])
        matching = members
        if len(members) > 1:
            # A process that drives several GPUs has a rank for each.
            device = record.device if isinstance(record, Rank) else None
            matching = self._members_by_device.get((record.process, device), [])
        if len(matching) == 1:
            return Party(matching[0].host, matching[0].rank)
        if isinstance(record, Rank | Line) and (members or self.world is None):
            return Party(record.host, record.rank)
        return Party(record.host)

    def party_with_rank(self, rank: int) -> Party:
        """A rank, which may have left no log, with its host if that is known."""
        return Party(self._hosts_by_rank.get(rank), rank)

    @cached_property
    def _attached_outcomes(self) -> set[Outcome]:
        return {kind.outcome_of(own) for kind, own in grouped(self.attachments, type).items()}

    @cached_property
    def _lines_by_rule(self) -> dict[Rule | None, list[Line]]:
        return grouped(self.lines, lambda line: line.meaning.rule)

    @cached_property
    def _members_by_process(self) -> dict[Process, list[Rank | Device]]:
        return grouped(self.members, lambda member: member.process)

    @cached_property
    def _members_by_device(self) -> dict[tuple[Process, int | None], list[Rank | Device]]:
        return grouped(self.members, lambda member: (member.process, member.device))

    @cached_property
    def _hosts_by_rank(self) -> dict[int | None, str | None]:
        sightings: list[Rank | Device] = [*self.members, *self.devices]
        hosts = {own.job_rank: own.host for own in self.attachments if own.host}
        return hosts | {member.rank: member.host for member in reversed(sightings)}
