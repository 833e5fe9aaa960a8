"""Puts the calls of a dump into words."""

from polars_nccl._base.text import listed
from polars_nccl._check.flight.dumps import Link, Step, Wait
from polars_nccl._check.flight.recording import Team
from polars_nccl._check.flight.tapes import Call, Site

_MOST_LINKS = 4


def at(frame: str | None) -> str:
    """` at train.py:119 in step`, or nothing."""
    return f" at {frame}" if frame else ""


def of_call(call: Call) -> str:
    """`all_reduce of 256 float`"""
    name = call.site.name
    if name == "coalesced":
        return "a batch"
    if name == "barrier" or call.elements is None:
        return name
    return f"{name} of {call.elements} {call.site.dtype or 'elements'}"


def of_step(step: Step, team: Team | None) -> str:
    """`collective 5 of group 2 (all_reduce of 256 float)`, or `a send to rank 3 in group 0`"""
    title = team.title if team else f"group {step.group.name}"
    if step.is_collective:
        call = Call(Site(step.name, step.dtype, step.frame), step.count)
        return f"collective {step.seq} of {title} ({of_call(call)})"
    links = listed((_of_link(link, team) for link in step.links), _MOST_LINKS)
    if step.name != "coalesced":
        return f"a {links or step.name} in {title}"
    return f"a batch ({links}) in {title}" if links else f"a batch in {title}"


def of_wait(wait: Wait, team: Team | None) -> str:
    if wait.step is not None:
        return of_step(wait.step, team)
    title = team.title if team else f"group {wait.group.name}"
    return f"collective {wait.seq} of {title} (since overwritten)"


def _of_link(link: Link, team: Team | None) -> str:
    rank = team.member_at(link.peer) if team else None
    peer = f"member {link.peer}" if rank is None else f"rank {rank}"
    return f"send to {peer}" if link.is_send else f"recv from {peer}"
