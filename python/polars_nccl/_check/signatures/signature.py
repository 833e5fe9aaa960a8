"""What an entry in the table of known messages consists of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from polars_nccl._check.rule import Rule
from polars_nccl._check.signatures.facts import Fact

# Values of `origin` in `warnings` and `exits`.
NCCL = "nccl"
TORCH = "torch"
PYTHON = "python"
CPP = "cpp"
CUDA = "cuda"
KERNEL = "kernel"
SLURM = "slurm"
TORCHRUN = "torchrun"
RAY = "ray"
KUBERNETES = "kubernetes"

NCCL_TESTS = "nccl-tests"
"""The origin of a launch's `failure`."""
NOTE = "note"
"""The origin of every row of `notes`, whoever wrote it."""

NCCL_OR_QUOTED = (NCCL, TORCH)
"""PyTorch's exceptions quote NCCL's last warning."""
EXCEPTIONS = (PYTHON, CPP)
RANKS = (NCCL, TORCH, PYTHON, CPP, CUDA)
"""The origins of what a rank's own process prints."""

NUMBER = "[0-9]{1,18}"


class Blame(Enum):
    NOBODY = auto()
    """The writer may only have noticed."""
    WRITER = auto()
    HOST = auto()
    """The writer's host, where any rank would have fared the same."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    pattern: str
    """Searched for anywhere in the message, in any letter case."""
    examples: Sequence[str]
    """A message for each wording that the pattern is meant for, from the first of `origins`."""
    origins: Sequence[str] = NCCL_OR_QUOTED
    place: str = ""
    """A part of the path of the source file that the line must come from."""
    fails_job: bool = False
    """Whether the line proves that the job failed."""
    is_symptom: bool = False
    """Whether the writer only noticed a failure, so that the line is no lead to its cause."""
    is_harmless: bool = False
    """Whether healthy jobs print it too. Then no other signature counts for the line."""
    fact: type[Fact] | None = None
    rule: Rule | None = None
    """The finding that the line is by itself. The first signature with one decides."""
    blames: Blame = Blame.NOBODY
    advice: str | None = None
    """In place of the rule's own."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.IGNORECASE)
