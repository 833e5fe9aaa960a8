"""What RAS's counts of calls show: who is behind, who waits, and whether anything moves.

Text reports name only the ranks that stand out, so all of this works on sets of unnamed ranks too.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._check.ras import Gpu, RasReport, Statement

# NCCL has five. A garbled file can claim any number, and they are compared in pairs.
_MOST_KINDS = 16


@dataclass(frozen=True)
class Tally:
    """How many calls of one kind the ranks of one communicator have launched."""

    statements: Sequence[Statement]

    @cached_property
    def ranks_at(self) -> Counter[int]:
        """How many ranks stand at each count."""
        ranks: Counter[int] = Counter()
        for statement in self.statements:
            ranks[statement.launched] += statement.ranks
        return ranks

    @cached_property
    def ranks_below(self) -> dict[int, int]:
        """For each count, how many ranks have a lower one."""
        below = {}
        passed = 0
        for count in sorted(self.ranks_at):
            below[count] = passed
            passed += self.ranks_at[count]
        return below

    @cached_property
    def by_rank(self) -> dict[int, Statement]:
        return {own.rank: own for own in self.statements if own.rank is not None}

    @property
    def comm_id(self) -> str | None:
        return self.statements[0].comm_id

    @property
    def is_uneven(self) -> bool:
        return len(self.ranks_at) > 1

    @property
    def behind(self) -> list[Statement]:
        """Of the ranks with the lowest count."""
        return [own for own in self.statements if self.ranks_below[own.launched] == 0]

    @property
    def ahead(self) -> list[Statement]:
        """Of the others, which have launched a call that cannot end yet."""
        return [own for own in self.statements if self.ranks_below[own.launched] > 0]


def tallies(report: RasReport) -> dict[tuple[str | None, str | None], Tally]:
    """By communicator and kind of call."""
    groups = grouped(report.of_kind("count"), lambda own: (own.comm_id, own.collective))
    return {key: Tally(statements) for key, statements in groups.items()}


def uneven(report: RasReport) -> list[Tally]:
    return [tally for tally in tallies(report).values() if tally.is_uneven]


def stalled(before: RasReport, after: RasReport) -> list[Tally]:
    """The uneven tallies of communicators that stand still, as do the ranks that are behind."""
    earlier, later = tallies(before), tallies(after)
    moved = set()
    for key in earlier.keys() | later.keys():
        comm_id, _ = key
        if key in earlier and key in later:
            has_changed = earlier[key].ranks_at != later[key].ranks_at
        else:
            # Text leaves out the counts on which all ranks agree.
            has_changed = (earlier.get(key) or later[key]).is_uneven
        if has_changed:
            moved.add(comm_id)
    busy = _busy_gpus(before, after)
    return [
        tally
        for tally in later.values()
        if tally.is_uneven
        and tally.comm_id not in moved
        and not all(own.gpu in busy for own in tally.behind)
    ]


def _busy_gpus(before: RasReport, after: RasReport) -> set[Gpu]:
    """Those that have launched anything in between, in whatever communicator."""
    earlier = {
        (own.comm_id, own.collective, own.gpu): own.launched for own in before.of_kind("count")
    }
    return {
        own.gpu
        for own in after.of_kind("count")
        if own.gpu
        and earlier.get((own.comm_id, own.collective, own.gpu), own.launched) != own.launched
    }


class Swap(NamedTuple):
    """A rank has launched more calls of one kind than another rank, and fewer of a second kind."""

    more: Statement
    fewer: Statement


def swaps(uneven_tallies: Sequence[Tally]) -> list[Swap]:
    """Those of the first communicator that has any. Mere delay never causes one."""
    for own in grouped(uneven_tallies, lambda tally: tally.comm_id).values():
        pairs = permutations(own[:_MOST_KINDS], 2)
        if found := [swap for first, second in pairs for swap in _swaps_between(first, second)]:
            return found
    return []


def _swaps_between(first: Tally, second: Tally) -> list[Swap]:
    size = max(first.ranks_at.total(), second.ranks_at.total())
    second_size = second.ranks_at.total()
    found = []
    for rank, more in first.by_rank.items():
        fewer = second.by_rank.get(rank)
        if fewer is None:
            continue
        below_in_first = first.ranks_below[more.launched]
        up_to_in_second = second.ranks_below[fewer.launched] + second.ranks_at[fewer.launched]
        above_in_second = second_size - up_to_in_second
        # Then one of the other ranks is in both sets. That holds only for a rank of the minority.
        if below_in_first + above_in_second >= size:
            found.append(Swap(more, fewer))
    return found


class Holdup(NamedTuple):
    """The ranks that others wait for."""

    tally: Tally
    """The one that shows it best."""
    behind: Sequence[Statement]
    is_cycle: bool
    """Whether each of them waits in another communicator itself."""


def holdup(uneven_tallies: Sequence[Tally]) -> Holdup:
    """A rank that is behind in one communicator and ahead in another is a victim that waits."""
    ahead = [own for tally in uneven_tallies for own in tally.ahead]
    behind = [own for tally in uneven_tallies for own in tally.behind]
    waiting = {own.gpu for own in ahead if own.gpu}
    free = [own for own in behind if own.gpu and own.gpu not in waiting]
    if free and any(own.gpu is None for own in ahead):
        free = _behind_most_often(free)
    unnamed = [own for own in behind if own.gpu is None]
    culprits = free or unnamed or behind
    first = culprits[0]
    return Holdup(
        tally=next(tally for tally in uneven_tallies if first in tally.statements),
        behind=culprits,
        is_cycle=not free and not unnamed,
    )


def _behind_most_often(statements: Sequence[Statement]) -> list[Statement]:
    """Where text hides who waits: a stuck rank is behind also where its victims are ahead."""
    lags = {(own.gpu, own.comm_id) for own in statements}
    lags_of = Counter(gpu for gpu, _ in lags)
    most = max(lags_of.values())
    return [own for own in statements if lags_of[own.gpu] == most]
