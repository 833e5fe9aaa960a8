"""What a rule consists of.

A `Rule` is a code with its manual page. A `Detector` is a function that looks for it in a job or a
machine, and gives a `Hit` where it is so. Most rules have one detector, and stand right above it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVar

from polars_nccl._jobs.records import Place

Subject = TypeVar("Subject")


class Tier(Enum):
    """Where a finding stands among its job's others. The values are the manual's words."""

    CAUSE = "A cause"
    SYMPTOM = "A cause, or a symptom of an earlier one"
    EFFECT = "Mostly the effect of something else"
    VERDICT = "A verdict, which stands whatever caused it"
    REMARK = "A remark"


class Impact(Enum):
    """What the thing that a rule finds does to a job. The values are the manual's words."""

    FAILS = "an `error`"
    CAN_FAIL = "an `error`, or a `warning` if the job ran to its end"
    SLOWS = "a `warning`"
    NONE = "an `info`"


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    code: str
    tier: Tier
    impact: Impact
    what: str
    """What it means, and whom it blames, in Markdown."""
    needs: str
    """What must have been recorded, in Markdown."""
    advice: str


class Party(NamedTuple):
    """A process or a host that can be blamed, as far as it is known."""

    host: str | None = None
    rank: int | None = None


@dataclass(frozen=True, kw_only=True)
class Hit:
    at: Place | None
    """The line to cite."""
    message: str
    blamed: Sequence[Party] = ()
    """The culprit, or each candidate."""
    advice: str | None = None
    """In place of the rule's own."""
    is_mild: bool = False
    """Whether this case is doubtful or may be harmless, and so is at most a warning."""
    is_unproven: bool = False
    """Whether `blamed` are only candidates, even if there is just one."""
    is_remark: bool = False
    """Whether a healthy job may well show this case, which is then an `info`."""


@dataclass(frozen=True, kw_only=True)
class Example:
    """Synthetic input and the message that it must give. It is both a test and documentation."""

    files: Mapping[str, str]
    message: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Detector(Generic[Subject]):
    rule: Rule
    detect: Callable[[Subject], Iterable[Hit]]
    examples: Sequence[Example]
    yields_to: Sequence["Detector[Any]"] = ()
    """Earlier detectors that explain the same signs better. If one has a hit, this is skipped."""
    is_last_resort: bool = False
    """Whether it is skipped once an earlier detector has found an error."""


def detects(
    rule: Rule,
    *examples: Example,
    yields_to: Sequence[Detector[Any]] = (),
    is_last_resort: bool = False,
) -> Callable[[Callable[[Subject], Iterable[Hit]]], Detector[Subject]]:
    """Makes a function a detector. It takes effect once `registry` lists it."""
    return lambda detect: Detector(
        rule=rule,
        detect=detect,
        examples=examples,
        yields_to=yields_to,
        is_last_resort=is_last_resort,
    )
