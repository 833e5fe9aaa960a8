"""Rules about a network that works, but slower than it could: in logs, and in XML files."""

from collections.abc import Iterator, Mapping

from polars_nccl._base.groups import grouped
from polars_nccl._base.text import listed
from polars_nccl._check import synthetic
from polars_nccl._check.job import Job
from polars_nccl._check.machine import GraphFile, Machine, Node
from polars_nccl._check.records import NetPath, Rings
from polars_nccl._check.rule import Example, Hit, Impact, Rule, Tier, detects
from polars_nccl._check.rules.common import hosts_of
from polars_nccl._check.signatures.facts import AdapterUnusable, PluginFailed, PluginFoundAdapters
from polars_nccl._jobs.records import Rank

# The path types that stay below one PCI switch.
_CLOSE = ("PIX", "PXB")
# A logged network device's id has its host's number above these bits.
_NET_ID_BITS = 56


@detects(
    Rule(
        code="sockets_despite_ib",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="A job on several hosts used TCP, although the host or its peers have RDMA adapters. "
        "The hosts that did so are blamed.",
        needs="`NCCL_DEBUG=INFO`.",
        advice="Run ibv_devinfo where the job runs. Give a container /dev/infiniband, libibverbs "
        "and locked memory, and unset NCCL_IB_DISABLE and NCCL_NET.",
    ),
    Example(
        files=synthetic.log(
            synthetic.info(0, "Using network IB"),
            synthetic.info(1, "Using network Socket"),
            synthetic.ready(2),
        ),
        message="node1 used TCP sockets despite having InfiniBand",
    ),
)
def sockets_despite_ib(job: Job) -> Iterator[Hit]:
    some_use_ib = any((rank.network or "").startswith("IB") for rank in job.ranks)
    with_efa = {note.host for note, _ in job.noted(PluginFoundAdapters)}
    with_adapters = {line.host for line, _ in job.facts(PluginFailed)} & with_efa
    with_adapters |= {line.host for line, _ in job.facts(AdapterUnusable)}
    on_sockets = (rank for rank in job.ranks if rank.network == "Socket")
    slow = [
        rank for rank in on_sockets if some_use_ib or _has_ib(rank) or rank.host in with_adapters
    ]
    if not slow:
        return
    spans_hosts = len({rank.host for rank in job.ranks}) > 1 or (slow[0].nnodes or 1) > 1
    if spans_hosts:
        message = f"{listed(rank.host for rank in slow)} used TCP sockets despite having InfiniBand"
        yield Hit(at=slow[0], message=message, blamed=hosts_of(slow))


def _has_ib(rank: Rank) -> bool:
    has_ip_over_ib = any(name.startswith("ib") for name in rank.socket_interfaces or ())
    return has_ip_over_ib or bool(rank.ib_adapters)


@detects(
    Rule(
        code="gpudirect_off",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="A host's network traffic goes through its main memory, although other hosts of the "
        "job use GPUDirect RDMA, or a NIC shares a PCI switch with a GPU.",
        needs="`NCCL_DEBUG=INFO`, with the `GRAPH` subsystem for the switches; or a topology XML.",
        advice="See lsmod | grep peermem. Run modprobe nvidia-peermem or enable DMA-BUF, turn ACS "
        "off on the PCI switches, and unset NCCL_NET_GDR_LEVEL.",
    ),
    Example(
        files=synthetic.log(
            synthetic.ready(2),
            synthetic.info(0, "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA"),
            synthetic.info(1, "Channel 00/0 : 1[0] -> 0[0] [send] via NET/IB/0"),
        ),
        message="GPUDirect RDMA is off on node1, although node0 uses it",
    ),
)
def gpudirect_off_in_log(job: Job) -> Iterator[Hit]:
    over_rdma = (own for own in job.connections if own.network not in (None, "Socket"))
    by_host = grouped(over_rdma, lambda connection: connection.host)
    direct = {host: own for host, own in by_host.items() if any(each.gdr for each in own)}
    close = {path.host for path in job.net_paths if path.path_type in _CLOSE}
    # Where GPUDirect is off, NCCL may already show the path as PHB; then only the peers tell.
    indirect = [
        own[0] for host, own in by_host.items() if host not in direct and (direct or host in close)
    ]
    if indirect:
        hosts = listed(connection.host for connection in indirect)
        reason = (
            f"{listed(direct, 3)} uses it" if direct else "a NIC shares a PCI switch with a GPU"
        )
        message = f"GPUDirect RDMA is off on {hosts}, although {reason}"
        yield Hit(at=indirect[0], message=message, blamed=hosts_of(indirect))


