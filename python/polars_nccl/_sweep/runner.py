"""Carries out a plan's steps, and passes over those that are finished already."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from polars_nccl._base.errors import InputError, storage_error
from polars_nccl._base.files import replacing
from polars_nccl._sweep import process
from polars_nccl._sweep.plan import Plan
from polars_nccl._sweep.record import Record, append_record, read_record
from polars_nccl._sweep.steps import Step, topology_xml

Tell = Callable[[str], None]
"""Hears a line of progress."""


def run_steps(plan: Plan, steps: Sequence[Step], tell: Tell, *, retry: bool) -> int:
    """Returns how many launches failed, now or before the sweep was resumed."""
    failures = 0
    with _locked(plan.output):
        for number, step in enumerate(steps, 1):
            title = f"{number}/{len(steps)} {step.folder.relative_to(plan.output)}"
            topology = topology_xml(plan, step.variant) if step.variant else None
            record = read_record(step.log)
            if record is None or (retry and record.failure):
                tell(title)
                record = _perform(plan, step, topology)
            elif record.digest != step.digest(topology):
                raise InputError(
                    f"{step.folder} was run with another command, setting or topology; "
                    "delete it, or choose another --output"
                )
            if record.failure:
                tell(f"{title} {record.failure}")
            if record.failure and step.is_launch:
                failures += 1
    return failures


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise storage_error(error, f"could not write to {folder}: {error.strerror}") from None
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
    if topology is not None and step.topology_file is not None:
        with replacing(step.topology_file) as draft:
            draft.write_bytes(topology)
    with _fresh_folder(step.folder):
        started_at_us = time.time_ns() // 1000
        start = time.monotonic()
        with (step.output or step.log).open("ab") as output:
            ending = process.run(
                step.arguments(), step.settings(), plan.folder, output, plan.timeout_s
            )
        command, environment = step.without_secrets()
        record = Record(
            format_version=1,
            command=command,
            environment=environment,
            exit_code=ending.exit_code,
            timed_out=ending.timed_out,
            started_at_us=started_at_us,
            duration_s=round(time.monotonic() - start, 3),
            digest=step.digest(topology),
        )
        append_record(step.log, record)
    return record


@contextmanager
def _fresh_folder(folder: Path) -> Iterator[None]:
    """It is deleted if the work is cut short, since half a launch would count as a hang."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(parents=True)
        yield
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise storage_error(error, f"could not write to {folder}: {error.strerror}") from None
        raise
