"""Sorts processes into jobs.

A job is the processes that share a launch or a communicator. Nothing ties a process that never got
that far to its job but where its log lies, so such a stray joins the stuck job beside it.
"""

import posixpath
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial

from polars_nccl._check.model import Communicator, Job, Row, grouped, is_leader, rank_of

# A file, a launch, a host and a process. The last two are None for a launch's own rows.
Member = tuple[int, int | None, str | None, int | None]


def _member(row: Row) -> Member:
    process = (row.get("host"), row.get("pid")) if row.get("pid") is not None else (None, None)
    return row["file_id"], row["test"], *process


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


class _Files:
    """What the places and names of files say about their jobs."""

    def __init__(self, locations: Mapping[int, str], writers: Iterable[Member]) -> None:
        self.writers = grouped((m for m in writers if m[3] is not None), lambda m: m[0])
        self.hosts = {file: {member[2] for member in own} for file, own in self.writers.items()}
        self._locations = locations
        self.folders: dict[int, str] = {}
        for folder, files in grouped(locations, lambda f: posixpath.dirname(locations[f])).items():
            hosts = {host for file in files for host in self.hosts.get(file, ())}
            # Logs that are collected into a folder for each host or rank belong to the one above.
            own = r"rank[_=.-]?\d+|(?<=attempt_\d/)\d+"
            if len(hosts) == 1 and (host := next(iter(hosts))):
                own += rf"|(?:\w+=)?{re.escape(host)}(?:\.[^/]*)?"
            shared = re.sub(rf"/(?:{own})(?=/|$)", "", folder) if len(hosts) < 2 else folder
            self.folders |= dict.fromkeys(files, shared)

    def is_named_for_host(self, file: int) -> bool:
        return str(self.writers[file][0][2]) in self._locations[file].removeprefix(
            self.folders[file]
        )

    def series(self, file: int) -> tuple[str, str]:
        """The folder, and the name up to what tells one process's file from another's."""
        name = posixpath.basename(self._locations[file])
        own = [str(part) for member in self.writers.get(file, [])[:1] for part in member[2:]]
        starts = [name.index(part) for part in own if part in name]
        starts += [found.start() for found in re.finditer(r"rank[_=.-]?\d|\d+\D*$", name)]
        return self.folders[file], name[: min(starts, default=None)]


def jobs_of(rows: Mapping[str, list[Row]], locations: Mapping[int, str]) -> list[Job]:
    members = list(dict.fromkeys(_member(row) for table in rows.values() for row in table))
    written = (row for name, table in rows.items() if name != "devices" for row in table)
    files = _Files(locations, dict.fromkeys(map(_member, written)))
    folders = files.folders
    sets = _Sets(members)
    for (_, test), launch in grouped(members, lambda member: member[:2]).items():
        if test is not None:
            sets.join(launch)
    shared = _communicators(rows["comms"], files)
    unseen = _unseen_communicators(rows["calls"], files)
    for comms in shared + unseen:
        sets.join(map(_member, comms))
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
        jobs[sets.root(_member(comms[0]))].communicators.append(Communicator(ordered))
    for comms in unseen:
        jobs[sets.root(_member(comms[0]))].communicators.append(Communicator(comms))
    _name(list(jobs.values()), folders)
    return list(jobs.values())


