"""Rules about jobs whose ranks never came together, or came together unequal."""

import re
from collections.abc import Iterator

from polars_nccl._check.model import Finding, Job, Row, grouped, listed, minority, who

_SPLIT_ADVICE = (
    "Check how the launcher or MPI_Comm_split numbers the processes: every rank needs the same id "
    "and size. A second MPI library on the path can cause this."
)
# These differ between ranks by design.
_OWN = re.compile(r"HOSTID|_FILES?$|_DIR$|IFNAME|_HCA$|DEBUG|GID_INDEX|_ADDR|COMM_ID|DUMP|RAS_")
# NCCL reports a setting only when it reads it. It always reads these, and ranks must agree on them.
_SHARED = re.compile(
    r"NCCL_(ALGO|PROTO|(LL_|LL128_)?BUFFSIZE|M(IN|AX)_N(CHANNELS|RINGS)|IB_DISABLE|NET)$"
)


def _minor(banner: Row) -> int:
    return int(banner["nccl_version"].split(".")[1])


def communicator_split(job: Job) -> Iterator[Finding]:
    stuck = [communicator for communicator in job.communicators if communicator.is_stuck]
    main = max(stuck, key=lambda c: (len(c.ranks), c.size), default=None)
    if main is not None and main.missing:
        inside = {(rank["host"], rank["pid"]) for rank in main.ranks}
        lone = [c.ranks[0] for c in stuck if c is not main and len(c.ranks) == 1]
        if strays := [rank for rank in lone if (rank["host"], rank["pid"]) not in inside]:
            first = strays[0]
            holes = main.missing if len(main.missing) == len(strays) == 1 else [None] * len(strays)
            blamed = [
                {"host": r["host"], "rank": hole} for r, hole in zip(strays, holes, strict=True)
            ]
            if len(main.ranks) == 1:
                blamed = [{"host": rank["host"]} for rank in [*main.ranks, *strays]]
            message = (
                f"{first['host']} started a communicator of its own, as rank {first['rank']} of "
                f"{first['nranks']}, while the one of {main.size} lacks rank {listed(main.missing)}"
            )
            yield Finding("communicator_split", "error", first, message, _SPLIT_ADVICE, blamed)
    # Up to 2.21 only a rank 0 prints the banner, and ranks that wait for a peer print nothing.
    leaders = {
        (b["host"], b["pid"]): b for b in job.rows["banners"] if b["host"] and _minor(b) < 22
    }
    advanced = any(job.rows[name] for name in ("comms", "calls", "connections", "paths", "graphs"))
    if len(leaders) > 1 and not advanced and not job.is_finished:
        both = list(leaders.values())
        message = f"{who(both)} each took itself for rank 0, and no communicator came up"
        yield Finding("communicator_split", "error", both[1], message, _SPLIT_ADVICE, both)


def rank_absent(job: Job) -> Iterator[Finding]:
    stuck = [communicator for communicator in job.communicators if communicator.is_stuck]
    main = max(stuck, key=lambda c: (len(c.ranks), c.size), default=None)
    if main is None or job.is_finished:
        return
    # Before 2.23 the START line comes after all ranks have met, so only their logs can be missing.
    early = any(_minor(banner) < 23 for banner in job.rows["banners"])
    if main.missing and not early and not any(communicator_split(job)):
        most_are_here = 2 * len(main.ranks) >= main.size
        yield Finding(
            "rank_absent",
            "error" if most_are_here else "warning",
            main.ranks[0],
            f"{len(main.ranks)} of {main.size} ranks began to initialise and waited; "
            f"no log shows rank {listed(main.missing)}",
            "See whether that process was started, and why it died before it called NCCL. "
            "A log that is missing from the source looks the same.",
            [
                job.rank(rank) if main is job.world else {"rank": rank}
                for rank in main.missing[:999]
            ],
        )


def init_incomplete(job: Job) -> Iterator[Finding]:
    stuck = [c for c in job.communicators if c.is_stuck and not c.missing]
    if stuck and not job.is_finished:
        yield Finding(
            "init_incomplete",
            "error",
            stuck[0].ranks[0],
            f"all {stuck[0].size} ranks began to initialise, and none finished",
            "Read each rank's last lines, and check that all hosts reach each other on "
            "NCCL_SOCKET_IFNAME.",
        )


def _processes(rows: list[Row]) -> list[Row]:
    return list({(row["host"], row["pid"]): row for row in reversed(rows) if row["host"]}.values())


def versions_differ(job: Job) -> Iterator[Finding]:
    banners = _processes(job.rows["banners"])
    if odd := minority(banners, lambda banner: banner["nccl_version"]):
        versions = grouped(banners, lambda banner: banner["nccl_version"])
        parts = (f"{v} on {listed(b['host'] for b in own)}" for v, own in versions.items())
        yield Finding(
            "versions_differ",
            job.severity,
            odd[0],
            f"the ranks run different libraries: {'; '.join(parts)}",
            "Give every host the same NCCL; check LD_LIBRARY_PATH and the container image.",
            [job.process(banner) for banner in odd],
        )


def settings_differ(job: Job) -> Iterator[Finding]:
    up = _processes([comm for comm in job.rows["comms"] if comm["completed"]])
    for name, rows in grouped(job.rows["settings"], lambda row: row["setting"]).items():
        rows = _processes(rows)
        have = {(row["host"], row["pid"]) for row in rows}
        # Some versions let only rank 0 report a setting that every rank has.
        only_first = len(rows) == 1 and job.process(rows[0])["rank"] == 0
        if _SHARED.match(name) and not only_first:
            rows += [c | {"value": None} for c in up if (c["host"], c["pid"]) not in have]
        if _OWN.search(name) or not (odd := minority(rows, lambda r: str(r["value"]).lower())):
            continue
        values = grouped(rows, lambda row: "unset" if row["value"] is None else row["value"])
        parts = (f"{v} on {listed((r['host'] for r in own), 3)}" for v, own in values.items())
        yield Finding(
            "settings_differ",
            job.severity if _SHARED.match(name) else "warning",
            odd[0],
            f"{name} is {'; '.join(parts)}",
            f"Give every rank the same {name}; check the launcher's exports and /etc/nccl.conf.",
            [job.process(row) for row in odd],
        )
