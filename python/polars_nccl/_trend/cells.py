"""The cells of one series, and the cuts that each has so far.

A series is an array of log-times with the axes night, placement and size. A *cell* is one placement
at one size. What does not depend on the cuts is worked out once, so that judging a cut takes no
pass over the whole history.
"""

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from polars_nccl._trend import cuts
from polars_nccl._trend.cuts import FEWEST_NIGHTS, LASTING, Track
from polars_nccl._trend.levels import Floats, Integers
from polars_nccl._trend.medians import Medians

Cells = NDArray[np.bool_]
"""A choice of cells, with the axes placement and size."""
Numbers = tuple[int, ...]
"""The same by the cells' numbers, which is smaller where they are few."""

# Each choice of cells has a track as long as the history. So many of their nights take 64 MB.
_MOST_KEPT_NIGHTS = 4_000_000
# How much more a median varies than a mean.
_MEDIAN_ERROR = 1.25
# Far below the digits of a printed time, and far above the rounding of the equations.
_TOLERANCE = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False)
class Cut:
    night: int
    cells: Cells


@dataclass(frozen=True, kw_only=True)
class Move:
    """How far each cell moved at a cut. Both are NaN for a cell that one side lacks."""

    shift: Floats
    error: Floats


class Grid:
    """The times of a series, with the nights on which each cell is cut."""

    def __init__(self, times: Floats, margin: float) -> None:
        self.margin = margin
        self._shape = times.shape[1:]
        self._times = times.reshape(len(times), -1)
        # A cell's first level begins on night 0, and its last ends after the last night.
        self._bounds = [[0, len(times)] for _ in range(self._times.shape[1])]
        self.kept_choices = _MOST_KEPT_NIGHTS // len(times) + 1
        """For how many choices of cells what was worked out is kept."""
        self.track = lru_cache(self.kept_choices)(partial(_track_of, self._times, margin))

    def add(self, cut: Cut) -> None:
        for number in numbers_of(cut.cells):
            insort(self._bounds[number], cut.night)

    def remove(self, cut: Cut) -> None:
        for number in numbers_of(cut.cells):
            bounds = self._bounds[number]
            del bounds[bisect_right(bounds, cut.night) - 1]

    @contextmanager
    def without(self, cut: Cut) -> Iterator[None]:
        self.remove(cut)
        yield
        self.add(cut)

    def cells(self, numbers: Numbers) -> Cells:
        cells = np.zeros(self._shape, bool)
        cells.flat[list(numbers)] = True
        return cells

    def cut_nights(self, numbers: Numbers) -> set[int]:
        """Those on which any of these cells is cut."""
        return set().union(*(self._bounds[number][1:-1] for number in numbers))

    def cut_nights_around(self, cut: Cut) -> set[int]:
        """Those on which a level of one of its cells begins or ends, around its night."""
        return set(np.concatenate(self._spans(cut.night, numbers_of(cut.cells))).tolist())

    def span(self, night: int, numbers: Numbers) -> range:
        """From these cells' last cut on or before this night to their first cut after it."""
        starts, stops = self._spans(night, numbers)
        return range(starts.max(), stops.min())

    def _spans(self, night: int, numbers: Iterable[int]) -> tuple[Integers, Integers]:
        starts, stops = [], []
        for number in numbers:
            bounds = self._bounds[number]
            following = bisect_right(bounds, night)
            starts.append(bounds[following - 1])
            stops.append(bounds[following])
        return np.array(starts), np.array(stops)

    def move(self, night: int) -> Move:
        """Compares the levels that each cell has around this night, given its cuts."""
        starts, stops = self._spans(night, range(len(self._bounds)))
        nights = np.full_like(starts, night)
        sides = np.array([starts, nights]), np.array([nights, stops])
        counts = self._medians.counts(*sides)
        counts = np.where(counts.min(axis=0) >= LASTING, counts, np.nan)
        error = _error(self._noises, *counts)
        before, after = self._medians.medians(*sides)
        shift = np.where(np.isnan(error), np.nan, after - before)
        return Move(shift=shift.reshape(self._shape), error=error.reshape(self._shape))

    def lasting_moves(self, night: int, numbers: Numbers) -> Iterator[Move]:
        """For each of these cells that no later cut has: its move to the last level of them all."""
        last = self.last_cut(numbers)
        for number in numbers:
            start = self._bounds[number][-2]
            if start > night:
                continue
            times = self._times[:, number]
            before, after = present(times[start:night]), present(times[last:])
            if min(len(before), len(after)) >= LASTING:
                noise = cuts.noise_of(np.concatenate([present(times[:night]), after]))
                shift = np.asarray(np.median(after) - np.median(before))
                yield Move(shift=shift, error=_error(noise, len(before), len(after)))

    def last_cut(self, numbers: Numbers) -> int:
        """The last night on which any of these cells is cut, or else 0."""
        return max(self._bounds[number][-2] for number in numbers)

    @cached_property
    def _medians(self) -> Medians:
        return Medians(self._times)

    @cached_property
    def _noises(self) -> Floats:
        return np.array([cuts.noise_of(present(times)) for times in self._times.T])


def _error(noise: Floats | float, before: Floats | int, after: Floats | int) -> Floats:
    """Of the difference between the medians of so many nights."""
    return np.asarray(_MEDIAN_ERROR * noise * np.sqrt(1 / before + 1 / after))


def _track_of(times: Floats, margin: float, numbers: Numbers) -> Track:
    return cuts.track_of(typical(times[:, list(numbers)]), margin)


def numbers_of(cells: Cells) -> Numbers:
    return tuple(np.flatnonzero(cells).tolist())


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def typical(chosen: Floats) -> Floats:
    """Each night's mean over chosen cells, as if no night lacked any. NaN if one lacks all."""
    is_there = ~np.isnan(chosen)
    if (is_there == is_there[:, :1]).all():
        return np.asarray(chosen.mean(axis=1))
    # Least squares for a night's level plus a cell's offset, with the levels eliminated.
    means = np.nansum(chosen, axis=0) / np.maximum(is_there.sum(axis=0), 1)
    centred = np.where(is_there, chosen - means, 0)
    weights = is_there / np.maximum(is_there.sum(axis=1, keepdims=True), 1)
    levels = (centred * weights).sum(axis=1)
    offsets = _offsets(is_there.astype(float), weights, levels)
    levels += means[is_there.any(axis=0)].mean() - weights @ offsets
    return np.where(is_there.any(axis=1), levels, np.nan)


def _offsets(presence: Floats, weights: Floats, levels: Floats) -> Floats:
    """The smallest solution of the cells' equations.

    A sweep in even steps has thousands of sizes, whose matrix would take cubic time to solve.
    Conjugate gradients never form it.
    """
    # Loaded only now, because it takes as long as Polars.
    from scipy.sparse.linalg import LinearOperator, cg

    counts = presence.sum(axis=0)

    def left_side(offsets: Floats) -> Floats:
        return np.asarray(counts * offsets - (weights @ offsets) @ presence)

    equations = LinearOperator((len(counts), len(counts)), left_side, dtype=float)
    offsets, _ = cg(equations, -levels @ presence, rtol=_TOLERANCE, atol=_TOLERANCE)
    return np.asarray(offsets)


def usable_cells(times: Floats) -> Cells:
    """Those that have enough nights to show a step."""
    return np.asarray(np.count_nonzero(~np.isnan(times), axis=0) >= FEWEST_NIGHTS)
