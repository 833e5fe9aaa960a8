"""Rules about jobs whose ranks never came together, or came together unequal.

A communicator is *stuck* if its ranks began to initialise, and none of them finished.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import counted, listed
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.records import Setting
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules.common import (
    hosts_of,
    minority,
    most_candidates,
    one_per_process,
    values_by_host,
    who,
)
from polars_nccl._check.rules.deaths import application_error, process_died
from polars_nccl._check.rules.standing import as_standstill, may_still_run
from polars_nccl._check.rules.watchdog import evenly_spaced
from polars_nccl._check.rules.writers import without_aftermath
from polars_nccl._check.settings import Agreement, agreement_on
from polars_nccl._check.signatures.codes import RANK_COUNT_MISMATCH, VERSIONS_DIFFER
from polars_nccl._check.signatures.facts import AwaitedId, ListedDevices
from polars_nccl._check.signatures.signature import NCCL
from polars_nccl._jobs.communicators import Communicator
from polars_nccl._jobs.records import Record

_NEEDS_ALL_LOGS = "`NCCL_DEBUG=INFO`, and the log of every rank."
_LAUNCHER_ADVICE = (
    "Check how the launcher or MPI_Comm_split numbers the processes: every rank needs the same id "
    "and size. If ldd on the program and which mpirun show different MPI libraries, use one."
)


def _fullest_incomplete(job: Job) -> Communicator | None:
    """Of the stuck communicators that lack ranks, the one that most ranks wait in."""
    if job.is_deduplicated:
        return None
    incomplete = [own for own in job.stuck_communicators if own.missing]
    return max(incomplete, key=lambda own: (len(own.ranks), own.size), default=None)


@detects(
    Rule(
        code="communicator_split",
        tier=Tier.CAUSE,
        impact=Impact.FAILS,
        what="The processes of one job got different communicator ids, so each part waits for the "
        "others. A lone process that is apart is blamed. Up to NCCL 2.21 the only sign is that two "
        "processes print the version, which leaves two candidates.",
        needs=_NEEDS_ALL_LOGS,
        advice=_LAUNCHER_ADVICE,
    ),
    Example(
        files=synthetic.log(
            synthetic.started(0), synthetic.started(1), synthetic.started(2, comm_id="0xdef")
        ),
        message="node2 started a communicator of its own, as rank 2 of 3, while the one of 3 lacks "
        "rank 2",
    ),
)
def communicator_split(job: Job) -> Iterator[Hit]:
    yield from _split_by_ids(job)
    yield from _split_by_banners(job)


def _split_by_ids(job: Job) -> Iterator[Hit]:
    main = _fullest_incomplete(job)
    # Once a communicator is up the ranks have met, and others that wait are groups of their own.
    if main is None or len(job.stuck_communicators) < len(job.communicators):
        return
    inside = {rank.process for rank in main.ranks}
    ranks = (rank for communicator in job.communicators for rank in communicator.ranks)
    outside = [rank for rank in ranks if rank.process not in inside]
    if not outside:
        return
    first = outside[0]
    if len(outside) >= len(main.ranks):
        blamed = hosts_of([*main.ranks, *outside])
    elif len(outside) == 1 and main.missing.count == 1:
        blamed = [Party(first.host, main.missing.first(1)[0])]
    else:
        blamed = hosts_of(outside)
    message = (
        f"{first.host} started a communicator of its own, as rank {first.rank} of {first.nranks}, "
        f"while the one of {main.size} lacks rank {main.missing}"
    )
    yield Hit(at=first, message=message, blamed=blamed)


def _split_by_banners(job: Job) -> Iterator[Hit]:
    """In the versions in which only rank 0 prints a banner, ranks that wait print nothing."""
    banners = {own.process: own for own in job.banners if own.is_of_rank_0 and own.host}
    has_advanced = any([job.ranks, job.callers, job.connections, job.net_paths, job.rings])
    if len(banners) > 1 and not has_advanced and not job.is_finished:
        leaders = list(banners.values())
        blamed = hosts_of(leaders)
        message = f"{who(blamed)} each took itself for rank 0, and no communicator came up"
        yield Hit(at=leaders[1], message=message, blamed=blamed)


@detects(
    RANK_COUNT_MISMATCH,
    Example(
        files=synthetic.log(
            synthetic.started(0), synthetic.started(1), synthetic.started(2, nranks=4)
        ),
        message="the communicator's size is 3 on node0, node1; 4 on node2",
    ),
)
def ranks_conflict(job: Job) -> Iterator[Hit]:
    for communicator in job.stuck_communicators:
        by_number = grouped(communicator.ranks, lambda rank: rank.rank).values()
        rivals = [ranks for ranks in by_number if len(ranks) > 1]
        if odd := minority(communicator.ranks, lambda rank: rank.nranks):
            sizes = grouped(communicator.ranks, lambda rank: rank.nranks)
            message = f"the communicator's size is {values_by_host(sizes, 3)}"
        elif rivals:
            odd = rivals[0]
            message = f"{len(odd)} processes each took rank {odd[0].rank}"
        else:
            continue
        blamed = [Party(rank.host, rank.rank) for rank in odd]
        yield Hit(at=odd[0], message=message, blamed=blamed, advice=_LAUNCHER_ADVICE)
        return


@detects(
    Rule(
        code="rank_absent",
        tier=Tier.CAUSE,
        impact=Impact.FAILS,
        what="Some ranks began to initialise and waited for one that never came, which is blamed. "
        "A log that was not collected looks the same, so this is only a warning if most logs are "
        "missing and the job has not failed. A rank that has logged its first lines "
        "[may still come](check.md#jobs-that-may-still-run). Under PyTorch, ranks that wait in "
        "vain for their communicator's id blame its rank 0.",
        needs="`NCCL_DEBUG=INFO`, NCCL 2.23 or later, and the log of every rank; or PyTorch's "
        "exceptions.",
        advice="See with pgrep -a on its host whether that process was started. If so, py-spy dump "
        "shows what delays it; if not, mend the launcher's list of hosts. A log that is missing "
        "from the source looks the same.",
    ),
    Example(
        files=synthetic.log(synthetic.started(0), synthetic.started(1)),
        message="2 of 3 ranks began to initialise and waited; no log shows rank 2",
    ),
    yields_to=[communicator_split, ranks_conflict],
)
def rank_absent(job: Job) -> Iterator[Hit]:
    stuck = _fullest_incomplete(job)
    if stuck is None or job.world is None or job.is_finished:
        return
    # Before 2.23 the START line comes after all ranks have met, so only their logs can be missing.
    waiting = {rank.process for rank in stuck.ranks}
    banners = [banner for banner in job.banners if banner.process in waiting or not banner.host]
    if any(banner.release < (2, 23) for banner in banners):
        return
    message = (
        f"{len(stuck.ranks)} of {stuck.size} ranks began to initialise and waited; "
        f"no log shows rank {stuck.missing}"
    )
    if stuck.size < job.world.size:
        message += " of that group"
        blamed = _absent_from_group(job, job.world)
    else:
        blamed = _absent_from_world(job, stuck)
    most_are_missing = 2 * len(stuck.ranks) < stuck.size
    is_mild = most_are_missing and not job.has_failed
    hit = Hit(at=stuck.ranks[0], message=message, blamed=blamed, is_mild=is_mild)
    if job.has_failed:
        yield hit
    elif stuck.size < job.world.size or _on_their_way(job):
        yield as_standstill(job, hit)
    else:
        yield replace(hit, message=f"{message}; {may_still_run(job)}")


@detects(
    rank_absent.rule,
    Example(
        files=synthetic.log(
            synthetic.raised(
                "RuntimeError: [1] is setting up NCCL communicator and retrieving ncclUniqueId "
                "from [0] via c10d key-value store by key '0', but store->get('0') got error: wait "
                "timeout after 600000ms",
                rank=1,
            )
        ),
        message="1 rank waited in vain for rank 0 to publish their communicator's id",
    ),
    yields_to=[application_error, process_died],
)
def id_never_published(job: Job) -> Iterator[Hit]:
    awaited = dict(job.facts(AwaitedId))
    lines = without_aftermath(job, list(awaited))
    if not lines:
        return
    in_group = {line.rank: awaited[line].rank for line in lines if line.rank is not None}
    leader: int | None = None
    if in_group and (members := evenly_spaced(in_group)):
        leader = members.start
    # Without their ranks in the job, writers whose numbers repeat are of several groups.
    elif not in_group and all(line.repeats == 1 for line in lines):
        leader = 0
    count = len(in_group or {own.rank for own in awaited.values()})
    awaited_rank = "their group's first rank" if leader is None else f"rank {leader}"
    yield Hit(
        at=lines[0],
        message=f"{counted(count, 'rank')} waited in vain for {awaited_rank} to publish their "
        "communicator's id",
        blamed=[] if leader is None else [job.party_with_rank(leader)],
        advice="That rank was busy or dead, which py-spy dump tells apart. Do its long work before "
        "the job, or raise the timeout of init_process_group.",
    )


def _on_their_way(job: Job) -> list[Record]:
    """The processes that logged something, but began no communicator."""
    begun = {rank.process for rank in job.ranks}
    early: list[Record] = [*job.banners, *job.settings, *job.notes]
    early += [line for line in job.lines if line.origin == NCCL]
    firsts = one_per_process(early)
    return [record for record in firsts if record.pid is not None and record.process not in begun]


def _absent_from_group(job: Job, world: Communicator) -> list[Party]:
    """A group numbers its ranks anew. Those that it lacks wait in none, and have made fewest."""
    made = grouped(job.ranks, lambda rank: rank.process)
    waiting = {rank.process for stuck in job.stuck_communicators for rank in stuck.ranks}
    free = [rank for rank in world.ranks if rank.process not in waiting]
    if not free or world.missing:
        return []
    by_count = grouped(free, lambda rank: len(made.get(rank.process, ())))
    return [Party(rank.host, rank.rank) for rank in by_count[min(by_count)]]


def _absent_from_world(job: Job, stuck: Communicator) -> list[Party]:
    """Processes that logged something, but began no communicator, may show the absentees' host."""
    absent = [job.party_with_rank(rank) for rank in stuck.missing.first(most_candidates(job))]
    early = _on_their_way(job)
    if len(early) == stuck.missing.count and len({record.host for record in early}) == 1:
        return [Party(party.host or early[0].host, party.rank) for party in absent]
    return absent


