"""Judges each set of hosts against the others that ran the same test."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

# The median of the upper half of normal noise, in deviations.
_QUARTILE = 0.6745
# A wider spread is several modes, and must not excuse a slow run.
_MOST_NOISE = 0.1
_FEWEST_ON_ISLAND = 6


class Measured(NamedTuple):
    """All launches of one test on one set of hosts."""

    hosts: Sequence[str]
    failed: int
    speeds: Sequence[float]
    """Each passed launch's bandwidth, as a share of the best mode's."""
    busbw_gbs: float | None


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    hosts: Sequence[str]
    runs: int
    slow: int
    failed: int
    speed: float | None
    """Their median bandwidth as a share of the reference's."""
    busbw_gbs: float | None
    shortfall: float
    """By how many deviations of the noise they miss the reference. Failures are no noise."""

    @property
    def is_bad(self) -> bool:
        return 2 * (self.slow + self.failed) >= self.runs


@dataclass
class Stratum:
    groups: list[Group]
    islands: list[list[Group]]
    """Each holds the runs of hosts that are slow throughout and never met the others, judged
    against the whole. In `groups` they are judged among themselves."""


def stratum_of(measured: Sequence[Measured], margin: float) -> Stratum:
    if len(measured) == 1:
        # Runs that are slow beside others of the same hosts say nothing against those hosts.
        return Stratum(_judged(measured, 1, margin=1), [])
    rest, groups, islands = [], [], []
    for own in _connected(measured):
        speeds = sorted(speed for each in own for speed in each.speeds)
        best = speeds[len(speeds) * 9 // 10] if speeds else 1
        # A host that is in all of these runs explains them more simply.
        hubs = set(own[0].hosts).intersection(*(each.hosts for each in own))
        if _FEWEST_ON_ISLAND <= len(own) < len(measured) and best < 1 - margin and not hubs:
            islands.append(_judged(own, 1, margin))
            groups += _judged(own, median(speeds[bisect(speeds, best * (1 - margin)) :]), margin)
        else:
            rest += own
    return Stratum(_judged(rest, 1, margin) + groups, islands)


def _judged(measured: Sequence[Measured], reference: float, margin: float) -> list[Group]:
    # No fault makes a run faster, so those above the reference show the noise alone.
    above = [math.log(s / reference) for each in measured for s in each.speeds if s >= reference]
    noise = min(max(median(above or [0]) / _QUARTILE, 1e-3), _MOST_NOISE)
    groups = []
    for hosts, failed, speeds, busbw in measured:
        speed = median(speeds) / reference if speeds else None
        slow = sum(own < reference * (1 - margin) for own in speeds)
        worst = math.log(reference / min(speeds)) if slow else -math.inf
        missed = max(-math.log(speed or 1) * math.sqrt(len(speeds)), worst)
        runs = len(speeds) + failed
        shortfall = math.inf if 2 * failed >= runs else missed / noise
        groups.append(Group(hosts, runs, slow, failed, speed, busbw, shortfall))
    return groups


def _connected(measured: Sequence[Measured]) -> list[list[Measured]]:
    """The runs of each set of hosts that shares none with the others."""
    of_host = defaultdict(list)
    for number, each in enumerate(measured):
        for host in each.hosts:
            of_host[host].append(number)
    parts = []
    while of_host:
        found, frontier = set[int](), [next(iter(of_host))]
        while frontier:
            fresh = {*of_host.pop(frontier.pop(), ())} - found
            found |= fresh
            frontier += (host for n in fresh for host in measured[n].hosts if host in of_host)
        parts.append([measured[number] for number in sorted(found)])
    return parts
