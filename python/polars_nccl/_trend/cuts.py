"""Finds where one sequence of nightly values moves from one level to another.

The sequence is a *track*, and the first night of a new level is a *cut*. Cuts are proposed freely,
so that no step is left to pass for noise. Then the weakest is dropped, again and again, until all
that remain stand out from the noise around the levels.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

LASTING = 3
"""The nights that make a level."""
FEWEST_NIGHTS = 2 * LASTING

_ODD_DEVIATIONS = 4
_PROPOSAL_DEVIATIONS = 3.5
# Times are printed with few digits, so a quiet track can seem to have no noise at all.
_LEAST_NOISE = 0.002
_MOST_CORRELATION = 0.85
# The median distance between two draws from the standard normal distribution.
_MEDIAN_DISTANCE = 0.954
_CONFIDENCE = 0.95


@dataclass(frozen=True, kw_only=True)
class Track:
    """Nightly values, without the odd nights: those that are far from their neighbours."""

    nights: Integers
    values: Floats
    noise: float
    """The deviation from night to night, which steps hardly change."""
    odd_share: float

    def places(self, nights: Collection[int]) -> list[int]:
        """Where in `values` the levels that begin on these nights do."""
        places = np.searchsorted(self.nights, list(nights)).tolist()
        return sorted({place for place in places if 0 < place < len(self.values)})


def track_of(values: Floats, margin: float) -> Track:
    """`values` is NaN on nights without a measurement."""
    nights = np.flatnonzero(~np.isnan(values))
    measured = len(nights)
    noise = noise_of(values[nights])
    limit = max(_ODD_DEVIATIONS * noise, margin)
    # Odd nights that lie close together shield one of their number from the first pass.
    for _ in range(2):
        if len(nights) < FEWEST_NIGHTS:
            break
        medians = np.sort(sliding_window_view(values[nights], 5))[:, 2]
        nearest = np.clip(np.arange(len(nights)) - 2, 0, len(medians) - 1)
        is_sound = np.abs(values[nights] - medians[nearest]) <= limit
        if is_sound.all():
            break
        nights = nights[is_sound]
    odd_share = 1 - len(nights) / max(measured, 1)
    return Track(nights=nights, values=values[nights], noise=noise, odd_share=odd_share)


def noise_of(values: Floats) -> float:
    if len(values) < 2:
        return _LEAST_NOISE
    return max(float(np.median(np.abs(np.diff(values)))) / _MEDIAN_DISTANCE, _LEAST_NOISE)


@dataclass(frozen=True, kw_only=True)
class Jump:
    """The difference between two neighbouring levels."""

    shift: float
    error: float
    freedom: float
    support: int
    """How many nights lie nearer to their own level than to the other, on the side with fewer."""

    @property
    def p(self) -> float:
        # Loaded only now, because it takes as long as Polars.
        from scipy.special import stdtr

        return float(2 * stdtr(self.freedom, -abs(self.shift) / self.error))

    @property
    def reach(self) -> float:
        """Half the width of the confidence interval."""
        from scipy.special import stdtrit

        return float(self.error * stdtrit(self.freedom, (1 + _CONFIDENCE) / 2))


def jumps_at(track: Track, places: Sequence[int]) -> dict[int, Jump]:
    """The jump at each place. Noise that lasts from night to night widens its error."""
    levels = np.split(track.values, places)
    residuals = np.concatenate([level - level.mean() for level in levels])
    count = len(residuals)
    freedom = max(count - len(levels), 1)
    squares = max(float(residuals @ residuals), freedom * _LEAST_NOISE**2)
    measured = float(residuals[1:] @ residuals[:-1]) / squares
    # Fitted levels soak up some of the correlation, the more so as their cuts were chosen to.
    bias = (2 * len(places) + 1) * (1 + 2 * max(measured, 0)) / count
    correlation = min(max(measured + min(bias, 0.25), 0), _MOST_CORRELATION)

    def variance_of_mean(level: Floats) -> float:
        variance = max(squares / freedom, float(level.var()))
        lags = np.arange(1, len(level))
        inflation = 1 + 2 * float((1 - lags / len(level)) @ correlation**lags)
        return variance * inflation / len(level)

    jumps = {}
    for place, (before, after) in zip(places, pairwise(levels), strict=True):
        shift = float(after.mean() - before.mean())
        middle = before.mean() + shift / 2
        support = min(
            np.count_nonzero((middle - before) * shift > 0),
            np.count_nonzero((after - middle) * shift > 0),
        )
        jumps[place] = Jump(
            shift=shift,
            error=math.sqrt(variance_of_mean(before) + variance_of_mean(after)),
            freedom=max(freedom * (1 - correlation) / (1 + correlation), min(freedom, 8)),
            support=int(support),
        )
    return jumps


def find_cuts(track: Track, known: Collection[int], margin: float, alpha: float) -> list[int]:
    """The nights on which levels begin, besides the `known` ones.

    Levels differ by `margin` at least. A flat track gets a cut with a chance of about `alpha`.
    """
    fixed = track.places(known)
    count = len(track.values)
    free = _proposals(track, fixed, margin)
    while free:
        for number, place in enumerate(free):
            others = [0, *fixed, *free[:number], *free[number + 1 :], count]
            start = max(other for other in others if other < place)
            stop = min(other for other in others if other > place)
            free[number] = start + best_place(track.values[start:stop])
        places = sorted([*fixed, *free])
        jumps = jumps_at(track, places)
        doubtful = []
        for place in free:
            jump = jumps[place]
            tries = count - FEWEST_NIGHTS + 1
            # A short level may be a run of odd nights, and one in the middle could lie anywhere.
            odd_run = track.odd_share**jump.support * (tries if len(places) > 1 else 1)
            is_luck = max(jump.p * tries, odd_run) > alpha
            if is_luck or abs(jump.shift) < margin or jump.support < LASTING:
                doubtful.append(place)
        if not doubtful:
            break
        free.remove(min(doubtful, key=lambda place: abs(jumps[place].shift) / jumps[place].error))
    return sorted(int(track.nights[place]) for place in free)


def best_place(values: Floats) -> int:
    """Where two levels fit these values best. There must be `FEWEST_NIGHTS` of them."""
    count = len(values)
    places = np.arange(LASTING, count - LASTING + 1)
    sums = np.cumsum(values - values.mean())[places - 1]
    return int(places[np.argmax(sums**2 / (places * (count - places)))])


def _proposals(track: Track, fixed: Sequence[int], margin: float) -> list[int]:
    proposals = []
    stretches = list(pairwise([0, *fixed, len(track.values)]))
    while stretches:
        start, stop = stretches.pop()
        place = _sharpest_place(track.values[start:stop], track.noise, margin)
        if place is not None:
            proposals.append(start + place)
            stretches += [(start, start + place), (start + place, stop)]
    return sorted(proposals)


def _sharpest_place(values: Floats, noise: float, margin: float) -> int | None:
    """Looks near and far to both sides, since a level that passed is lost in a long mean."""
    count = len(values)
    if count < FEWEST_NIGHTS:
        return None
    sums = np.concatenate([[0], np.cumsum(values)])
    places = np.arange(LASTING, count - LASTING + 1)
    reaches = LASTING * 2 ** np.arange(count.bit_length())[:, np.newaxis]
    before = np.minimum(reaches, places)
    after = np.minimum(reaches, count - places)
    mean_before = (sums[places] - sums[places - before]) / before
    mean_after = (sums[places + after] - sums[places]) / after
    shifts = np.abs(mean_after - mean_before)
    deviations = np.where(shifts >= margin, shifts / noise / np.sqrt(1 / before + 1 / after), 0)
    if deviations.max() < _PROPOSAL_DEVIATIONS:
        return None
    return int(places[deviations.max(axis=0).argmax()])
