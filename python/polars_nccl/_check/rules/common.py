"""What several rules need: who is in the minority, and how to name them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from polars_nccl._base.text import listed
from polars_nccl._check.job import Job
from polars_nccl._check.rule import Party
from polars_nccl._jobs.records import Record

T = TypeVar("T")
K = TypeVar("K")
R = TypeVar("R", bound=Record)

MOST_CANDIDATES = 999
_CANDIDATES_PER_WITNESS = 32


def most_candidates(job: Job) -> int:
    """How many ranks without a log a finding names.

    A line can claim billions, and a source can hold thousands of jobs of one such line each.
    """
    witnesses = max(len(job.members), len(job.lines), 1)
    return min(MOST_CANDIDATES, _CANDIDATES_PER_WITNESS * witnesses)


def minority(items: Sequence[T], key: Callable[[T], Hashable]) -> list[T]:
    """The items that differ from the commonest value; all of them if no value is the commonest."""
    commonest = Counter(map(key, items)).most_common(2)
    if len(commonest) < 2:
        return []
    (usual, count), (_, next_count) = commonest
    if count == next_count:
        return list(items)
    return [item for item in items if key(item) != usual]


def one_per_process(records: Sequence[R]) -> list[R]:
    """The first record of each process that has a host."""
    firsts = {record.process: record for record in reversed(records) if record.host}
    return list(firsts.values())


def hosts_of(records: Iterable[Record]) -> list[Party]:
    return [Party(record.host) for record in records]


def who(parties: Iterable[Party], most: int = 6) -> str:
    """`rank 2 on node2, rank 5`"""
    return listed(map(_name, parties), most)


def values_by_host(groups: Mapping[K, Sequence[Record]], most: int) -> str:
    """`Ring on node0, node1; Tree on node2`"""
    return "; ".join(
        f"{value} on {listed((record.host for record in records), most)}"
        for value, records in groups.items()
    )


def _name(party: Party) -> str:
    if party.rank is None:
        return party.host or "an unknown process"
    return f"rank {party.rank} on {party.host}" if party.host else f"rank {party.rank}"
