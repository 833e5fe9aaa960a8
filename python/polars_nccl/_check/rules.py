"""Every rule. Their order is that of their findings within one severity: causes before effects."""

from polars_nccl._check import (
    hangs,
    known,
    machines,
    results,
    slowness,
    startup,
    waits,
    watchdog,
)

# The first error of these is the job's cause.
CAUSES = [
    results.independent_copies,
    startup.communicator_split,
    startup.ranks_conflict,
    known.causes,
    results.wrong_results,
    startup.rank_absent,
    startup.versions_differ,
    startup.settings_differ,
    hangs.collective_mismatch,
]
# These also follow from any cause above, and then point at its victims.
SYMPTOMS = [
    hangs.rank_killed,
    hangs.rank_behind,
    known.network,
    hangs.rank_lost,
    waits.proxy_stall,
    watchdog.watchdog_timeout,
    startup.init_incomplete,
    results.test_failed,
    known.effects,
    results.test_incomplete,
]
REMARKS = [
    slowness.sockets_despite_ib,
    slowness.gpudirect_off,
    slowness.nic_unused,
    known.other_warnings,
]
MACHINES = [
    machines.pci_link_degraded,
    machines.nvlink_missing,
    machines.gpudirect_off,
    machines.machine_differs,
]
COMMANDS = [results.command_failed]
