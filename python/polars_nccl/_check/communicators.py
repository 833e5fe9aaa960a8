"""Sorts the ranks that were logged into communicators."""

from collections import Counter
from collections.abc import Callable, Hashable

from polars_nccl._check.members import Files, member_of
from polars_nccl._check.model import Row, grouped


def communicators(comms: list[Row], files: Files) -> list[list[Row]]:
    """Ranks share an id. Before 2.16 there is none, but they make communicators in one order."""
    made: Counter[Hashable] = Counter()
    firsts = {(member_of(comm), comm["device"]): comm for comm in reversed(comms)}

    def nth(*key: Hashable) -> int:
        made[key] += 1
        return made[key]

    def identity(comm: Row) -> Hashable:
        # Up to 2.22 an id recurs when a communicator is split again with the same colour.
        kind = comm["comm_id"] or (files.folders[comm["file_id"]], comm["nranks"])
        return kind, nth(member_of(comm), comm["device"], kind)

    def clash(group: list[Row]) -> bool:
        claims = {(c["rank"], c["host"], c["pid"], files.folders[c["file_id"]]) for c in group}
        # Where there is room for all of them, it is one job in which two took the same rank.
        fit = len(claims) <= max(comm["nranks"] or 0 for comm in group)
        if fit and group[0]["comm_id"] and len({claim[3] for claim in claims}) == 1:
            return False
        return len(claims) > len({comm["rank"] for comm in group})

    def turn(comm: Row) -> Hashable:
        """Runs follow each other in a file, but nothing pairs the ranks of equal subgroups."""
        if comm is not firsts[member_of(comm), comm["device"]]:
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


def unseen_communicators(callers: list[Row], files: Files) -> list[list[Row]]:
    """NCCL_DEBUG_SUBSYS=COLL logs no ranks, but N processes whose calls have N ranks are all."""
    unknown = {"rank": None, "device": None, "started": False, "completed": None, "ended": None}

    def place(row: Row) -> Hashable:
        hosts = files.hosts[row["file_id"]]
        return (row["file_id"], row["test"]) if len(hosts) > 1 else files.series(row["file_id"])

    ranks = (row | unknown for row in callers if row["comm"] < 0 and row["pid"] is not None)
    groups = grouped(ranks, lambda row: (place(row), row["nranks"]))
    return [own for (_, size), own in groups.items() if len(own) == size]
