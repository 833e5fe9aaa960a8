"""Sorts processes into jobs.

A job is the processes that share a launch or a communicator. Nothing ties a process that never got
that far to its job but where its log lies, so such a stray joins the stuck job beside it.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping

from polars_nccl._check.model import Communicator, Job, Row, grouped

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


def jobs_of(rows: Mapping[str, list[Row]], locations: Mapping[int, str]) -> list[Job]:
    folders = {file_id: posixpath.dirname(location) for file_id, location in locations.items()}
    members = list(dict.fromkeys(_member(row) for table in rows.values() for row in table))
    sets = _Sets(members)
    for (_, test), launch in grouped(members, lambda member: member[:2]).items():
        if test is not None:
            sets.join(launch)
    shared = _communicators(rows["comms"], folders)
    for comms in shared:
        sets.join(map(_member, comms))
    _join_listed(sets, members, folders)
    _join_strays(sets, rows, shared, folders)
    _join_nameless(sets, members, rows["warnings"], folders)

    jobs = {root: Job() for root in sets.all()}
    for name, table in rows.items():
        for row in table:
            jobs[sets.root(_member(row))].rows[name].append(row)
    for comms in shared:
        # A copy of a log repeats its ranks.
        ranks = {(comm["host"], comm["pid"], comm["rank"]): comm for comm in reversed(comms)}
        ordered = sorted(ranks.values(), key=lambda comm: comm["rank"])
        jobs[sets.root(_member(comms[0]))].communicators.append(Communicator(ordered))
    _name(list(jobs.values()), folders)
    return list(jobs.values())


def _communicators(comms: list[Row], folders: Mapping[int, str]) -> list[list[Row]]:
    """Ranks share an id. Before 2.16 there is none, but they make communicators in one order."""
    made: Counter[Hashable] = Counter()

    def identity(comm: Row) -> Hashable:
        key = _member(comm), comm["device"], comm["nranks"]
        made[key] += 1
        return comm["comm_id"] or (folders[comm["file_id"]], comm["nranks"], made[key])

    def clash(group: list[Row]) -> bool:
        claims = {(comm["rank"], comm["host"], comm["pid"]) for comm in group}
        return len(claims) > len({comm["rank"] for comm in group})

    # Jobs that set NCCL_COMM_ID have equal ids, which shows as a rank that two processes claim.
    scopes: list[Callable[[Row], Hashable]] = [
        lambda comm: folders[comm["file_id"]],
        lambda comm: (comm["file_id"], comm["test"]),
    ]
    groups = list(grouped(comms, identity).values())
    for scope in scopes:
        groups = [p for g in groups for p in (grouped(g, scope).values() if clash(g) else [g])]
    return groups


def _join_listed(sets: _Sets, members: list[Member], folders: Mapping[int, str]) -> None:
    """A process's own log file joins the one launch of its folder whose device list names it."""
    for same in grouped(members, lambda m: (folders[m[0]], *m[2:])).values():
        if same[0][3] is not None and sum(member[1] is not None for member in same) == 1:
            sets.join(same)


def _join_strays(
    sets: _Sets, rows: Mapping[str, list[Row]], shared: list[list[Row]], folders: Mapping[int, str]
) -> None:
    past_start = [row for name in ("calls", "connections", "paths", "graphs") for row in rows[name]]
    past_start += [comm for comm in rows["comms"] if comm["completed"] is not False]
    running = {sets.root(_member(row)) for row in past_start}
    company = {sets.root(_member(comms[0])) for comms in shared if len(comms) > 1}
    writers = {_member(row) for name, table in rows.items() if name != "devices" for row in table}
    processes = Counter(member[0] for member in writers if member[3] is not None)
    everyone = sets.all()
    whole_files = {file_id for file_id, count in processes.items() if count > 1}

    def place(member: Member) -> Hashable:
        """A file with several processes is a job's output; with one, the folder is."""
        return member[0] if member[0] in whole_files else folders[member[0]]

    stuck = [
        m for root, own in everyone.items() if root not in running for m in own if m in writers
    ]
    for beside in grouped((member for member in stuck if member[3] is not None), place).values():
        anchors = {sets.root(m) for m in beside if sets.root(m) in company or m[1] is not None}
        strays = [member for member in beside if sets.root(member) not in anchors]
        sets.join([*(anchors if len(anchors) == 1 else ()), *strays])


def _join_nameless(
    sets: _Sets, members: list[Member], warnings: list[Row], folders: Mapping[int, str]
) -> None:
    """Lines that name no process go with their file's last job, or the other ranks' files."""
    for own in grouped(members, lambda member: member[0]).values():
        named = [member for member in own if member[1:] != (None, None, None)]
        sets.join([*named[-1:], *(member for member in own if member[1:] == (None, None, None))])
    watchdog = [row for row in warnings if row["origin"] == "torch" and row["rank"] is not None]
    for beside in grouped(watchdog, lambda row: folders[row["file_id"]]).values():
        claims = {(row["rank"], row["file_id"]) for row in beside}
        if len(claims) == len({row["rank"] for row in beside}):
            sets.join(map(_member, beside))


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
