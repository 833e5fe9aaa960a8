"""What is kept of one rank's dump, and what that alone says about the rank."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from polars_nccl._check.flight.tapes import Tape
from polars_nccl._jobs.records import Attachment

# Far longer than the watchdog's 100 ms and the writing of a dump, and shorter than any time-out.
_MOMENT_NS = 5 * 10**9


class Group(NamedTuple):
    """A process group. Groups that were made by splitting can share a name."""

    name: str
    members: str
    """As in `comms`, or empty if the dump does not list them."""


class Link(NamedTuple):
    """One direction between a rank and a peer, which is given by its rank in the group."""

    is_send: bool
    peer: int


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call, or a whole batch of them."""

    group: Group
    position: int
    """Orders the steps of one dump."""
    seq: int | None
    p2p_seq: int | None
    is_collective: bool
    links: Sequence[Link]
    name: str
    count: int | None
    dtype: str | None
    frame: str | None
    state: str | None
    retired: bool | None
    enqueued_ns: int | None
    seen_completed_ns: int | None
    breaks_habit: bool
    """Whether the rank had made the call before it earlier too, but never this one next."""


@dataclass(frozen=True, kw_only=True)
class Part:
    """A rank's part in one group, as far as its buffer still shows it."""

    group: Group
    description: str | None
    collectives: Tape | None
    transfers: Tape | None
    """Its sends and receives."""
    last_seq: int | None
    """Of its last collective."""
    unfinished_seq: int | None
    """Of its oldest unfinished collective."""
    met_seq: int | None
    """Of the last finished collective that cannot finish unless every member has made it."""
    skips_numbers: bool
    """Whether its collectives' numbers have gaps."""
    oldest_unfinished: Step | None
    begins_unfinished: bool
    last_enqueued: int | None
    last_started: int | None
    last_completed: int | None

    @property
    def overwritten_seq(self) -> int | None:
        """Its oldest unfinished collective, if only the counters still show it."""
        # Sends and receives put their own numbers into the same counters.
        if self.transfers or not self.begins_unfinished or self.last_completed is None:
            return None
        seq = max(self.last_completed, 0) + 1
        return seq if seq < (self.unfinished_seq or 0) else None


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Where a rank waits: in a collective, on some links, or in a batch of unknown content."""

    group: Group
    seq: int | None
    links: Set[Link]
    step: Step | None
    """Unknown if the entry was overwritten."""
    has_started: bool

    @property
    def frame(self) -> str | None:
        return self.step.frame if self.step else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Dump(Attachment):
    rank: int
    parts: Mapping[Group, Part]
    last: Step | None
    first_enqueued_ns: int | None
    is_wrapped: bool
    begins_unfinished: bool
    is_timed: bool
    """Whether it can show that a call has started."""
    finished: int
    """How many of its entries are."""
    noticed_ns: int | None
    """The latest completion of an entry that the watchdog has not retired."""
    modified_ns: int | None

    @property
    def job_rank(self) -> int:
        return self.rank

    @property
    def last_enqueued_ns(self) -> int | None:
        return self.last.enqueued_ns if self.last else None

    @property
    def may_hide_wait(self) -> bool:
        """Whether the call in which it waits may have been overwritten by those behind it."""
        return self.is_wrapped and self.begins_unfinished

    @property
    def is_fresh(self) -> bool:
        """Whether it is known to have been written right after its last call.

        A dump holds no time of its own. But the file has one, unless it was copied, and a
        completion that the watchdog has not yet seen was noticed by the dump itself.
        """
        if self.last is None or self.last.enqueued_ns is None:
            return False
        times = [self.modified_ns, self.noticed_ns]
        return any(0 <= time - self.last.enqueued_ns < _MOMENT_NS for time in times if time)

    @cached_property
    def is_blocked(self) -> bool:
        """Whether the CPU never returned from its last call, as while a peer fails to connect.

        Such a call reads `completed`, but the watchdog was never given it.
        """
        last = self.last
        if last is None or last.state != "completed" or last.retired or self._unfinished:
            return False
        number = last.seq if last.is_collective else last.p2p_seq
        if self.parts[last.group].last_enqueued in (None, number):
            return False
        if last.seen_completed_ns is None or last.enqueued_ns is None:
            return False
        return last.seen_completed_ns - last.enqueued_ns >= _MOMENT_NS

    @cached_property
    def waits(self) -> Sequence[Wait]:
        """Its oldest unfinished step, behind which the rest queue; or each that may be oldest."""
        if self.last and self.is_blocked:
            return [_wait_in(self.last, has_started=True)]
        if self.may_hide_wait:
            return [wait for part in self.parts.values() for wait in _possible_waits(part)]
        if not self._unfinished:
            return []
        oldest = min(self._unfinished, key=lambda step: step.position)
        return [_wait_in(oldest, has_started=oldest.state == "started")]

    @property
    def is_held_by_gpu(self) -> bool:
        """Whether its GPU has not reached the oldest call that the CPU has enqueued."""
        if not self.is_timed or not self.waits:
            return False
        if self.may_hide_wait and any(part.transfers for part in self.parts.values()):
            return False
        return not any(wait.has_started for wait in self.waits)

    @property
    def _unfinished(self) -> list[Step]:
        return [part.oldest_unfinished for part in self.parts.values() if part.oldest_unfinished]


def _wait_in(step: Step, *, has_started: bool) -> Wait:
    seq = step.seq if step.is_collective else None
    links = frozenset(step.links)
    return Wait(group=step.group, seq=seq, links=links, step=step, has_started=has_started)


def _possible_waits(part: Part) -> list[Wait]:
    step = part.oldest_unfinished
    if step is None:
        return []
    if (seq := part.overwritten_seq) is not None:
        has_started = (part.last_started or 0) >= seq
        return [Wait(group=part.group, seq=seq, links=set(), step=None, has_started=has_started)]
    has_started = step.state == "started"
    if part.transfers is None:
        return [_wait_in(step, has_started=has_started)]
    transfers = part.transfers.unpack()
    unfinished = transfers[~transfers["is_done"]][["is_send", "peer"]]
    links = {Link(is_send, peer) for is_send, peer in set(unfinished.tolist())}
    seq = part.unfinished_seq
    return [Wait(group=part.group, seq=seq, links=links, step=step, has_started=has_started)]
