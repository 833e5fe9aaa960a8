"""The simplest explanation of one stratum's bad runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from polars_nccl._hostlist import natural
from polars_nccl._suspects.runs import Group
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


@dataclass
class Explanation:
    suspects: list[Suspect]
    good: list[str]
    """The hosts that had a good run, and are not suspected themselves."""
    sides: list[list[str]] = field(default_factory=list)


def explain(groups: Sequence[Group]) -> Explanation:
    hosts = sorted({host for group in groups for host in group.hosts}, key=natural)
    if all(group.is_bad for group in groups):
        return Explanation([Suspect("host", hosts, list(groups))], [])
    if not any(group.is_bad for group in groups):
        return Explanation([], hosts)
    stories = [_story(groups, hosts, [])]
    if sides := sides_of(groups):
        stories.append(_story(groups, hosts, sides))
    return min(stories, key=lambda story: _bits(story, len(hosts), len(groups)))


def _bits(story: Explanation, hosts: int, groups: int) -> float:
    """How long the story is: it names its culprits, and lists the runs that contradict it."""
    bits = math.log2(hosts) * bool(story.sides)
    sided = sum(map(len, story.sides))
    bits += sum(len(side) * math.log2(sided / len(side)) for side in story.sides)
    kinds = defaultdict(list)
    for suspect in story.suspects:
        kinds[suspect.kind].append(suspect)
    crossing = list({group: None for side in kinds["partition"] for group in side.groups})
    for own in [crossing, *(host.groups for host in kinds["host"])]:
        bits += _exceptions(len(own), sum(not group.is_bad for group in own))
        groups -= len(own)
    return bits + len(kinds["host"]) * math.log2(hosts) + _exceptions(groups, len(kinds["link"]))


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
    left = [group for group in within if group not in explained]
    passed = {host for group in groups if not group.is_bad for host in group.hosts}
    passed -= {host for suspect in blamed for host in suspect.hosts}
    for suspect in blamed:
        suspect.certain = _is_certain(suspect, passed, side_of)
    links = [Suspect("link", sorted(g.hosts, key=natural), [g]) for g in left if g.is_bad]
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
        if not ranked:
            return
        luck, _, worst = min(ranked)
        own = list(of_host[worst])
        twins = [host for host in own[0].hosts if of_host[host] == of_host[worst]]
        yield Suspect("host", sorted(twins, key=natural), own, min(1, luck * tested))
        for group in own:
            total, total_bad = total - 1, total_bad - group.is_bad
            for host in group.hosts:
                del of_host[host][group]
                bad[host] -= group.is_bad


@cache
def _luck(bad: int, runs: int, total_bad: int, total: int) -> float:
    """The chance of at least `bad` bad runs among `runs`, at the rate of all the others."""
    # Loaded only now, because it takes as long as Polars.
    from scipy.special import bdtrc

    # Half a bad run is granted to the others, or none at all would make any failure certain.
    return float(bdtrc(bad - 1, runs, (total_bad - bad + 0.5) / (total - runs + 1)))


def _is_certain(suspect: Suspect, passed: set[str], side_of: dict[str, int]) -> bool:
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
    return placed and sum(others <= passed for others in partners) >= 3
