"""Finds the first calls that ought to agree between ranks and do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from polars_nccl._base.groups import grouped
from polars_nccl._check.flight.dumps import Link
from polars_nccl._check.flight.recording import Recording, Team
from polars_nccl._check.flight.tapes import Call, Tape

if TYPE_CHECKING:
    from polars_nccl._check.flight.tapes import Calls, Column

_LEAST_REPEATS = 2


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One of the differing calls, and who made it."""

    call: Call
    ranks: Sequence[int]
    digest: int


@dataclass(frozen=True, kw_only=True)
class Difference:
    team: Team
    is_collective: bool
    number: int
    """The collective's sequence number; or which of one rank's sends to another it is, from 1."""
    variants: Sequence[Variant]
    """The commonest first; or the send, and then the receive."""
    usual_digest: int | None
    """Of the call that had always come at this point of the program, if one had."""

    @property
    def odd(self) -> Sequence[Variant]:
        """The minority. In a tie, those that broke with the program's habit, or else all."""
        most = max(len(variant.ranks) for variant in self.variants)
        commonest = [variant for variant in self.variants if len(variant.ranks) == most]
        if len(commonest) > 1:
            commonest = [variant for variant in commonest if variant.digest == self.usual_digest]
        return [variant for variant in self.variants if variant not in commonest]

    @property
    def is_awaited(self) -> bool:
        """Whether it is a collective in which some rank still waits."""
        parts = self.team.parts.values()
        return self.is_collective and any(part.unfinished_seq == self.number for part in parts)

    @property
    def odd_ranks(self) -> list[int]:
        return sorted(rank for variant in self.odd for rank in variant.ranks)


def differences(recording: Recording) -> list[Difference]:
    """The first of each group's collectives that differs, and the first transfer of each pair."""
    found = []
    for team in recording.teams.values():
        if difference := _among_collectives(team):
            found.append(difference)
        found += _among_transfers(recording, team)
    return found


def _among_collectives(team: Team) -> Difference | None:
    tapes = {rank: part.collectives for rank, part in team.parts.items() if part.collectives}
    ranks_of = grouped(tapes, tapes.__getitem__)
    if len(ranks_of) < 2 or not team.numbers_alike:
        return None
    seq = _first_differing_seq(list(ranks_of))
    if seq is None:
        return None
    made: dict[int, Call] = {}
    makers: dict[int, list[int]] = {}
    habits: Counter[int | None] = Counter()
    for tape, ranks in ranks_of.items():
        calls = _latest_run(tape)
        index = int(calls["seq"].searchsorted(seq))
        if index < len(calls) and calls["seq"][index] == seq:
            digest = int(calls["digest"][index])
            made.setdefault(digest, tape.described(calls[index]))
            makers.setdefault(digest, []).extend(ranks)
            habits[_usual_next(calls["digest"][:index])] += 1
    variants = [Variant(call=made[own], ranks=sorted(makers[own]), digest=own) for own in made]
    variants.sort(key=lambda variant: (-len(variant.ranks), variant.ranks[0]))
    usual = next(iter(habits)) if len(habits) == 1 else None
    return Difference(
        team=team, is_collective=True, number=seq, variants=variants, usual_digest=usual
    )


def _first_differing_seq(tapes: Sequence[Tape]) -> int | None:
    """Wrapped buffers hold different stretches, and only what overlaps can be compared.

    Taken by their starts, each tape need only meet the one before it that reaches furthest.
    """
    by_start = sorted(tapes, key=lambda tape: _latest_run(tape)["seq"][0])
    furthest = _latest_run(by_start[0])
    differing = []
    for tape in by_start[1:]:
        calls = _latest_run(tape)
        indices = furthest["seq"].searchsorted(calls["seq"]).clip(max=len(furthest) - 1)
        others = furthest[indices]
        differs = (others["seq"] == calls["seq"]) & (others["digest"] != calls["digest"])
        if differs.any():
            differing.append(int(calls["seq"][differs.argmax()]))
        if calls["seq"][-1] > furthest["seq"][-1]:
            furthest = calls
    return min(differing, default=None)


def _latest_run(tape: Tape) -> Calls:
    """A group that is destroyed and made again has its old name, and counts from 1 again."""
    calls = tape.unpack()
    [restarts] = (calls["seq"][1:] <= calls["seq"][:-1]).nonzero()
    return calls[restarts[-1] + 1 :] if len(restarts) else calls


def _usual_next(digests: Column) -> int | None:
    """What had always followed a call like the last of these."""
    if len(digests) == 0:
        return None
    followers = digests[1:][digests[:-1] == digests[-1]]
    is_habit = len(followers) >= _LEAST_REPEATS and (followers == followers[0]).all()
    return int(followers[0]) if is_habit else None


def _among_transfers(recording: Recording, team: Team) -> Iterator[Difference]:
    """The nth send meets the nth receive. After a wrap, nobody knows what n is."""
    tapes = {
        rank: part.transfers
        for rank, part in team.parts.items()
        if part.transfers and rank in team.places and not recording.dumps[rank].is_wrapped
    }
    digests = _digests_by_link(tapes.values())
    for sender, tape in tapes.items():
        for link, sent in digests[tape].items():
            receiver = team.member_at(link.peer)
            if not link.is_send or receiver is None or receiver not in tapes:
                continue
            back = Link(is_send=False, peer=team.places[sender])
            received = digests[tapes[receiver]].get(back, b"")
            if sent.startswith(received) or received.startswith(sent):
                continue
            sends, receives = _on_link(tape, link), _on_link(tapes[receiver], back)
            shared = min(len(sends), len(receives))
            index = int((sends["digest"][:shared] != receives["digest"][:shared]).argmax())
            variants = [
                Variant(call=tape.described(call), ranks=[rank], digest=int(call["digest"]))
                for rank, call in [(sender, sends[index]), (receiver, receives[index])]
            ]
            yield Difference(
                team=team,
                is_collective=False,
                number=index + 1,
                variants=variants,
                usual_digest=_usual_next(sends["digest"][:index]),
            )


def _digests_by_link(tapes: Iterable[Tape]) -> dict[Tape, dict[Link, bytes]]:
    """Unpacks each tape once, although in an all-to-all every rank is every other's peer."""
    known: dict[bytes, bytes] = {}
    digests: dict[Tape, dict[Link, bytes]] = {}
    for tape in dict.fromkeys(tapes):
        digests[tape] = {}
        for link, calls in by_link(tape).items():
            content = calls["digest"].tobytes()
            digests[tape][link] = known.setdefault(content, content)
    return digests


def by_link(tape: Tape) -> Mapping[Link, Calls]:
    """The sends and receives of a tape, in order, for each peer and direction."""
    transfers = tape.unpack()
    links = {}
    for is_send in (True, False):
        one_way = transfers[transfers["is_send"] == is_send]
        by_peer = one_way[one_way["peer"].argsort(kind="stable")]
        start = 0
        for peer, count in Counter(by_peer["peer"].tolist()).items():
            links[Link(is_send, peer)] = by_peer[start : start + count]
            start += count
    return links


def _on_link(tape: Tape, link: Link) -> Calls:
    transfers = tape.unpack()
    is_on_link: Column = (transfers["is_send"] == link.is_send) & (transfers["peer"] == link.peer)
    return transfers[is_on_link]
