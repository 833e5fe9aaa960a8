"""Rules about the bandwidth that a launch of nccl-tests measured."""

from collections.abc import Iterator

from polars_nccl._base.text import size
from polars_nccl._check import synthetic
from polars_nccl._check.records import Delivery
from polars_nccl._check.rule import Example, Hit, Impact, Party, Rule, Tier, detects

# The healthy runs behind this figure are in docs/expected.md.
_LEAST_SHARE = 0.4


@detects(
    Rule(
        code="below_expected",
        tier=Tier.REMARK,
        impact=Impact.SLOWS,
        what=f"At its largest sizes, of 32 MiB or more, a launch stayed below {_LEAST_SHARE:.0%} "
        "of the bus bandwidth that [NCCL's own model](expected.md) estimates for its graphs. The "
        "launch's hosts are the candidates.",
        needs="The output of nccl-tests, and its graphs: logged with `NCCL_DEBUG_SUBSYS=GRAPH`, in "
        "a graph XML or topology file beside it, or from `--topology`.",
        advice="Rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH to see which links it "
        "uses, and look for a slow link, ACS, or another job on these hosts.",
    ),
    Example(
        files={
            "job.log": "# Collective test starting: all_reduce_perf\n"
            + synthetic.LAUNCH_HEADER
            + "#  Rank 0 Group 0 Pid 100 on node0 device 0 [0000:01:00] Example GPU\n"
            + "#  Rank 1 Group 0 Pid 101 on node0 device 1 [0000:02:00] Example GPU\n"
            + synthetic.LAUNCH_COLUMNS
            + "   1073741824 268435456 float sum -1 53687 20.00 20.00 0 53687 20.00 20.00 0\n"
            + "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 20\n",
            "topology.xml": synthetic.machine_with_nvlink(),
        },
        message="all_reduce of 1 GiB reached 20 GB/s, 25% of the 79.9 GB/s that NCCL's model "
        "expects from its topology file",
    ),
)
def below_expected(delivery: Delivery) -> Iterator[Hit]:
    share = delivery.busbw_gbs / delivery.expected_busbw_gbs
    if share < _LEAST_SHARE:
        yield Hit(
            at=delivery,
            message=f"{delivery.collective} of {size(delivery.size_bytes)} reached "
            f"{delivery.busbw_gbs:.3g} GB/s, {share:.0%} of the "
            f"{delivery.expected_busbw_gbs:.3g} GB/s that NCCL's model expects from "
            f"{delivery.basis}",
            blamed=[Party(host) for host in delivery.hosts],
            # The expectation itself may be what is wrong.
            is_unproven=True,
        )
