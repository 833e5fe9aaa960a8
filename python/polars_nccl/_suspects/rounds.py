"""Divides the runs of a test into rounds: passes over the fleet, however long each takes.

The order of runs within a round says nothing, since it follows the order of the hosts.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from polars_nccl._suspects.groups import Run

# Closer times may be those of files that were copied together.
_SHORTEST_ROUND_S = 5 * 60
_SHORTEST_PAUSE_S = 30 * 60
# Runs that wait in a queue are far apart, so a pause must be this many times the usual gap.
_PAUSE_IN_GAPS = 5


def number_rounds(runs: Sequence[Run]) -> None:
    """Sets the `round` of runs that are sorted by time.

    A round ends at a pause, or when the tests come back to a set of hosts.
    """
    if runs[-1].time - runs[0].time < _SHORTEST_ROUND_S:
        return
    usual_gap = median(later.time - earlier.time for earlier, later in pairwise(runs))
    pause = max(_SHORTEST_PAUSE_S, _PAUSE_IN_GAPS * usual_gap)
    number = 0
    previous = runs[0]
    last_of_set: dict[tuple[str, ...], Run] = {}
    last_of_host: dict[str, Run] = {}
    for run in runs:
        earlier = last_of_set.get(run.hosts)
        comes_back = earlier is not None and _comes_back(run, earlier, last_of_host)
        if comes_back or run.time - previous.time >= pause:
            number += 1
            last_of_set.clear()
        run.round = number
        previous = run
        if not run.died_early:
            last_of_set[run.hosts] = run
            last_of_host.update(dict.fromkeys(run.hosts, run))


def _comes_back(run: Run, earlier: Run, last_of_host: dict[str, Run]) -> bool:
    """Whether a run on the same hosts as an earlier one is more than a repeat straight after it."""
    wait = run.time - earlier.time
    had_other_partners = any(last_of_host[host] is not earlier for host in run.hosts)
    return wait >= (_SHORTEST_ROUND_S if had_other_partners else _SHORTEST_PAUSE_S)
