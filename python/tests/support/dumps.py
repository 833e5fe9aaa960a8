"""Synthetic NPKit dumps."""

import struct

from tests.support import write

EPOCH = 1_800_000_000_000_000_001
RING, RING_END, COPY, COPY_END, SEND, SEND_END, GPU_SYNC, CPU_SYNC = 1, 2, 37, 38, 47, 48, 51, 52


def records(rows):
    """Each row is an id and a stamp, and then perhaps a size and a rsvd."""
    padded = ((*row, 0, 0)[:4] for row in rows)
    return b"".join(struct.pack("<QQ", i | size << 8 | r << 40, t) for i, t, size, r in padded)


def sync(ns, ticks, cpu_id=CPU_SYNC):
    return [(cpu_id, EPOCH + ns), (cpu_id - 1, ticks)]


def dump(folder, gpu=(), cpu=(), rank=0, buffer=0, khz=2_000_000):
    write(folder / f"gpu_events_rank_{rank}_buf_{buffer}", records(gpu))
    write(folder / f"cpu_events_rank_{rank}_channel_{buffer}", records(cpu))
    write(folder / f"gpu_clock_rate_rank_{rank}", str(khz))
    write(folder / f"cpu_clock_period_num_rank_{rank}", "1")
    write(folder / f"cpu_clock_period_den_rank_{rank}", "1000000000")
    return folder


def call(start, end, ahead=0, size=4000):
    """An all-reduce between these nanoseconds, at 2 GHz, on a host whose clock is `ahead`."""
    return [
        *sync(start + ahead, 10 + 2 * start),
        (RING, 10 + 2 * start, size),
        (RING_END, 10 + 2 * end, size),
    ]
