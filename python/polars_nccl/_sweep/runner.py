"""Carries out a plan's steps, and passes over those that an earlier run finished."""

import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from polars_nccl._base.errors import InputError
from polars_nccl._base.files import replacing
from polars_nccl._check.expectations import rehearse
from polars_nccl._data.stages import Record, masked, outcome
from polars_nccl._sweep import process
from polars_nccl._sweep.plan import Plan
from polars_nccl._sweep.steps import Step, digest, environment, shown, topology_file, topology_of

_MARK = "polars_nccl_sweep"


def record_of(step: Step) -> Record | None:
    """The last line of the step's log, if it has run to its end."""
    try:
        with step.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2**20))
            record = json.loads(log.read().splitlines()[-1])
    except (FileNotFoundError, IndexError, ValueError):
        return None
    return record if isinstance(record, dict) and _MARK in record else None


def require_runnable(plan: Plan, steps: Sequence[Step]) -> None:
    """A slip should show now, and not an hour into the allocation."""
    labels = [part.partition("=")[0] for part in plan.output.parts if "=" in part]
    for rule in plan.expected:
        rehearse(rule, ["variant", "stage", "replicate", *labels])
    for variant in plan.variants:
        if variant.topology:
            topology_of(plan, variant)
    for step in steps:
        program, path = step.command[0], step.env.get("PATH")
        program = str(plan.folder / program) if "/" in program else program
        # What is only saved for the record may be missing on some machines.
        if step.output is None and record_of(step) is None and not shutil.which(program, path=path):
            hint = "; no shell reads the command" * bool(re.search(r"[ ~$]", step.command[0]))
            raise FileNotFoundError(f"there is no program {masked(program)}{hint}")


def unexpanded(steps: Sequence[Step]) -> list[str]:
    """The settings that were written for a shell, such as `PATH=/opt/bin:$PATH`."""
    settings = (item for step in steps for item in step.env.items())
    shell = re.compile(r"\$\{?[A-Z_]{2}|(?:^|:)~/")
    return list(dict.fromkeys(name for name, value in settings if shell.search(value)))


def run(plan: Plan, steps: Sequence[Step], retry: bool, tell: Callable[[str], None]) -> int:
    """Returns how many launches failed, in this run or an earlier one."""
    failures = 0
    with _locked(plan.output):
        for number, step in enumerate(steps, 1):
            title = f"{number}/{len(steps)} {step.log.parent.relative_to(plan.output)}"
            topology = topology_of(plan, step.variant)
            record = record_of(step)
            if record is None or (retry and outcome(record)):
                tell(title)
                record = _perform(plan, step, topology)
            elif record["digest"] != digest(step, topology):
                raise InputError(
                    f"{step.log.parent} was run with another command, setting or topology; "
                    "delete it, or choose another --output"
                )
            if fault := outcome(record):
                tell(f"{title} {fault}")
                failures += step.output is None
    return failures


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another sweep is writing to {folder}") from None
        except OSError:
            pass  # Some clusters' file systems have no locks.
        yield
    finally:
        os.close(handle)


def _perform(plan: Plan, step: Step, topology: bytes | None) -> Record:
    if topology is not None and (file := topology_file(plan, step.variant)):
        with replacing(file) as draft:
            draft.write_bytes(topology)
    folder = step.log.parent
    command, env = [step.filled(word) for word in step.command], environment(plan, step)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        started_at_us, start = time.time_ns() // 1000, time.monotonic()
        with (step.output or step.log).open("ab") as output:
            exit_code, timed_out = process.run(command, env, plan.folder, output, plan.timeout_s)
        shown_command, shown_environment = shown(plan, step)
        record = {
            _MARK: 1,
            "command": shown_command,
            "environment": shown_environment,
            "exit_code": exit_code,
            "timed_out": timed_out,
            "started_at_us": started_at_us,
            "duration_s": round(time.monotonic() - start, 3),
            "digest": digest(step, topology),
        }
        _append(step.log, record)
    except BaseException:
        # Half a launch would count as a hang.
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return record


def _append(log: Path, record: Record) -> None:
    with log.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        # The zero byte tells readers that the line before it was cut, as a crash's padding does.
        opening = b"" if file.read(1) in (b"", b"\n") else b"\0\n"
        file.write(opening + json.dumps(record).encode() + b"\n")
