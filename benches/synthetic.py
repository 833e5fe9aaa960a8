"""Synthetic result files, laid out like real ones."""

import gzip
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

RECORD = np.dtype([("head", "<u8"), ("stamp", "<u8")])

_HEAD = """\
# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22807
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes {most} step: 2(factor) warmup iters: 5 iters: 20 \
agg iters: 1 validation: 1 graph: 0
#
# Using devices
{devices}#
#{blank:62}out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw  #wrong \
    time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)         \
    (us)  (GB/s)  (GB/s)
"""


def sweep(rng: random.Random, hosts: Sequence[str], gbs: float = 100, sizes: int = 28) -> str:
    """One all-reduce launch with four ranks a host."""
    ranks = 4 * len(hosts)
    devices = "".join(
        f"#  Rank {rank:2} Group  0 Pid {rng.randrange(10**6):6} on {hosts[rank // 4]:>10} "
        f"device {rank % 4:2} [0000:{rank % 4 + 16:02x}:00] NVIDIA H100 80GB HBM3\n"
        for rank in range(ranks)
    )
    text = _HEAD.format(most=2**30, devices=devices, blank="")
    total = 0.0
    for size in (2**power for power in range(31 - sizes, 31)):
        text += f"{size:12}  {size // 4:12}     float     sum      -1"
        for _ in range(2):
            time = (20 + size / gbs / 1e3) * rng.lognormvariate(0, 0.02)
            algbw = size / time / 1e3
            busbw = algbw * 2 * (ranks - 1) / ranks
            total += busbw
            text += f"  {time:7.{2 if time < 1e4 else 1}f}  {algbw:6.2f}  {busbw:6.2f}       0"
        text += "\n"
    return text + (
        f"# Out of bounds values : 0 OK\n# Avg bus bandwidth    : {total / 2 / sizes:g}\n#\n"
        "# Collective test concluded: all_reduce_perf\n"
    )


def fleet(folder: Path, count: int) -> Path:
    """`count` logs of about 5 kB, 500 to a folder."""
    rng = random.Random(1)
    for index in range(count):
        path = folder / f"night{index // 500:03}" / f"run{index:06}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sweep(rng, [f"node{n:04}" for n in rng.sample(range(1024), 2)]))
    return folder


