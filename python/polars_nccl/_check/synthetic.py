"""Writes the small synthetic files of the rules' examples. Rank N runs on `nodeN`."""

LAUNCH_HEADER = (
    "# nThread 1 nGpus 1 minBytes 1024 maxBytes 1024 step: 2(factor) warmup iters: 5 iters: 20"
    " agg iters: 1 validation: 1 graph: 0\n"
    "# Using devices\n"
)
LAUNCH_COLUMNS = "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"


def log(*lines: str) -> dict[str, str]:
    """The files of a job whose output all went to one."""
    return {"job.log": "".join(lines)}


def info(rank: int, text: str) -> str:
    return f"node{rank}:{100 + rank}:{100 + rank} [0] NCCL INFO {text}\n"


def warning(rank: int, text: str, source: str = "init.cc") -> str:
    return f"node{rank}:{100 + rank}:{100 + rank} [0] {source}:50 NCCL WARN {text}\n"


def started(rank: int, nranks: int = 3, comm_id: str = "0xabc") -> str:
    """The line with which a rank begins to initialise."""
    return _init(rank, nranks, comm_id, "START")


def ready(nranks: int = 3) -> str:
    """The lines with which all ranks finish initialising."""
    return "".join(_init(rank, nranks, "0xabc", "COMPLETE") for rank in range(nranks))


def _init(rank: int, nranks: int, comm_id: str, stage: str) -> str:
    communicator = f"comm 0x10 rank {rank} nranks {nranks} cudaDev 0 busId 60 commId {comm_id}"
    return info(rank, f"{communicator} - Init {stage}")


def all_reduce(rank: int, count: int = 256) -> str:
    buffers = f"sendbuff 0x70 recvbuff 0x80 count {count} datatype 7 op 0 root 0"
    return info(rank, f"AllReduce: opCount 0 {buffers} comm 0x10 [nranks=3] stream 0x20")


def timeout(rank: int, *, number: int = 9, elements: int = 256) -> str:
    return (
        f"[rank{rank}]:[E ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective "
        f"operation timeout: WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn={elements}, "
        "Timeout(ms)=600000)\n"
    )


def raised(exception: str, *, rank: int, source: str = "train.py") -> str:
    """The traceback of an exception that nothing caught."""
    lines = ["Traceback (most recent call last):", f'  File "{source}", line 7, in main', exception]
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


def summary(*, rank: int, exit_code: int) -> str:
    """What torchrun prints of the first worker to fail."""
    return (
        "Root Cause (first observed failure):\n"
        "[0]:\n"
        "  time      : 2026-01-01_12:00:00\n"
        f"  host      : node{rank}\n"
        f"  rank      : {rank} (local_rank: 0)\n"
        f"  exitcode  : {exit_code} (pid: {100 + rank})\n"
        "  error_file: <N/A>\n"
        "  traceback : <N/A>\n"
    )


def listed_device(host_number: int, rank: int) -> str:
    process = f"Pid {100 + host_number} on node{host_number}"
    return f"#  Rank {rank} Group 0 {process} device 0 [0000:07:00] Example GPU\n"


def launch() -> str:
    """What nccl-tests prints before its first measurement, on two hosts."""
    return LAUNCH_HEADER + listed_device(0, 0) + listed_device(1, 1) + LAUNCH_COLUMNS


def topology(*devices: str) -> str:
    lines = "".join(f"  {device}\n" for device in devices)
    return f'<system version="1"><cpu numaid="0" arch="x86_64">\n{lines}</cpu></system>\n'


def gpu(dev: int, *, width: int = 16, links: str = "") -> str:
    slot = f'busid="0000:0{dev + 1}:00.0" link_speed="16 GT/s" link_width="{width}"'
    return f'<pci {slot}><gpu dev="{dev}" sm="80" gdr="1">{links}</gpu></pci>'


def nvlink(target_dev: int, count: int) -> str:
    return f'<nvlink target="0000:0{target_dev + 1}:00.0" count="{count}" tclass="0x030200"/>'


def nic(dev: int, *, speed: int = 200_000, gdr: int = 1) -> str:
    net = f'<net name="mlx5_{dev}" dev="{dev}" speed="{speed}" gdr="{gdr}"/>'
    return f'<pci busid="0000:1{dev}:00.0"><nic>{net}</nic></pci>'


def machine_with_nvlink() -> str:
    """Two GPUs with four NVLinks between them, as NCCL dumps them."""
    slots = [gpu(dev, links=nvlink(1 - dev, 4)) for dev in range(2)]
    ranked = [own.replace("<gpu ", f'<gpu rank="{rank}" ') for rank, own in enumerate(slots)]
    cpu = 'arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85"'
    return topology(*ranked).replace('arch="x86_64"', cpu)
