"""The finding that stands in for a rule that raised an exception."""

from collections.abc import Iterator
from dataclasses import dataclass

from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._jobs.records import Place


@dataclass(frozen=True, kw_only=True)
class Crash:
    rule: Rule
    error: Exception
    at: Place


@detects(
    Rule(
        code="rule_crashed",
        tier=Tier.VERDICT,
        impact=Impact.FAILS,
        what="A rule could not judge this job or machine, because of a fault in polars-nccl. The "
        "other rules and jobs were still checked. It is an error, since that rule might have found "
        "one.",
        needs="Nothing.",
        advice="This is a fault in polars-nccl. Please report it, with what --verbose prints.",
    ),
    Example(files={}, message="the rule rank_behind stopped with ValueError: no such rank"),
)
def rule_crashed(crash: Crash) -> Iterator[Hit]:
    error = f"{type(crash.error).__name__}: {crash.error}"
    yield Hit(at=crash.at, message=f"the rule {crash.rule.code} stopped with {error}")
