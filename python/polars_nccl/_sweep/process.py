"""Runs one command so that nothing of it is left afterwards."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from polars_nccl._data.stages import masked

_INHERITED = ("NCCL_", "TORCH_NCCL_", "RCCL_")
# A launcher needs a moment to end its ranks on other hosts. Someone who interrupts will not wait.
_GRACE_S, _HASTY_GRACE_S = 5, 0.5


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    folder: Path,
    output: IO[bytes],
    timeout_s: float,
) -> tuple[int | None, bool]:
    """The exit code, which is None if it could not be started, and whether it timed out."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**clean, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        output.write(f"could not start {masked(command[0])}: {error.strerror}\n".encode())
        return None, False
    grace_s: float = _HASTY_GRACE_S
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout_s)
        timed_out, grace_s = process.returncode is None, _GRACE_S
    finally:
        _end_group(process, grace_s)
    return process.returncode, timed_out


def _end_group(process: subprocess.Popen[bytes], grace_s: float) -> None:
    """Ranks that outlive their launcher would hold the GPUs of the next launch."""
    deadline = time.monotonic() + grace_s
    alive = True
    try:
        alive = _signal(process, signal.SIGTERM)
        while alive and time.monotonic() < deadline:
            time.sleep(0.02)
            process.poll()
            alive = _signal(process, 0)
    finally:
        if alive:
            _signal(process, signal.SIGKILL)
        process.wait()


def _signal(process: subprocess.Popen[bytes], number: int) -> bool:
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
