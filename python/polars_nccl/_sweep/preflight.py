"""Finds a plan's slips before its first launch, and not an hour into the allocation."""

import re
import shutil
from collections.abc import Sequence

from polars_nccl._base.errors import NotFoundError
from polars_nccl._check.expectations import rehearse
from polars_nccl._sweep.plan import Plan
from polars_nccl._sweep.process import masked
from polars_nccl._sweep.record import read_record
from polars_nccl._sweep.steps import Step, topology_xml

_SHELL_SYNTAX = re.compile(r"\$\{?[A-Z_]{2}|(?:^|:)~/")


def require_runnable(plan: Plan, steps: Sequence[Step]) -> None:
    """Raises `NotFoundError` for a missing file or program, and `InputError` for other slips."""
    folder_labels = [part.partition("=")[0] for part in plan.output.parts if "=" in part]
    for expectation in plan.expectations:
        rehearse(expectation, ["variant", "stage", "replicate", *folder_labels])
    for variant in plan.variants:
        if variant.topology:
            topology_xml(plan, variant)
    for step in steps:
        # What is only saved for the record may be missing on some machines.
        if step.is_launch and read_record(step.log) is None:
            _require_program(plan, step)


def _require_program(plan: Plan, step: Step) -> None:
    written = step.command[0]
    program = str(plan.folder / written) if "/" in written else written
    if shutil.which(program, path=step.env.get("PATH")):
        return
    message = f"there is no program {masked(program)}"
    if re.search(r"[ ~$]", written):
        message += "; no shell reads the command"
    raise NotFoundError(message)


def shell_warnings(steps: Sequence[Step]) -> list[str]:
    """One for each setting that was written for a shell, such as `PATH=/opt/bin:$PATH`."""
    names = [
        name for step in steps for name, value in step.env.items() if _SHELL_SYNTAX.search(value)
    ]
    return [
        f"{name} is passed as it is written; no shell expands its $ or ~"
        for name in dict.fromkeys(names)
    ]
