"""The rows that `check` keeps of each table, as typed records.

A field has the name of its column, which `docs/tables.md` describes. Only these columns are read.
"""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from polars_nccl._check.signatures.signature import (
    KERNEL,
    NCCL,
    NCCL_TESTS,
    NOTE,
    PYTHON,
    RANKS,
    TORCHRUN,
)
from polars_nccl._check.signatures.table import Meaning, meaning_of
from polars_nccl._jobs.files import rank_in_path
from polars_nccl._jobs.records import Clue, Place, Record, Writer

_LEAP_YEAR = 2000
# A shell reports a signal as this plus its number.
_SHELL_SIGNAL_BASE = 128
_SIGNAL_NAMES = {own.value: own.name for own in signal.Signals}


@dataclass(frozen=True, kw_only=True, eq=False)
class Launch(Record):
    """A row of `tests`."""

    status: str | None
    hosts: Sequence[str] | None
    copies: int
    out_of_bounds: int | None
    avg_busbw_gbs: float | None
    failure: str | None

    @property
    def clue(self) -> Clue:
        return Clue.LAUNCH

    @property
    def meaning(self) -> Meaning:
        """That of its `failure`."""
        return meaning_of(NCCL_TESTS, self.failure or "")


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurement(Record):
    """The first row of `perf` of a launch that did not pass."""


