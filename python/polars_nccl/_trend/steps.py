"""Finds the steps of one series, and the sizes that each affects.

A series is an array of log-times with the axes night, placement and size. A *cell* is one placement
at one size. Cuts are sought in all cells together, then in bands of sizes, then in each cell, so
that a small wide step is found as well as a large narrow one. Each cut is then given to the cells
that moved there.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polars_nccl._trend import cuts
from polars_nccl._trend.cuts import FEWEST_NIGHTS, LASTING, Floats, Jump

Cells = NDArray[np.bool_]
"""A choice of cells, with the axes placement and size."""

_BAND_SIZES = 4
_LIKELY_ERRORS = 2.5
_CERTAIN_ERRORS = 4
# How much more a median varies than a mean.
_MEDIAN_ERROR = 1.25


@dataclass(frozen=True, kw_only=True, eq=False)
class Cut:
    night: int
    cells: Cells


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


@dataclass(frozen=True, kw_only=True)
class _Move:
    """How far each cell moved at a cut. Both are NaN for a cell that one side lacks."""

    shift: Floats
    error: Floats


def find_steps(times: Floats, margin: float, alpha: float) -> list[Step]:
    """The steps by `margin` or more. A flat series gets one with a chance of about `alpha`."""
    found: list[Cut] = []
    tiers = list(_tiers(times))
    for tier in tiers:
        for cells in tier:
            track = cuts.track_of(typical(times, cells), margin)
            known = [cut.night for cut in found if (cut.cells & cells).any()]
            nights = cuts.find_cuts(track, known, margin, alpha / len(tiers) / len(tier))
            proposed = [Cut(night=night, cells=cells) for night in nights]
            found = _all_settled(times, found, proposed, margin)
    # A step that was still unknown may have lent its cells to an earlier find.
    found = _all_settled(times, [], found, margin)
    while True:
        steps = [_measured(times, cut, found, margin) for cut in found]
        if None not in steps:
            return sorted(filter(None, steps), key=lambda step: (step.night, step.jump.shift))
        del found[steps.index(None)]


def typical(times: Floats, cells: Cells) -> Floats:
    """Each night's mean over the cells, as if no night lacked any. It is NaN if one lacks all."""
    chosen = times[:, cells]
    is_there = ~np.isnan(chosen)
    if (is_there == is_there[:, :1]).all():
        return np.asarray(chosen.mean(axis=1))
    # Least squares for a night's level plus a cell's offset, with the levels eliminated.
    means = np.nansum(chosen, axis=0) / np.maximum(is_there.sum(axis=0), 1)
    centred = np.where(is_there, chosen - means, 0)
    weights = is_there / np.maximum(is_there.sum(axis=1, keepdims=True), 1)
    levels = (centred * weights).sum(axis=1)
    equations = np.diag(is_there.sum(axis=0)) - is_there.T @ weights
    offsets = np.linalg.lstsq(equations, -is_there.T.astype(float) @ levels, rcond=1e-9)[0]
    levels += means[is_there.any(axis=0)].mean() - weights @ offsets
    return np.where(is_there.any(axis=1), levels, np.nan)


def usable_cells(times: Floats) -> Cells:
    """Those that have enough nights to show a step."""
    return np.asarray(np.count_nonzero(~np.isnan(times), axis=0) >= FEWEST_NIGHTS)


