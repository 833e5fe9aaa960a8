"""Finds the steps of one series, and the sizes that each affects.

Cuts are sought in all cells together, then in bands of sizes, then in each cell, so that a small
wide step is found as well as a large narrow one. Each cut is then given to the cells that moved
there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from heapq import heappop, heappush

import numpy as np

from polars_nccl._trend import cuts
from polars_nccl._trend.cells import (
    Cells,
    Cut,
    Grid,
    Move,
    Numbers,
    numbers_of,
    present,
    usable_cells,
)
from polars_nccl._trend.cuts import FEWEST_NIGHTS
from polars_nccl._trend.levels import Floats, Jump, Jumps

_BAND_SIZES = 4
_LIKELY_ERRORS = 2.5
_CERTAIN_ERRORS = 4


@dataclass(frozen=True, kw_only=True)
class Step:
    """A cut that was measured. Its two levels last from the night `start` until before `stop`."""

    start: int
    night: int
    stop: int
    cells: Cells
    jump: Jump
    is_latest: bool
    """Whether some of its cells are still at the level after it."""


def find_steps(times: Floats, margin: float, alpha: float) -> list[Step]:
    """The steps by `margin` or more. A flat series gets one with a chance of about `alpha`."""
    grid = Grid(times, margin)
    found = _Finds(grid)
    tiers = list(_tiers(usable_cells(times)))
    for tier in tiers:
        for numbers in tier:
            track, known = grid.track(numbers), grid.cut_nights(numbers)
            nights = cuts.find_cuts(track, known, margin, alpha / len(tiers) / len(tier))
            proposed = [Cut(night=night, cells=grid.cells(numbers)) for night in nights]
            for cut in proposed:
                grid.add(cut)
            found.settle(proposed)
    # A step that was still unknown may have lent its cells to an earlier find.
    revised = _Finds(grid)
    revised.settle(found.cuts)
    steps = [_step(grid, cut, jump) for cut, jump in _borne_out(grid, revised).items()]
    return sorted(steps, key=lambda step: (step.night, step.jump.shift))


def _tiers(usable: Cells) -> Iterator[list[Numbers]]:
    """Ever finer choices of cells, none of them twice."""
    numbers = np.arange(usable.size).reshape(usable.shape)
    bands = np.split(numbers, range(_BAND_SIZES, usable.shape[1], _BAND_SIZES), axis=1)
    seen = set()
    for choices in ([numbers], [*numbers, *bands], numbers.reshape(-1, 1)):
        tier = []
        for choice in choices:
            chosen = tuple(choice[usable.flat[choice]].tolist())
            if chosen and chosen not in seen:
                seen.add(chosen)
                tier.append(chosen)
        if tier:
            yield tier


class _Finds:
    """Settled cuts, in the order in which they were found."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.cuts: list[Cut] = []
        self._on_night: dict[int, list[int]] = defaultdict(list)

    def on(self, *nights: int) -> list[int]:
        """The places in `cuts` of those on these nights."""
        return sorted(place for night in nights for place in self._on_night[night])

    def settle(self, proposed: Sequence[Cut]) -> None:
        """Puts a settled cut, or none, in the place of each of these cuts of the grid."""
        for proposal in proposed:
            self._grid.remove(proposal)
            if cut := _settled(self._grid, proposal):
                self._add(cut)

    def _add(self, cut: Cut) -> None:
        """One that is a night from another in the same direction joins it."""
        grid = self._grid
        for place in self.on(cut.night - 1, cut.night, cut.night + 1):
            twin = self.cuts[place]
            with grid.without(twin):
                twin_shift = _shift(grid, twin)
            if twin_shift * _shift(grid, cut) > 0:
                self.cuts[place] = replace(twin, cells=twin.cells | cut.cells)
                grid.remove(twin)
                grid.add(self.cuts[place])
                return
        self._on_night[cut.night].append(len(self.cuts))
        self.cuts.append(cut)
        grid.add(cut)


def _settled(grid: Grid, cut: Cut) -> Cut | None:
    """The cut with the cells that moved, on the night that fits those best."""
    for _ in range(2):
        cells = _moved_cells(grid.move(cut.night), cut.cells, grid.margin)
        if not cells.any():
            return None
        numbers = numbers_of(cells)
        span, track = grid.span(cut.night, numbers), grid.track(numbers)
        start, stop = np.searchsorted(track.nights, [span.start, span.stop])
        night = cut.night
        if stop - start >= FEWEST_NIGHTS:
            night = int(track.nights[start + cuts.best_place(track.values[start:stop])])
        cut = Cut(night=night, cells=cells)
    return cut


def _shift(grid: Grid, cut: Cut) -> float:
    return float(np.nansum(grid.move(cut.night).shift[cut.cells]))


def _moved_cells(move: Move, suspected: Cells, margin: float) -> Cells:
    """Those that moved the way of the suspected ones: beyond doubt, or along with a neighbour."""
    shifts = present(move.shift[suspected])
    if len(shifts) == 0:
        return np.zeros_like(suspected)
    mean = shifts.mean()
    along = move.shift * np.sign(mean)
    needed = np.minimum(_LIKELY_ERRORS * move.error, abs(mean) / 2)
    is_likely = along > np.maximum(needed, margin * 2 / 3)
    if np.count_nonzero(suspected) == 1:
        is_certain = suspected
    else:
        is_certain = along > np.maximum(_CERTAIN_ERRORS * move.error, margin)
    padded = np.pad(is_likely, 1)
    has_neighbour = padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
    return np.asarray(is_likely & (is_certain | has_neighbour))


def _borne_out(grid: Grid, found: _Finds) -> dict[Cut, Jump]:
    """Takes out of the grid the cuts that their own cells do not bear out, the first found first.

    The neighbours of such a cut are judged again at once, since their levels have changed. For the
    others only the noise has, so they wait for the next round.
    """

    @lru_cache(grid.kept_choices)
    def jumps_of(numbers: Numbers) -> Jumps:
        track = grid.track(numbers)
        return cuts.jumps_at(track, track.places(grid.cut_nights(numbers)))

    def proven_jump(cut: Cut) -> Jump | None:
        numbers = numbers_of(cut.cells)
        places = grid.track(numbers).places([cut.night])
        if not places:
            return None
        jump = jumps_of(numbers)[places[0]]
        return jump if abs(jump.shift) >= max(grid.margin, jump.reach) else None

    standing = dict(enumerate(found.cuts))
    while True:
        jumps, count = {}, len(standing)
        waiting = list(standing)
        while waiting:
            place = heappop(waiting)
            if (cut := standing.get(place)) is None:
                continue
            if jump := proven_jump(cut):
                jumps[cut] = jump
                continue
            del standing[place]
            grid.remove(cut)
            jumps_of.cache_clear()
            for neighbour in found.on(*grid.cut_nights_around(cut)):
                heappush(waiting, neighbour)
        if len(standing) == count:
            return jumps


def _step(grid: Grid, cut: Cut, jump: Jump) -> Step:
    numbers = numbers_of(cut.cells)
    half = abs(jump.shift) / 2
    with grid.without(cut):
        span = grid.span(cut.night, numbers)
        # A later cut may have missed a cell by chance, so the last nights must show the step too.
        is_latest = grid.last_cut(numbers) <= cut.night or any(
            move.shift * np.sign(jump.shift) > np.maximum(_CERTAIN_ERRORS * move.error, half)
            for move in grid.lasting_moves(cut.night, numbers)
        )
    return Step(
        start=span.start,
        night=cut.night,
        stop=span.stop,
        cells=cut.cells,
        jump=jump,
        is_latest=is_latest,
    )
