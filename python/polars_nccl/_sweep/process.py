"""Runs one command so that nothing of it is left afterwards."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from polars_nccl import _native
from polars_nccl._sweep.forwarding import Invocation, forwarding

# Inherited settings with these prefixes would change a launch without showing in its record.
_NOT_INHERITED = ("NCCL_", "TORCH_NCCL_", "RCCL_")
# A launcher needs a moment to end its ranks on other hosts. Someone who interrupts will not wait.
_GRACE_S = 5
_HASTY_GRACE_S = 0.5


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How a command ended."""

    exit_code: int | None
    """None if it could not be started."""
    timed_out: bool


def masked(argument: str) -> str:
    """One argument of a command, as a message may quote it."""
    command, _ = _native.mask_launch([argument], [])
    return command[0]


def run(
    command: Sequence[str],
    settings: Mapping[str, str],
    folder: Path,
    output: IO[bytes],
    timeout_s: float,
) -> Ending:
    """Runs the command in `folder`, with the settings on top of this process's environment."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    env.update(settings)
    invocation = forwarding(Invocation(command, env), list(settings))
    try:
        process = subprocess.Popen(
            invocation.command,
            cwd=folder,
            env=invocation.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        output.write(f"could not start {masked(command[0])}: {error.strerror}\n".encode())
        return Ending(exit_code=None, timed_out=False)
    grace_s = _HASTY_GRACE_S
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout_s)
        timed_out = process.returncode is None
        grace_s = _GRACE_S
    finally:
        _end_group(process, grace_s)
    return Ending(exit_code=process.returncode, timed_out=timed_out)


def _end_group(process: subprocess.Popen[bytes], grace_s: float) -> None:
    """Ranks that outlive their launcher would hold the GPUs of the next launch."""
    deadline = time.monotonic() + grace_s
    is_alive = True
    try:
        is_alive = _signal_group(process, signal.SIGTERM)
        while is_alive and time.monotonic() < deadline:
            time.sleep(0.02)
            process.poll()
            is_alive = _signal_group(process, 0)
    finally:
        if is_alive:
            _signal_group(process, signal.SIGKILL)
        process.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> bool:
    """Returns whether any process of the group was left to get the signal."""
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
