"""Blames single hosts for bad runs, and decides whether the evidence is enough to drain them."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from polars_nccl._base.hosts import natural
from polars_nccl._suspects.chance import RARE, Noise, Sample, chance_of_bad_runs, chance_of_slowness
from polars_nccl._suspects.groups import Group, bad_among, by_host, by_round, runs_of

_FEWEST_WITNESSES = 3
# Noise has several ways to drain a host, such as in each span of rounds, so each must be rarer.
_RARE_ENOUGH_TO_DRAIN = RARE / 4


@dataclass
class Suspect:
    kind: Literal["host", "link", "partition"]
    hosts: list[str]
    groups: list[Group]
    """The runs that it should make bad."""
    chance: float | None = None
    """That some host's runs would be this bad by luck, given the rate among the others."""
    is_certain: bool = False
    is_island: bool = False
    is_whole_fleet: bool = False
    is_fitful: bool = False


class _Score(NamedTuple):
    """How many of a host's groups are bad, and how many it has."""

    bad: int
    groups: int


class _Suspicions:
    """The hosts with bad groups, as those of blamed hosts are taken out.

    Hosts with one score are equally unlikely, and scores are few. So finding the worst host weighs
    each score, and not each of a large fleet's hosts again.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        # Dictionaries serve as sets that keep their order.
        self.record = {host: dict.fromkeys(own) for host, own in by_host(groups).items()}
        self._bad_count = Counter(host for group in bad_among(groups) for host in group.hosts)
        self._fleet = _Score(len(bad_among(groups)), len(groups))
        self._hosts: dict[_Score, list[str]] = {}
        """For each score its hosts, sorted."""
        self._enter(self._bad_count)

    def worst(self, noise: Noise) -> tuple[str, float] | None:
        """The host whose bad runs are least likely luck and are beyond noise, with that chance."""
        chances = {score: self._chance(score) for score in self._hosts}
        ranked = sorted(
            (chance, -score.bad, score) for score, chance in chances.items() if chance is not None
        )
        for (chance, _), tied in groupby(ranked, lambda entry: entry[:2]):
            firsts = [host for *_, score in tied if (host := self._first(score, noise))]
            if firsts:
                return min(firsts), chance
        return None

    def take_out(self, groups: Sequence[Group]) -> None:
        hosts = {host for group in groups for host in group.hosts}
        for host in hosts:
            self._drop(host)
        bad = bad_among(groups)
        self._fleet = _Score(self._fleet.bad - len(bad), self._fleet.groups - len(groups))
        for group in groups:
            for host in group.hosts:
                del self.record[host][group]
        for group in bad:
            self._bad_count.subtract(group.hosts)
        self._enter(hosts)

    def _score(self, host: str) -> _Score:
        return _Score(self._bad_count[host], len(self.record[host]))

    def _enter(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            score = self._score(host)
            if score.bad >= 2 or 0 < score.bad == score.groups:
                insort(self._hosts.setdefault(score, []), host)

    def _drop(self, host: str) -> None:
        score = self._score(host)
        hosts = self._hosts.get(score, [])
        place = bisect_left(hosts, host)
        if hosts[place : place + 1] == [host]:
            del hosts[place]
            if not hosts:
                del self._hosts[score]

    def _chance(self, score: _Score) -> float | None:
        """None if such a score accuses nobody."""
        bad, count = score
        chance = chance_of_bad_runs(bad, count, self._fleet.bad - bad, self._fleet.groups - count)
        is_mostly_bad = 2 * bad > count and chance < 0.05
        is_accusing = bad == count or is_mostly_bad or chance * len(self.record) < RARE
        return chance if is_accusing else None

    def _first(self, score: _Score, noise: Noise) -> str | None:
        """By name. A host that noise explains is dropped, until its score changes."""
        while score in self._hosts:
            host = self._hosts[score][0]
            if not noise.explains(list(self.record[host]), len(self.record)):
                return host
            self._drop(host)
        return None


def blame_hosts(groups: Sequence[Group], noise: Noise) -> Iterator[Suspect]:
    """Takes out the host whose share of bad runs is least likely luck, and repeats."""
    suspicions = _Suspicions(groups)
    record = suspicions.record
    while found := suspicions.worst(noise):
        worst, chance = found
        own = list(record[worst])
        inseparable = [host for host in own[0].hosts if record[host] == record[worst]]
        yield Suspect("host", sorted(inseparable, key=natural), own, min(1, chance * len(record)))
        suspicions.take_out(own)


def fitful_hosts(groups: Sequence[Group]) -> Iterator[Suspect]:
    """The hosts that have a few bad runs with many partners, among groups that are all good.

    That is how a fault looks that comes and goes, or a new one in runs whose order is unknown.
    """
    blemished = {
        group
        for group in groups
        if len(group.runs) > 2 and any(r.is_bad and r.round == group.round for r in group.runs)
    }
    if not blemished:
        return
    repeated = [group for group in groups if len(group.runs) > 2]
    record = by_host(groups)
    for host in sorted(record, key=natural):
        latest = by_round(record[host])[0]
        count = len([group for group in latest if len(group.runs) > 2])
        bad = len(blemished.intersection(latest))
        if bad < _FEWEST_WITNESSES:
            continue
        chance = chance_of_bad_runs(bad, count, len(blemished) - bad, len(repeated) - count)
        if chance * len(record) < RARE:
            yield Suspect("host", [host], latest, chance * len(record), is_fitful=True)


@dataclass
class Fleet:
    """What a blamed host is weighed against."""

    host_count: int
    groups: Sequence[Group]
    """Those that cross no split."""
    passed: set[str]
    """The hosts that had a good run, and are not blamed."""
    side_of: Mapping[str, int]
    healthy: Sample


def confirm_hosts(blamed: Sequence[Suspect], fleet: Fleet) -> None:
    """Sets `is_certain` on those to drain."""
    # Where most hosts would be bad, the few fast ones are likelier the odd ones.
    if len(blamed) > len(fleet.passed):
        return
    fleet_size = len(fleet.groups)
    fleet_bad = len(bad_among(fleet.groups))
    for suspect in blamed:
        count = len(suspect.groups)
        bad = len(bad_among(suspect.groups))
        chance = chance_of_bad_runs(bad, count, fleet_bad - bad, fleet_size - count)
        suspect.is_certain = _is_certain(suspect, fleet, chance * fleet.host_count)
        if suspect.is_certain:
            fleet_size -= count
            fleet_bad -= bad


def _is_certain(suspect: Suspect, fleet: Fleet, chance: float) -> bool:
    """Whether it is bad in most runs, beyond noise, and beside hosts that are fine elsewhere."""
    bad = bad_among(suspect.groups)
    if len(suspect.hosts) > 1 or 2 * len(bad) <= len(suspect.groups):
        return False
    if not bad_among(by_round(suspect.groups)[0]):
        return False
    by_noise = chance_of_slowness(runs_of(suspect.groups), fleet.healthy)
    if by_noise * fleet.host_count > _RARE_ENOUGH_TO_DRAIN:
        return False
    alone = runs_of(group for group in bad if len(group.hosts) == 1)
    if len([run for run in alone if run.is_bad]) > 1:
        return True
    [host] = suspect.hosts
    partners = [set(group.hosts) - {host} for group in bad]
    sides_met = {fleet.side_of[p] for others in partners for p in others if p in fleet.side_of}
    # In a split fabric, a host that met only one side may just be on another.
    if fleet.side_of and len(sides_met) < 2 and host not in fleet.side_of:
        return False
    witnesses = [others for others in partners if others <= fleet.passed]
    # Where many runs are bad, as across a split too thinly tested to be found, so are a few of any
    # host's. Only one that was bad with most of the good hosts needs no allowance for that.
    is_bad_with_most = len(bad) == len(suspect.groups) and 2 * len(witnesses) > len(fleet.passed)
    return len(witnesses) >= _FEWEST_WITNESSES and (chance < 0.1 or is_bad_with_most)
