"""Rules about hosts that are set up so that their ranks cannot reach each other or their GPUs."""

from collections.abc import Iterator

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import listed
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects
from polars_nccl._check.rules.common import hosts_of, minority, values_by_host
from polars_nccl._check.rules.hangs import collective_mismatch, rank_behind
from polars_nccl._check.rules.writers import quoted
from polars_nccl._check.signatures import codes, facts

_HOST_ONLY_INTERFACES = ("lo", "docker", "br-", "veth", "virbr")
_HOST_ONLY_ADDRESSES = ("127.", "172.17.", "fe80:")


@detects(
    codes.DRIVER_TOO_OLD,
    Example(
        files=synthetic.log(
            synthetic.info(0, "cudaDriverVersion 12020"),
            synthetic.info(0, "NCCL version 2.28.9+cuda13.0"),
            synthetic.warning(0, "Cuda failure 'unknown error'"),
        ),
        message="NCCL was built for CUDA 13, but the driver on node0 is for CUDA 12",
    ),
)
def driver_below_build(job: Job) -> Iterator[Hit]:
    """Within a major version of CUDA, an older driver does."""
    if not job.has_failed or job.came_up:
        return
    builds = {banner.process: banner.cuda_major or 0 for banner in job.banners}
    drivers = {note: driver.number // 1000 for note, driver in job.noted(facts.DriverVersion)}
    if old := [note for note, major in drivers.items() if 0 < major < builds.get(note.process, 0)]:
        message = (
            f"NCCL was built for CUDA {builds[old[0].process]}, but the driver on "
            f"{listed(note.host for note in old)} is for CUDA {drivers[old[0]]}"
        )
        yield Hit(at=old[0], message=message, blamed=hosts_of(old))


@detects(
    codes.WRONG_INTERFACE,
    Example(
        files=synthetic.log(synthetic.warning(1, "Connect to 172.17.0.2<4711> failed : timed out")),
        message="172.17.0.2 cannot be reached from another host: Connect to 172.17.0.2<4711> "
        "failed : timed out",
    ),
)
def address_is_host_only(job: Job) -> Iterator[Hit]:
    # Where ranks have met over these addresses, a refused connection means that one died.
    if job.came_up:
        return
    listeners = dict(job.noted(facts.Listens))
    local = [
        note for note, own in listeners.items() if own.interface.startswith(_HOST_ONLY_INTERFACES)
    ]
    local_addresses = {listeners[note].address for note in local}
    for line, failure in job.facts(facts.ConnectFailed):
        address = failure.address
        if address not in local_addresses and not address.startswith(_HOST_ONLY_ADDRESSES):
            continue
        may_be_own = address.startswith("127.") or job.host_at(address) is not None
        if may_be_own and len(job.roster.hosts) < 2:
            continue
        is_only_some = len(local) < len(listeners)
        message = f"{address} cannot be reached from another host: {quoted([line])}"
        yield Hit(at=line, message=message, blamed=hosts_of(local) if is_only_some else [])
        return


@detects(
    Rule(
        code="networks_differ",
        tier=Tier.CAUSE,
        impact=Impact.CAN_FAIL,
        what="The hosts of a communicator chose different networks or plugins, which cannot "
        "connect to each other. The minority is blamed. Two kinds of InfiniBand plugin may get "
        "along, so for them it is only a warning unless the job has failed.",
        needs="`NCCL_DEBUG=INFO`.",
        advice="Compare the NET/Plugin lines and ibv_devinfo on those hosts. Install the same "
        "plugin on all, or turn it off on all with NCCL_NET_PLUGIN=none.",
    ),
    Example(
        files=synthetic.log(
            synthetic.info(0, "Using network IB"),
            synthetic.info(1, "Using network IB"),
            synthetic.info(2, "Using network Socket"),
            synthetic.ready(),
        ),
        message="the network is IB on node0, node1; Socket on node2",
    ),
)
def networks_differ(job: Job) -> Iterator[Hit]:
    if job.is_finished:
        return
    for communicator in job.communicators:
        ranks = [rank for rank in communicator.ranks if rank.network]
        networks = grouped(ranks, lambda rank: rank.network or "")
        if len(networks) > 1 and len({rank.host for rank in ranks}) > 1:
            odd = minority(ranks, lambda rank: rank.network)
            may_get_along = all(network.startswith("IB") for network in networks)
            yield Hit(
                at=odd[0],
                message=f"the network is {values_by_host(networks, 3)}",
                blamed=hosts_of(odd),
                is_mild=may_get_along and not job.has_failed,
            )
            return
    if clashes := [line for line, _ in job.facts(facts.ProtocolsClash)]:
        yield Hit(at=clashes[0], message=quoted(clashes), is_mild=not job.has_failed)


@detects(
    Rule(
        code="wrong_gid",
        tier=Tier.CAUSE,
        impact=Impact.CAN_FAIL,
        what="On RoCE, a connection could not be set up or its first transfer got no answer, and "
        "the GID is link-local or was chosen by `NCCL_IB_GID_INDEX`.",
        needs="`NCCL_DEBUG=INFO`; `WARN` is enough where the warning shows the GID.",
        advice="Find the RoCE v2 GID with an IPv4 address in show_gids, often 3, and put it in "
        "NCCL_IB_GID_INDEX; from NCCL 2.21 leave that unset. If only some collectives fail, try "
        "NCCL_CROSS_NIC=0.",
    ),
    Example(
        files=synthetic.log(
            synthetic.info(0, "NCCL_IB_GID_INDEX set by environment to 1."),
            synthetic.warning(0, "Call to ibv_modify_qp failed with error Connection timed out"),
        ),
        message="NCCL_IB_GID_INDEX is 1: Call to ibv_modify_qp failed with error Connection timed "
        "out",
    ),
)
def wrong_gid(job: Job) -> Iterator[Hit]:
    lines = [line for line, _ in job.facts(facts.NoRoute)]
    # Later in a job, the same error means that the peer or its link died.
    if not job.got_past_first_transfer:
        unanswered = [line for line, _ in job.facts(facts.TransferUnanswered)]
        is_shown_early = job.stopped_at_first_transfer
        lines += [
            own for own in unanswered if is_shown_early or own.meaning.has(facts.LinkLocalGid)
        ]
    if not lines or any(job.noted(facts.NativeInfiniBand)):
        return
    chosen = [own.value for own in job.settings if own.setting == "NCCL_IB_GID_INDEX"]
    if link_local := [line for line in lines if line.meaning.has(facts.LinkLocalGid)]:
        yield Hit(at=link_local[0], message=f"the GID is link-local: {quoted(link_local)}")
    elif chosen and chosen[0] != "-1":
        yield Hit(at=lines[0], message=f"NCCL_IB_GID_INDEX is {chosen[0]}: {quoted(lines)}")


@detects(
    Rule(
        code="p2p_hang",
        tier=Tier.SYMPTOM,
        impact=Impact.FAILS,
        what="The GPUs of one host connected to each other directly, and their first collective "
        "never ended: nccl-tests printed no row, or every rank timed out in its first work. Mostly "
        "ACS or the IOMMU diverts their writes. The host is blamed.",
        needs="`NCCL_DEBUG=INFO`.",
        advice="NCCL_P2P_DISABLE=1 confirms it. Turn ACS or the IOMMU off in the BIOS, or boot "
        "with iommu=pt.",
    ),
    Example(
        files=synthetic.log(
            (
                synthetic.ready(2)
                + synthetic.info(0, "Channel 00/0 : 0[0] -> 1[1] via P2P/IPC")
                + synthetic.timeout(0, number=1)
                + synthetic.timeout(1, number=1)
            ).replace("node1", "node0")
        ),
        message="all 2 ranks on node0 came up and connected by P2P, and their first collective "
        "never ended",
    ),
    yields_to=[collective_mismatch, rank_behind],
)
def p2p_hang(job: Job) -> Iterator[Hit]:
    world = job.world
    direct = [own for own in job.connections if own.transport == "P2P"]
    if world is None or world.missing or not direct or not job.stopped_at_first_transfer:
        return
    if len(job.roster.hosts) > 1 or not all(rank.completed for rank in world.ranks):
        return
    timed_out = {line.job_rank for line, _ in job.facts(facts.TimedOut)} - {None}
    is_cut_short = any(launch.status == "incomplete" for launch in job.launches)
    if is_cut_short or len(timed_out) == world.size:
        host = direct[0].host
        message = (
            f"all {world.size} ranks on {host} came up and connected by P2P, and their first "
            "collective never ended"
        )
        yield Hit(at=direct[0], message=message, blamed=[Party(host)])
