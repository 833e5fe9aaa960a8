"""Sorts processes into jobs.

A job is the processes that share a launch or a communicator. Nothing ties a process that never got
that far to its job but where its log lies, so such a stray joins the stuck job beside it.
"""

import posixpath
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from polars_nccl._check.communicators import communicators, unseen_communicators
from polars_nccl._check.members import Files, Member, member_of
from polars_nccl._check.model import Communicator, Job, Row, grouped, is_leader, rank_of


class _Sets:
    def __init__(self, members: Iterable[Member]) -> None:
        self._above = {member: member for member in members}

    def root(self, member: Member) -> Member:
        while (above := self._above[member]) != member:
            self._above[member] = self._above[above]
            member = self._above[above]
        return member

    def join(self, members: Iterable[Member]) -> None:
        roots = [self.root(member) for member in members]
        for root in roots:
            self._above[root] = roots[0]

    def all(self) -> dict[Member, list[Member]]:
        return grouped(list(self._above), self.root)


def jobs_of(rows: Mapping[str, list[Row]], locations: Mapping[int, str]) -> list[Job]:
    members = list(dict.fromkeys(member_of(row) for table in rows.values() for row in table))
    written = (row for name, table in rows.items() if name != "devices" for row in table)
    files = Files(locations, dict.fromkeys(map(member_of, written)))
    folders = files.folders
    sets = _Sets(members)
    for (_, test), launch in grouped(members, lambda member: member[:2]).items():
        if test is not None:
            sets.join(launch)
    shared = communicators(rows["comms"], files)
    unseen = unseen_communicators(rows["calls"], files)
    for comms in shared + unseen:
        sets.join(map(member_of, comms))
    _join_listed(sets, members, folders)
    _join_strays(sets, rows, shared, files)
    _join_nameless(sets, members, rows, folders)

    jobs = {root: Job() for root in sets.all()}
    owner = _owners(sets, rows)
    for name, table in rows.items():
        for row in table:
            jobs[owner(row)].rows[name].append(row)
    for comms in shared:
        # A copy of a log repeats its ranks.
        ranks = {(comm["host"], comm["pid"], comm["rank"]): comm for comm in reversed(comms)}
        ordered = sorted(ranks.values(), key=lambda comm: comm["rank"])
        jobs[sets.root(member_of(comms[0]))].communicators.append(Communicator(ordered))
    for comms in unseen:
        jobs[sets.root(member_of(comms[0]))].communicators.append(Communicator(comms))
    _name(list(jobs.values()), folders)
    return list(jobs.values())


def _join_listed(sets: _Sets, members: list[Member], folders: Mapping[int, str]) -> None:
    """A process's own log file joins the one launch of its folder whose device list names it."""
    for same in grouped(members, lambda m: (folders[m[0]], *m[2:])).values():
        if same[0][3] is not None and sum(member[1] is not None for member in same) == 1:
            sets.join(same)


def _join_strays(
    sets: _Sets, rows: Mapping[str, list[Row]], shared: list[list[Row]], files: Files
) -> None:
    past_start = [row for name in ("calls", "connections", "paths", "graphs") for row in rows[name]]
    past_start += [comm for comm in rows["comms"] if comm["completed"] is not False]
    running = {sets.root(member_of(row)) for row in past_start}
    stuck = [m for own in files.writers.values() for m in own if sets.root(m) not in running]
    begun = {member_of(comm): comm for comm in rows["comms"]}
    # A stuck communicator has room for the ranks that it lacks, and a launch for any process.
    lacking = {member_of(c[0]): Communicator(c).missing for c in shared if len(c) > 1}
    room = {sets.root(member): len(missing) for member, missing in lacking.items()}
    room |= {sets.root(member): len(stuck) for member in stuck if member[1] is not None}
    leaders = {member_of(banner) for banner in rows["banners"] if is_leader(banner)}

    def distance(stray: Member, other: Member) -> tuple[bool, int]:
        lines = [begun[m]["line"] for m in (stray, other) if m in begun]
        apart = stray[0] != other[0] or len(lines) < 2
        return apart, abs((stray[3] or 0) - (other[3] or 0) if apart else lines[0] - lines[1])

    for beside in _places(stuck, files, lambda m: m in leaders or sets.root(m) in room):
        anchors = [member for member in beside if room.get(sets.root(member))]
        strays = [member for member in beside if sets.root(member) not in room]
        places = sum(room[root] for root in {sets.root(member) for member in anchors})
        if len(strays) > places:
            # Too many for the jobs here, so those that show no communicator are another job.
            sets.join(m for m in strays if m not in begun or not anchors)
            strays = [member for member in strays if member in begun and anchors]
        for stray in strays:
            sets.join([stray, min(anchors, key=partial(distance, stray))])
        # Parts of one job that got different ids hold each rank once between them.
        parts = [begun[member] for member in anchors if member in begun]
        ranks = sorted(part["rank"] for part in parts)
        if ranks == list(range(len(parts))) and {p["nranks"] for p in parts} == {len(parts)}:
            sets.join(map(member_of, parts))


