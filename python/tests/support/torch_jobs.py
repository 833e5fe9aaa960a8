"""Runs made-up programs on simulated GPUs, and writes the synthetic dumps that they would leave.

The CPU enqueues a rank's whole program at once. The GPU works through it in order: a collective
ends when all members have reached it, and a transfer when both peers have.
"""

import json
import pickle
from collections import Counter
from dataclasses import dataclass

from tests.support import write

START_NS = 1_700_000_000 * 10**9


@dataclass(frozen=True)
class Op:
    members: tuple
    name: str = "all_reduce"
    count: int = 256
    dtype: str = "Float"
    transfers: tuple = ()
    """Pairs of `send` or `recv` and a global rank. Several are a batch."""


def exchange(members, *transfers, count=256):
    return Op(tuple(members), "p2p", count, transfers=transfers)


def hybrid(tensor=2, stages=3, data=2, steps=4):
    """Each rank's program under tensor, pipeline, expert and data parallelism."""
    size = tensor * stages * data
    stride = tensor * data
    programs = []
    for rank in range(size):
        shard = tuple(range(rank - rank % tensor, rank - rank % tensor + tensor))
        stage_start = rank - rank % stride
        replicas = tuple(range(stage_start + rank % tensor, stage_start + stride, tensor))
        pipe = tuple(range(rank % stride, size, stride))
        before, after = rank - stride, rank + stride
        step = [exchange(pipe, ("recv", before))] if before in pipe else []
        step += [Op(shard, "_all_gather_base"), Op(replicas, "all_to_all", 100 + rank)]
        step += [exchange(pipe, ("send", after), ("recv", after))] if after in pipe else []
        step += [Op(shard)]
        step += [exchange(pipe, ("send", before))] if before in pipe else []
        step += [Op(replicas, count=4096), Op(tuple(range(size)), count=1)]
        programs.append(step * steps)
    return programs


def _progress(programs, gpu_stops):
    """How many of its operations each GPU finishes."""
    done = [0] * len(programs)
    left = {}

    def head(rank):
        is_running = done[rank] < min(len(programs[rank]), gpu_stops.get(rank, 10**9))
        return programs[rank][done[rank]] if is_running else None

    def pending(rank, members):
        op = head(rank)
        if op is None or op.members != members:
            return set()
        return left.setdefault((rank, done[rank]), set(op.transfers))

    while True:
        before = sum(done), sum(map(len, left.values()))
        for rank in range(len(programs)):
            if (op := head(rank)) is None:
                continue
            if op.transfers:
                own = pending(rank, op.members)
                for kind, peer in list(own):
                    back = ("recv" if kind == "send" else "send", rank)
                    if back in pending(peer, op.members):
                        pending(peer, op.members).remove(back)
                        own.remove((kind, peer))
                done[rank] += not own
            elif all(
                (o := head(m)) and o.members == op.members and not o.transfers for m in op.members
            ):
                for member in op.members:
                    done[member] += 1
        if before == (sum(done), sum(map(len, left.values()))):
            return done


def _dump(rank, program, done, names, *, buffer, has_started):
    entries, ids, status = [], {}, {}
    collectives, transfers = Counter(), Counter()
    for index, op in enumerate(program):
        group = op.members
        counter = transfers if op.transfers else collectives
        counter[group] += 1
        state = "completed" if index < done else "scheduled"
        if index == done and has_started:
            state = "started"
        counters = status.setdefault(str(ids.setdefault(group, len(ids))), {})
        for stage in ("enqueued", "started", "completed"):
            counters.setdefault(f"last_{stage}_collective", -1)
        counters["last_enqueued_collective"] = counter[group]
        if state == "completed":
            counters["last_completed_collective"] = counter[group]
        is_seen_started = has_started is not None and state != "scheduled"
        if is_seen_started:
            counters["last_started_collective"] = counter[group]
        titles = [
            f"{kind} {group.index(rank)}{'->' if kind == 'send' else '<-'}{group.index(peer)}"
            for kind, peer in op.transfers
        ]
        titles = [*titles, "coalesced"] if len(titles) > 1 else titles or [op.name]
        for title in titles:
            is_last = title == titles[-1]
            sizes = [] if title == "coalesced" else [[op.count]]
            time = START_NS + index * 1000
            entries.append(
                {
                    "record_id": len(entries),
                    "pg_id": ids[group],
                    "process_group": (names[group], "undefined"),
                    "collective_seq_id": collectives[group],
                    "p2p_seq_id": transfers[group],
                    "profiling_name": f"nccl:{title}",
                    "is_p2p": title[:4] in ("send", "recv"),
                    "input_sizes": sizes,
                    "output_sizes": sizes,
                    "input_dtypes": [op.dtype] * len(sizes),
                    "output_dtypes": [op.dtype] * len(sizes),
                    "state": state if is_last else "scheduled",
                    "retired": is_last and state == "completed",
                    "time_created_ns": time,
                    "time_discovered_started_ns": time if is_last and is_seen_started else None,
                    "time_discovered_completed_ns": time if is_last and index < done else None,
                    "frames": [{"name": "step", "filename": "train.py", "line": index + 1}],
                }
            )
    groups = {names[own]: {"name": names[own], "ranks": str(list(own))} for own in ids}
    return {
        "version": "2.10",
        "entries": entries[-buffer:],
        "pg_config": groups,
        "pg_status": status,
    }


def run(programs, *, buffer=2000, timing=False, gpu_stops=None):
    """Each rank's dump. `gpu_stops` gives the operation that a rank's GPU never reaches."""
    gpu_stops = gpu_stops or {}
    done = _progress(programs, gpu_stops)
    groups = sorted({op.members for own in programs for op in own}, key=lambda g: (-len(g), g))
    names = {group: str(number) for number, group in enumerate(groups)}
    dumps = {}
    for rank, program in enumerate(programs):
        has_started = rank not in gpu_stops if timing else None
        dumps[rank] = _dump(
            rank, program, done[rank], names, buffer=buffer, has_started=has_started
        )
    return dumps


def save(folder, dumps, *, as_json=False):
    for rank, dump in dumps.items():
        if as_json:
            write(folder / f"trace_{rank}.json", json.dumps(dump, sort_keys=True))
        else:
            write(folder / f"nccl_trace_rank_{rank}", pickle.dumps(dump, protocol=2))
    return folder
