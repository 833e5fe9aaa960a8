"""Synthetic archives for the report's tests."""

import random

from tests.support import log, write

SIZES = [2**power for power in range(10, 30, 2)]


def curve(noise, factor=1.0):
    luck = noise.gauss(1, 0.005)
    return [(size, (20 + size / 20_000) * factor * luck) for size in SIZES]


def nights(folder, slow_from=None, count=20):
    """One launch a night in March, which takes 20% longer from the day `slow_from`."""
    noise = random.Random(1)
    for day in range(1, count + 1):
        factor = 1.2 if slow_from and day >= slow_from else 1.0
        write(folder / f"night=2026-03-{day:02}/run.log", log(curve(noise, factor), pid=10 * day))
    return folder


def variants(folder, label="variant"):
    """Five launches of each. `quick` takes 20% less time than `default`, and `slow` 50% more."""
    noise = random.Random(1)
    for name, factor in {"default": 1.0, "quick": 0.8, "slow": 1.5}.items():
        for number in range(5):
            text = log(curve(noise, factor), pid=noise.randrange(10**6))
            write(folder / f"{label}={name}/{number}.log", text)
    return folder