@detects(
    Rule(
        code="init_incomplete",
        tier=Tier.SYMPTOM,
        impact=Impact.FAILS,
        what="All ranks began to initialise, and none finished. Logs that merely end give "
        "[no error](check.md#jobs-that-may-still-run).",
        needs=_NEEDS_ALL_LOGS,
        advice="Compare the ranks' Bootstrap lines, and try their addresses with nc -zv. Name an "
        "interface that all hosts share in NCCL_SOCKET_IFNAME.",
    ),
    Example(
        files=synthetic.log(*map(synthetic.started, range(3))),
        message="all 3 ranks began to initialise, and none finished",
    ),
)
def init_incomplete(job: Job) -> Iterator[Hit]:
    stuck = next((own for own in job.stuck_communicators if not own.missing), None)
    if stuck is not None and not job.is_finished:
        message = f"all {stuck.size} ranks began to initialise, and none finished"
        yield as_standstill(job, Hit(at=stuck.ranks[0], message=message))


@detects(
    VERSIONS_DIFFER,
    Example(
        files=synthetic.log(
            synthetic.info(0, "NCCL version 2.28.9+cuda13.0"),
            synthetic.info(1, "NCCL version 2.28.9+cuda13.0"),
            synthetic.info(2, "NCCL version 2.27.7+cuda13.0"),
            synthetic.ready(),
        ),
        message="the ranks run different libraries: 2.27.7 on node2; 2.28.9 on node1, node0",
    ),
)
def versions_differ(job: Job) -> Iterator[Hit]:
    banners = one_per_process(job.banners)
    if odd := minority(banners, lambda banner: banner.nccl_version):
        versions = grouped(banners, lambda banner: banner.nccl_version)
        yield Hit(
            at=odd[0],
            message=f"the ranks run different libraries: {values_by_host(versions, 6)}",
            blamed=[job.party_of(banner) for banner in odd],
        )