def _tiers(times: Floats) -> Iterator[list[Cells]]:
    """Ever finer choices of cells, none of them twice."""
    usable = usable_cells(times)
    placement, size = np.indices(usable.shape)
    placements = [placement == number for number in range(len(usable))]
    bands = [size // _BAND_SIZES == number for number in np.unique(size // _BAND_SIZES)]
    single = [(placement == row) & (size == column) for row, column in np.argwhere(usable)]
    seen = set()
    for choices in ([usable], [*placements, *bands], single):
        tier = []
        for choice in choices:
            cells = choice & usable
            if cells.any() and cells.tobytes() not in seen:
                seen.add(cells.tobytes())
                tier.append(cells)
        if tier:
            yield tier


def _all_settled(
    times: Floats, settled: Sequence[Cut], proposed: Sequence[Cut], margin: float
) -> list[Cut]:
    """Adds the proposed cuts. One that is a night from another in the same direction joins it."""
    found = list(settled)
    for number, proposal in enumerate(proposed):
        others = [*found, *proposed[number + 1 :]]
        cut = _settled(times, proposal, others, margin)
        if cut is None:
            continue
        for twin in found:
            is_near = abs(twin.night - cut.night) <= 1
            if is_near and _shift(times, twin, others) * _shift(times, cut, others) > 0:
                found[found.index(twin)] = replace(twin, cells=twin.cells | cut.cells)
                break
        else:
            found.append(cut)
    return found


def _settled(times: Floats, cut: Cut, others: Sequence[Cut], margin: float) -> Cut | None:
    """The cut with the cells that moved, on the night that fits those best."""
    for _ in range(2):
        cells = _moved_cells(_move(times, cut.night, others), cut.cells, margin)
        if not cells.any():
            return None
        span = _span(cut.night, [other for other in others if (other.cells & cells).any()], times)
        track = cuts.track_of(typical(times, cells), margin)
        is_within = (track.nights >= span.start) & (track.nights < span.stop)
        night = cut.night
        if np.count_nonzero(is_within) >= FEWEST_NIGHTS:
            night = int(track.nights[is_within][cuts.best_place(track.values[is_within])])
        cut = Cut(night=night, cells=cells)
    return cut


def _span(night: int, others: Sequence[Cut], times: Floats) -> range:
    """The nights from the cut before this one to the cut after it."""
    start = max((cut.night for cut in others if cut.night <= night), default=0)
    stop = min((cut.night for cut in others if cut.night > night), default=len(times))
    return range(start, stop)


def _move(times: Floats, night: int, others: Sequence[Cut]) -> _Move:
    """Compares the levels that each cell has around this night, given its other cuts."""
    move = _Move(shift=np.full(times.shape[1:], np.nan), error=np.full(times.shape[1:], np.nan))
    for row, column in np.ndindex(*times.shape[1:]):
        span = _span(night, [cut for cut in others if cut.cells[row, column]], times)
        before = _present(times[span.start : night, row, column])
        after = _present(times[night : span.stop, row, column])
        if min(len(before), len(after)) >= LASTING:
            noise = _MEDIAN_ERROR * cuts.noise_of(_present(times[:, row, column]))
            move.shift[row, column] = np.median(after) - np.median(before)
            move.error[row, column] = noise * math.sqrt(1 / len(before) + 1 / len(after))
    return move


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _shift(times: Floats, cut: Cut, others: Sequence[Cut]) -> float:
    move = _move(times, cut.night, [other for other in others if other is not cut])
    return float(np.nansum(move.shift[cut.cells]))


def _moved_cells(move: _Move, suspected: Cells, margin: float) -> Cells:
    """Those that moved the way of the suspected ones: beyond doubt, or along with a neighbour."""
    shifts = _present(move.shift[suspected])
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


def _measured(times: Floats, cut: Cut, found: Sequence[Cut], margin: float) -> Step | None:
    """Nothing, if the cut's own cells do not bear it out."""
    others = [other for other in found if other is not cut and (other.cells & cut.cells).any()]
    track = cuts.track_of(typical(times, cut.cells), margin)
    places = track.places([cut.night])
    if not places:
        return None
    jumps = cuts.jumps_at(track, track.places([other.night for other in [cut, *others]]))
    jump = jumps[places[0]]
    if abs(jump.shift) < max(margin, jump.reach):
        return None
    span = _span(cut.night, others, times)
    return Step(
        start=span.start,
        night=cut.night,
        stop=span.stop,
        cells=cut.cells,
        jump=jump,
        is_latest=_is_latest(times, cut, others, jump.shift),
    )


def _is_latest(times: Floats, cut: Cut, others: Sequence[Cut], shift: float) -> bool:
    later = [other for other in others if other.night > cut.night]
    if not later:
        return True
    untouched = cut.cells & ~np.any([other.cells for other in later], axis=0)
    # A later cut may have missed a cell by chance, so the last nights must show the step too.
    ends = times.copy()
    ends[cut.night : max(other.night for other in later)] = np.nan
    move = _move(ends, cut.night, others)
    needed = np.maximum(_CERTAIN_ERRORS * move.error, abs(shift) / 2)
    return bool((untouched & (move.shift * np.sign(shift) > needed)).any())
