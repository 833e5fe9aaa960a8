"""Decides which variant serves which sizes, and which one is best if there can be only one.

A *case* is one size of one test. Times are logarithms here, so a difference is a ratio.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

MARGIN = 0.03
"""The share of the time that a variant must save to be worth a change."""
_LEAST_LEAD = -math.log(1 - MARGIN)
_ALPHA = 0.05
# To take a tie for a difference only costs one more range, so this needs no correction.
_TIE_ALPHA = 0.005


@dataclass(frozen=True)
class Cell:
    """What the launches of one variant measured in one case."""

    launches: int
    level: float
    """The mean of their log-times."""
    squares: float
    """The sum of their squared deviations from it."""


@dataclass(frozen=True)
class Case:
    size_bytes: int
    cells: Mapping[int, Cell]
    """By variant: the default, and those that may win."""

    @cached_property
    def freedom(self) -> int:
        """The degrees of freedom of the noise between launches."""
        return sum(cell.launches - 1 for cell in self.cells.values())

    @cached_property
    def variance(self) -> float:
        """Of that noise. It needs some `freedom`."""
        return sum(cell.squares for cell in self.cells.values()) / self.freedom

    def lead(self, variant: int, other: int) -> float:
        """Positive if `variant` is the faster."""
        return self.cells[other].level - self.cells[variant].level

    def error(self, variant: int, other: int) -> float:
        """The standard error of `lead`. It needs some `freedom`."""
        weight = 1 / self.cells[variant].launches + 1 / self.cells[other].launches
        return math.sqrt(self.variance * weight)

    def fastest(self, variants: Collection[int]) -> int:
        return min(variants, key=lambda variant: self.cells[variant].level)


@dataclass(frozen=True)
class Range:
    """Neighbouring sizes that one variant serves."""

    variant: int
    cases: Sequence[Case]


@dataclass(frozen=True)
class Gain:
    """The time saved, in percent, with its 95% interval."""

    percent: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Overall:
    """The best single variant for all of a job shape's cases."""

    variant: int
    gain_percent: float | None
    cost_percent: float
    """How much longer it takes at its worst size than the variant chosen there."""
    worst_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Judge:
    """Tells differences from noise."""

    default: int | None
    comparisons: int
    """How many are made in all. They share the 5% chance of a false alarm."""

    def is_faster(self, case: Case, variant: int, other: int) -> bool:
        """Whether `variant` is shown to save the margin."""
        lead = case.lead(variant, other)
        if lead < _LEAST_LEAD or case.freedom == 0:
            return False
        threshold = _quantile(_ALPHA / self.comparisons, case.freedom)
        return lead > threshold * case.error(variant, other)

    def equals(self, case: Case, reference: int, variants: Collection[int]) -> list[int]:
        """Those that are not shown to be slower than `reference`."""
        equals = []
        for variant in variants:
            allowance = _LEAST_LEAD
            if case.freedom > 0:
                noise = _quantile(_TIE_ALPHA, case.freedom) * case.error(reference, variant)
                allowance = max(allowance, noise)
            if case.lead(reference, variant) < allowance:
                equals.append(variant)
        return equals

    def candidates(self, case: Case) -> list[int]:
        """The variants that may serve a case."""
        winners = list(case.cells)
        if self.default is not None:
            winners = [each for each in winners if self.is_faster(case, each, self.default)]
            if not winners:
                return [self.default]
        return self.equals(case, case.fastest(winners), winners)

    def ranges(self, cases: Sequence[Case]) -> list[Range]:
        """`cases` are those of one test, by size."""
        return cover(cases, [self.candidates(case) for case in cases])

    def gain(self, span: Range) -> Gain | None:
        """A launch's luck is taken to be the same at all sizes, so their errors do not cancel."""
        default = self.default
        if default is None or span.variant == default:
            return None
        lead = fmean(case.lead(span.variant, default) for case in span.cases)
        error = fmean(case.error(span.variant, default) for case in span.cases)
        reach = error * _quantile(_ALPHA / 2, min(case.freedom for case in span.cases))
        return Gain(saved_percent(lead), saved_percent(lead - reach), saved_percent(lead + reach))

    def overall(self, ranges: Sequence[Range]) -> Overall | None:
        """None if no variant was measured in every case."""
        cases = [case for span in ranges for case in span.cases]
        entrants = [
            variant
            for variant in cases[0].cells
            if all(variant in case.cells for case in cases) and self._is_worth_it(variant, cases)
        ]
        if not entrants:
            return None
        best = min(entrants, key=lambda variant: sum(case.cells[variant].level for case in cases))
        worst_loss, worst_bytes = 0.0, None
        for span in ranges:
            for case in span.cases:
                loss = case.lead(span.variant, best)
                if loss > worst_loss:
                    worst_loss, worst_bytes = loss, case.size_bytes
        gain_percent = None
        if self.default is not None and best != self.default:
            gain_percent = saved_percent(fmean(case.lead(best, self.default) for case in cases))
        return Overall(
            variant=best,
            gain_percent=gain_percent,
            cost_percent=100 * math.expm1(worst_loss),
            worst_bytes=worst_bytes,
        )

    def _is_worth_it(self, variant: int, cases: Sequence[Case]) -> bool:
        """Whether one would set it for all these cases, in place of the default."""
        default = self.default
        if default is None or variant == default:
            return True
        if not any(self.is_faster(case, variant, default) for case in cases):
            return False
        if fmean(case.lead(variant, default) for case in cases) >= _LEAST_LEAD:
            return True
        return not any(self.is_faster(case, default, variant) for case in cases)


def cover(cases: Sequence[Case], candidates: Sequence[Sequence[int]]) -> list[Range]:
    """The fewest ranges in which each case is served by one of its candidates."""
    ranges = []
    start = 0
    while start < len(cases):
        serving = list(candidates[start])
        end = start + 1
        while end < len(cases):
            next_candidates = set(candidates[end])
            lasting = [variant for variant in serving if variant in next_candidates]
            if not lasting:
                break
            serving = lasting
            end += 1
        served = cases[start:end]
        totals = {each: sum(case.cells[each].level for case in served) for each in serving}
        ranges.append(Range(min(totals, key=totals.__getitem__), served))
        start = end
    return ranges


def saved_percent(lead: float) -> float:
    return -100 * math.expm1(-lead)


@cache
def _quantile(tail: float, freedom: int) -> float:
    """The value that Student's t exceeds with this chance."""
    # Loaded only now, because it takes longer than Polars.
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail))