@dataclass(frozen=True, kw_only=True, eq=False)
class WrongRow(Record):
    """A row of `perf` that counts wrong elements."""

    size_bytes: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Delivery(Place):
    """What a launch measured at a large size, beside what NCCL's model expects there."""

    collective: str
    size_bytes: int
    busbw_gbs: float
    expected_busbw_gbs: float
    basis: str
    """Where the model's graphs are from, in words."""
    hosts: Sequence[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Device(Record):
    """A rank, as its launch lists it."""

    rank: int | None
    device: int | None

    @property
    def clue(self) -> Clue:
        return Clue.LISTING


@dataclass(frozen=True, kw_only=True, eq=False)
class Banner(Record):
    nccl_version: str
    full_version: str | None

    @property
    def cuda_major(self) -> int | None:
        """The 13 of `2.28.9+cuda13.0`."""
        match = re.search(r"\+cuda([0-9]{1,3})\.", self.full_version or "")
        return int(match[1]) if match else None

    @property
    def logs_no_end(self) -> bool:
        """From 2.30.3 a communicator's end is logged only under the subsystem DESTROY."""
        return tuple(map(int, self.nccl_version.split("."))) >= (2, 30, 3)

    @property
    def release(self) -> tuple[int, int]:
        """The 2 and 28 of NCCL 2.28.9."""
        major, minor, _ = self.nccl_version.split(".")
        return int(major), int(minor)

    @property
    def is_of_rank_0(self) -> bool:
        """Up to 2.21 only a rank 0 prints the banner."""
        return self.release < (2, 22)

    @property
    def clue(self) -> Clue:
        return Clue.LEADERSHIP if self.is_of_rank_0 else Clue.PRESENCE


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting(Record):
    setting: str
    value: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class _Progress(Record):
    @property
    def clue(self) -> Clue:
        return Clue.PROGRESS


@dataclass(frozen=True, kw_only=True, eq=False)
class Connection(_Progress):
    sender: int | None
    receiver: int | None
    transport: str | None
    network: str | None
    gdr: bool | None


@dataclass(frozen=True, kw_only=True, eq=False)
class NetPath(_Progress):
    """A row of `paths` that leads from a GPU to a network device."""

    target: str
    path_type: str | None
    bandwidth_gbs: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Rings(_Progress):
    """A row of `graphs` for the ring algorithm."""

    origin: str
    channel_nets: Sequence[Sequence[int]] | None

    @property
    def nets(self) -> set[int]:
        """The network devices that some ring uses."""
        return {net for nets in self.channel_nets or () for net in nets}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Report(Record):
    rank: int | None

    @property
    def clue(self) -> Clue:
        return Clue.REPORT

    @property
    def job_rank(self) -> int | None:
        """A report that names no rank may still lie in a file that is named for one."""
        return rank_in_path(self.file) if self.rank is None else self.rank


@dataclass(frozen=True, kw_only=True, eq=False)
class Line(_Report):
    """A row of `warnings`, which stands for all like lines of its process."""

    origin: str
    message: str
    place: str | None = None
    """In the writer's source code."""
    repeats: int = 1
    """How many lines it stands for."""
    local_rank: int | None = None
    local_time: datetime | None = None
    yearless_time: str | None = None

    @cached_property
    def meaning(self) -> Meaning:
        return meaning_of(self.origin, self.message, self.place or "")

    @property
    def fails_job(self) -> bool:
        # PyTorch puts the rank before a traceback only if nothing caught the exception.
        is_uncaught = self.origin == PYTHON and self.rank is not None
        return self.meaning.fails_job or (is_uncaught and not self.meaning.is_harmless)

    @property
    def time_of_year(self) -> datetime | None:
        """Its time, moved to one fixed year, since many programs print none."""
        if self.local_time is not None:
            return self.local_time.replace(year=_LEAP_YEAR)
        try:
            return datetime.fromisoformat(f"{_LEAP_YEAR}-{self.yearless_time}")
        except ValueError:
            return None

    @property
    def writer(self) -> Writer:
        """Other programs name a process that they report on, or a pid without its host."""
        if self.origin == NCCL:
            return super().writer
        return Writer(self.file_id, self.test, None, None)

    @property
    def clue(self) -> Clue:
        return Clue.BACKGROUND if self.origin == KERNEL else Clue.REPORT

    @property
    def job_rank(self) -> int | None:
        return super().job_rank if self.origin in RANKS else self.rank


@dataclass(frozen=True, kw_only=True, eq=False)
class Exit(Line):
    """A row of `exits`."""

    event: str
    exit_code: int | None
    signal: str | None
    root_cause: bool | None

    @property
    def fails_job(self) -> bool:
        """A launcher also closes its workers to start them anew."""
        return self.event != "closing" and self.exit_code != 0

    @property
    def fatal_signal(self) -> str | None:
        if self.event not in ("failed", "summary"):
            return None
        return self.signal or _SIGNAL_NAMES.get((self.exit_code or 0) - _SHELL_SIGNAL_BASE)

    @property
    def is_of_a_worker(self) -> bool:
        """Whether torchrun names one of its workers."""
        return self.origin == TORCHRUN and self.event != "signalled" and self.pid is not None

    @property
    def first_rank(self) -> int | None:
        """For a block of torchrun's summary, the lowest rank of its host."""
        if self.host is None or self.rank is None or self.local_rank is None:
            return None
        return self.rank - self.local_rank

    @property
    def claimed_ranks(self) -> Sequence[int]:
        return [rank for rank in (self.rank, self.first_rank) if rank is not None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Note(Record):
    """A row of `notes` that some signature knows."""

    origin: str
    message: str

    @cached_property
    def meaning(self) -> Meaning:
        return meaning_of(NOTE, self.message)

    @property
    def writer(self) -> Writer:
        if self.origin == NCCL:
            return super().writer
        return Writer(self.file_id, self.test, None, None)


@dataclass(frozen=True, kw_only=True, eq=False)
class ProxyDump(_Report):
    dump: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ProxyOp(_Report):
    """An operation in a proxy dump that is not queued behind another."""

    dump: int | None
    op_count: int | None
    kind: str | None
    direction: str | None
    peer: int | None
    channel: int | None
    state: str | None
    posted: int | None
    received: int | None
    transmitted: int | None
    done: int | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Call(Place):
    """A row of `calls`."""

    op_count: int | None
    collective: str | None
    count: int | None
    dtype: str | None
    redop: str | None
    root: int | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Command(Place):
    """A command that a sweep ran."""

    command: Sequence[str]
    exit_code: int | None
    timed_out: bool
