"""All signatures in one list, and what they make of a line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar, get_type_hints

from polars_nccl._check.rule import Rule
from polars_nccl._check.signatures import gpu, kernel, launchers, nccl, pytorch
from polars_nccl._check.signatures.facts import Fact
from polars_nccl._check.signatures.signature import Blame, Signature

SIGNATURES = [
    *gpu.SIGNATURES,
    *nccl.SIGNATURES,
    *pytorch.SIGNATURES,
    *launchers.SIGNATURES,
    *kernel.SIGNATURES,
]

F = TypeVar("F", bound=Fact)

# Times, ranks, groups and ports decide no match. Without them, thousands of ranks say the same.
_INCIDENTAL = re.compile(r"(^\[[EF]|Rank |GUID |ran for |<)[0-9][0-9:.]*(?: [0-9][0-9:.]*)?")
# Some patterns take time by the square of the length, and no known message is this long.
_MOST_CHARACTERS = 2000


@dataclass(frozen=True, kw_only=True, slots=True)
class Meaning:
    """What all the signatures that match a line say of it."""

    fails_job: bool
    is_symptom: bool
    is_harmless: bool
    rule: Rule | None
    blames: Blame
    advice: str | None
    facts: Sequence[Fact]

    @property
    def is_unknown(self) -> bool:
        """Whether the line may be a cause that has no rule."""
        return self.rule is None and not self.is_symptom and not self.is_harmless

    def all(self, kind: type[F]) -> Iterator[F]:
        return (fact for fact in self.facts if isinstance(fact, kind))

    def first(self, kind: type[F]) -> F | None:
        return next(self.all(kind), None) if self.facts else None

    def has(self, kind: type[Fact]) -> bool:
        return self.first(kind) is not None


@lru_cache(4096)
def meaning_of(origin: str, message: str, place: str = "") -> Meaning:
    text = message[:_MOST_CHARACTERS]
    matching = _matching(origin, _INCIDENTAL.sub(r"\g<1>0", text), place)
    known = next((signature for signature in matching if signature.rule), None)
    return Meaning(
        fails_job=any(signature.fails_job for signature in matching),
        is_symptom=any(signature.is_symptom for signature in matching),
        is_harmless=any(signature.is_harmless for signature in matching),
        rule=known.rule if known else None,
        blames=known.blames if known else Blame.NOBODY,
        advice=known.advice if known else None,
        facts=tuple(
            _fact(signature.fact, match)
            for signature in matching
            if signature.fact
            for match in signature.regex.finditer(text)
        ),
    )


@lru_cache(4096)
def _matching(origin: str, text: str, place: str) -> Sequence[Signature]:
    matching = [
        signature
        for signature in SIGNATURES
        if origin in signature.origins and signature.place in place and signature.regex.search(text)
    ]
    return [signature for signature in matching if signature.is_harmless] or matching


def _fact(kind: type[Fact], match: re.Match[str]) -> Fact:
    numbers = _NUMBER_FIELDS[kind]
    values = {
        name: int(text) if text is not None and name in numbers else text
        for name, text in match.groupdict().items()
    }
    return kind(**values)


def _number_fields(kind: type[Fact]) -> set[str]:
    return {name for name, hint in get_type_hints(kind).items() if hint in (int, int | None)}


_NUMBER_FIELDS = {own.fact: _number_fields(own.fact) for own in SIGNATURES if own.fact}