@detects(
    VERSIONS_DIFFER,
    Example(
        files=synthetic.log(
            synthetic.info(0, "NCCL version 2.22.3+cuda12.4"),
            synthetic.info(1, "NET/Socket : Using [0]eth0:10.0.0.1<0>"),
            synthetic.warning(0, "Message truncated : received 112 bytes instead of 108"),
        ),
        message="node0 runs 2.22.3, in which every process prints its version, but node1 printed "
        "none and so is older",
    ),
    yields_to=[versions_differ],
)
def older_version_is_silent(job: Job) -> Iterator[Hit]:
    recent = [banner for banner in job.banners if not banner.is_of_rank_0]
    if not recent or not job.has_failed or job.came_up or job.is_deduplicated:
        return
    hosts = {banner.host for banner in recent}
    # A process lists its devices after its banner, so the banner is not merely still to come.
    silent = [note for note, _ in job.noted(ListedDevices) if note.host not in hosts]
    if None in hosts or not silent:
        return
    older = {note.host for note in silent}
    odd = minority(sorted(hosts | older, key=str), older.__contains__)
    message = (
        f"{recent[0].host} runs {recent[0].nccl_version}, in which every process prints its "
        f"version, but {listed(note.host for note in silent)} printed none and so is older"
    )
    yield Hit(at=silent[0], message=message, blamed=[Party(host) for host in odd])


