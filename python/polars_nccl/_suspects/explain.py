"""The simplest explanation of one stratum's bad runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from polars_nccl._base.hosts import natural
from polars_nccl._suspects.chance import Noise, Sample
from polars_nccl._suspects.culprits import Fleet, Suspect, blame_hosts, confirm_hosts, fitful_hosts
from polars_nccl._suspects.groups import Group, bad_among, hosts_of, runs_of
from polars_nccl._suspects.history import before_faults, before_repairs
from polars_nccl._suspects.sides import sides_of
from polars_nccl._suspects.strata import Stratum


@dataclass
class Explanation:
    suspects: list[Suspect]
    passed: list[str]
    """The hosts that had a good run, and are not blamed themselves."""
    sides: list[list[str]] = field(default_factory=list)

    @property
    def crossing(self) -> list[Group]:
        """The groups whose hosts are on several sides."""
        sides = (suspect for suspect in self.suspects if suspect.kind == "partition")
        return list(dict.fromkeys(group for side in sides for group in side.groups))


def explain(stratum: Stratum) -> Explanation:
    found = _simplest(stratum.groups, stratum.noise, set())
    if stratum.rounds > 1:
        # Passing on its own side of a split does not show that a host was repaired.
        repaired = before_repairs(stratum.groups, stratum.visits).difference(found.crossing)
        groups = [group for group in stratum.groups if group not in repaired]
        outdated = before_faults(groups)
        if repaired or outdated:
            current = [group for group in groups if group not in outdated]
            found = _simplest(current, stratum.noise, set(hosts_of(outdated)))
    explained = {group for suspect in found.suspects for group in suspect.groups}
    good = [group for group in stratum.groups if not group.is_bad and group not in explained]
    blamed = {host for each in found.suspects if each.kind == "host" for host in each.hosts}
    found.suspects += [each for each in fitful_hosts(good) if blamed.isdisjoint(each.hosts)]
    for island in stratum.islands:
        found.suspects.append(Suspect("host", hosts_of(island), island, is_island=True))
    return found


def _simplest(groups: Sequence[Group], noise: Noise, passed_earlier: set[str]) -> Explanation:
    hosts = hosts_of(groups)
    bad = bad_among(groups)
    if not bad:
        return Explanation([], sorted(passed_earlier.union(hosts), key=natural))
    if len(bad) == len(groups) and not passed_earlier:
        return Explanation([Suspect("host", hosts, bad, is_whole_fleet=True)], [])
    sides = sides_of(groups)
    if not sides:
        return _explanation(groups, [], noise, passed_earlier)
    split = _explanation(groups, sides, noise, passed_earlier)
    if noise.explains_split(split.crossing, sum(map(len, sides))):
        return _explanation(groups, [], noise, passed_earlier)
    split_bits = _length_in_bits(split, len(hosts), groups)
    if split_bits < _fewest_bits_without_split(groups, len(hosts)):
        return split
    whole = _explanation(groups, [], noise, passed_earlier)
    return split if split_bits < _length_in_bits(whole, len(hosts), groups) else whole


def _explanation(
    groups: Sequence[Group], sides: list[list[str]], noise: Noise, passed_earlier: set[str]
) -> Explanation:
    """The sides explain what crosses them, then hosts what they can, and links the rest."""
    side_of = {host: number for number, side in enumerate(sides) for host in side}
    partitions = [Suspect("partition", side, [], is_certain=True) for side in sides]
    within = []
    for group in groups:
        touched = {side_of[host] for host in group.hosts if host in side_of}
        if len(touched) < 2:
            within.append(group)
            continue
        for number in touched:
            partitions[number].groups.append(group)

    blamed = list(blame_hosts(within, noise))
    explained = {group for suspect in blamed for group in suspect.groups}
    rest = [group for group in within if group not in explained]
    flukes = {group for group in bad_among(rest) if noise.explains([group], len(groups))}
    unexplained = [group for group in bad_among(rest) if group not in flukes]

    good = [group for group in groups if not group.is_bad or group in flukes]
    passed = passed_earlier.union(host for group in good for host in group.hosts)
    passed -= {host for suspect in blamed for host in suspect.hosts}
    if blamed:
        # Earlier rounds were kept for being good, so only the latest shows all of the noise.
        healthy = [group for group in rest if not group.is_bad or group in flukes]
        latest = [run for group in healthy for run in group.runs if run.round == group.round]
        host_count = len({host for group in groups for host in group.hosts})
        confirm_hosts(blamed, Fleet(host_count, within, passed, side_of, Sample.of(latest)))
    suspects = [*partitions, *blamed, *_leftovers(unexplained)]
    return Explanation(suspects, sorted(passed, key=natural), sides)


def _leftovers(groups: Sequence[Group]) -> list[Suspect]:
    """A suspect for each set of hosts whose bad runs nothing else explains."""
    of_set = defaultdict(list)
    for group in groups:
        of_set[group.hosts].append(group)
    suspects = []
    for hosts, own in of_set.items():
        bad_runs = [run for run in runs_of(own) if run.is_bad]
        suspect = Suspect("host" if len(hosts) == 1 else "link", hosts_of(own), own)
        suspect.is_certain = len(hosts) == 2 and len(bad_runs) > 1
        suspects.append(suspect)
    return suspects


def _length_in_bits(explanation: Explanation, host_count: int, groups: Sequence[Group]) -> float:
    """What it takes to name the culprits, and to list the runs that contradict them."""
    blamed = [suspect for suspect in explanation.suspects if suspect.chance is not None]
    bits = len(blamed) * math.log2(host_count)
    if explanation.sides:
        on_sides = sum(map(len, explanation.sides))
        bits += math.log2(host_count)
        bits += sum(len(side) * math.log2(on_sides / len(side)) for side in explanation.sides)
    rest = set(groups)
    for own in [explanation.crossing, *(suspect.groups for suspect in blamed)]:
        bits += _bits_for_exceptions(len(own), len(own) - len(bad_among(own)))
        rest.difference_update(own)
    return bits + _bits_for_exceptions(len(rest), len(bad_among(rest)))


def _fewest_bits_without_split(groups: Sequence[Group], host_count: int) -> float:
    """A lower bound that spares a large, clearly split fleet the search for hundreds of hosts.

    Each bad group costs a bit as an exception, or else its share of naming one of its hosts.
    """
    bad = bad_among(groups)
    bad_count = Counter(host for group in bad for host in group.hosts)
    naming = math.log2(host_count)
    return sum(min(1, naming / max(bad_count[host] for host in group.hosts)) for group in bad)


def _bits_for_exceptions(count: int, chosen: int) -> float:
    """Naming them, and a bit more for each, since each needs a cause of its own."""
    ways = math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
    return ways / math.log(2) + chosen
