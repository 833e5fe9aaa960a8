"""Judges the runs of one *stratum*: a test with one collective, rank count and host count."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from polars_nccl._suspects.chance import Noise
from polars_nccl._suspects.groups import Group, Run, median_of
from polars_nccl._suspects.history import current_group, visits_by_set
from polars_nccl._suspects.rounds import number_rounds
from polars_nccl._suspects.slight import mark_slightly_slow

# Healthy pairs that are more switches apart can have twice the latency.
_MOST_DELAY = 3
_FEWEST_SETS_ON_ISLAND = 6
# Files that were all written within this time were probably copied.
_COPYING_S = 60


@dataclass
class Stratum:
    groups: list[Group]
    """For each set of hosts, the runs since it last changed between good and bad."""
    visits: list[Group]
    """For each set of hosts and each round, the runs."""
    islands: list[list[Group]]
    """An island is hosts that are slow throughout and never met the others. Here its runs are
    judged against the whole fleet, and in `groups` against each other."""
    nameless: list[Run]
    """The failed runs of the latest round that name no host."""
    noise: Noise
    rounds: int
    has_times: bool
    """Whether the runs' times tell when they ran."""


def stratum_of(runs: Sequence[Run], margin: float) -> Stratum:
    runs = sorted(runs, key=lambda run: run.time)
    number_rounds(runs)
    named = [run for run in runs if run.hosts]
    islands = []
    # Runs that are slow beside others of the same hosts say nothing against those hosts.
    if len({run.hosts for run in named}) > 1:
        for island in _islands(named, margin):
            against_fleet = [replace(run) for run in island]
            _mark_slow(against_fleet, margin)
            islands.append([current_group(own) for own in visits_by_set(against_fleet)])
            _rescale(island, margin)
        _mark_slow(named, margin)
        mark_slightly_slow(named, margin)
    sets = visits_by_set(named)
    latest = runs[-1]
    return Stratum(
        groups=sorted(map(current_group, sets), key=lambda group: group.hosts),
        visits=[visit for own in sets for visit in own],
        islands=islands,
        nameless=[run for run in runs if not run.hosts and run.round == latest.round],
        noise=Noise.of(named),
        rounds=latest.round + 1,
        has_times=latest.is_dated or latest.time - runs[0].time > _COPYING_S,
    )


def _mark_slow(runs: Sequence[Run], margin: float) -> None:
    for run in runs:
        run.lacks_bandwidth = run.speed is not None and run.speed < 1 - margin
        run.lags = run.delay is not None and run.delay > _MOST_DELAY


def _islands(runs: Sequence[Run], margin: float) -> list[list[Run]]:
    parts = _connected(runs)
    if len(parts) == 1:
        return []
    islands = []
    for part in parts:
        sets = {run.hosts for run in part if not run.died_early}
        speeds = _sorted_speeds(part)
        if len(sets) < _FEWEST_SETS_ON_ISLAND or not speeds or _high(speeds) >= 1 - margin:
            continue
        # A host that is in all of these runs explains them more simply.
        if not set.intersection(*map(set, sets)):
            islands.append(part)
    return islands


def _rescale(island: Sequence[Run], margin: float) -> None:
    """Makes an island's own best mode the reference of its runs."""
    speeds = _sorted_speeds(island)
    reference = median(speeds[bisect(speeds, _high(speeds) * (1 - margin)) :])
    usual_delay = median_of(run.delay for run in island) or 1
    for run in island:
        if run.speed:
            run.speed /= reference
        if run.delay:
            run.delay /= usual_delay


def _sorted_speeds(runs: Sequence[Run]) -> list[float]:
    return sorted(run.speed for run in runs if run.speed)


def _high(sorted_speeds: Sequence[float]) -> float:
    return sorted_speeds[len(sorted_speeds) * 9 // 10]


def _connected(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs of each part of the fleet that shares no host with the others."""
    # Loaded only now, because it takes as long as Polars.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    hosts = sorted({host for run in runs for host in run.hosts})
    number = {host: index for index, host in enumerate(hosts)}
    firsts = [number[run.hosts[0]] for run in runs for _ in run.hosts]
    members = [number[host] for run in runs for host in run.hosts]
    graph = coo_array(([1] * len(firsts), (firsts, members)), shape=(len(hosts), len(hosts)))
    _, labels = connected_components(graph, directed=False)
    part_of = dict(zip(hosts, labels.tolist(), strict=True))
    parts = defaultdict(list)
    for run in runs:
        parts[part_of[run.hosts[0]]].append(run)
    return [parts[label] for label in sorted(parts)]
