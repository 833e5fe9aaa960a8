"""Synthetic debug logs and records of jobs. Each function fills a folder, given a size."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from benches.check import hung_job_dumps
from benches.synthetic import dump, hung_job_logs

_RANKS_PER_HOST = 8
_CALLS = 2000
_COMM_ID = 0xD7F8AB17B9BD18DA

Writer = Callable[[Path, int], object]


def _lines(rank: int, texts: Iterable[str], pid: int | None = None) -> str:
    host, device = divmod(rank, _RANKS_PER_HOST)
    pid = pid or 4000 + rank
    return "".join(f"node{host}:{pid}:{pid} [{device}] NCCL INFO {text}\n" for text in texts)


def _opening(rank: int) -> list[str]:
    """What a process prints before it meets the others."""
    host = rank // _RANKS_PER_HOST
    address = f"10.0.{host // 256}.{host % 256}"
    return [
        "NCCL_SOCKET_IFNAME set by environment to eth0",
        f"Bootstrap: Using eth0:{address}<0>",
        "cudaDriverVersion 13000",
        "NCCL version 2.28.9+cuda13.0",
        "NCCL_IB_TIMEOUT set by environment to 22.",
        f"NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:{address}<0>",
        "Using network IB",
    ]


def _init(rank: int, ranks: int, comm_id: int, stage: str = "START", pointer: int = 16) -> str:
    return (
        f"ncclCommInitRank comm {pointer:#x} rank {rank} nranks {ranks} "
        f"cudaDev {rank % _RANKS_PER_HOST} busId 60 commId {comm_id:#x} - Init {stage}"
    )


def _write_logs(folder: Path, logs: Iterable[str], ranks_per_file: int | None) -> None:
    """Takes each rank's log. Without `ranks_per_file`, they all go to one file."""
    folder.mkdir(parents=True)
    files: dict[str, list[str]] = {}
    for rank, log in enumerate(logs):
        name = f"part{rank // ranks_per_file}.log" if ranks_per_file else "job.log"
        files.setdefault(name, []).append(log)
    for name, parts in files.items():
        if text := "".join(parts):
            (folder / name).write_text(text)


def half_started(*, ranks_per_file: int | None, are_silent: bool = False) -> Writer:
    """Every other rank never reaches `Init START`, and may print nothing at all."""

    def log(rank: int, ranks: int) -> str:
        if rank % 2 == 0:
            return _lines(rank, [*_opening(rank), _init(rank, ranks, _COMM_ID)])
        return "" if are_silent else _lines(rank, _opening(rank))

    return lambda folder, ranks: _write_logs(
        folder, (log(rank, ranks) for rank in range(ranks)), ranks_per_file
    )


def own_ids(*, ranks_per_file: int | None, ranks_per_id: int) -> Writer:
    """Each rank, or each host, made its own `commId`."""

    def log(rank: int, ranks: int) -> str:
        return _lines(rank, [*_opening(rank), _init(rank, ranks, _COMM_ID + rank // ranks_per_id)])

    return lambda folder, ranks: _write_logs(
        folder, (log(rank, ranks) for rank in range(ranks)), ranks_per_file
    )


def own_ids_in_pods(folder: Path, ranks: int) -> None:
    """The same, in folders whose names do not show that the ranks belong together."""
    for rank in range(ranks):
        log = _lines(rank, [*_opening(rank), _init(rank, ranks, _COMM_ID + rank)])
        _write_logs(folder / f"trainer-{rank:x}", [log], None)


def huge_claims(folder: Path, communicators: int) -> None:
    """Two ranks begin each communicator, and claim that it has 2²⁰."""
    logs = (
        _lines(rank, [_init(rank % 2, 2**20, _COMM_ID + rank // 2)])
        for rank in range(2 * communicators)
    )
    _write_logs(folder, logs, None)


def crash_in_containers(folder: Path, ranks: int) -> None:
    """All hosts have the same pids. Rank 1 is killed, and the launchers end the others."""

    def log(rank: int) -> str:
        host, local_rank = divmod(rank, _RANKS_PER_HOST)
        pid = 100 + local_rank
        stages = [_init(rank, ranks, _COMM_ID, stage) for stage in ("START", "COMPLETE")]
        death = f"Out of memory: Killed process {pid} (python) total-vm:1024kB"
        kernel = f"Jan  1 12:00:00 node{host} kernel: {death}\n" if rank == 1 else ""
        closing = (
            "W0101 12:00:00.000000 7 torch/distributed/elastic/multiprocessing/api.py:897] "
            f"Sending process {pid} closing signal SIGTERM\n"
        )
        segfault = f"[node{host}:{pid}:0:{pid}] Caught signal 11 (Segmentation fault)\n"
        return _lines(rank, [*_opening(rank), *stages], pid) + kernel + segfault + closing

    _write_logs(folder, map(log, range(ranks)), _RANKS_PER_HOST)


def many_jobs(folder: Path, jobs: int) -> None:
    """Jobs of eight ranks, each in a folder. The last rank of each never comes."""
    for job in range(jobs):
        logs = (
            _lines(rank, [*_opening(rank), _init(rank, 8, _COMM_ID + job)], 8 * job + rank + 1)
            for rank in range(7)
        )
        _write_logs(folder / f"job{job}", logs, None)


def hung_logs(folder: Path, ranks: int) -> None:
    hung_job_logs(folder, ranks=ranks, calls=_CALLS, stuck_rank=1)


def hung_dumps(folder: Path, ranks: int) -> None:
    hung_job_dumps(folder, ranks=ranks, calls=_CALLS, stuck_rank=1)


def npkit_records(folder: Path, records: int) -> None:
    dump(folder, records)


def inspected_calls(folder: Path, ranks: int) -> None:
    """NCCL Inspector's records of a job whose rank 1 comes late to every call."""
    folder.mkdir(parents=True)
    for rank in range(ranks):
        header = {"id": "0xabc", "rank": rank, "n_ranks": ranks}
        metadata = {"inspector_output_format_version": "v4.0", "hostname": f"node{rank}", "pid": 7}
        opening = json.dumps({"header": header, "metadata": metadata})[:-1]
        time_us = 1000 if rank == 1 else 9000
        (folder / f"node{rank}.log").write_text(
            "".join(
                f'{opening}, "coll_perf": {{"coll": "AllReduce", "coll_sn": {seq}, '
                f'"coll_msg_size_bytes": 1024, "coll_exec_time_us": {time_us + seq % 7}}}}}\n'
                for seq in range(_CALLS)
            )
        )
