"""Which rank of a job ran where, from whatever shows it."""

from bisect import bisect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from polars_nccl._base.groups import grouped
from polars_nccl._check.records import Device, Exit, Line, Note
from polars_nccl._check.rule import Party
from polars_nccl._check.signatures.facts import Listens
from polars_nccl._check.signatures.signature import NCCL
from polars_nccl._jobs.files import short_host
from polars_nccl._jobs.records import Attachment, Process, Rank, Record

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True, kw_only=True, eq=False)
class Roster:
    members: Sequence[Rank | Device]
    """The job's ranks, as its world communicator or else a launch's device list has them."""
    has_world: bool
    devices: Sequence[Device]
    lines: Sequence[Line]
    exits: Sequence[Exit]
    notes: Sequence[Note]
    attachments: Sequence[Attachment]

    def party_of(self, record: Record) -> Party:
        """A record's writer with its rank in the job, so that findings agree on ranks' numbers."""
        if isinstance(record, Line) and record.origin != NCCL:
            return self._party_of_report(record)
        members = self._members_by_process.get(record.process, [])
        matching = members
        if len(members) > 1:
            # A process that drives several GPUs has a rank for each.
            device = record.device if isinstance(record, Rank) else None
            matching = self._members_by_device.get((record.process, device), [])
        if len(matching) == 1:
            return Party(matching[0].host, matching[0].rank)
        if not members and record.process in self._summarised_ranks:
            return Party(record.host, self._summarised_ranks[record.process])
        if isinstance(record, Rank | Line) and (members or not self.has_world):
            return Party(record.host, record.rank)
        return Party(record.host)

    def party_with_rank(self, rank: int) -> Party:
        """A rank, which may have left no log, with its host if that is known."""
        return Party(self._hosts_by_rank.get(rank) or self._host_by_neighbours(rank), rank)

    def host_at(self, address: str) -> str | None:
        return self._hosts_by_address.get(address)

    def host_named(self, name: str) -> str:
        """What NCCL calls the host with this address, domain or alias, such as `node3-ib`."""
        if host := self.host_at(name):
            return host
        short = short_host(name)
        known = self._hosts_by_short_name
        return known.get(short) or known.get(short.removesuffix("-ib")) or short

    def knows(self, process: Process) -> bool:
        """Whether it is one of the job's. Its host may be unknown."""
        host = process.host and self.host_named(process.host)
        return bool(self._processes_like(host, process.pid))

    def raiser_in(self, file_id: int) -> Party | None:
        """The one rank in a file that torchrun saw fail first, and without a signal."""
        return self._raisers.get(file_id)

    @cached_property
    def hosts(self) -> set[str]:
        summarised = {self.host_named(own.host) for own in self._summaries if own.host}
        return summarised.union(self._hosts_by_short_name.values())

    @cached_property
    def highest_rank(self) -> int:
        """Of those that torchrun lists."""
        return max((own.rank or 0 for own in self._summaries), default=0)

    def _party_of_report(self, line: Line) -> Party:
        """Other programs than NCCL give a rank of the job, a pid, a local rank or a host."""
        host = line.host and self.host_named(line.host)
        rank = line.rank
        if rank is None and line.pid is not None:
            if len(self._processes_like(None, line.pid)) > 1:
                host = host or self._hosts_by_file.get(line.file_id)
            processes = self._processes_like(host, line.pid)
            if len(processes) == 1:
                host = processes[0].host
                rank = self._rank_of(processes[0])
        host = host or self._hosts_by_file.get(line.file_id)
        if rank is None and line.local_rank is not None and host in self._first_ranks:
            rank = self._first_ranks[host] + line.local_rank
        if rank is None:
            return Party(host)
        return Party(self.party_with_rank(rank).host or host, rank)

    def _processes_like(self, host: str | None, pid: int | None) -> Sequence[Process]:
        """Containers give all hosts the same pids, so those of one pid are not gone through."""
        if host is None:
            return self._processes_by_pid.get(pid, [])
        process = Process(host, pid)
        return [process] if process in self._processes else []

    def _rank_of(self, process: Process) -> int | None:
        members = self._members_by_process.get(process, [])
        return members[0].rank if len(members) == 1 else self._summarised_ranks.get(process)

    def _host_by_neighbours(self, rank: int) -> str | None:
        """Under torchrun a host has consecutive ranks."""
        before = bisect(self._hosts_in_order, rank, key=self._first_ranks.__getitem__)
        if before == 0:
            return None
        host = self._hosts_in_order[before - 1]
        return host if rank < self._first_ranks[host] + self._least_ranks[host] else None

    @cached_property
    def _summaries(self) -> list[Exit]:
        return [own for own in self.exits if own.first_rank is not None]

    @cached_property
    def _summaries_by_host(self) -> dict[str, list[Exit]]:
        return grouped(self._summaries, lambda own: self.host_named(own.host or ""))

    @cached_property
    def _summarised_ranks(self) -> dict[Process, int | None]:
        by_host = self._summaries_by_host
        return {Process(host, own.pid): own.rank for host in by_host for own in by_host[host]}

    @cached_property
    def _first_ranks(self) -> dict[str, int]:
        by_host = self._summaries_by_host
        return _unambiguous(
            (host, own.first_rank or 0) for host in by_host for own in by_host[host]
        )

    @cached_property
    def _hosts_in_order(self) -> list[str]:
        return sorted(self._first_ranks, key=self._first_ranks.__getitem__)

    @cached_property
    def _least_ranks(self) -> dict[str, int]:
        """How many ranks each host had at least."""
        exits_in = grouped(self.exits, lambda own: own.file_id)
        counts = {}
        for host, summaries in self._summaries_by_host.items():
            counts[host] = 1 + max(own.local_rank or 0 for own in summaries)
            file_id = summaries[0].file_id
            if file_id in self._only_summarised and _is_of_one_launcher(exits_in[file_id]):
                pids = {own.pid for own in exits_in[file_id] if own.is_of_a_worker}
                counts[host] = max(counts[host], len(pids))
        # Hosts mostly have equally many, which their first ranks then bear out.
        most = max(counts.values(), default=1)
        if all(first % most == 0 for first in self._first_ranks.values()):
            return dict.fromkeys(counts, most)
        return counts

    @cached_property
    def _only_summarised(self) -> dict[int, str]:
        """By `file_id`, the host of a file whose summaries name only one."""
        by_host = self._summaries_by_host
        return _unambiguous((own.file_id, host) for host in by_host for own in by_host[host])

    @cached_property
    def _hosts_by_file(self) -> dict[int, str]:
        """One summary is not enough, as the other hosts of a shared file may have printed none."""
        paths = {own.file_id: own.file for own in self._summaries}
        only = self._only_summarised
        return {file_id: host for file_id, host in only.items() if host in paths[file_id]}

    @cached_property
    def _raisers(self) -> dict[int, Party]:
        firsts = (own for own in self._summaries if own.root_cause and (own.exit_code or 0) > 0)
        return _unambiguous((own.file_id, self.party_of(own)) for own in firsts)

    @cached_property
    def _hosts_by_rank(self) -> dict[int | None, str | None]:
        hosts: dict[int | None, str | None] = {
            own.job_rank: own.host for own in self.attachments if own.host
        }
        for line in [*self.lines, *self.exits]:
            host = line.host or self._hosts_by_file.get(line.file_id)
            if host and line.rank is not None and (line.origin != NCCL or not self.members):
                hosts[line.rank] = self.host_named(host)
        sightings: list[Rank | Device] = [*self.members, *self.devices]
        return hosts | {member.rank: member.host for member in reversed(sightings)}

    @cached_property
    def _named_by_nccl(self) -> list[Process]:
        warnings = (line for line in self.lines if line.origin == NCCL)
        notes = (note for note in self.notes if note.origin == NCCL)
        records: list[Record] = [*self.members, *self.devices, *warnings, *notes]
        return list(dict.fromkeys(record.process for record in records if record.host))

    @cached_property
    def _hosts_by_short_name(self) -> dict[str, str]:
        return {short_host(own.host): own.host for own in self._named_by_nccl if own.host}

    @cached_property
    def _hosts_by_address(self) -> dict[str, str]:
        return _unambiguous(
            (listens.address, note.host)
            for note in self.notes
            if note.host and (listens := note.meaning.first(Listens))
        )

    @cached_property
    def _processes(self) -> Collection[Process]:
        named = [*self._named_by_nccl, *self._summarised_ranks]
        return dict.fromkeys(own for own in named if own.pid is not None)

    @cached_property
    def _processes_by_pid(self) -> Mapping[int | None, list[Process]]:
        return grouped(self._processes, lambda own: own.pid)

    @cached_property
    def _members_by_process(self) -> dict[Process, list[Rank | Device]]:
        return grouped(self.members, lambda member: member.process)

    @cached_property
    def _members_by_device(self) -> dict[tuple[Process, int | None], list[Rank | Device]]:
        return grouped(self.members, lambda member: (member.process, member.device))


def _is_of_one_launcher(exits: Sequence[Exit]) -> bool:
    """Each torchrun says once that a worker failed or that it got a signal, also on a restart."""
    return len([own for own in exits if own.event in ("failed", "signalled")]) == 1


def _unambiguous(pairs: Iterable[tuple[K, V]]) -> dict[K, V]:
    """The keys that have only one value."""
    by_key = grouped(dict.fromkeys(pairs), lambda pair: pair[0])
    return {key: own[0][1] for key, own in by_key.items() if len(own) == 1}
