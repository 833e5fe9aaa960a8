"""Fits levels to nightly values, and measures the jumps between them.

A *bound* is the place in the values where one level ends and the next begins. The two ends of the
values are bounds too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

LEAST_NOISE = 0.002
"""Times are printed with few digits, so a quiet track can seem to have no noise at all."""

_MOST_CORRELATION = 0.85
_CONFIDENCE = 0.95
# A level's mean, and of the residuals around it: the sum of their squares, the sum of the products
# of successive ones, the first and the last.
_FIT = np.dtype([(name, float) for name in ("mean", "squares", "products", "first", "last")])


@dataclass(frozen=True, kw_only=True)
class Jump:
    """The difference between two neighbouring levels."""

    shift: float
    error: float
    freedom: float

    @property
    def reach(self) -> float:
        """Half the width of the confidence interval."""
        return self.error * _errors_needed(self.freedom, 1 - _CONFIDENCE)


@dataclass(frozen=True, kw_only=True)
class Jumps:
    """The jumps at all bounds but the ends."""

    places: Integers
    shifts: Floats
    errors: Floats
    freedom: float
    supports: Integers
    """How many nights lie nearer to their own level than to the other, on the side with fewer."""

    def __getitem__(self, place: int) -> Jump:
        number = np.searchsorted(self.places, place)
        shift, error = float(self.shifts[number]), float(self.errors[number])
        return Jump(shift=shift, error=error, freedom=self.freedom)

    @property
    def strengths(self) -> Floats:
        return np.abs(self.shifts) / self.errors

    def may_be_luck(self, alpha: float) -> NDArray[np.bool_]:
        """Which of them fail a t-test."""
        return self.strengths < _errors_needed(self.freedom, alpha)


def _errors_needed(freedom: float, alpha: float) -> float:
    # Loaded only now, because it takes as long as Polars.
    from scipy.special import stdtrit

    return float(-stdtrit(freedom, alpha / 2))


class Levels:
    """When a bound moves or goes, only the levels around it are fitted again."""

    def __init__(self, values: Floats, places: Sequence[int]) -> None:
        self._values = values
        self.bounds: Integers = np.array([0, *places, len(values)])
        self._fits = np.zeros(len(places) + 1, _FIT)
        self._supports = np.zeros(len(self.bounds), np.intp)
        self._fit(0, len(self._fits))

    def move(self, bound: int, place: int) -> None:
        self.bounds[bound] = place
        self._fit(bound - 2, bound + 2)

    def remove(self, bound: int) -> None:
        self.bounds = np.delete(self.bounds, bound)
        self._fits = np.delete(self._fits, bound)
        self._supports = np.delete(self._supports, bound)
        self._fit(bound - 2, bound + 1)

    def _fit(self, first: int, last: int) -> None:
        """Fits the levels between these two bounds, and counts the support of the bounds within."""
        first, last = max(first, 0), min(last, len(self._fits))
        bounds = self.bounds[first : last + 1]
        values = self._values[bounds[0] : bounds[-1]]
        starts, stops = bounds[:-1] - bounds[0], bounds[1:] - bounds[0]
        lengths = stops - starts
        means = np.add.reduceat(values, starts) / lengths
        residuals = values - means.repeat(lengths)
        products = residuals * np.append(residuals[1:], 0)
        products[stops - 1] = 0
        fits = self._fits[first:last]
        fits["mean"] = means
        fits["squares"] = np.add.reduceat(residuals**2, starts)
        fits["products"] = np.add.reduceat(products, starts)
        fits["first"] = residuals[starts]
        fits["last"] = residuals[stops - 1]

        def nearer_than(rivals: Floats) -> Integers:
            middles = ((means + rivals) / 2).repeat(lengths)
            is_nearer = (values - middles) * (means - rivals).repeat(lengths) > 0
            return np.asarray(np.add.reduceat(is_nearer, starts, dtype=np.intp))

        before = nearer_than(np.append(means[1:], means[-1]))
        after = nearer_than(np.append(means[0], means[:-1]))
        self._supports[first + 1 : last] = np.minimum(before[:-1], after[1:])

    def jumps(self) -> Jumps:
        """Noise that lasts from night to night widens their errors."""
        fits, lengths, count = self._fits, np.diff(self.bounds), len(self._values)
        freedom = max(count - len(fits), 1)
        squares = max(float(fits["squares"].sum()), freedom * LEAST_NOISE**2)
        products = float(fits["products"].sum() + fits["last"][:-1] @ fits["first"][1:])
        measured = products / squares
        # Fitted levels soak up some of the correlation, the more so as their cuts were chosen to.
        bias = (2 * len(fits) - 1) * (1 + 2 * max(measured, 0)) / count
        correlation = min(max(measured + min(bias, 0.25), 0), _MOST_CORRELATION)

        # The sum of (1 - lag / length) * correlation**lag over the lags within a level.
        shortfalls = (1 - correlation**lengths) / (lengths * (1 - correlation))
        lagged = correlation / (1 - correlation) * (1 - shortfalls)
        variances = np.maximum(squares / freedom, fits["squares"] / lengths)
        variances_of_means = variances * (1 + 2 * lagged) / lengths
        return Jumps(
            places=self.bounds[1:-1].copy(),
            shifts=np.diff(fits["mean"]),
            errors=np.sqrt(variances_of_means[:-1] + variances_of_means[1:]),
            freedom=max(freedom * (1 - correlation) / (1 + correlation), min(freedom, 8)),
            supports=self._supports[1:-1].copy(),
        )
