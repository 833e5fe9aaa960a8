"""The simplest explanation of one stratum's bad runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import NormalDist
from typing import Literal

from polars_nccl._hostlist import natural
from polars_nccl._suspects.groups import Group, Stratum
from polars_nccl._suspects.sides import sides_of


@dataclass
class Suspect:
    kind: Literal["host", "link", "partition"]
    hosts: list[str]
    groups: list[Group]
    """The runs that it should make bad."""
    chance: float | None = None
    """That some host's runs would be this bad by luck, given the rate among the others."""
    certain: bool = False
    is_island: bool = False


@dataclass
class Explanation:
    suspects: list[Suspect]
    good: list[str]
    """The hosts that had a good run, and are not suspected themselves."""
    sides: list[list[str]] = field(default_factory=list)


def explain(stratum: Stratum) -> Explanation:
    story = _simplest(stratum.groups)
    story.suspects += [Suspect("host", _members(o), o, is_island=True) for o in stratum.islands]
    return story


def _members(groups: Sequence[Group]) -> list[str]:
    return sorted({host for group in groups for host in group.hosts}, key=natural)


def _simplest(groups: Sequence[Group]) -> Explanation:
    hosts = _members(groups)
    if all(group.is_bad for group in groups):
        return Explanation([Suspect("host", hosts, list(groups))], [])
    if not any(group.is_bad for group in groups):
        return Explanation([], hosts)
    stories = [_story(groups, hosts, [])]
    if sides := sides_of(groups):
        stories.append(_story(groups, hosts, sides))
    return min(stories, key=lambda story: _bits(story, len(hosts), groups))


def _bits(story: Explanation, hosts: int, groups: Sequence[Group]) -> float:
    """How long the story is: it names its culprits, and lists the runs that contradict it."""
    bits = math.log2(hosts) * bool(story.sides)
    sided = sum(map(len, story.sides))
    bits += sum(len(side) * math.log2(sided / len(side)) for side in story.sides)
    kinds = defaultdict(list)
    for suspect in story.suspects:
        kinds[suspect.kind].append(suspect)
    crossing = list({group: None for side in kinds["partition"] for group in side.groups})
    left = set(groups)
    for own in [crossing, *(host.groups for host in kinds["host"])]:
        bits += _exceptions(len(own), sum(not group.is_bad for group in own))
        left.difference_update(own)
    bits += _exceptions(len(left), sum(group.is_bad for group in left))
    return bits + len(kinds["host"]) * math.log2(hosts)


def _exceptions(count: int, chosen: int) -> float:
    """Naming them, and a bit more for each, since each needs a cause of its own."""
    ways = math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
    return ways / math.log(2) + chosen


def _story(groups: Sequence[Group], hosts: list[str], sides: list[list[str]]) -> Explanation:
    """The sides explain what crosses them, then hosts what they can, and links the rest."""
    side_of = {host: number for number, side in enumerate(sides) for host in side}
    suspects = [Suspect("partition", side, [], certain=True) for side in sides]
    within = []
    for group in groups:
        touched = {side_of[host] for host in group.hosts if host in side_of}
        for number in touched if len(touched) > 1 else ():
            suspects[number].groups.append(group)
        within += [group] * (len(touched) < 2)
    blamed = list(_hosts(within))
    explained = {group for suspect in blamed for group in suspect.groups}
    left = [group for group in within if group not in explained and group.is_bad]
    flukes = {group for group in left if _is_noise([group], len(groups))}
    passed = {h for group in groups if not group.is_bad or group in flukes for h in group.hosts}
    passed -= {host for suspect in blamed for host in suspect.hosts}
    total, total_bad = len(within), sum(group.is_bad for group in within)
    # Where most hosts would be bad, the few fast ones are likelier the odd ones.
    for suspect in blamed if len(blamed) <= len(passed) else ():
        runs, bad = len(suspect.groups), sum(group.is_bad for group in suspect.groups)
        chance = _luck(bad, runs, total_bad, total) * len(hosts)
        suspect.certain = _is_certain(suspect, passed, side_of, chance)
        if suspect.certain:
            total, total_bad = total - runs, total_bad - bad
    links = [Suspect("link", _members([g]), [g]) for g in left if g not in flukes]
    for link in links:
        link.certain = len(link.hosts) == 2 and link.groups[0].slow + link.groups[0].failed > 1
    return Explanation([*suspects, *blamed, *links], [h for h in hosts if h in passed], sides)


def _hosts(groups: Sequence[Group]) -> Iterator[Suspect]:
    """Takes out the host whose share of bad runs is least likely luck, and repeats."""
    of_host: dict[str, dict[Group, None]] = defaultdict(dict)
    bad: dict[str, int] = defaultdict(int)
    for group in groups:
        for host in group.hosts:
            of_host[host][group] = None
            bad[host] += group.is_bad
    tested, total, total_bad = len(of_host), len(groups), sum(group.is_bad for group in groups)
    while True:
        ranked = []
        for host, count in bad.items():
            runs = len(of_host[host])
            if count >= 2 or 0 < count == runs:
                luck = _luck(count, runs, total_bad, total)
                if count == runs or luck * tested < 0.01 or (2 * count > runs and luck < 0.05):
                    ranked.append((luck, -count, host))
        for luck, _, worst in sorted(ranked):
            if not _is_noise(own := list(of_host[worst]), tested):
                chance = min(1, luck * tested)
                break
        else:
            return
        twins = [host for host in own[0].hosts if of_host[host] == of_host[worst]]
        yield Suspect("host", sorted(twins, key=natural), own, chance)
        for group in own:
            total, total_bad = total - 1, total_bad - group.is_bad
            for host in group.hosts:
                del of_host[host][group]
                bad[host] -= group.is_bad


def _is_noise(groups: Sequence[Group], tries: float) -> bool:
    """Whether the worst of so many tries would often miss the reference by as much."""
    shortfall = sum(group.shortfall for group in groups) / math.sqrt(len(groups))
    return NormalDist().cdf(-shortfall) * tries > 0.01


@cache
def _luck(bad: int, runs: int, total_bad: int, total: int) -> float:
    """The chance of at least `bad` bad runs among `runs`, at the rate of all the others."""
    # Loaded only now, because it takes as long as Polars.
    from scipy.special import bdtrc

    # Half a bad run is granted to the others, or none at all would make any failure certain.
    return float(bdtrc(bad - 1, runs, (total_bad - bad + 0.5) / (total - runs + 1)))


def _is_certain(suspect: Suspect, passed: set[str], side_of: dict[str, int], chance: float) -> bool:
    """Whether it was bad in most runs, and beside enough hosts that are fine elsewhere."""
    bad = [group for group in suspect.groups if group.is_bad]
    if len(suspect.hosts) > 1 or 2 * len(bad) <= len(suspect.groups):
        return False
    if len(bad[0].hosts) == 1:
        return bad[0].slow + bad[0].failed > 1
    partners = [{*group.hosts} - {*suspect.hosts} for group in bad]
    sides = {side_of.get(host) for others in partners for host in others} - {None}
    # In a split fabric, a host that met only one side may just be on another.
    placed = not side_of or len(sides) > 1 or suspect.hosts[0] in side_of
    witnesses = [others for others in partners if others <= passed]
    # Where many runs are bad, as across a split too thinly tested to be found, so are a few of any
    # host's. Only one that was bad with most of the good hosts needs no allowance for that.
    proven = chance < 0.1 or (len(bad) == len(suspect.groups) and 2 * len(witnesses) > len(passed))
    return placed and proven and len(witnesses) >= 3
