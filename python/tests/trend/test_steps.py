"""How often steps are found and invented, in seeded simulations of synthetic series."""

import numpy as np
import pytest
from scipy import signal, stats

from polars_nccl._trend import cuts
from polars_nccl._trend.cells import typical
from polars_nccl._trend.history import _TIMES_ALPHA, MARGIN
from polars_nccl._trend.levels import Levels
from polars_nccl._trend.medians import Medians
from polars_nccl._trend.steps import find_steps

LIMIT = np.log1p(MARGIN)


def flat(rng, nights=120, sizes=6, noise=0.02, odd=0.0, correlation=0.0):
    """Each night has its luck, and each time half as much again. Odd nights are far slower."""
    shocks = rng.normal(0, noise * np.sqrt(1 - correlation**2), nights + 50)
    luck = signal.lfilter([1], [1, -correlation], shocks)[50:]
    luck += np.where(rng.random(nights) < odd, np.log(1.5), 0)
    return luck[:, None, None] + np.arange(sizes) + rng.normal(0, noise / 2, (nights, 2, sizes))


def steps_of(times, series=1):
    return find_steps(times, LIMIT, _TIMES_ALPHA / series)


@pytest.mark.parametrize("kind", [{}, {"odd": 0.05}, {"correlation": 0.5, "odd": 0.02}])
def test_few_flat_archives_get_a_step(kind):
    rng = np.random.default_rng(1)
    alarms = [any(steps_of(flat(rng, sizes=2, **kind), 3) for _ in range(3)) for _ in range(40)]
    assert sum(alarms) <= 2


def test_a_tenth_is_found_within_a_night():
    rng = np.random.default_rng(2)
    hits = 0
    for night in rng.integers(10, 110, 40):
        times = flat(rng, sizes=2, odd=0.02)
        times[night:] += np.log(1.1)
        found = [step.night for step in steps_of(times)]
        hits += len(found) == 1 and abs(found[0] - night) <= 1
    assert hits >= 38


@pytest.mark.parametrize("bad", [[0], [60], [60, 61], [119], [118, 119], [57, 59, 60]])
def test_a_bad_night_or_two_are_no_step(bad):
    times = flat(np.random.default_rng(3))
    times[bad] += 0.5
    assert steps_of(times) == []


def test_sizes_step_apart():
    times = flat(np.random.default_rng(4), sizes=20, noise=0.01)
    times[30:, :, :5] += 0.2
    times[80:, :, 14:] += 0.15
    times[80:, :, 7:10] -= 0.15
    times[100:, :, 11] += 0.3
    found = [(s.night, np.flatnonzero(s.cells.any(axis=0)).tolist()) for s in steps_of(times)]
    assert found == [(30, [0, 1, 2, 3, 4]), (80, [7, 8, 9]), (80, [*range(14, 20)]), (100, [11])]


def test_a_step_is_latest_where_nothing_follows_it():
    times = flat(np.random.default_rng(5), sizes=8, noise=0.01)
    times[40:50] += 0.1
    assert [(s.night, s.is_latest) for s in steps_of(times)] == [(40, False), (50, True)]
    times[50:, :, 6:] += 0.1
    assert [(s.night, s.is_latest) for s in steps_of(times)] == [(40, True), (50, True)]


def test_a_changing_mix_of_sizes_makes_no_step_and_hides_none():
    times = flat(np.random.default_rng(6), sizes=8, noise=0.01)
    times[:40, :, 5:] = np.nan
    times[90:, :, :3] = np.nan
    assert steps_of(times) == []
    times[60:] += 0.1
    [step] = steps_of(times)
    assert (step.night, step.jump.shift) == (60, pytest.approx(0.1, abs=0.01))


def test_without_lasting_noise_the_interval_is_students():
    before, after = np.tile([0.01, -0.01], 10), np.tile([0.11, 0.09], 10)
    jump = cuts.jumps_at(cuts.track_of(np.concatenate([before, after]), LIMIT), [20])[20]
    interval = stats.ttest_ind(after, before).confidence_interval()
    assert (jump.shift - jump.reach, jump.shift + jump.reach) == pytest.approx(interval)


def test_levels_that_were_edited_are_as_if_fitted_anew():
    rng = np.random.default_rng(7)
    values = np.cumsum(rng.normal(0, 0.02, 100))
    levels = Levels(values, range(10, 100, 10))
    while len(levels.bounds) > 3:
        bound = rng.integers(1, len(levels.bounds) - 1)
        levels.move(bound, rng.integers(levels.bounds[bound - 1] + 1, levels.bounds[bound + 1]))
        levels.remove(rng.integers(1, len(levels.bounds) - 1))
        edited, anew = levels.jumps(), Levels(values, levels.bounds[1:-1]).jumps()
        means = [level.mean() for level in np.split(values, edited.places)]
        assert edited.shifts == pytest.approx(np.diff(means))
        assert edited.errors == pytest.approx(anew.errors)
        assert edited.supports.tolist() == anew.supports.tolist()


@pytest.mark.parametrize("rows", [1, 2, 16, 37])
def test_the_median_of_a_stretch_is_numpys(rows):
    rng = np.random.default_rng(8)
    values = rng.choice([np.nan, *rng.normal(size=5)], (rows, 200))
    starts, stops = np.sort(rng.integers(0, rows + 1, (2, 200)), axis=0)
    stretches = [own[start:stop] for own, start, stop in zip(values.T, starts, stops, strict=True)]
    present = [stretch[~np.isnan(stretch)] for stretch in stretches]
    expected = [np.median(own) if len(own) else np.nan for own in present]
    np.testing.assert_array_equal(Medians(values).medians(starts, stops), expected)


@pytest.mark.parametrize(("nights", "cells"), [(100, 5), (12, 200)])
def test_missing_cells_leave_the_levels_of_a_plain_least_squares_fit(nights, cells):
    rng = np.random.default_rng(1)
    times = rng.normal(0, 0.1, (nights, cells)) + rng.normal(5, 3, cells)
    times[:, 1:][rng.random((nights, cells - 1)) < 0.3] = np.nan
    night, cell = np.nonzero(~np.isnan(times))
    design = np.hstack([np.eye(nights)[night], np.eye(cells)[cell]])
    fit = np.linalg.lstsq(design, times[night, cell], rcond=None)[0]
    assert typical(times) == pytest.approx(fit[:nights] + fit[nights:].mean(), abs=1e-8)
