"""Follows the waits in a job's dumps, from group to group, to where they end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache

from polars_nccl._base.groups import grouped
from polars_nccl._check.flight.dumps import Dump, Link, Wait
from polars_nccl._check.flight.mismatches import by_link
from polars_nccl._check.flight.recording import Recording, Team
from polars_nccl._check.flight.tapes import Tape
from polars_nccl._check.waits import dead_ends


@dataclass(frozen=True, kw_only=True)
class Holdup:
    """Some ranks that wait in one call."""

    team: Team
    wait: Wait
    waiters: Sequence[Dump]
    """`wait` is the first one's."""


@dataclass(frozen=True, kw_only=True)
class Standstill:
    """Where the waits end. Each list is in the order of the ranks."""

    idle: list[Dump] = field(default_factory=list)
    """Awaited, and in no call."""
    held_by_gpu: list[Dump] = field(default_factory=list)
    """Awaited in a call that they have enqueued, but that their GPU has not reached."""
    without_dump: list[int] = field(default_factory=list)
    """Awaited, and nothing shows what they were doing."""
    cycles: list[list[Dump]] = field(default_factory=list)
    stuck: list[Holdup] = field(default_factory=list)
    """Calls that lack nobody, and yet do not finish."""
    holdups: Mapping[int, Holdup]
    """For each awaited rank, a call that waits for it."""


def standstill_of(recording: Recording) -> Standstill:
    graph = _Graph(recording)
    found = Standstill(holdups=graph.holdups)
    for end in sorted(dead_ends(graph.edges), key=max):
        ranks = [node for node in end if node >= 0]
        if len(end) > 1:
            cycle = [graph.dumps[rank] for rank in ranks]
            # Where the oldest wait is unknown, all are followed, and that alone can close a cycle.
            if len(cycle) > 1 and not any(dump.may_hide_wait for dump in cycle):
                found.cycles.append(cycle)
        elif not ranks:
            found.stuck.append(graph.calls[end[0]])
        elif (dump := graph.dumps.get(ranks[0])) is None:
            found.without_dump.append(ranks[0])
        elif not dump.waits:
            found.idle.append(dump)
        elif dump.is_held_by_gpu:
            found.held_by_gpu.append(dump)
    found.stuck.sort(key=lambda holdup: holdup.waiters[0].rank)
    return found


class _Graph:
    """Who waits for whom.

    A rank waits for a call, which has a negative number, and the call for the ranks that it lacks.
    An edge from each waiting rank to each of those would take quadratic room.
    """

    def __init__(self, recording: Recording) -> None:
        outdated = recording.outdated
        self.dumps = {rank: dump for rank, dump in recording.dumps.items() if rank not in outdated}
        self.edges: dict[int, set[int]] = {}
        self.calls: dict[int, Holdup] = {}
        self.holdups: dict[int, Holdup] = {}
        self._finished_on = cache(_finished_by_link)
        waits = [
            (dump, wait)
            for dump in self.dumps.values()
            for wait in dump.waits
            if wait.group in recording.teams and not dump.is_held_by_gpu
        ]
        for group, own in grouped(waits, lambda pair: pair[1].group).items():
            team = recording.teams[group]
            self._add_collective(team, [(dump, wait) for dump, wait in own if wait.seq is not None])
            links = {dump.rank: wait.links for dump, wait in own}
            for dump, wait in own:
                if wait.links and dump.rank in team.places:
                    holdup = Holdup(team=team, wait=wait, waiters=[dump])
                    self._add(holdup, [dump], list(self._absent_peers(holdup, links)))

    def _add(self, holdup: Holdup, waiters: Sequence[Dump], absent: Sequence[int]) -> None:
        node = -1 - len(self.calls)
        self.calls[node] = holdup
        self.edges[node] = set(absent)
        for dump in waiters:
            self.edges.setdefault(dump.rank, set()).add(node)
        for rank in absent:
            known = self.holdups.get(rank)
            if known is None or _enqueued_ns(holdup) < _enqueued_ns(known):
                self.holdups[rank] = holdup

    def _add_collective(self, team: Team, waits: Sequence[tuple[Dump, Wait]]) -> None:
        """The group's oldest unfinished collective, which holds up those in later ones too."""
        if not waits:
            return
        seq = min(wait.seq or 0 for _, wait in waits)
        within = [pair for pair in waits if pair[1].seq == seq or not team.numbers_alike]
        present = {dump.rank for dump, _ in within}
        absent = [
            rank
            for rank in team.members
            if rank not in present and not self._has_finished(team, rank, seq)
        ]
        holdup = Holdup(team=team, wait=within[0][1], waiters=[dump for dump, _ in within])
        self._add(holdup, [dump for dump, _ in waits], absent)

    def _has_finished(self, team: Team, rank: int, seq: int) -> bool:
        part = team.parts.get(rank)
        if part is None or rank not in self.dumps or not team.numbers_alike:
            return False
        unfinished = part.overwritten_seq or part.unfinished_seq
        return (part.last_seq or 0) >= seq and (unfinished is None or unfinished > seq)

    def _absent_peers(self, holdup: Holdup, links: Mapping[int, Set[Link]]) -> Iterator[int]:
        """Those that are not at the other end of a link. `links` has what each rank waits on."""
        team = holdup.team
        [dump] = holdup.waiters
        for link in sorted(holdup.wait.links):
            peer = team.member_at(link.peer)
            if peer is None or peer == dump.rank:
                continue
            back = Link(not link.is_send, team.places[dump.rank])
            if back in links.get(peer, ()):
                continue
            # A batch is unfinished as a whole, though some peers have done their share of it.
            own = self._finished_transfers(team, dump.rank, link)
            theirs = self._finished_transfers(team, peer, back)
            if own is None or theirs is None or theirs < (own if dump.is_blocked else own + 1):
                yield peer

    def _finished_transfers(self, team: Team, rank: int, link: Link) -> int | None:
        """Unknown after a wrap."""
        if rank not in self.dumps or self.dumps[rank].is_wrapped:
            return None
        part = team.parts.get(rank)
        return self._finished_on(part.transfers).get(link, 0) if part and part.transfers else 0


def _finished_by_link(tape: Tape) -> Mapping[Link, int]:
    return {link: int(calls["is_done"].sum()) for link, calls in by_link(tape).items()}


def _enqueued_ns(holdup: Holdup) -> int:
    """A call that was overwritten is older than any other."""
    step = holdup.wait.step
    return (step.enqueued_ns or 0) if step else 0
