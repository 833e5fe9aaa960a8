"""Lets the latest round decide, by finding the runs that later ones have outdated.

A *visit* is the group of runs that one set of hosts made in one round.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, takewhile
from operator import attrgetter

from polars_nccl._suspects.chance import RARE, chance_of_bad_runs
from polars_nccl._suspects.groups import Group, Run, bad_among, by_host, by_round, runs_of

_PASSES_TO_CLEAR = 3


def visits_by_set(runs: Sequence[Run]) -> list[list[Group]]:
    """The visits of each set of hosts, oldest first, from runs that are sorted by time."""
    sets: dict[object, list[Group]] = defaultdict(list)
    for _, of_round in groupby(runs, attrgetter("round")):
        visits: dict[object, list[Run]] = defaultdict(list)
        for run in of_round:
            # A host that died early had unknown partners, so no two such runs are of one set.
            visits[run if run.died_early else run.hosts].append(run)
        for key, own in visits.items():
            sets[key].append(Group(own))
    return list(sets.values())


def current_group(visits: Sequence[Group]) -> Group:
    """A set's latest visit, with those just before it that went the same way."""
    latest = visits[-1]
    if len(visits) == 1:
        return latest
    alike = list(takewhile(lambda visit: visit.is_bad == latest.is_bad, reversed(visits)))
    return Group(runs_of(reversed(alike)))


def before_repairs(groups: Sequence[Group], visits: Sequence[Group]) -> set[Group]:
    """The bad groups whose likeliest culprit has passed since, though with other partners."""
    record = by_host(visits)
    bad_visits = Counter(host for visit in bad_among(visits) for host in visit.hosts)
    last_bad_round = {host: _round_before_repair(record[host]) for host in bad_visits}
    outdated = set()
    for group in bad_among(groups):
        most = max(bad_visits[host] for host in group.hosts)
        ends = [last_bad_round[host] for host in group.hosts if bad_visits[host] == most]
        if all(end is not None and group.round <= end for end in ends):
            outdated.add(group)
    return outdated


def _round_before_repair(visits: Sequence[Group]) -> int | None:
    """A host's last bad round, if it has passed enough runs since."""
    later: list[Group] = []
    for own in by_round(visits):
        if 2 * len(bad_among(own)) < len(own):
            later += own
            continue
        # A set that passed even in the bad round shows no repair by passing again.
        unaffected = {visit.hosts for visit in own if not visit.is_bad}
        retests = runs_of(visit for visit in later if visit.hosts not in unaffected)
        relapses = len([run for run in retests if run.is_bad])
        passes = len(retests) - relapses
        return own[0].round if passes >= _PASSES_TO_CLEAR * (1 + relapses) else None
    return None


def before_faults(groups: Sequence[Group]) -> set[Group]:
    """The good groups of hosts that have turned bad since, though with other partners."""
    record = by_host(groups)
    fleet_bad = len(bad_among(groups))
    outdated: set[Group] = set()
    for own in record.values():
        first = _first_bad_round(own, fleet_bad, len(groups), RARE / len(record))
        if first is not None:
            outdated.update(group for group in own if group.round < first and not group.is_bad)
    return outdated


def _first_bad_round(
    groups: Sequence[Group], fleet_bad: int, fleet_size: int, limit: float
) -> int | None:
    """The round from which a host's groups are least likely to be bad by chance, below a limit."""
    first = None
    count = bad = 0
    for own in by_round(groups):
        count += len(own)
        bad += len(bad_among(own))
        if 2 * bad <= count:
            break
        chance = chance_of_bad_runs(bad, count, fleet_bad - bad, fleet_size - count)
        if bad >= 2 and chance < limit:
            first, limit = own[0].round, chance
    return first
