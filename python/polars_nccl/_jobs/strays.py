"""Finds the job of a process that never got as far as sharing a communicator.

Nothing ties such a *stray* to its job but where its log lies. So it joins an *anchor* beside it: a
process of a launch that is stuck, or of a stuck communicator that lacks ranks.
"""

import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.files import Files
from polars_nccl._jobs.partition import Partition
from polars_nccl._jobs.records import Clue, Rank, Record, Writer

# A large job often lacks a few logs. The scraps of separate runs hardly add up to this share.
_SHARE_OF_RANKS = 0.75


def merge_strays(
    partition: Partition, records: Sequence[Record], groups: Sequence[Sequence[Rank]], files: Files
) -> None:
    """`groups` holds the ranks of each communicator."""
    job_of = {writer: partition.root(writer) for writer in partition.writers}
    running = {job_of[record.writer] for record in records if record.clue is Clue.PROGRESS}
    writers = (writer for own in files.writers.values() for writer in own)
    stuck = [writer for writer in writers if job_of[writer] not in running]
    begun = {record.writer: record for record in records if isinstance(record, Rank)}

    # A stuck communicator has room for the ranks that it lacks, and a launch for any process.
    room = {
        job_of[group[0].writer]: Communicator(group).missing.count
        for group in groups
        if len(group) > 1
    }
    room |= {job_of[writer]: len(stuck) for writer in stuck if writer.test is not None}
    leaders = {record.writer for record in records if record.clue is Clue.LEADERSHIP}
    leaders |= {writer for writer in stuck if job_of[writer] in room}

    for neighbours in _neighbourhoods(stuck, files, leaders):
        anchors = [writer for writer in neighbours if room.get(job_of[writer])]
        strays = [writer for writer in neighbours if job_of[writer] not in room]
        vacancies = sum(room[job] for job in {job_of[anchor] for anchor in anchors})
        if len(strays) > vacancies:
            # Too many for the jobs here, so those that show no communicator are another job.
            others = [stray for stray in strays if stray not in begun or not anchors]
            partition.merge(others, "they lie side by side, and neither got past its start")
            strays = [stray for stray in strays if stray in begun and anchors]
        _merge_with_nearest(partition, strays, anchors, begun)
        _merge_parts(partition, [begun[anchor] for anchor in anchors if anchor in begun])
    # Where each host or rank made its own id, its file or folder looks like a job that lacks ranks.
    waiting = [begun[writer] for writer in stuck if writer in begun]
    in_folder = grouped(waiting, lambda rank: files.folders[rank.file_id])
    in_parent = grouped(waiting, lambda rank: posixpath.dirname(files.folders[rank.file_id]))
    for ranks in [*in_folder.values(), *in_parent.values()]:
        _merge_parts(partition, ranks)


def _neighbourhoods(
    stuck: Sequence[Writer], files: Files, leaders: Set[Writer]
) -> Iterator[list[Writer]]:
    """The stuck writers that lie close enough together to be of one job.

    A file with several processes is a whole job's output, unless it is one host's share of it.
    """
    for in_folder in grouped(stuck, lambda writer: files.folders[writer.file_id]).values():
        by_file = grouped(in_folder, lambda writer: writer.file_id)
        some_host_lacks_leader = any(
            len(files.hosts[file]) == 1 and leaders.isdisjoint(own) for file, own in by_file.items()
        )
        shares: list[Writer] = []
        for file, own in by_file.items():
            has_several_hosts = len(files.hosts[file]) > 1
            has_running_writers = len(own) < len(files.writers[file])
            is_share = len(own) == 1 or some_host_lacks_leader or files.is_named_for_host(file)
            if has_several_hosts or has_running_writers or not is_share:
                yield own
            else:
                shares += own
        all_series = grouped(shares, lambda writer: files.series(writer.file_id)).values()
        if all(len({writer.file_id for writer in series}) > 1 for series in all_series):
            yield from all_series
        else:
            yield shares


class _NumberLine:
    """Writers at positions, such as their pids, among which the nearest is found quickly."""

    def __init__(self, placed: Iterable[tuple[int, Writer]]) -> None:
        self._writers: dict[int, Writer] = {}
        for position, writer in placed:
            self._writers.setdefault(position, writer)
        self._arrival = {position: order for order, position in enumerate(self._writers)}
        self._positions = sorted(self._writers)

    def nearest(self, position: int) -> Writer:
        """Of two that are equally near, the one that came first."""
        after = bisect_left(self._positions, position)
        beside = self._positions[max(after - 1, 0) : after + 1]
        best = min(beside, key=lambda other: (abs(other - position), self._arrival[other]))
        return self._writers[best]


def _merge_with_nearest(
    partition: Partition,
    strays: Sequence[Writer],
    anchors: Sequence[Writer],
    begun: Mapping[Writer, Rank],
) -> None:
    """Processes that were started together begin on nearby lines, or else have nearby pids."""
    by_pid = _NumberLine((anchor.pid or 0, anchor) for anchor in anchors)
    ranks = (begun[anchor] for anchor in anchors if anchor in begun)
    by_line = {
        file: _NumberLine((rank.line or 0, rank.writer) for rank in own)
        for file, own in grouped(ranks, lambda rank: rank.file_id).items()
    }
    for stray in strays:
        if stray in begun and stray.file_id in by_line:
            anchor = by_line[stray.file_id].nearest(begun[stray].line or 0)
        else:
            anchor = by_pid.nearest(stray.pid or 0)
        partition.merge([anchor, stray], "the first waits for ranks, and the second met nobody")


def _merge_parts(partition: Partition, ranks: Sequence[Rank]) -> None:
    """Parts of one job that got different ids hold most ranks between them, and none twice."""
    sizes = {rank.nranks or 0 for rank in ranks}
    if len(sizes) != 1:
        return
    [size] = sizes
    numbers = {rank.rank for rank in ranks if rank.rank is not None and rank.rank < size}
    if len(numbers) == len(ranks) and len(numbers) > _SHARE_OF_RANKS * size:
        reason = "their stuck communicators hold most ranks between them, and none twice"
        partition.merge((rank.writer for rank in ranks), reason)
