"""Synthetic debug logs of whole jobs."""

import json

from tests.support import write


def info(rank, text, host=None):
    return f"{host or f'n{rank}'}:{100 + rank}:{100 + rank} [0] NCCL INFO {text}\n"


def warn(rank, text):
    return f"\nn{rank}:{100 + rank}:{100 + rank} [0] misc/socket.cc:50 NCCL WARN {text}\n"


def init(rank, nranks=4, stage="COMPLETE", comm_id="0xabc", claims=None, pointer="0x10"):
    claims = rank if claims is None else claims
    return info(
        rank,
        f"ncclCommInitRank comm {pointer} rank {claims} nranks {nranks} cudaDev 0 nvmlDev 0 "
        f"busId 60 commId {comm_id} - Init {stage}",
    )


def start(rank, nranks=4, version="2.28.9", **comm):
    return info(rank, f"NCCL version {version}+cuda13.0") + init(rank, nranks, "START", **comm)


def up(rank, nranks=4, version="2.28.9", **comm):
    return start(rank, nranks, version, **comm) + init(rank, nranks, **comm)


def call(rank, name="AllReduce", count=256, nranks=4, pointer="0x10"):
    return info(
        rank,
        f"{name}: opCount 0 sendbuff 0x7f00 recvbuff (nil) count {count} datatype 7 op 0 root 0 "
        f"comm {pointer} [nranks={nranks}] stream 0x20",
    )


def job(folder, log_of, ranks=range(4)):
    """A file for each rank."""
    for rank in ranks:
        write(folder / f"{rank}.log", log_of(rank))
    return folder


def inspected(rank, seq, time_us, name="AllReduce", nranks=2, comm_id="0xabc", claims=None):
    header = {"id": comm_id, "rank": rank if claims is None else claims, "n_ranks": nranks}
    metadata = {"inspector_output_format_version": "v4.0", "hostname": f"n{rank}", "pid": 7}
    perf = {"coll": name, "coll_sn": seq, "coll_msg_size_bytes": 1024, "coll_exec_time_us": time_us}
    return json.dumps({"header": header, "metadata": metadata, "coll_perf": perf}) + "\n"
