"""Runs one target for a number of runs, and starts it again after each finding."""

import math
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fuzz.runner.dictionary import dictionary
from fuzz.runner.seeds import seeds
from fuzz.runner.targets import ROOT, Target

PROGRAMS = ROOT / "build/fuzz/release"
WEEK_SECONDS = 7 * 24 * 3600
MOST_FINDINGS = 20
"""By then a target keeps meeting the same fault."""


@dataclass(frozen=True)
class Budget:
    """Of each target."""

    runs: int
    seconds: int | None
    processes: int
    more_seeds: list[Path]


@dataclass
class Outcome:
    runs: int = 0
    cpu_seconds: float = 0.0
    edges: int = 0
    findings: int = 0


class Workspace:
    """A target's folder: `corpus` and `findings` are kept, and the rest is made again."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.folder = ROOT / "fuzz/work" / target.name
        self.corpus = self.folder / "corpus"
        self.findings = self.folder / "findings"
        self.seeds = self.folder / "seeds"
        self.dictionary = self.folder / "dictionary"
        self.logs = self.folder / "logs"

    def prepare(self) -> None:
        shutil.rmtree(self.seeds, ignore_errors=True)
        for folder in (self.corpus, self.findings, self.seeds):
            folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds(self.target)):
            (self.seeds / str(number)).write_bytes(seed)
        self.dictionary.write_text(dictionary(self.target))

    def command(self, *arguments: str | Path) -> list[str | Path]:
        """libFuzzer adds new inputs to the first folder that it is given."""
        return [
            PROGRAMS / self.target.name,
            self.corpus,
            self.seeds,
            f"-artifact_prefix={self.findings}/",
            f"-max_len={self.target.most_bytes}",
            *arguments,
        ]


def fuzz(target: Target, budget: Budget) -> Outcome:
    """Shares the runs among processes, which take up each other's inputs from the corpus."""
    workspace = Workspace(target)
    workspace.prepare()
    shutil.rmtree(workspace.logs, ignore_errors=True)
    workspace.logs.mkdir()
    logs = [workspace.logs / f"{number}.txt" for number in range(budget.processes)]
    with ThreadPoolExecutor(budget.processes) as pool:
        shares = list(pool.map(lambda log: fuzz_share(workspace, budget, log), logs))
    return Outcome(
        runs=sum(share.runs for share in shares),
        cpu_seconds=sum(share.cpu_seconds for share in shares),
        edges=max(share.edges for share in shares),
        findings=sum(share.findings for share in shares),
    )


def fuzz_share(workspace: Workspace, budget: Budget, log: Path) -> Outcome:
    runs = math.ceil(budget.runs / budget.processes)
    deadline = time.monotonic() + (budget.seconds or WEEK_SECONDS)
    outcome = Outcome()
    while outcome.runs < runs and outcome.findings < MOST_FINDINGS:
        seconds = round(deadline - time.monotonic())
        if seconds < 1:
            break
        command = workspace.command(
            *budget.more_seeds,
            f"-dict={workspace.dictionary}",
            f"-runs={runs - outcome.runs}",
            f"-max_total_time={seconds}",
            "-timeout=10",
            "-rss_limit_mb=1024",
            # Short inputs come first. libFuzzer turns this off for a target with its own changes.
            "-len_control=100",
            # Weighing inputs by their rare edges would take longer than parsing them.
            "-entropic=0",
            "-print_final_stats=1",
            "-print_funcs=0",
        )
        run_once(command, log, outcome)
    return outcome


def run_once(command: list[str | Path], log: Path, outcome: Outcome) -> None:
    with log.open("ab") as output, subprocess.Popen(command, stderr=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    outcome.runs = sum(map(int, re.findall(r"^stat::number_of_executed_units: (\d+)", text, re.M)))
    outcome.edges = max(map(int, re.findall(r"^#\d+\s+\w+\s+cov: (\d+)", text, re.M)), default=0)
    outcome.cpu_seconds += usage.ru_utime + usage.ru_stime
    if status != 0:
        outcome.findings += 1
