"""The dumps of one job, put together: one for each rank, and the groups that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

from polars_nccl._base.groups import grouped
from polars_nccl._check.flight.dumps import Dump, Group, Part

_DEFAULT_GROUP = "0"
# More than the clocks of a cluster's hosts differ by.
_MOST_SKEW_NS = 60 * 10**9


@dataclass(frozen=True, kw_only=True, eq=False)
class Team:
    """A process group, as its members' dumps show it together."""

    group: Group
    members: Sequence[int]
    """Their ranks in the job, in the group's order."""
    parts: Mapping[int, Part]
    """By rank in the job, for the members whose buffers hold something of the group."""

    @cached_property
    def places(self) -> Mapping[int, int]:
        """Each member's rank in the group."""
        return {rank: place for place, rank in enumerate(self.members)}

    def member_at(self, place: int) -> int | None:
        return self.members[place] if 0 <= place < len(self.members) else None

    @cached_property
    def numbers_alike(self) -> bool:
        """Whether a number means the same collective on all members.

        Older versions of PyTorch spend the collectives' numbers on sends and receives too.
        """
        parts = self.parts.values()
        return not any(part.transfers and part.skips_numbers for part in parts)

    @cached_property
    def met_seq(self) -> int:
        """The last collective that every member must have made, since somebody finished it."""
        if not self.numbers_alike:
            return 0
        return max(part.met_seq or 0 for part in self.parts.values())

    @property
    def title(self) -> str:
        """`group 3 (TENSOR_MODEL_PARALLEL_GROUP)`"""
        description = next(iter(self.parts.values())).description
        is_telling = description and description not in ("undefined", "default_pg")
        return f"group {self.group.name}" + (f" ({description})" if is_telling else "")


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    dumps: Mapping[int, Dump]
    """By rank, in the order of the ranks."""
    teams: Mapping[Group, Team]
    """The groups whose members are known."""

    @staticmethod
    def of(dumps: Sequence[Dump]) -> Recording:
        by_rank = grouped(dumps, lambda dump: dump.rank)
        newest = [max(by_rank[rank], key=_newness) for rank in sorted(by_rank)]
        current = {dump.rank: dump for dump in _without_earlier_runs(newest)}
        parts: dict[Group, dict[int, Part]] = {}
        for dump in current.values():
            for group, part in dump.parts.items():
                parts.setdefault(group, {})[dump.rank] = part
        teams = {}
        for group in sorted(parts):
            if group.members:
                teams[group] = Team(group=group, members=_ranks(group.members), parts=parts[group])
            elif group.name == _DEFAULT_GROUP:
                # Bounded, since a file's name can claim any rank.
                everyone = range(min(max(current) + 1, 2 * len(current)))
                teams[group] = Team(group=group, members=everyone, parts=parts[group])
        return Recording(dumps=current, teams=teams)

    @cached_property
    def outdated(self) -> set[int]:
        """The ranks that must have made further calls after they were dumped."""
        return {
            rank
            for team in self.teams.values()
            for rank, part in team.parts.items()
            if part.last_seq is not None and part.last_seq < team.met_seq
        }

    @cached_property
    def waiting(self) -> Sequence[Dump]:
        return [dump for dump in self.dumps.values() if dump.waits]

    @cached_property
    def shows_motion(self) -> bool:
        """Whether the dumps show that the job was still moving when some were written."""
        if self.outdated or any(dump.is_fresh for dump in self.dumps.values()):
            return True
        return any(
            wait.seq <= self.teams[wait.group].met_seq
            for dump in self.waiting
            for wait in dump.waits
            if wait.seq is not None and wait.group in self.teams
        )


def _newness(dump: Dump) -> tuple[Sequence[int], str]:
    """Of two dumps of one moment, the pickle has the frames."""
    frames = 1 if dump.last and dump.last.frame else 0
    return [dump.last_enqueued_ns or 0, dump.finished, frames, dump.noticed_ns or 0], dump.file


def _without_earlier_runs(dumps: Sequence[Dump]) -> list[Dump]:
    """A rank that dies leaves in place the file that an earlier run wrote under its name."""
    starts = [dump.first_enqueued_ns for dump in dumps if not dump.is_wrapped]
    known_starts = [start for start in starts if start is not None]
    if not known_starts:
        return list(dumps)
    start = median_low(known_starts) - _MOST_SKEW_NS
    return [
        dump for dump in dumps if not dump.finished or (dump.last_enqueued_ns or start) >= start
    ]


def _ranks(members: str) -> list[int]:
    """Spells out runs such as `0-7,9,12-24:4`."""
    ranks: list[int] = []
    for run in members.split(","):
        span, _, stride = run.partition(":")
        first, _, last = span.partition("-")
        ranks += range(int(first), int(last or first) + 1, int(stride or 1))
    return ranks
