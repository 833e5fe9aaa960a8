"""Follows who waits for whom to the ranks that hold everybody up."""

from collections.abc import Iterable, Mapping, Set

WaitGraph = Mapping[int, Set[int]]
"""For each rank, those that it waits for."""

# Counting an end's waiters walks the graph, which for thousands of ends would be quadratic.
_MOST_RANKED = 64


def dead_ends(graph: WaitGraph) -> list[list[int]]:
    """Each rank that is awaited and waits for nobody, and each cycle that has no way out.

    The one with the most waiters comes first.
    """
    waits = [(rank, peer) for rank, peers in graph.items() for peer in peers if peer != rank]
    if not waits:
        return []
    component_of = _strong_components(waits)
    with_way_out = {
        component_of[rank] for rank, peer in waits if component_of[rank] != component_of[peer]
    }
    ends: dict[int, list[int]] = {}
    for rank in sorted(component_of):
        if component_of[rank] not in with_way_out:
            ends.setdefault(component_of[rank], []).append(rank)
    if len(ends) > _MOST_RANKED:
        return list(ends.values())
    waiters: dict[int, set[int]] = {}
    for rank, peer in waits:
        waiters.setdefault(peer, set()).add(rank)
    return sorted(ends.values(), key=lambda end: -len(_reachable(end, waiters)))


def _strong_components(waits: list[tuple[int, int]]) -> dict[int, int]:
    """For each rank, a number that it shares with those that it both waits for and holds up."""
    # SciPy takes longer to load than Polars, and few jobs get here.
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    ranks = sorted({rank for wait in waits for rank in wait})
    index_of = {rank: index for index, rank in enumerate(ranks)}
    rows = [index_of[rank] for rank, _ in waits]
    columns = [index_of[peer] for _, peer in waits]
    matrix = coo_matrix(([1] * len(waits), (rows, columns)), shape=(len(ranks), len(ranks)))
    _, components = connected_components(matrix, connection="strong")
    return dict(zip(ranks, components.tolist(), strict=True))


def _reachable(starts: Iterable[int], edges: WaitGraph) -> set[int]:
    seen = set(starts)
    frontier = list(seen)
    while frontier:
        fresh = [rank for rank in edges.get(frontier.pop(), ()) if rank not in seen]
        seen.update(fresh)
        frontier += fresh
    return seen
