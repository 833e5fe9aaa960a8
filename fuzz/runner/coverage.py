"""Counts the lines that the targets' seeds and corpora run."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from fuzz.runner.campaign import PROGRAMS, Workspace
from fuzz.runner.targets import ROOT, Target

Lines = dict[Path, dict[int, bool]]
"""For each source file, whether each line that holds code was run."""


def measure(target: Target) -> Lines:
    """The programs must have been built with `fuzz/rustc/coverage`."""
    workspace = Workspace(target)
    workspace.prepare()
    raw = workspace.folder / "coverage.profraw"
    profile = workspace.folder / "coverage.profdata"
    replay = subprocess.run(
        workspace.command("-runs=0"),
        env={**os.environ, "LLVM_PROFILE_FILE": str(raw)},
        stderr=subprocess.PIPE,
    )
    if replay.returncode != 0:
        raise SystemExit(f"{target.name} failed:\n{replay.stderr.decode(errors='replace')}")
    subprocess.run(["llvm-profdata", "merge", "-sparse", raw, "-o", profile], check=True)
    export = ["llvm-cov", "export", "-format=lcov", "-skip-functions", f"-instr-profile={profile}"]
    lcov = subprocess.check_output([*export, PROGRAMS / target.name, ROOT / "crates"], text=True)
    raw.unlink()
    profile.unlink()
    return parse_lcov(lcov)


def parse_lcov(text: str) -> Lines:
    lines: Lines = {}
    for record in text.splitlines():
        key, _, value = record.partition(":")
        if key == "SF":
            of_file = lines.setdefault(Path(value), {})
        elif key == "DA":
            number, count = value.split(",")
            of_file[int(number)] = count != "0"
    return lines


def union(measurements: Iterable[Lines]) -> Lines:
    merged: Lines = {}
    for lines in measurements:
        for path, of_file in lines.items():
            merged_file = merged.setdefault(path, {})
            for number, was_run in of_file.items():
                merged_file[number] = was_run or merged_file.get(number, False)
    return merged


def share(lines: Lines, files: Iterable[Path]) -> str:
    """Such as `91.5% of 1,200`."""
    verdicts = [was_run for path in files for was_run in lines.get(path, {}).values()]
    return f"{verdicts.count(True) / len(verdicts):.1%} of {len(verdicts):,}"


def missed(lines: Lines, files: Iterable[Path]) -> str:
    """The lines that were never run, as `grep -n` would print them."""
    listing = []
    for path in files:
        source = path.read_text(encoding="utf-8").split("\n")
        for number, was_run in sorted(lines.get(path, {}).items()):
            if not was_run:
                listing.append(f"{path.relative_to(ROOT)}:{number}:{source[number - 1]}\n")
    return "".join(listing)
