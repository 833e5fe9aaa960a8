"""Looks for a split fabric: sets of hosts, its *sides*, that are fast within and slow between."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from polars_nccl._base.hosts import natural
from polars_nccl._suspects.groups import Group

# How strongly each two nodes attract each other. A node is a host or a cluster of hosts.
Weights = dict[str, dict[str, float]]
# Moves end within a few passes, since each raises a bounded sum. This only bounds the worst case.
_MOST_PASSES = 20


def sides_of(groups: Sequence[Group]) -> list[list[str]]:
    """The sides, largest first, or none. Whether they explain the runs best is decided elsewhere.

    This is correlation clustering. Unlike connected components, it survives a few lucky runs
    across the split. A host that is slow with everyone joins no side.
    """
    weights = _weights(groups)
    cluster_of = _clusters(weights)
    members = defaultdict(list)
    for host, cluster in cluster_of.items():
        members[cluster].append(host)
    large = {cluster for cluster, hosts in members.items() if len(hosts) > 1}
    between = _between_clusters(cluster_of, weights)
    sides = []
    for cluster in large:
        repelled = {other for other, weight in between[cluster].items() if weight < 0}
        if repelled & large:
            sides.append(sorted(members[cluster], key=natural))
    return sorted(sides, key=lambda side: (-len(side), natural(side[0])))


def _weights(groups: Sequence[Group]) -> Weights:
    """A good run binds its hosts. A bad one parts them, the more weakly the more it has."""
    weights: Weights = defaultdict(lambda: defaultdict(float))
    for group in groups:
        for one, other in pairwise(group.hosts):
            weight = -1 / (len(group.hosts) - 1) ** 2 if group.is_bad else 1
            weights[one][other] += weight
            weights[other][one] += weight
    return weights


def _clusters(weights: Weights) -> dict[str, str]:
    """Each host's cluster. Single hosts move, then whole clusters merge, until nothing changes."""
    cluster_of = {host: host for host in weights}
    for _ in range(_MOST_PASSES):
        hosts_moved = _move(cluster_of, weights)
        between = _between_clusters(cluster_of, weights)
        merged = {cluster: cluster for cluster in between}
        clusters_moved = _move(merged, between)
        if not hosts_moved and not clusters_moved:
            break
        cluster_of = {host: merged[cluster] for host, cluster in cluster_of.items()}
    return cluster_of


def _move(cluster_of: dict[str, str], weights: Weights) -> bool:
    """Puts each node in the cluster that attracts it most, and says whether any moved."""
    moved = False
    for node, neighbours in weights.items():
        pull: dict[str, float] = defaultdict(float, {cluster_of[node]: 0})
        for other, weight in neighbours.items():
            pull[cluster_of[other]] += weight
        best = max(pull, key=pull.__getitem__)
        if pull[best] < 0:
            # No host's name holds a blank, so this cluster is the node's alone.
            best = f"{node} alone"
        if best != cluster_of[node]:
            cluster_of[node] = best
            moved = True
    return moved


def _between_clusters(cluster_of: dict[str, str], weights: Weights) -> Weights:
    between: Weights = {cluster: defaultdict(float) for cluster in cluster_of.values()}
    for node, neighbours in weights.items():
        own = between[cluster_of[node]]
        for other, weight in neighbours.items():
            own[cluster_of[other]] += weight
        own.pop(cluster_of[node], None)
    return between