def _communicators(comms: list[Row], files: _Files) -> list[list[Row]]:
    """Ranks share an id. Before 2.16 there is none, but they make communicators in one order."""
    made: Counter[Hashable] = Counter()
    firsts = {(_member(comm), comm["device"]): comm for comm in reversed(comms)}

    def nth(*key: Hashable) -> int:
        made[key] += 1
        return made[key]

    def identity(comm: Row) -> Hashable:
        # Up to 2.22 an id recurs when a communicator is split again with the same colour.
        kind = comm["comm_id"] or (files.folders[comm["file_id"]], comm["nranks"])
        return kind, nth(_member(comm), comm["device"], kind)

    def clash(group: list[Row]) -> bool:
        claims = {(c["rank"], c["host"], c["pid"], files.folders[c["file_id"]]) for c in group}
        # Where there is room for all of them, it is one job in which two took the same rank.
        fit = len(claims) <= max(comm["nranks"] or 0 for comm in group)
        if fit and group[0]["comm_id"] and len({claim[3] for claim in claims}) == 1:
            return False
        return len(claims) > len({comm["rank"] for comm in group})

    def turn(comm: Row) -> Hashable:
        """Runs follow each other in a file, but nothing pairs the ranks of equal subgroups."""
        if comm is not firsts[_member(comm), comm["device"]]:
            return comm["file_id"], comm["comm"]
        return nth(comm["file_id"], comm["test"], comm["comm_id"], comm["nranks"], comm["rank"])

    # Jobs that set NCCL_COMM_ID have equal ids, which shows as a rank that two processes claim.
    scopes: list[Callable[[Row], Hashable]] = [
        lambda comm: files.folders[comm["file_id"]],
        lambda comm: files.series(comm["file_id"]),
        lambda comm: (comm["file_id"], comm["test"]),
        turn,
    ]
    groups = list(grouped(comms, identity).values())
    for scope in scopes:
        groups = [p for g in groups for p in (grouped(g, scope).values() if clash(g) else [g])]
    return groups


def _unseen_communicators(callers: list[Row], files: _Files) -> list[list[Row]]:
    """NCCL_DEBUG_SUBSYS=COLL logs no ranks, but N processes whose calls have N ranks are all."""
    unknown = {"rank": None, "device": None, "started": False, "completed": None, "ended": None}

    def place(row: Row) -> Hashable:
        hosts = files.hosts[row["file_id"]]
        return (row["file_id"], row["test"]) if len(hosts) > 1 else files.series(row["file_id"])

    ranks = (row | unknown for row in callers if row["comm"] < 0 and row["pid"] is not None)
    groups = grouped(ranks, lambda row: (place(row), row["nranks"]))
    return [own for (_, size), own in groups.items() if len(own) == size]


def _join_listed(sets: _Sets, members: list[Member], folders: Mapping[int, str]) -> None:
    """A process's own log file joins the one launch of its folder whose device list names it."""
    for same in grouped(members, lambda m: (folders[m[0]], *m[2:])).values():
        if same[0][3] is not None and sum(member[1] is not None for member in same) == 1:
            sets.join(same)


def _join_strays(
    sets: _Sets, rows: Mapping[str, list[Row]], shared: list[list[Row]], files: _Files
) -> None:
    past_start = [row for name in ("calls", "connections", "paths", "graphs") for row in rows[name]]
    past_start += [comm for comm in rows["comms"] if comm["completed"] is not False]
    running = {sets.root(_member(row)) for row in past_start}
    stuck = [m for own in files.writers.values() for m in own if sets.root(m) not in running]
    begun = {_member(comm): comm for comm in rows["comms"]}
    # A stuck communicator has room for the ranks that it lacks, and a launch for any process.
    lacking = {_member(c[0]): Communicator(c).missing for c in shared if len(c) > 1}
    room = {sets.root(member): len(missing) for member, missing in lacking.items()}
    room |= {sets.root(member): len(stuck) for member in stuck if member[1] is not None}
    leaders = {_member(banner) for banner in rows["banners"] if is_leader(banner)}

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
            sets.join(map(_member, parts))


def _places(
    stuck: list[Member], files: _Files, leads: Callable[[Member], bool]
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
        if sets.root(_member(row)) not in named
    ]
    comms = grouped(rows["comms"], lambda comm: folders[comm["file_id"]])
    for folder, beside in grouped(loose, lambda row: folders[row["file_id"]]).items():
        ranked = [row for row in beside if rank_of(row) is not None]
        claims = {(rank_of(row), row["file_id"]) for row in ranked}
        if len(claims) == len({rank for rank, _ in claims}):
            sets.join(map(_member, ranked))
        outputs = grouped(beside, lambda row: sets.root(_member(row)))
        unended = [comm for comm in comms.get(folder, ()) if comm["ended"] != "destroyed"]
        jobs = {sets.root(_member(comm)) for comm in unended}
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
        if comms and not _is_named(_member(row)):
            row = comms[max(bisect(comms, row["line"], key=lambda comm: comm["line"]) - 1, 0)]
        return sets.root(_member(row))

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
