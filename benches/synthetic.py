"""Synthetic result files, laid out like real ones."""

import gzip
import random
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

RECORD = np.dtype([("head", "<u8"), ("stamp", "<u8")])
CPU_SYNC, GPU_SYNC = 52, 51
_EPOCH_NS = 1_800_000_000_000_000_000

DOUBLING = tuple(2**power for power in range(3, 31))
"""The sizes of a usual sweep."""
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


def sweep(
    rng: random.Random, hosts: Sequence[str], gbs: float = 100, sizes: Sequence[int] = DOUBLING
) -> str:
    """One all-reduce launch with four ranks a host."""
    ranks = 4 * len(hosts)
    devices = "".join(
        f"#  Rank {rank:2} Group  0 Pid {rng.randrange(10**6):6} on {hosts[rank // 4]:>10} "
        f"device {rank % 4:2} [0000:{rank % 4 + 16:02x}:00] NVIDIA H100 80GB HBM3\n"
        for rank in range(ranks)
    )
    text = _HEAD.format(most=sizes[-1], devices=devices, blank="")
    total = 0.0
    for size in sizes:
        text += f"{size:12}  {size // 4:12}     float     sum      -1"
        for _ in range(2):
            time_us = (20 + size / gbs / 1e3) * rng.lognormvariate(0, 0.02)
            algbw = size / time_us / 1e3
            busbw = algbw * 2 * (ranks - 1) / ranks
            total += busbw
            text += (
                f"  {time_us:7.{2 if time_us < 1e4 else 1}f}  {algbw:6.2f}  {busbw:6.2f}       0"
            )
        text += "\n"
    return text + (
        f"# Out of bounds values : 0 OK\n# Avg bus bandwidth    : {total / 2 / len(sizes):g}\n#\n"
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


def _head(event: int, size: int = 0, rsvd: int = 0) -> int:
    return event | size << 8 | rsvd << 40


def _gpu_launch(rng: random.Random) -> list[int]:
    """The records of a ring all-reduce: a sync, and steps that each move one or two slices."""
    size = 1 << rng.randrange(12, 21)
    heads = [_head(CPU_SYNC), _head(GPU_SYNC), _head(1, 8 * size)]
    for _ in range(rng.randrange(5, 35)):
        step, slices = rng.choice([53, 55, 57, 59, 61]), rng.choice([1, 2])
        heads.append(_head(step, slices * size))
        heads += [_head(37, size), _head(38, size)] * slices
        heads.append(_head(step + 1, slices * size, rng.randrange(30_000)))
    return [*heads, _head(2, 8 * size)]


def _proxy_burst(rng: random.Random) -> list[int]:
    """The records of a proxy thread that sends and receives, with several requests open."""
    size = 1 << rng.randrange(12, 21)
    free = [(event, 8_413_138 + 1014 * event + slot) for event in (47, 49) for slot in range(8)]
    heads, busy = [], []
    while len(heads) < 200 or busy:
        if free and len(heads) < 200 and (not busy or rng.random() < 0.55):
            event, slot = free.pop(rng.randrange(len(free)))
            busy.append((event, slot))
            heads.append(_head(event, size, slot))
        else:
            event, slot = busy.pop(rng.randrange(min(len(busy), 3)))
            free.append((event, slot))
            heads.append(_head(event + 1, size, slot))
    return heads


def dump(folder: Path, records: int) -> Path:
    """An NPKit dump of eight ranks at 2 GHz. A third of the records are the proxies'."""
    rng, numbers = random.Random(1), np.random.default_rng(1)
    folder.mkdir(parents=True)
    launches = [np.array(_gpu_launch(rng), np.uint64) for _ in range(200)]
    bursts = [np.array(_proxy_burst(rng), np.uint64) for _ in range(200)]
    index = 0
    while records > 0:
        rank, buffer = index % 8, index // 8
        for name, parts, count in [
            (f"gpu_events_rank_{rank}_buf_{buffer}", launches, rng.randrange(100, 480)),
            (f"cpu_events_rank_{rank}_channel_{buffer}", bursts, rng.randrange(30, 140)),
        ]:
            heads = np.concatenate(rng.choices(parts, k=count))
            elapsed_ns = np.cumsum(numbers.integers(500, 20_000, len(heads), np.uint64))
            content = np.empty(len(heads), RECORD)
            content["head"] = heads
            if parts is launches:
                host_ns = _EPOCH_NS + np.roll(elapsed_ns, -1)
                content["stamp"] = np.where(heads == CPU_SYNC, host_ns, 2 * elapsed_ns)
            else:
                content["stamp"] = _EPOCH_NS + elapsed_ns
            content.tofile(folder / name)
            records -= len(heads)
        (folder / f"gpu_clock_rate_rank_{rank}").write_text("2000000")
        (folder / f"cpu_clock_period_num_rank_{rank}").write_text("1")
        (folder / f"cpu_clock_period_den_rank_{rank}").write_text("1000000000")
        index += 1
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
    """The output of a training job on 16 ranks, which log every call, as `srun -l` merges it.

    Records have times, ranks take turns in no order, and each is in three communicators. Tuning
    lines, the proxies' talk and a coloured progress bar lie between the calls.
    """
    rng = random.Random(1)
    ranks = list(range(16))
    writers = [f"node{rank // 8}:{4000 + rank}:{4000 + rank} [{rank % 8}]" for rank in ranks]
    comms = [[f"{rng.getrandbits(47):#x}" for _ in range(3)] for _ in ranks]
    buffers = [f"{rng.getrandbits(47):#x}" for _ in range(1000)]

    def head(rank: int, now: str) -> str:
        return f"{rank:2}: [{now}] {writers[rank]}"

    with path.open("w", encoding="utf-8") as file:
        for rank in ranks:
            lines = ["NCCL version 2.28.9+cuda13.0", "NCCL_IB_TIMEOUT set by environment to 22."]
            lines += [
                f"ncclCommInitRank comm {comm} rank {rank} nranks 16 cudaDev {rank % 8} busId 60 "
                f"commId 0xd7f8ab17b9bd18d{number} - Init {stage}"
                for number, comm in enumerate(comms[rank])
                for stage in ("START", "COMPLETE")
            ]
            lines += [f"Channel 00/0 : {rank}[0] -> {(rank + 1) % 16}[0] [send] via NET/IB/0"]
            file.writelines(f"{head(rank, _clock(0))} NCCL INFO {line}\n" for line in lines)
        step, made = 0, [0, 0, 0]
        while file.tell() < size:
            step += 1
            now, comm = _clock(step // 100), rng.randrange(3)
            made[comm] += 1
            name = rng.choice(["AllReduce", "AllGather", "ReduceScatter"])
            count = rng.randrange(1, 1 << rng.randrange(2, 25))
            rng.shuffle(ranks)
            lines = [
                f"{head(rank, now)} NCCL INFO {name}: opCount {made[comm]:x} sendbuff {buffer} "
                f"recvbuff {buffer} count {count} datatype 7 op 0 root 0 "
                f"comm {comms[rank][comm]} [nranks=16] stream 0x55de52000000\n"
                for rank, buffer in zip(ranks, rng.choices(buffers, k=16), strict=True)
            ]
            lines.append(
                f"{head(0, now)} NCCL INFO {name}: {4 * count} Bytes -> Algo RING proto SIMPLE "
                "channel{Lo..Hi}={0..7}\n"
            )
            lines += [
                f"{head(rank, now)} NCCL INFO ncclPollProxyResponse Received new opId={buffer}\n"
                for rank, buffer in zip(ranks[:3], rng.choices(buffers, k=3), strict=True)
            ]
            if step % 10 == 0:
                lines.append(f" 0: step {step}: loss {rng.random():.4f}\n")
            if step % 500 == 0:
                lines.append(f" 0: \x1b[32m 45%|████▌     |\x1b[0m {step} [1.3it/s]\n")
            if step % 10_000 == 0:
                lines.append(f" 3: \n{head(3, now)} net_ib.cc:90 NCCL WARN NET/IB : a slow poll\n")
            file.writelines(lines)
    return path


def _clock(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(_EPOCH_NS // 10**9 + seconds))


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
