"""Runs the cases as whole commands, and holds them to their limits."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from benches.growth.cases import GROWTH, HARD, Case, Input
from benches.measure import Cost, cost_of

_MOST_SECONDS = 15
_MOST_MEGABYTES = 600
_MOST_GROWTH = 12
# A case that misses is run again, at all its sizes, since a burst of noise can last for seconds.
_MOST_TRIES = 3
# Below this, the time beyond start-up is mostly noise.
_LEAST_NET_SECONDS = 0.1


class _Bench:
    """Writes each input once, for all the cases that read it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._inputs: dict[tuple[Input, int], Path] = {}

    def cost(self, case: Case, size: int) -> Cost:
        source = self._input(case.input, size)
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            scratch = Path(name)
            if "COPY" in case.line:
                shutil.copytree(source, scratch / "copy")
            # Otherwise the kernel would write the new input to disk meanwhile, on the same cores.
            os.sync()
            command = [sys.executable, "-m", "polars_nccl", *case.arguments(source, scratch)]
            cost = cost_of(command, scratch / "printed")
            printed = (scratch / "printed").read_text()
        # A status of 1 is a finding.
        assert cost.status in (0, 1), printed[-2000:]
        assert case.shows in printed, printed[:2000]
        assert "rule_crashed" not in printed, printed[:2000]
        return cost

    def _input(self, kind: Input, size: int) -> Path:
        if (kind, size) not in self._inputs:
            self._inputs[kind, size] = self._folder / f"input{len(self._inputs)}"
            kind.write(self._inputs[kind, size], size)
        return self._inputs[kind, size]


def _is_within_limits(bench: _Bench, case: Case) -> bool:
    costs = []
    for _ in range(_MOST_TRIES):
        costs.append(bench.cost(case, case.size))
        if costs[-1].seconds < _MOST_SECONDS:
            break
    seconds = min(cost.seconds for cost in costs)
    megabytes = max(cost.megabytes for cost in costs)
    is_met = seconds < _MOST_SECONDS and megabytes < _MOST_MEGABYTES
    _print(case, f"{seconds:5.1f} s {megabytes:6,.0f} MB", is_met=is_met)
    return is_met


def _grows_in_step(bench: _Bench, case: Case) -> bool:
    sizes = [case.input.least, case.size, 10 * case.size]
    tries = []
    for _ in range(_MOST_TRIES):
        tries.append([bench.cost(case, size) for size in sizes])
        least, usual, large = (
            min(costs, key=lambda cost: cost.seconds) for costs in zip(*tries, strict=True)
        )
        is_met = large.seconds <= _MOST_GROWTH * usual.seconds
        if is_met:
            break
    net = "-"
    if usual.seconds - least.seconds >= _LEAST_NET_SECONDS:
        net = f"{(large.seconds - least.seconds) / (usual.seconds - least.seconds):.1f}"
    figures = (
        f"{usual.seconds:5.2f} s, then {large.seconds:5.2f} s and {large.megabytes:5,.0f} MB: "
        f"{large.seconds / usual.seconds:4.1f} times; {net:>4} net of {least.seconds:.2f} s"
    )
    _print(case, figures, is_met=is_met)
    return is_met


def _print(case: Case, figures: str, *, is_met: bool) -> None:
    size = f"{case.size:,} {case.input.unit}"
    print(f"    {case.name:27}{size:>24}  {figures}{'' if is_met else '  MISSED'}", flush=True)


def run(folder: Path, only: str = "") -> None:
    """`only` picks the cases whose names begin with it."""
    hard, growing = (
        [own for own in cases if own.name.startswith(only)] for cases in (HARD, GROWTH)
    )
    if not hard and not growing:
        sys.exit(f"no case is called {only}; there are {', '.join(c.name for c in HARD + GROWTH)}")
    bench = _Bench(folder)
    missed = []
    if hard:
        print(f"hard inputs, each under {_MOST_SECONDS} s and {_MOST_MEGABYTES} MB:")
        missed += [case.name for case in hard if not _is_within_limits(bench, case)]
    if growing:
        print(
            f"ten times the input, in at most {_MOST_GROWTH} times the time; and net of start-up:"
        )
        missed += [case.name for case in growing if not _grows_in_step(bench, case)]
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")
