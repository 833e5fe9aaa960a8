"""The rows that `check` keeps of each table, as typed records.

A field has the name of its column, which `docs/tables.md` describes. Only these columns are read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from polars_nccl._check.signatures import NCCL, NCCL_TESTS, TORCH, Meaning, meaning_of
from polars_nccl._jobs.files import rank_in_path
from polars_nccl._jobs.records import Clue, Place, Record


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
class WrongRow(Record):
    """A row of `perf` that counts wrong elements."""

    size_bytes: int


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
    place: str | None
    """In NCCL's source code."""
    repeats: int
    """How many lines it stands for."""

    @cached_property
    def meaning(self) -> Meaning:
        return meaning_of(self.origin, self.message)

    @property
    def job_rank(self) -> int | None:
        is_written_by_a_rank = self.origin in (NCCL, TORCH)
        return super().job_rank if is_written_by_a_rank else self.rank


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