@detects(
    gpudirect_off_in_log.rule,
    Example(
        files={
            "topo.xml": synthetic.topology(
                '<pci busid="0000:20:00.0">', synthetic.gpu(0), synthetic.nic(0, gdr=0), "</pci>"
            )
        },
        message="GPUDirect RDMA is off although a PCI switch joins GPU/0-1000 and mlx5_0",
    ),
)
def gpudirect_off_in_topology(machine: Machine) -> Iterator[Hit]:
    parents = {node.node: node.parent for node in machine.nodes}
    nets_below = grouped(machine.of_kind("net"), lambda net: _top_switch(net, parents))
    pairs: dict[Node, Node] = {}
    for gpu in machine.of_kind("gpu"):
        nets = nets_below.get(_top_switch(gpu, parents), [])
        if nets and (gpu.gdr is False or all(net.gdr is False for net in nets)):
            pairs[gpu] = nets[0]
    if pairs:
        joined = listed((f"{gpu.node} and {_net_name(net)}" for gpu, net in pairs.items()), 3)
        message = f"GPUDirect RDMA is off although a PCI switch joins {joined}"
        yield Hit(at=next(iter(pairs)), message=message)


def _top_switch(device: Node, parents: Mapping[str, str | None]) -> str | None:
    """The outermost PCI element above a device. Devices that share one need no CPU."""
    chain = [device.node]
    while (parent := parents.get(chain[-1])) and parent not in chain:
        chain.append(parent)
    return next((above for above in reversed(chain[1:]) if above.startswith("PCI")), None)


def _net_name(net: Node) -> str:
    return net.net_name or net.node


@detects(
    Rule(
        code="nic_unused",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what="No ring uses one of the fastest NICs of a host.",
        needs="`NCCL_DEBUG=INFO` with the `GRAPH` subsystem; or a graph XML with one topology XML "
        "in its folder.",
        advice="Check NCCL_IB_HCA, NCCL_MAX_NCHANNELS and that the job uses the GPUs beside them.",
    ),
    Example(
        files=synthetic.log(
            synthetic.info(0, "GPU/0-1000 :NET/0-0 (3/24.0/PIX) NET/0-1 (3/24.0/PIX)"),
            synthetic.info(
                0, "Pattern 4, crossNic 0, nChannels 1, bw 24.0/24.0, type LOC/PIX, sameChannels 1"
            ),
            synthetic.info(0, " 0 : NET/0-0 GPU/0-0 NET/0-0"),
        ),
        message="no ring uses NET/0-1 on node0",
    ),
)
def nic_unused_in_log(job: Job) -> Iterator[Hit]:
    rings_of = grouped(job.rings, lambda rings: rings.host)
    unused: dict[Rings, list[NetPath]] = {}
    for host, paths in grouped(job.net_paths, lambda path: path.host).items():
        used = {net % 2**_NET_ID_BITS for rings in rings_of.get(host, []) for net in rings.nets}
        fastest = max(path.bandwidth_gbs or 0 for path in paths)
        best = [own for own in paths if own.path_type in _CLOSE and own.bandwidth_gbs == fastest]
        if used and (spare := [path for path in best if _net_number(path) not in used]):
            unused[rings_of[host][0]] = spare
    if unused:
        first = next(iter(unused))
        nets = listed(path.target for path in unused[first])
        message = f"no ring uses {nets} on {listed(rings.host for rings in unused)}"
        yield Hit(at=first, message=message, blamed=hosts_of(unused))


def _net_number(path: NetPath) -> int:
    """The 10 of `NET/0-a`."""
    return int(path.target.split("-")[1], 16)


@detects(
    nic_unused_in_log.rule,
    Example(
        files={
            "topo.xml": synthetic.topology(
                synthetic.gpu(0), synthetic.gpu(1), synthetic.nic(0), synthetic.nic(1)
            ),
            "graph.xml": '<graphs version="1"><graph id="0" pattern="4" nchannels="1">\n'
            '  <channel><net dev="0"/><gpu dev="0"/><gpu dev="1"/><net dev="0"/></channel>\n'
            "</graph></graphs>\n",
        },
        message="no ring uses mlx5_1",
    ),
)
def nic_unused_in_graph(graph: GraphFile) -> Iterator[Hit]:
    used = graph.rings.nets
    nets = graph.machine.of_kind("net")
    fastest = max((net.speed_mbps or 0 for net in nets), default=0)
    unused = [net for net in nets if net.speed_mbps == fastest and net.dev not in used]
    # A job on some of the GPUs is right to use only as many NICs.
    if unused and 0 < len(used) < len(graph.machine.of_kind("gpu")):
        yield Hit(at=graph.rings, message=f"no ring uses {listed(map(_net_name, unused))}")
