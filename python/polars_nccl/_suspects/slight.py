"""Finds hosts that are slow by less than the margin, but in nearly every run."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from polars_nccl._suspects.chance import RARE, Sample, chance_of_bad_runs, chance_of_slowness
from polars_nccl._suspects.groups import Run

# Rounds are taken from the newest back, until a host has this many runs.
_RECENT_RUNS = 7
_NEARLY_ALL = 0.8


def mark_slightly_slow(runs: Sequence[Run], margin: float) -> None:
    """Holds such hosts to half the margin. The runs are sorted by time."""
    record = _measured_runs_by_host(runs)
    recent = {host: _recent(host_runs) for host, host_runs in record.items()}
    below_par = {
        host for host, host_runs in recent.items() if median(_speeds(host_runs)) < 1 - margin / 4
    }
    if not below_par:
        return
    recent_runs = dict.fromkeys(run for host_runs in recent.values() for run in host_runs)
    others = [run for run in recent_runs if below_par.isdisjoint(run.hosts)]
    if not others:
        return
    limit = median(_speeds(others)) * (1 - margin / 2)
    others_below = len([speed for speed in _speeds(others) if speed < limit])
    healthy = Sample.of([run for run in others if not run.is_bad])
    for host in below_par:
        host_runs = recent[host]
        below = len([speed for speed in _speeds(host_runs) if speed < limit])
        plainly_slow = len([run for run in host_runs if run.is_bad])
        if not plainly_slow < _NEARLY_ALL * len(host_runs) <= below:
            continue
        # The count guards against a fleet with two modes, and the size against noise.
        by_count = chance_of_bad_runs(below, len(host_runs), others_below, len(others))
        by_size = chance_of_slowness(host_runs, healthy)
        if max(by_count, by_size) * len(record) < RARE:
            for run in record[host]:
                if run.speed and run.speed < limit:
                    run.lacks_bandwidth = True


def _measured_runs_by_host(runs: Sequence[Run]) -> dict[str, list[Run]]:
    by_host: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if run.speed:
            for host in run.hosts:
                by_host[host].append(run)
    return by_host


def _recent(runs: Sequence[Run]) -> list[Run]:
    """A host's latest runs. Each set of partners counts once, or one link could condemn it."""
    latest: list[Run] = []
    sets = set()
    for run in reversed(runs):
        if len(latest) >= _RECENT_RUNS and run.round != latest[-1].round:
            break
        if len(run.hosts) == 1 or run.hosts not in sets:
            sets.add(run.hosts)
            latest.append(run)
    return latest


def _speeds(runs: Sequence[Run]) -> list[float]:
    return [run.speed for run in runs if run.speed]
