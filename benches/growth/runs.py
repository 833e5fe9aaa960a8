"""Synthetic runs of nccl-tests. Each function fills a folder, given a size."""

import random
from datetime import date, timedelta
from pathlib import Path

import polars_nccl as pn
from benches.synthetic import sweep

_RUNS_PER_HOST = 10
_RUNS_PER_NIGHT = 100
_NIGHTS_PER_LEVEL = 15
_RUNS_PER_VARIANT = 10
_RUNS_PER_COMMIT = 20


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def pairs(folder: Path, runs: int) -> None:
    """A fleet that grows with the runs, and of which one host in twenty is slow."""
    rng = random.Random(1)
    for run in range(runs):
        hosts = rng.sample(range(max(runs // _RUNS_PER_HOST, 2)), 2)
        gbs = 50 if any(host % 20 == 7 for host in hosts) else 100
        text = sweep(rng, [f"node{host}" for host in hosts], gbs)
        _write(folder / f"half={run % 2}" / f"run{run}.log", text)


def nights(folder: Path, count: int) -> None:
    """Jobs of one, two and four hosts, which lose a fifth of their bandwidth halfway."""
    rng = random.Random(1)
    for night in range(count):
        day = date(2025, 1, 1) + timedelta(night)
        for run in range(_RUNS_PER_NIGHT):
            hosts = [f"node{host}" for host in rng.sample(range(1024), 2 ** (run % 3))]
            text = sweep(rng, hosts, 100 if night < count // 2 else 80)
            _write(folder / f"date={day}" / f"run{run}.log", text)


def restless_nights(folder: Path, count: int) -> None:
    """A run a night, whose bandwidth steps again and again. The small sizes never do."""
    rng = random.Random(1)
    for night in range(count):
        day = date(2025, 1, 1) + timedelta(night)
        gbs = (100, 70, 90, 60)[night // _NIGHTS_PER_LEVEL % 4]
        _write(folder / f"date={day}" / "run.log", sweep(rng, ["a", "b"], gbs))


def even_sweeps(folder: Path, count: int) -> None:
    """Thirty nights of sweeps in steps of 1 MiB, each of which lacks a few of so many sizes."""
    rng = random.Random(1)
    for night in range(30):
        day = date(2025, 1, 1) + timedelta(night)
        sizes = [step << 20 for step in range(1, count + 1) if rng.random() > 0.05]
        text = sweep(rng, ["a", "b"], 100 if night < 15 else 80, sizes)
        _write(folder / f"half={night // 15}" / f"date={day}" / "run.log", text)


def variants(folder: Path, count: int) -> None:
    """A default, and variants that are all faster alike, so that none can be ruled out early."""
    rng = random.Random(1)
    for variant in range(count):
        name, gbs = (f"v{variant}", 120) if variant else ("default", 100)
        for run in range(_RUNS_PER_VARIANT):
            _write(folder / f"variant={name}" / f"run{run}.log", sweep(rng, ["a", "b"], gbs))


def commits(folder: Path, count: int) -> None:
    """An archive of so many small ingests."""
    rng = random.Random(1)
    for commit in range(count):
        logs = folder / "logs" / str(commit)
        for run in range(_RUNS_PER_COMMIT):
            _write(logs / f"run{run}.log", sweep(rng, ["a", "b"]))
        pn.ingest(logs, folder / "archive")


def plan(folder: Path, replicates: int) -> None:
    """A sweep of two variants, whose command only prints a log."""
    _write(folder / "output.txt", sweep(random.Random(1), ["a", "b"]))
    _write(
        folder / "plan.toml",
        f'command = ["cat", "output.txt"]\nreplicates = {replicates}\n'
        '[variants.default]\n[variants.tree]\nenv = { NCCL_ALGO = "Tree" }\n',
    )
