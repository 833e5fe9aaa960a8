"""What logs say about processes, as far as sorting them into jobs needs it.

A *record* is a typed row of a table. An analysis subclasses `Record` for each table that it reads,
and says through `clue` what such a row shows about its job. Fields have their columns' names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from typing_extensions import Self

from polars_nccl._base.lazy import pl


class Process(NamedTuple):
    host: str | None
    pid: int | None


class Writer(NamedTuple):
    """A process within one launch and one file: the unit that is sorted into jobs.

    All of a file's lines that name no process count as one writer, without `host` and `pid`.
    """

    file_id: int
    test: int | None
    host: str | None
    pid: int | None

    @property
    def is_anonymous(self) -> bool:
        return self.test is None and self.pid is None


class Clue(Enum):
    """What a record shows about the job of its process."""

    PRESENCE = auto()
    """Only that the process wrote to this file."""
    LAUNCH = auto()
    """That the file holds the output of nccl-tests."""
    LISTING = auto()
    """That a launch lists the process, whose own lines may be in another file."""
    LEADERSHIP = auto()
    """That the process took itself for rank 0."""
    PROGRESS = auto()
    """That the process got past the start of its first communicator."""
    REPORT = auto()
    """That something happened to a rank. Such a record often names no process."""
    BACKGROUND = auto()
    """That something happened on a host, perhaps to another job."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Place:
    """Where in the source something stands."""

    file: str
    file_id: int
    line: int | None = None
    test: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Record(Place):
    host: str | None = None
    pid: int | None = None

    @property
    def process(self) -> Process:
        return Process(self.host, self.pid)

    @property
    def writer(self) -> Writer:
        host = None if self.pid is None else self.host
        return Writer(self.file_id, self.test, host, self.pid)

    @property
    def clue(self) -> Clue:
        return Clue.PRESENCE

    @property
    def job_rank(self) -> int | None:
        """For a report, the rank in the whole job that it comes from."""
        return None

    @property
    def claimed_ranks(self) -> Sequence[int]:
        """The ranks that it places in its file. No other host's output of the job has them."""
        return [] if self.job_rank is None else [self.job_rank]


@dataclass(frozen=True, kw_only=True, eq=False)
class Rank(Record):
    """A process's part in one communicator: a row of `comms`, and a count of its calls."""

    comm: int
    rank: int | None
    """Within the communicator. Unknown where only calls were logged."""
    nranks: int | None
    comm_id: str | None = None
    nnodes: int | None = None
    device: int | None = None
    started: bool = False
    completed: bool | None = None
    ended: str | None = None
    network: str | None = None
    ib_adapters: Sequence[str] | None = None
    socket_interfaces: Sequence[str] | None = None
    calls: int = 0
    """How many collective calls it made."""
    last_call: int | None = None
    """The line of the last."""
    op_count: int | None = None
    """The highest of NCCL's own numbers for them."""

    @property
    def clue(self) -> Clue:
        return Clue.PRESENCE if self.completed is False else Clue.PROGRESS


@dataclass(frozen=True, kw_only=True, eq=False)
class Caller(Record):
    """The collective calls that a writer made on one communicator. `line` is that of the first."""

    comm: int
    """Negative, and made up, where the communicator's initialisation was not logged."""
    nranks: int | None
    calls: int
    last_call: int
    op_count: int | None

    @property
    def clue(self) -> Clue:
        return Clue.PROGRESS


class Outcome(Enum):
    """What some evidence shows of how its job ended."""

    UNKNOWN = auto()
    FAILED = auto()
    FINISHED = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Attachment(Record):
    """What is kept of a file that lies beside a job's logs or alone, such as a rank's dump.

    It is sorted into a job by its folder. A subclass that is of one rank overrides `job_rank`. If
    it has a `host` as well, the job learns that rank's host.
    """

    @classmethod
    def outcome_of(cls, _attachments: Sequence[Self], /) -> Outcome:
        """Takes all of a job's attachments of this class."""
        return Outcome.UNKNOWN


P = TypeVar("P", bound=Place)


def records_of(kind: type[P], rows: pl.DataFrame) -> list[P]:
    """A record for each row. A field that has a default need not have a column."""
    columns = [field.name for field in fields(kind) if field.name in rows.columns]
    return [kind(**row) for row in rows.select(columns).iter_rows(named=True)]
