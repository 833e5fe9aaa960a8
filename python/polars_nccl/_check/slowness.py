"""Rules about what a job's log says of its network."""

from collections.abc import Iterator

from polars_nccl._base.text import listed
from polars_nccl._check.model import Finding, Job, Row, grouped

_CLOSE = ("PIX", "PXB")
GDR_ADVICE = (
    "Load nvidia-peermem or enable DMA-BUF, turn ACS off on the PCI switches, and check "
    "NCCL_NET_GDR_LEVEL."
)
UNUSED_ADVICE = "Check NCCL_IB_HCA, NCCL_MAX_NCHANNELS and that the job uses the GPUs beside them."


def _hosts(rows: list[Row]) -> list[Row]:
    return [{"host": row["host"]} for row in rows]


def sockets_despite_ib(job: Job) -> Iterator[Finding]:
    comms = job.rows["comms"]
    on_sockets = [comm for comm in comms if comm["network"] == "Socket"]
    others_have_it = any((comm["network"] or "").startswith("IB") for comm in comms)

    def has_ib(comm: Row) -> bool:
        over_ib = any(name.startswith("ib") for name in comm["socket_interfaces"] or ())
        return bool(comm["ib_adapters"]) or over_ib or others_have_it

    slow = [comm for comm in on_sockets if has_ib(comm)]
    if slow and len({comm["host"] for comm in comms}) + ((slow[0]["nnodes"] or 1) > 1) > 1:
        yield Finding(
            "sockets_despite_ib",
            "warning",
            slow[0],
            f"{listed(comm['host'] for comm in slow)} used TCP sockets despite having InfiniBand",
            "Unset NCCL_IB_DISABLE and NCCL_NET; give a container /dev/infiniband and libibverbs.",
            _hosts(slow),
        )


def gpudirect_off(job: Job) -> Iterator[Finding]:
    """Logged paths that stay below one switch, on a host whose traffic all goes through memory."""
    close = {path["host"] for path in job.rows["paths"] if path["path_type"] in _CLOSE}
    rdma = [row for row in job.rows["connections"] if row["network"] not in (None, "Socket")]
    by_host = grouped(rdma, lambda row: row["host"])
    direct = [host for host, rows in by_host.items() if any(row["gdr"] for row in rows)]
    # Where GPUDirect is off, NCCL may already show the path as PHB; then only the peers tell.
    off = [
        rows[0]
        for host, rows in by_host.items()
        if host not in direct and (direct or host in close)
    ]
    if off:
        reason = (
            f"{listed(direct, 3)} uses it" if direct else "a NIC shares a PCI switch with a GPU"
        )
        message = (
            f"GPUDirect RDMA is off on {listed(row['host'] for row in off)}, although {reason}"
        )
        yield Finding("gpudirect_off", "warning", off[0], message, GDR_ADVICE, _hosts(off))


def nic_unused(job: Job) -> Iterator[Finding]:
    rings = grouped(job.rows["graphs"], lambda graph: graph["host"])
    idle = []
    for host, paths in grouped(job.rows["paths"], lambda path: path["host"]).items():
        graphs = rings.get(host, [])
        used = {net % 2**56 for g in graphs for nets in g["channel_nets"] or () for net in nets}
        fastest = max(path["bandwidth_gbs"] for path in paths)
        good = [p for p in paths if p["path_type"] in _CLOSE and p["bandwidth_gbs"] == fastest]
        if used and (spare := [p for p in good if int(p["target"].split("-")[1], 16) not in used]):
            idle.append(graphs[0] | {"nets": listed(path["target"] for path in spare)})
    if idle:
        message = f"no ring uses {idle[0]['nets']} on {listed(graph['host'] for graph in idle)}"
        yield Finding("nic_unused", "warning", idle[0], message, UNUSED_ADVICE, _hosts(idle))
