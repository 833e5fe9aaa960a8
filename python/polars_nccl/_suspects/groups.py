"""Runs, and groups of the runs that one set of hosts made."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from polars_nccl._base.hosts import natural


class Hosts(tuple[str, ...]):
    """A run's hosts. Each of them looks the run up, so with thousands the hash must be kept."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


@dataclass(slots=True, eq=False)
class Run:
    """One launch. A failed one has no measurements."""

    hosts: tuple[str, ...]
    time: float
    """In seconds since 1970."""
    is_dated: bool
    """Whether the launch printed its time. Otherwise that is its file's."""
    failure: str | None
    has_failed: bool
    died_early: bool
    """It listed no devices, so `hosts` holds at most the one that reported the failure."""
    speed: float | None
    """Its bandwidth at the largest sizes, as a share of the reference."""
    busbw_gbs: float | None
    delay: float | None
    """Its time at the smallest sizes, as a multiple of the reference."""
    latency_us: float | None
    round: int = 0
    lacks_bandwidth: bool = False
    lags: bool = False
    """Whether its latency is too high."""

    @property
    def is_slow(self) -> bool:
        return self.lacks_bandwidth or self.lags

    @property
    def is_bad(self) -> bool:
        return self.has_failed or self.lacks_bandwidth or self.lags


class Group:
    """Runs of one test on one set of hosts, oldest first. It is bad if half of them are."""

    __slots__ = ("hosts", "is_bad", "round", "runs")

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.hosts = runs[0].hosts
        self.round = runs[-1].round
        if len(runs) == 1:
            self.is_bad = runs[0].is_bad
        else:
            self.is_bad = 2 * len([run for run in runs if run.is_bad]) >= len(runs)

    @property
    def slow(self) -> int:
        return len([run for run in self.runs if run.is_slow])

    @property
    def failed(self) -> int:
        return len([run for run in self.runs if run.has_failed])

    @property
    def speed(self) -> float | None:
        return median_of(run.speed for run in self.runs)

    @property
    def busbw_gbs(self) -> float | None:
        return median_of(run.busbw_gbs for run in self.runs)


def median_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def runs_of(groups: Iterable[Group]) -> list[Run]:
    return [run for group in groups for run in group.runs]


def bad_among(groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.is_bad]


def hosts_of(groups: Iterable[Group]) -> list[str]:
    return sorted({host for group in groups for host in group.hosts}, key=natural)


def by_host(groups: Iterable[Group]) -> dict[str, list[Group]]:
    found = defaultdict(list)
    for group in groups:
        for host in group.hosts:
            found[host].append(group)
    return found


def by_round(groups: Iterable[Group]) -> list[list[Group]]:
    """The groups that ended in each round, newest round first."""
    found = defaultdict(list)
    for group in groups:
        found[group.round].append(group)
    return [found[number] for number in sorted(found, reverse=True)]
