"""Sorts the ranks that were logged into communicators."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.missing import MissingRanks
from polars_nccl._jobs.records import Caller, Rank


@dataclass(frozen=True, eq=False)
class Communicator:
    """The ranks of one communicator, as far as their logs are there."""

    ranks: Sequence[Rank]

    @cached_property
    def size(self) -> int:
        return max(rank.nranks or 0 for rank in self.ranks)

    @cached_property
    def is_stuck(self) -> bool:
        """Whether it was begun, and no rank got through its initialisation."""
        return all(rank.started and not rank.completed and not rank.calls for rank in self.ranks)

    @cached_property
    def missing(self) -> MissingRanks:
        """The ranks that no log shows. None, if the logs do not number the ranks."""
        present = {rank.rank for rank in self.ranks}
        return MissingRanks(range(0 if None in present else self.size), present)


def group_ranks(ranks: Sequence[Rank], files: Files, *, is_one_job: bool) -> list[list[Rank]]:
    """The ranks of each communicator. `is_one_job` says that the files share a `job` label.

    Ranks share an id. Before NCCL 2.16 there is none, but they make communicators in one order.
    """
    counts: Counter[Hashable] = Counter()
    firsts = {(rank.writer, rank.device): rank for rank in reversed(ranks)}

    def occurrence(*key: Hashable) -> int:
        counts[key] += 1
        return counts[key]

    def identity(rank: Rank) -> Hashable:
        folder = None if is_one_job else files.folders[rank.file_id]
        kind = rank.comm_id or (folder, rank.nranks)
        # Up to 2.22 an id recurs when a communicator is split again with the same colour.
        return kind, occurrence(rank.writer, rank.device, kind)

    def turn(rank: Rank) -> Hashable:
        """Runs follow each other in a file, but nothing pairs the ranks of equal subgroups."""
        if rank is not firsts[rank.writer, rank.device]:
            return rank.file_id, rank.comm
        return occurrence(rank.file_id, rank.test, rank.comm_id, rank.nranks, rank.rank)

    # Jobs that set NCCL_COMM_ID have equal ids. Each of these tells them apart more finely.
    distinctions: list[Callable[[Rank], Hashable]] = [
        lambda rank: files.folders[rank.file_id],
        lambda rank: files.series(rank.file_id),
        lambda rank: (rank.file_id, rank.test),
        turn,
    ]
    groups = list(grouped(ranks, identity).values())
    for distinction in distinctions:
        finer: list[list[Rank]] = []
        for group in groups:
            if _mixes_runs(group, files):
                finer += grouped(group, distinction).values()
            else:
                finer.append(group)
        groups = finer
    return groups


def _mixes_runs(group: Sequence[Rank], files: Files) -> bool:
    """Several runs with one id show as a rank that two processes claim."""
    claims = {((rank.rank, rank.process), files.folders[rank.file_id]) for rank in group}
    has_room = len(claims) <= max(rank.nranks or 0 for rank in group)
    folders = {folder for _, folder in claims}
    if has_room and group[0].comm_id and len(folders) == 1:
        # It is one run, in which two processes may have taken the same rank.
        return False
    return len(claims) > len({rank.rank for rank in group})


def without_copies(group: Sequence[Rank]) -> Communicator:
    """A copy of a log repeats its ranks."""
    firsts = {(rank.process, rank.rank): rank for rank in reversed(group)}
    return Communicator(sorted(firsts.values(), key=lambda rank: rank.rank or 0))


def group_callers(callers: Sequence[Caller], files: Files, *, is_one_job: bool) -> list[list[Rank]]:
    """NCCL_DEBUG_SUBSYS=COLL logs no ranks, but N processes whose calls have N ranks are all."""
    ranks = [_as_rank(caller) for caller in callers if caller.comm < 0 and caller.pid is not None]

    def neighbourhood(rank: Rank) -> Hashable:
        if len(files.hosts[rank.file_id]) > 1:
            return rank.file_id, rank.test
        return files.series(rank.file_id)

    groups: list[list[Rank]] = []
    for size, same_size in grouped(ranks, lambda rank: rank.nranks).items():
        if is_one_job and len(same_size) == size:
            groups.append(same_size)
        else:
            groups += (
                own for own in grouped(same_size, neighbourhood).values() if len(own) == size
            )
    return groups


def _as_rank(caller: Caller) -> Rank:
    return Rank(
        file=caller.file,
        file_id=caller.file_id,
        line=caller.line,
        test=caller.test,
        host=caller.host,
        pid=caller.pid,
        comm=caller.comm,
        rank=None,
        nranks=caller.nranks,
        calls=caller.calls,
        last_call=caller.last_call,
        op_count=caller.op_count,
    )
