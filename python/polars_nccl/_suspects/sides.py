"""Looks for a split fabric: sets of hosts that are fast within and slow between."""

from collections import defaultdict
from collections.abc import Sequence

from polars_nccl._hostlist import natural
from polars_nccl._suspects.groups import Group

Weights = dict[str, dict[str, float]]
# Moves end within a few rounds, since each raises a bounded sum. This only bounds the worst case.
_ROUNDS = 20


def sides_of(groups: Sequence[Group]) -> list[list[str]]:
    """The sides, largest first, or none. Whether they are the simplest story is decided elsewhere.

    This is correlation clustering. Unlike connected components, it survives a few lucky runs
    across the split. A host that is slow with everyone joins no side.
    """
    weights = _weights(groups)
    label = {host: host for host in weights}
    for _ in range(_ROUNDS):
        moved = _move(label, weights)
        between = _between(label, weights)
        merged = {name: name for name in between}
        if not _move(merged, between) and not moved:
            break
        label = {host: merged[name] for host, name in label.items()}
    members = defaultdict(list)
    for host, name in label.items():
        members[name].append(host)
    large = {name for name, hosts in members.items() if len(hosts) > 1}
    between = _between(label, weights)
    apart = [name for name in large if any(w < 0 and o in large for o, w in between[name].items())]
    sides = (sorted(members[name], key=natural) for name in apart)
    return sorted(sides, key=lambda side: (-len(side), natural(side[0])))


def _weights(groups: Sequence[Group]) -> Weights:
    """A good run binds its hosts. A bad one parts them, the more weakly the more it has."""
    weights: Weights = defaultdict(lambda: defaultdict(float))
    for group in groups:
        weight = -1 / max(len(group.hosts) - 1, 1) ** 2 if group.is_bad else 1
        for one, other in zip(group.hosts, group.hosts[1:], strict=False):
            weights[one][other] += weight
            weights[other][one] += weight
    return weights


def _move(label: dict[str, str], weights: Weights) -> bool:
    """Gives each node the label that attracts it most, and says whether any moved."""
    moved = False
    for node, neighbours in weights.items():
        pull: dict[str, float] = defaultdict(float, {label[node]: 0})
        for other, weight in neighbours.items():
            pull[label[other]] += weight
        best = max(pull, key=pull.__getitem__)
        # No host's name holds a blank, so this label is the node's alone.
        best = best if pull[best] >= 0 else f"{node} alone"
        moved |= best != label[node]
        label[node] = best
    return moved


def _between(label: dict[str, str], weights: Weights) -> Weights:
    between: Weights = {name: defaultdict(float) for name in label.values()}
    for node, neighbours in weights.items():
        own = between[label[node]]
        for other, weight in neighbours.items():
            own[label[other]] += weight
        own.pop(label[node], None)
    return between