@detects(
    Rule(
        code="settings_differ",
        tier=Tier.CAUSE,
        impact=Impact.CAN_FAIL,
        what="Some ranks have another value of a setting, and the minority is blamed. Ranks must "
        "agree on the algorithm, protocol, buffer sizes, channels and network. Switches such as "
        "`NCCL_P2P_DISABLE` are an error only in a job that failed, and other settings are only "
        "a warning. Host ids, file names, interfaces and adapters may differ.",
        needs="`NCCL_DEBUG=INFO`. If `NCCL_DEBUG_SUBSYS` is set, it must include `ENV`.",
        advice="Compare env | grep NCCL_ and /etc/nccl.conf on those hosts, under the launcher, "
        "and give every rank the same value.",
    ),
    Example(
        files=synthetic.log(
            synthetic.info(2, "NCCL_PROTO set by environment to LL"), synthetic.ready()
        ),
        message="NCCL_PROTO is LL on node2; unset on node1, node0",
    ),
)
def settings_differ(job: Job) -> Iterator[Hit]:
    for name, reported in grouped(job.settings, lambda setting: setting.setting).items():
        agreement = agreement_on(name)
        if agreement is Agreement.NONE:
            continue
        values: dict[Record, str | None] = {own: own.value for own in one_per_process(reported)}
        if agreement is Agreement.REQUIRED and not job.is_deduplicated:
            values |= _defaults(job, name, one_per_process(reported))
        if hit := _unequal_setting(job, name, values):
            yield hit


def _defaults(job: Job, name: str, reported: Sequence[Setting]) -> dict[Record, str | None]:
    """The processes that came up without reporting a setting that NCCL always reads."""
    # Early versions let only rank 0 report these, although every rank has them.
    is_for_rank_0 = name.endswith(("RINGS", "BUFFSIZE")) and all(
        banner.is_of_rank_0 for banner in job.banners
    )
    if not reported or (is_for_rank_0 and all(job.party_of(own).rank == 0 for own in reported)):
        return {}
    reporters = {setting.process for setting in reported}
    came_up = one_per_process([rank for rank in job.ranks if rank.completed])
    default = "0" if name.endswith("_DISABLE") else None
    return {rank: default for rank in came_up if rank.process not in reporters}


def _unequal_setting(job: Job, name: str, values: dict[Record, str | None]) -> Hit | None:
    odd = minority(list(values), lambda record: str(values[record]).lower())
    if not odd:
        return None
    agreement = agreement_on(name)
    does_harm = agreement is Agreement.REQUIRED or (
        agreement is Agreement.ADVISED and job.has_failed
    )
    by_value = grouped(values, lambda record: "unset" if values[record] is None else values[record])
    return Hit(
        at=odd[0],
        message=f"{name} is {values_by_host(by_value, 3)}",
        blamed=[job.party_of(record) for record in odd],
        advice=f"Compare env | grep {name} and /etc/nccl.conf on those hosts, under the "
        "launcher, and give every rank the same value.",
        is_mild=not does_harm,
    )
