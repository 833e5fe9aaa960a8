"""Whether bad runs could be mere chance, by their count or by their size.

SciPy is imported where it is used, because it takes as long to load as Polars.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean, median

from polars_nccl._suspects.groups import Group, Run

# The share of healthy fleets in which one test may raise a false alarm.
RARE = 0.01
# Deviations of the logarithm of speed. A wider spread is several modes, and excuses no slow run.
_LEAST_NOISE = 1e-3
_MOST_NOISE = 0.1
# The median of the upper half of normal noise, in deviations.
_QUARTILE = 0.6745
# Runs that are more deviations than this below the centre are taken for faults, not for noise.
_REACH = 2.5
_FEWEST_FOR_SPREAD = 8


@lru_cache(maxsize=4096)
def chance_of_bad_runs(bad: int, runs: int, other_bad: int, other_runs: int) -> float:
    """The chance of at least `bad` bad runs among `runs`, at the rate of the others."""
    from scipy.special import bdtrc

    # Half a bad run is granted to the others, or none at all would make any failure certain.
    return float(bdtrc(bad - 1, runs, (other_bad + 0.5) / (other_runs + 1)))


def log_speeds(runs: Sequence[Run]) -> list[float]:
    return [math.log(run.speed) for run in runs if run.speed]


@dataclass(frozen=True)
class Noise:
    """How the logarithms of healthy runs' speeds scatter, measured before faults are known."""

    centre: float
    deviation: float

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Noise":
        speeds = sorted(log_speeds(runs))
        if not speeds:
            return cls(0, _LEAST_NOISE)
        # The reference lies above the middle of wide noise, so a few steps lead down from it.
        noise = cls._around(min(0, speeds[-1]), speeds)
        for _ in range(3):
            lowest = noise.centre - _REACH * noise.deviation
            noise = cls._around(median(speeds[bisect_left(speeds, lowest) :]), speeds)
        return noise

    @classmethod
    def _around(cls, centre: float, speeds: Sequence[float]) -> "Noise":
        # No fault makes a run faster, so those above the centre show the noise alone.
        deviation = (median(speeds[bisect_left(speeds, centre) :]) - centre) / _QUARTILE
        return cls(centre, min(max(deviation, _LEAST_NOISE), _MOST_NOISE))

    def explains(self, groups: Sequence[Group], tries: int) -> bool:
        """Whether the worst of so many tries would often fall as far short as these groups."""
        return NormalDist().cdf(-self._joint_shortfall(groups)) * tries > RARE

    def explains_split(self, crossing: Sequence[Group], hosts: int) -> bool:
        """Like `explains`, where each way to divide the hosts in two is a try."""
        from scipy.special import log_ndtr

        log_chance = float(log_ndtr(-self._joint_shortfall(crossing)))
        return log_chance + (hosts - 1) * math.log(2) > math.log(RARE)

    def _joint_shortfall(self, groups: Sequence[Group]) -> float:
        return sum(map(self._shortfall, groups)) / math.sqrt(len(groups))

    def _shortfall(self, group: Group) -> float:
        """By how many deviations a group misses the centre. Failure and lag are never noise."""
        beyond_noise = [run for run in group.runs if run.has_failed or run.lags]
        if 2 * len(beyond_noise) >= len(group.runs):
            return math.inf
        speeds = log_speeds(group.runs)
        missed = (self.centre - median(speeds)) * math.sqrt(len(speeds))
        if len(speeds) > 1 and group.is_bad:
            missed = max(missed, self.centre - min(speeds))
        return missed / self.deviation


@dataclass(frozen=True)
class Sample:
    """The logarithms of some runs' speeds."""

    count: int
    mean: float
    squares: float
    """The sum of their squared distances from the mean."""

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Sample":
        speeds = log_speeds(runs)
        mean = fmean(speeds) if speeds else 0
        return cls(len(speeds), mean, sum((speed - mean) ** 2 for speed in speeds))


def chance_of_slowness(runs: Sequence[Run], healthy: Sample) -> float:
    """The chance that noise makes these runs so much slower than the healthy ones.

    This is Student's test, which unlike `Noise` allows for the spread being an estimate.
    """
    from scipy.special import stdtr

    if any(run.has_failed or run.lags for run in runs):
        return 0
    own = Sample.of(runs)
    if not own.count or not healthy.count:
        return 1
    gap = (own.mean - healthy.mean) / math.sqrt(1 / own.count + 1 / healthy.count)
    at_most = NormalDist().cdf(gap / _MOST_NOISE)
    squares, freedom = healthy.squares, healthy.count - 1
    # A fault that comes and goes widens a host's own spread, so that counts only where it must.
    if healthy.count < _FEWEST_FOR_SPREAD:
        squares, freedom = squares + own.squares, freedom + own.count - 1
    if not freedom:
        return at_most
    deviation = max(math.sqrt(squares / freedom), _LEAST_NOISE)
    return min(at_most, float(stdtr(freedom, gap / deviation)))
