"""Finds where one sequence of nightly values moves from one level to another.

The sequence is a *track*, and the first night of a new level is a *cut*. Cuts are proposed freely,
so that no step is left to pass for noise. Then the weakest is dropped, again and again, until all
that remain stand out from the noise around the levels.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from polars_nccl._trend.levels import LEAST_NOISE, Floats, Integers, Jumps, Levels

Marks = NDArray[np.bool_]

LASTING = 3
"""The nights that make a level."""
FEWEST_NIGHTS = 2 * LASTING

_ODD_DEVIATIONS = 4
_PROPOSAL_DEVIATIONS = 3.5
# The median distance between two draws from the standard normal distribution.
_MEDIAN_DISTANCE = 0.954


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
        return sorted({*places} - {0, len(self.values)})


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
        return LEAST_NOISE
    return max(float(np.median(np.abs(np.diff(values)))) / _MEDIAN_DISTANCE, LEAST_NOISE)


def jumps_at(track: Track, places: Sequence[int]) -> Jumps:
    return Levels(track.values, places).jumps()


def find_cuts(track: Track, known: Collection[int], margin: float, alpha: float) -> list[int]:
    """The nights on which levels begin, besides the `known` ones.

    Levels differ by `margin` at least. A flat track gets a cut with a chance of about `alpha`.
    """
    fixed = track.places(known)
    proposed = _proposals(track, fixed, margin)
    if not proposed:
        return []
    levels = Levels(track.values, sorted([*fixed, *proposed]))
    is_free = np.isin(levels.bounds, proposed)
    is_stale = is_free.copy()
    while is_free.any():
        is_stale = _place_again(track, levels, is_stale, is_free)
        jumps = levels.jumps()
        doubtful = np.flatnonzero(is_free[1:-1] & _are_doubtful(track, jumps, margin, alpha))
        if len(doubtful) == 0:
            break
        weakest = 1 + int(doubtful[jumps.strengths[doubtful].argmin()])
        levels.remove(weakest)
        is_stale[[weakest - 1, weakest + 1]] = True
        is_free, is_stale = np.delete(is_free, weakest), np.delete(is_stale, weakest)
    return [int(night) for night in track.nights[levels.bounds[is_free]]]


def _place_again(track: Track, levels: Levels, is_stale: Marks, is_free: Marks) -> Marks:
    """Moves each free bound to its best place, from left to right, and tells which are stale then.

    A bound is *stale* if a neighbour has changed since it was placed. No other would move.
    """
    waiting = np.flatnonzero(is_stale & is_free)[::-1].tolist()
    is_left_stale = np.zeros_like(is_stale)
    while waiting:
        bound = waiting.pop()
        start, place, stop = levels.bounds[bound - 1 : bound + 2]
        best = start + best_place(track.values[start:stop])
        if best != place:
            levels.move(bound, best)
            is_left_stale[bound - 1] = True
            if is_free[bound + 1] and not is_stale[bound + 1]:
                waiting.append(bound + 1)
    return is_left_stale


def _are_doubtful(track: Track, jumps: Jumps, margin: float, alpha: float) -> Marks:
    tries = len(track.values) - FEWEST_NIGHTS + 1
    # A short level may be a run of odd nights, and one in the middle could lie anywhere.
    odd_runs = track.odd_share**jumps.supports * (tries if len(jumps.places) > 1 else 1)
    is_luck = jumps.may_be_luck(alpha / tries) | (odd_runs > alpha)
    return is_luck | (np.abs(jumps.shifts) < margin) | (jumps.supports < LASTING)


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
