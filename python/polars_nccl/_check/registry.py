"""Every detector, by what it looks at.

Their order is that of their findings within one severity, so causes come before their effects.
"""

from collections.abc import Sequence
from typing import Any

from polars_nccl._check import expectations
from polars_nccl._check.job import Job
from polars_nccl._check.machine import GraphFile, Machine
from polars_nccl._check.records import Command, Delivery
from polars_nccl._check.rule import Detector, Tier
from polars_nccl._check.rules import (
    bandwidth,
    crashes,
    deaths,
    flight_recorder,
    hangs,
    launches,
    machines,
    messages,
    network,
    proxy,
    ras,
    setup,
    startup,
    stragglers,
    unfinished,
    watchdog,
)

OF_JOBS: Sequence[Detector[Job]] = [
    launches.independent_copies,
    startup.communicator_split,
    startup.ranks_conflict,
    setup.driver_below_build,
    *messages.known_messages(Tier.CAUSE),
    launches.wrong_results,
    deaths.application_error,
    deaths.process_died,
    setup.address_is_host_only,
    setup.networks_differ,
    setup.wrong_gid,
    startup.rank_absent,
    startup.id_never_published,
    startup.versions_differ,
    startup.older_version_is_silent,
    startup.settings_differ,
    hangs.collective_mismatch,
    flight_recorder.calls_differ,
    flight_recorder.deadlock,
    flight_recorder.lone_call,
    ras.other_kind_of_call,
    hangs.timeouts_differ,
    hangs.task_died,
    ras.process_silent,
    flight_recorder.rank_idle,
    flight_recorder.gpu_behind,
    ras.stalled_behind,
    hangs.rank_behind,
    *messages.known_messages(Tier.SYMPTOM),
    hangs.peer_died,
    ras.communicator_error,
    proxy.proxy_stall,
    ras.behind_before_failure,
    setup.p2p_hang,
    watchdog.watchdog_timeout,
    flight_recorder.dump_missing,
    flight_recorder.call_stuck,
    deaths.unknown_warning_in_failed_job,
    startup.init_incomplete,
    launches.test_failed,
    *messages.known_messages(Tier.VERDICT),
    *messages.known_messages(Tier.EFFECT),
    launches.test_incomplete,
    deaths.failed_without_a_cause,
    stragglers.rank_late,
    network.sockets_despite_ib,
    network.gpudirect_off_in_log,
    network.nic_unused_in_log,
    *messages.known_messages(Tier.REMARK),
    flight_recorder.calls_under_way,
    ras.ras_unsettled,
    messages.other_warning,
    deaths.kernel_event,
    unfinished.job_unfinished,
]
OF_MACHINES: Sequence[Detector[Machine]] = [
    machines.pci_link_degraded,
    machines.nvlink_one_sided,
    machines.nvlink_missing,
    network.gpudirect_off_in_topology,
    machines.machine_differs,
]
OF_GRAPH_FILES: Sequence[Detector[GraphFile]] = [network.nic_unused_in_graph]
OF_DELIVERIES: Sequence[Detector[Delivery]] = [bandwidth.below_expected]
OF_COMMANDS: Sequence[Detector[Command]] = [launches.command_failed]

DETECTORS: Sequence[Detector[Any]] = [
    *OF_JOBS,
    *OF_MACHINES,
    *OF_GRAPH_FILES,
    *OF_DELIVERIES,
    *OF_COMMANDS,
    expectations.expectation_failed,
    crashes.rule_crashed,
]
