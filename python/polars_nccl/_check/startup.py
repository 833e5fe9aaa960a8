"""Rules about jobs whose ranks never came together, or came together unequal."""

import re
from collections.abc import Iterator

from polars_nccl._base.text import listed
from polars_nccl._check.known import VERSION_ADVICE
from polars_nccl._check.model import (
    Communicator,
    Finding,
    Job,
    Row,
    grouped,
    is_leader,
    minority,
    process_of,
    release,
    who,
)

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
# Jobs can run with these unequal, so they are a cause only of one that failed.
_RISKY = re.compile(
    r"NCCL_((P2P|SHM|PXN)_DISABLE|P2P_LEVEL|(LL128_)?NTHREADS|CROSS_NIC|M(IN|AX)_CTAS|NET_PLUGIN"
    r"|(NVLS|MNNVL|COLLNET|CUMEM)_ENABLE|\w*CHUNKSIZE|IB_QPS_PER_CONNECTION|NSOCKS_PERTHREAD"
    r"|SOCKET_NTHREADS|RUNTIME_CONNECT|THREAD_THRESHOLDS)$"
)


def _main_stuck(job: Job) -> Communicator | None:
    stuck = [c for c in job.communicators if c.is_stuck and c.missing]
    return max(stuck, key=lambda c: (len(c.ranks), c.size), default=None)


def communicator_split(job: Job) -> Iterator[Finding]:
    main = _main_stuck(job)
    # Once a communicator is up the ranks have met, and others that wait are groups of their own.
    if main is not None and all(communicator.is_stuck for communicator in job.communicators):
        inside = set(map(process_of, main.ranks))
        others = [rank for c in job.communicators if c is not main for rank in c.ranks]
        if strays := [rank for rank in others if process_of(rank) not in inside]:
            first = strays[0]
            holes = main.missing if len(main.missing) == len(strays) == 1 else [None] * len(strays)
            blamed = [
                {"host": r["host"], "rank": hole} for r, hole in zip(strays, holes, strict=True)
            ]
            if len(main.ranks) <= len(strays):
                blamed = [{"host": rank["host"]} for rank in [*main.ranks, *strays]]
            message = (
                f"{first['host']} started a communicator of its own, as rank {first['rank']} of "
                f"{first['nranks']}, while the one of {main.size} lacks rank {listed(main.missing)}"
            )
            yield Finding("communicator_split", "error", first, message, _SPLIT_ADVICE, blamed)
    # In versions with one banner, ranks that wait for a peer print nothing.
    banners = [banner for banner in job.rows["banners"] if is_leader(banner)]
    leaders = {process_of(banner): banner for banner in banners if banner["host"]}
    advanced = any(job.rows[name] for name in ("comms", "calls", "connections", "paths", "graphs"))
    if len(leaders) > 1 and not advanced and not job.is_finished:
        both = list(leaders.values())
        message = f"{who(both)} each took itself for rank 0, and no communicator came up"
        yield Finding("communicator_split", "error", both[1], message, _SPLIT_ADVICE, both)


def ranks_conflict(job: Job) -> Iterator[Finding]:
    for communicator in (c for c in job.communicators if c.is_stuck):
        twins = [
            own for own in grouped(communicator.ranks, lambda r: r["rank"]).values() if own[1:]
        ]
        if odd := minority(communicator.ranks, lambda rank: rank["nranks"]):
            sizes = grouped(communicator.ranks, lambda rank: rank["nranks"]).items()
            parts = (f"{n} on {listed((r['host'] for r in own), 3)}" for n, own in sizes)
            message = f"the communicator's size is {'; '.join(parts)}"
        elif twins:
            odd = twins[0]
            message = f"{len(odd)} processes each took rank {odd[0]['rank']}"
        else:
            continue
        yield Finding("rank_count_mismatch", "error", odd[0], message, _SPLIT_ADVICE, odd)
        return


def rank_absent(job: Job) -> Iterator[Finding]:
    main = _main_stuck(job)
    if main is None or job.is_finished or any(communicator_split(job)) or any(ranks_conflict(job)):
        return
    # Before 2.23 the START line comes after all ranks have met, so only their logs can be missing.
    waiting = set(map(process_of, main.ranks))
    banners = [b for b in job.rows["banners"] if process_of(b) in waiting or not b["host"]]
    if not any(release(banner) < (2, 23) for banner in banners):
        group = " of that group" * (job.world is not None and main.size < job.world.size)
        most_are_here = 2 * len(main.ranks) >= main.size
        yield Finding(
            "rank_absent",
            "error" if most_are_here or job.is_troubled else "warning",
            main.ranks[0],
            f"{len(main.ranks)} of {main.size} ranks began to initialise and waited; "
            f"no log shows rank {listed(main.missing)}{group}",
            "See whether that process was started, and why it died before it called NCCL. "
            "A log that is missing from the source looks the same.",
            _absentees(job, main),
        )


def _absentees(job: Job, stuck: Communicator) -> list[Row]:
    made = grouped(job.rows["comms"], process_of)
    if job.world is not None and stuck.size < job.world.size:
        # A group numbers its ranks anew. Those that it lacks wait in none, and have made fewest.
        waiting = {process_of(r) for c in job.communicators if c.is_stuck for r in c.ranks}
        free = [rank for rank in job.world.ranks if process_of(rank) not in waiting]
        by_count = grouped(free, lambda rank: len(made[process_of(rank)]))
        return by_count[min(by_count)] if by_count and not job.world.missing else []
    absent = [job.rank(rank) for rank in stuck.missing[:999]]
    early = _processes([*job.rows["banners"], *job.rows["settings"], *job.rows["warnings"]])
    early = [row for row in early if row["pid"] is not None and process_of(row) not in made]
    if len(early) == len(absent) and len({row["host"] for row in early}) == 1:
        return [rank | {"host": rank["host"] or early[0]["host"]} for rank in absent]
    return absent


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
    return list({process_of(row): row for row in reversed(rows) if row["host"]}.values())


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
            VERSION_ADVICE,
            [job.process(banner) for banner in odd],
        )


def settings_differ(job: Job) -> Iterator[Finding]:
    up = _processes([comm for comm in job.rows["comms"] if comm["completed"]])
    for name, rows in grouped(job.rows["settings"], lambda row: row["setting"]).items():
        rows = _processes(rows)
        have = set(map(process_of, rows))
        # Early versions let only rank 0 report these, although every rank has them.
        early = name.endswith(("RINGS", "BUFFSIZE")) and all(map(is_leader, job.rows["banners"]))
        only_first = early and all(job.process(row)["rank"] == 0 for row in rows)
        if _SHARED.match(name) and rows and not only_first:
            default = "0" if name.endswith("_DISABLE") else None
            rows += [c | {"value": default} for c in up if process_of(c) not in have]
        if _OWN.search(name) or not (odd := minority(rows, lambda r: str(r["value"]).lower())):
            continue
        harmful = _SHARED.match(name) or (_RISKY.match(name) and job.is_troubled)
        values = grouped(rows, lambda row: "unset" if row["value"] is None else row["value"])
        parts = (f"{v} on {listed((r['host'] for r in own), 3)}" for v, own in values.items())
        yield Finding(
            "settings_differ",
            job.severity if harmful else "warning",
            odd[0],
            f"{name} is {'; '.join(parts)}",
            f"Give every rank the same {name}; check the launcher's exports and /etc/nccl.conf.",
            [job.process(row) for row in odd],
        )
