"""The things that a line can say to the rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fact:
    """Something that a line says. The fields are filled from the pattern's named groups."""


@dataclass(frozen=True)
class TimedOut(Fact):
    """PyTorch's watchdog gave up on some work. Early versions do not number it."""

    number: int | None
    operation: str
    elements: int | None


@dataclass(frozen=True)
class FailedWork(Fact):
    """The process group of the work that the watchdog has just reported, and the rank in it."""

    group: str
    rank: int
    number: int


@dataclass(frozen=True)
class Enqueued(Fact):
    """The number of the last work that a rank of PyTorch enqueued."""

    number: int


@dataclass(frozen=True)
class GroupRank(Fact):
    """The writer's rank within one of PyTorch's process groups."""

    rank: int


@dataclass(frozen=True)
class AwaitedId(Fact):
    """This rank of a group waited in vain for its rank 0 to publish the communicator's id."""

    rank: int


@dataclass(frozen=True)
class TaskDied(Fact):
    """Slurm saw tasks crash or be killed. `task` is unknown if there were several."""

    task: int | None


@dataclass(frozen=True)
class NamedPeer(Fact):
    host: str
    """A name, or an address."""


@dataclass(frozen=True)
class ConnectFailed(Fact):
    address: str


@dataclass(frozen=True)
class DeviceFailed(Fact):
    """A call of nccl-tests to CUDA or HIP failed."""

    host: str


@dataclass(frozen=True)
class Listens(Fact):
    """Where the other ranks are told to find the writer."""

    interface: str
    address: str


@dataclass(frozen=True)
class DriverVersion(Fact):
    number: int
    """12080 for a driver of CUDA 12.8."""


class JobCancelled(Fact):
    """Something outside the job began to end it."""


class Crashed(Fact):
    """The writer got a fatal signal of its own making."""


class Interrupted(Fact):
    """NCCL failed a call that the writer had already enqueued."""


class ConnectionClosed(Fact):
    """The other end of a connection went away."""


class TransferStopped(Fact):
    """An error ended the thread that moves the writer's data."""


class TransferFailed(Fact):
    """An RDMA transfer ended in an error."""


class TransferFlushed(Fact):
    """An RDMA transfer was dropped because an earlier one had failed."""


class TransferUnanswered(Fact):
    """An RDMA transfer ran out of retries."""


class NoRoute(Fact):
    """An RDMA connection found no way to its peer."""


class LinkLocalGid(Fact):
    """The writer's address on RoCE is one that routers do not forward."""


class ProtocolsClash(Fact):
    """A peer opened a connection of another network's kind."""


class AdapterUnusable(Fact):
    """The host has an RDMA adapter that the writer could not open."""


class PluginFailed(Fact):
    """The network plugin for EFA gave up."""


class PluginFoundAdapters(Fact):
    """The network plugin for EFA saw adapters."""


class ListedDevices(Fact):
    """The writer got as far as choosing its network devices."""


class NativeInfiniBand(Fact):
    """The writer's first adapter is not on RoCE."""


class Deduplicated(Fact):
    """Ray printed this line in place of several ranks' lines."""


class TooSlow(Fact):
    """nccl-tests measured less than NCCL_TESTS_MIN_BW."""


class AllocationFailed(Fact):
    """NCCL got no GPU memory. It says so after any error of CUDA, whatever the reason."""
