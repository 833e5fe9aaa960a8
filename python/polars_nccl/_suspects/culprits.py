"""Blames single hosts for bad runs, and decides whether the evidence is enough to drain them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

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


def blame_hosts(groups: Sequence[Group], noise: Noise) -> Iterator[Suspect]:
    """Takes out the host whose share of bad runs is least likely luck, and repeats."""
    # Dictionaries serve as sets that keep their order.
    record = {host: dict.fromkeys(own) for host, own in by_host(groups).items()}
    bad_count = Counter(host for group in bad_among(groups) for host in group.hosts)
    fleet_size = len(groups)
    fleet_bad = len(bad_among(groups))
    while True:
        chances = {}
        for host, bad in bad_count.items():
            count = len(record[host])
            if bad >= 2 or 0 < bad == count:
                chance = chance_of_bad_runs(bad, count, fleet_bad - bad, fleet_size - count)
                is_mostly_bad = 2 * bad > count and chance < 0.05
                if bad == count or is_mostly_bad or chance * len(record) < RARE:
                    chances[host] = chance
        ranked = sorted(chances, key=lambda host: (chances[host], -bad_count[host], host))
        beyond_noise = (h for h in ranked if not noise.explains(list(record[h]), len(record)))
        worst = next(beyond_noise, None)
        if worst is None:
            return
        own = list(record[worst])
        inseparable = [host for host in own[0].hosts if record[host] == record[worst]]
        chance = min(1, chances[worst] * len(record))
        yield Suspect("host", sorted(inseparable, key=natural), own, chance)
        fleet_size -= len(own)
        for group in own:
            for host in group.hosts:
                del record[host][group]
        for group in bad_among(own):
            fleet_bad -= 1
            bad_count.subtract(group.hosts)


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
