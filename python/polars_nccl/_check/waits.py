"""Who waits for whom, from proxy dumps."""

from collections import defaultdict
from collections.abc import Iterator

from polars_nccl._base.text import listed
from polars_nccl._check.model import Finding, Job, Row, grouped, rank_of, who

Graph = dict[int, set[int]]


def _snapshots(job: Job) -> dict[int, list[list[Row]]]:
    """Each rank's dumps, oldest first."""
    ops = grouped(job.rows["proxy_ops"], lambda op: (op["file_id"], op["dump"], rank_of(op)))
    for dump in job.rows["proxy_dumps"]:
        ops.setdefault((dump["file_id"], dump["dump"], rank_of(dump)), [])
    snapshots = defaultdict(list)
    for (_, _, rank), own in sorted(ops.items(), key=lambda item: item[0][1] or 0):
        if rank is not None:
            snapshots[rank].append(own)
    return snapshots


def wait_graph(latest: dict[int, list[Row]]) -> Graph:
    """An edge leads from a rank to one that it waits for."""
    graph: Graph = {rank: set() for rank in latest}
    for rank, ops in latest.items():
        weak = set()
        for siblings in grouped(ops, lambda op: op["line"]).values():
            some_done = any(op["state"] == "done" for op in siblings)
            for op in siblings:
                if op["peer"] is None or op["state"] == "done":
                    continue
                if op["state"] in ("receiving", "sending") or (some_done and op["kind"] == "p2p"):
                    graph[rank].add(op["peer"])
                elif (op["direction"], op["state"]) == ("send", "waiting_for_gpu"):
                    weak.add(op["peer"])
                # A stock collective has no direction, so only a peer without work shows anything.
                elif op["direction"] is None and latest.get(op["peer"]) == []:
                    graph[rank].add(op["peer"])
        # A sender whose GPU has nothing to send is held up by its own receives, if it has any.
        graph[rank] = graph[rank] or weak
    return graph


def dead_ends(graph: Graph) -> list[list[int]]:
    """The sinks and the cycles that have no way out, the one with most waiters first."""
    nodes = sorted({*graph, *(peer for peers in graph.values() for peer in peers)})
    waiters: Graph = {node: set() for node in nodes}
    for rank, peers in graph.items():
        for peer in peers:
            waiters[peer].add(rank)

    def reach(start: int, edges: Graph) -> set[int]:
        seen, frontier = {start}, [start]
        while frontier:
            fresh = edges.get(frontier.pop(), set()) - seen
            seen |= fresh
            frontier += fresh
        return seen

    ends, settled = [], set[int]()
    for node in nodes:
        if node in settled:
            continue
        # Move on until all that can be reached leads back here.
        while onward := reach(node, graph) - (behind := reach(node, waiters)):
            node = max(onward)
        if len(behind) > 1:
            ends.append((-len(behind), sorted(reach(node, graph))))
        settled |= behind
    return [end for _, end in sorted(ends)]


def proxy_stall(job: Job) -> Iterator[Finding]:
    snapshots = _snapshots(job)
    latest = {rank: dumps[-1] for rank, dumps in snapshots.items()}
    graph = wait_graph(latest)
    if not (ends := dead_ends(graph)):
        return

    def state(ops: list[Row]) -> list[tuple[object, ...]]:
        keys = "op_count", "peer", "channel", "state", "posted", "received", "transmitted", "done"
        return [tuple(op[key] for key in keys) for op in ops]

    waiting = sorted(rank for rank, peers in graph.items() if peers)
    proven = all(
        len(snapshots[r]) > 1 and state(snapshots[r][-2]) == state(latest[r]) for r in waiting
    )
    suspects = [job.rank(rank) for end in ends for rank in end]
    sinks = [job.rank(end[0]) for end in ends if len(end) == 1]
    parts = [f"the waits of rank {listed(waiting)} end at {who(sinks)}"] if sinks else []
    parts += [f"ranks {listed(end)} wait for each other" for end in ends if len(end) > 1][:3]
    proof = "two dumps show no progress" if proven else "one dump does not prove a stall"
    yield Finding(
        "proxy_stall",
        job.severity if proven else "warning",
        latest[waiting[0]][0],
        f"{'; '.join(parts)} ({proof}{'; the job went on later' if job.is_finished else ''})",
        "Get the stack and the GPU's state where the waits end. Ranks that wait for each other "
        "point to the link between them, or to calls in different orders.",
        suspects,
    )