def _places(
    stuck: list[Member], files: Files, leads: Callable[[Member], bool]
) -> Iterator[list[Member]]:
    """A file with several processes is a job's output, unless it is one host's share of it."""
    for beside in grouped(stuck, lambda member: files.folders[member[0]]).values():
        by_file = grouped(beside, lambda member: member[0])
        hosts = files.hosts
        leaderless = any(len(hosts[f]) == 1 and not any(map(leads, by_file[f])) for f in by_file)
        whole = {
            file
            for file, own in by_file.items()
            if len(hosts[file]) > 1
            or len(own) < len(files.writers[file])
            or (len(own) > 1 and not leaderless and not files.is_named_for_host(file))
        }
        yield from (own for file, own in by_file.items() if file in whole)
        rest = [member for member in beside if member[0] not in whole]
        series = grouped(rest, lambda member: files.series(member[0])).values()
        yield from series if all(len({m[0] for m in own}) > 1 for own in series) else [rest]


def _is_named(member: Member) -> bool:
    return member[1:] != (None, None, None)


def _join_nameless(
    sets: _Sets, members: list[Member], rows: Mapping[str, list[Row]], folders: Mapping[int, str]
) -> None:
    """Lines that name no process go with their file's job, the other ranks' files, or the job
    whose NCCL_DEBUG_FILEs lie beside them."""
    for own in grouped(members, lambda member: member[0]).values():
        sets.join([*list(filter(_is_named, own))[-1:], *(m for m in own if not _is_named(m))])
    named = {sets.root(member) for member in members if _is_named(member)}
    loose = [
        row
        for name in ("warnings", "proxy_dumps", "proxy_ops")
        for row in rows[name]
        if sets.root(member_of(row)) not in named
    ]
    comms = grouped(rows["comms"], lambda comm: folders[comm["file_id"]])
    for folder, beside in grouped(loose, lambda row: folders[row["file_id"]]).items():
        ranked = [row for row in beside if rank_of(row) is not None]
        claims = {(rank_of(row), row["file_id"]) for row in ranked}
        if len(claims) == len({rank for rank, _ in claims}):
            sets.join(map(member_of, ranked))
        outputs = grouped(beside, lambda row: sets.root(member_of(row)))
        unended = [comm for comm in comms.get(folder, ()) if comm["ended"] != "destroyed"]
        jobs = {sets.root(member_of(comm)) for comm in unended}
        if len(outputs) == len(jobs) == 1 and unended[0]["test"] is None:
            size = max(comm["nranks"] or 0 for comm in unended)
            hosts = {None, *(comm["host"] for comm in unended)}
            if all(row["host"] in hosts and (rank_of(row) or 0) < size for row in beside):
                sets.join([*outputs, *jobs])


def _owners(sets: _Sets, rows: Mapping[str, list[Row]]) -> Callable[[Row], Member]:
    """In a file of several runs, a line that names no process is of the run that began last."""
    starts = grouped(sorted(rows["comms"], key=lambda c: c["line"]), lambda c: c["file_id"])
    launched = {test["file_id"] for test in rows["tests"]}

    def owner(row: Row) -> Member:
        comms = [] if row["file_id"] in launched else starts.get(row["file_id"], [])
        if comms and not _is_named(member_of(row)):
            row = comms[max(bisect(comms, row["line"], key=lambda comm: comm["line"]) - 1, 0)]
        return sets.root(member_of(row))

    return owner


def _name(jobs: list[Job], folders: Mapping[int, str]) -> None:
    """A job goes by its file, or by its files' folder."""
    for job in jobs:
        files = {row["file_id"]: row["file"] for table in job.rows.values() for row in table}
        # Files at the top of a source have no folder in their names.
        outer = posixpath.commonprefix([f"{folders[file_id]}/" for file_id in files])
        job.name = posixpath.commonpath(files.values()) or _last_folder(outer)
    for same in grouped(jobs, lambda job: job.name).values():
        for number, job in enumerate(same if len(same) > 1 else (), 1):
            job.name += f" #{number}"


def _last_folder(prefix: str) -> str:
    return posixpath.basename(posixpath.dirname(prefix)) or "."