def dump(folder: Path, records: int) -> Path:
    """An NPKit dump of eight ranks, whose buffers hold launches of 200 records at 2 GHz."""
    rng = np.random.default_rng(1)
    folder.mkdir(parents=True)
    launch = np.array([52, 51, 1, *[53, 37, 38, 54] * 49, 2], np.uint64)
    launches = 250
    for index in range(records // (launches * len(launch))):
        rank, buffer = index % 8, index // 8
        ids = np.tile(launch, launches)
        ticks = 2 * np.cumsum(rng.integers(500, 20_000, len(ids), np.uint64))
        content = np.empty(len(ids), RECORD)
        content["head"] = np.where((ids == 51) | (ids == 52), ids, ids | 2**20 << 8)
        host = 1_800_000_000_000_000_000 + np.roll(ticks, -1) // 2
        content["stamp"] = np.where(ids == 52, host, ticks)
        content.tofile(folder / f"gpu_events_rank_{rank}_buf_{buffer}")
        (folder / f"gpu_clock_rate_rank_{rank}").write_text("2000000")
        (folder / f"cpu_clock_period_num_rank_{rank}").write_text("1")
        (folder / f"cpu_clock_period_den_rank_{rank}").write_text("1000000000")
    return folder


def machine(rng: random.Random) -> str:
    """A topology of two CPUs, each with four switches that hold a GPU and a NIC."""

    def pci(bus: int, kind: str, inside: str) -> str:
        return (
            f'<pci busid="0000:{bus:02x}:00.0" class="{kind}" vendor="0x10de" device="0x2330" '
            'subsystem_vendor="0x10de" subsystem_device="0x16c1" link_speed="32.0 GT/s PCIe" '
            f'link_width="16">\n{inside}</pci>\n'
        )

    text, host = '<system version="1">\n', rng.getrandbits(64)
    for numa in range(2):
        text += (
            f'<cpu host_hash="{host:#x}" numaid="{numa}" affinity="0000,ffffffff" arch="x86_64" '
            'vendor="GenuineIntel" familyid="6" modelid="143">\n'
        )
        for dev in range(4 * numa, 4 * numa + 4):
            links = "".join(
                f'<nvlink target="0000:0{n}:00.0" count="{4 + n % 2}" tclass="0x068000"/>\n'
                for n in range(4)
            )
            gpu = f'<gpu dev="{dev}" sm="90" rank="{dev}" gdr="1">\n{links}</gpu>\n'
            nic = (
                f'<nic>\n<net name="mlx5_{dev}" dev="{dev}" speed="400000" port="1" latency="0" '
                f'guid="{rng.getrandbits(64):#x}" maxconn="131072" gdr="1"/>\n</nic>\n'
            )
            bus = 16 * (dev + 1)
            text += pci(
                bus, "0x060400", pci(bus + 1, "0x030200", gpu) + pci(bus + 2, "0x020700", nic)
            )
        text += "</cpu>\n"
    return text + "</system>\n"


def debug_log(path: Path, size: int) -> Path:
    """The merged output of a training job on 16 ranks, which log every call."""
    rng = random.Random(1)
    writers = [
        (f"node{rank // 8}:{4000 + rank}:{4000 + rank} [{rank % 8}]", f"{rng.getrandbits(47):#x}")
        for rank in range(16)
    ]
    with path.open("w") as file:
        for rank, (who, comm) in enumerate(writers):
            lines = ["NCCL version 2.28.9+cuda13.0", "NCCL_IB_TIMEOUT set by environment to 22."]
            lines += [
                f"ncclCommInitRank comm {comm} rank {rank} nranks 16 cudaDev {rank % 8} busId 60 "
                f"commId 0xd7f8ab17b9bd18da - Init {stage}"
                for stage in ("START", "COMPLETE")
            ]
            lines += [f"Channel 00/0 : {rank}[0] -> {(rank + 1) % 16}[0] [send] via NET/IB/0"]
            file.writelines(f"{who} NCCL INFO {line}\n" for line in lines)
        step = 0
        while file.tell() < size:
            step += 1
            name, count = rng.choice(["AllReduce", "AllGather"]), rng.randrange(1, 2**24)
            file.writelines(
                f"{who} NCCL INFO {name}: opCount {step:x} sendbuff {rng.getrandbits(47):#x} "
                f"recvbuff {rng.getrandbits(47):#x} count {count} datatype 7 op 0 root 0 "
                f"comm {comm} [nranks=16] stream 0x55de52000000\n"
                for who, comm in writers
            )
            if step % 10 == 0:
                file.write(f"step {step}: loss {rng.random():.4f}\n")
            if step % 10_000 == 0:
                file.write(f"\n{writers[3][0]} net_ib.cc:90 NCCL WARN NET/IB : a slow poll\n")
    return path


def hung_job_logs(folder: Path, *, ranks: int, calls: int, stuck_rank: int) -> Path:
    """A compressed log for each rank. The stuck one never makes the last call."""
    folder.mkdir(parents=True)
    made = [
        f"AllReduce: opCount {step:x} sendbuff 0x7f00 recvbuff 0x7f00 count {1024 << step % 8} "
        f"datatype 7 op 0 root 0 comm 0x10 [nranks={ranks}] stream 0x55de52000000\n"
        for step in range(calls)
    ]
    for rank in range(ranks):
        lines = ["NCCL version 2.28.9+cuda13.0\n"]
        lines += [
            f"ncclCommInitRank comm 0x10 rank {rank} nranks {ranks} cudaDev {rank % 8} busId 60 "
            f"commId 0xd7f8ab17b9bd18da - Init {stage}\n"
            for stage in ("START", "COMPLETE")
        ]
        lines += made[:-1] if rank == stuck_rank else made
        prefix = f"node{rank // 8}:{4000 + rank}:{4000 + rank} [{rank % 8}] NCCL INFO "
        text = prefix + prefix.join(lines)
        (folder / f"rank{rank}.log.gz").write_bytes(gzip.compress(text.encode(), compresslevel=1))
    return folder
