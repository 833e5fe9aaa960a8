"""What `make fuzz` and `make fuzz-coverage` run, once they have built the targets."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.runner import coverage
from fuzz.runner.campaign import Budget, Workspace, fuzz
from fuzz.runner.targets import PARSE, ROOT, TARGETS, Target, matching


def run(targets: list[Target], budget: Budget, jobs: int) -> int:
    print("| Target | Runs | Runs a CPU second | Edges | Findings |\n|---|--:|--:|--:|--:|")
    failed = []
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = pool.map(lambda target: fuzz(target, budget), targets)
        for target, outcome in zip(targets, outcomes, strict=True):
            rate = outcome.runs / outcome.cpu_seconds if outcome.runs else 0
            numbers = f"{outcome.runs:,} | {rate:,.0f} | {outcome.edges:,} | {outcome.findings}"
            print(f"| `{target.name}` | {numbers} |", flush=True)
            if outcome.findings:
                failed.append(Workspace(target))
    for workspace in failed:
        print(f"See {workspace.logs} and {workspace.findings}", file=sys.stderr)
    return 1 if failed else 0


def report_coverage(targets: list[Target], jobs: int) -> int:
    with ThreadPoolExecutor(jobs) as pool:
        measurements = list(pool.map(coverage.measure, targets))
    print("| Target | Lines of its readers |\n|---|--:|")
    for target, lines in zip(targets, measurements, strict=True):
        print(f"| `{target.name}` | {coverage.share(lines, target.source_files())} |")
    together = coverage.union(measurements)
    crate = matching([f"{PARSE}/**/*.rs"])
    print(f"| Together, of all `nccl-parse` | {coverage.share(together, crate)} |")

    readers = {path for target in targets for path in target.source_files()}
    listing = ROOT / "fuzz/work/missed.txt"
    listing.write_text(coverage.missed(together, sorted(readers)), encoding="utf-8")
    print(f"The readers' lines that were never run are in {listing}", file=sys.stderr)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz.runner", description=__doc__)
    names = [target.name for target in TARGETS]
    parser.add_argument("action", choices=["run", "coverage"])
    parser.add_argument("--only", action="append", choices=names, help="a target to run")
    parser.add_argument("--seeds", action="append", type=Path, help="a folder of more seeds")
    parser.add_argument("--runs", type=int, default=1_000_000, help="for each target")
    parser.add_argument("--seconds", type=int, help="at most, for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    args = parser.parse_args()
    for folder in args.seeds or []:
        if not folder.is_dir():
            parser.error(f"{folder} is no folder")
    targets = [target for target in TARGETS if target.name in (args.only or names)]
    if args.action == "coverage":
        return report_coverage(targets, args.jobs)
    processes = max(1, args.jobs // len(targets))
    budget = Budget(
        runs=args.runs, seconds=args.seconds, processes=processes, more_seeds=args.seeds or []
    )
    return run(targets, budget, args.jobs)


if __name__ == "__main__":
    sys.exit(main())
