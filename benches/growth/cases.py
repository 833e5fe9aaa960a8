"""What is measured. A test demands that `GROWTH` has a case for every command and subcommand."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from benches.growth import jobs, machines, runs
from benches.growth.jobs import Writer


@dataclass(frozen=True)
class Input:
    write: Writer
    unit: str
    """What its size counts."""
    least: int
    """The size at which nearly all of a command's time is start-up."""


@dataclass(frozen=True)
class Case:
    name: str
    line: str
    """`IN` is the input's folder, `COPY` a copy of it, and `OUT` an empty folder."""
    input: Input
    size: int
    shows: str = ""
    """A text that the command must print, so that a quick failure cannot pass."""

    def arguments(self, folder: Path, scratch: Path) -> list[str]:
        places = {"IN": folder, "COPY": scratch / "copy", "OUT": scratch}
        words = (word.partition("/") for word in shlex.split(self.line))
        return [
            str(places[first] / rest) if first in places else first + slash + rest
            for first, slash, rest in words
        ]


def _job(write: Writer) -> Input:
    return Input(write, "ranks", 16)


_CLOUD_FLEET = Input(machines.cloud_fleet, "machines", 5)
_ODD_FLEET = Input(machines.odd_fleet, "machines", 5)
_MEASURED_FLEET = Input(machines.measured_fleet, "machines", 5)
_MACHINE = Input(machines.one_machine, "GPUs", 2)
_RECORDS = Input(jobs.npkit_records, "NPKit records", 50_000)
_PAIRS = Input(runs.pairs, "runs", 100)
_RESTLESS_NIGHTS = Input(runs.restless_nights, "nights", 30)
_EVEN_SWEEPS = Input(runs.even_sweeps, "sizes", 10)
_RANKS = 16_384


def _hard_job(name: str, write: Writer, code: str) -> Case:
    return Case(f"check-{name}", "check IN", _job(write), _RANKS, code)


HARD = [
    _hard_job("half-started-by-rank", jobs.half_started(ranks_per_file=1), "rank_absent"),
    _hard_job("half-started-by-host", jobs.half_started(ranks_per_file=8), "rank_absent"),
    _hard_job("half-started-one-log", jobs.half_started(ranks_per_file=None), "rank_absent"),
    _hard_job("half-silent", jobs.half_started(ranks_per_file=1, are_silent=True), "rank_absent"),
    _hard_job(
        "own-ids-by-rank", jobs.own_ids(ranks_per_file=1, ranks_per_id=1), "communicator_split"
    ),
    _hard_job(
        "own-ids-one-log", jobs.own_ids(ranks_per_file=None, ranks_per_id=1), "communicator_split"
    ),
    _hard_job("own-ids-in-pods", jobs.own_ids_in_pods, "communicator_split"),
    _hard_job("host-ids", jobs.own_ids(ranks_per_file=8, ranks_per_id=8), "communicator_split"),
    Case(
        "check-huge-claims",
        "check IN",
        Input(jobs.huge_claims, "communicators", 1),
        100,
        "of 1048576 ranks",
    ),
    Case("check-cloud-fleet", "check IN", _CLOUD_FLEET, 5000, "unlike 4999 machines"),
    Case("topo-diff-cloud-fleet", "topo diff IN", _CLOUD_FLEET, 5000, " 4999 "),
    Case("summary-measured-fleet", "summary IN", _MEASURED_FLEET, 5000, "expected_busbw_gbs"),
    Case("check-measured-fleet", "check IN", _MEASURED_FLEET, 5000, "below_expected"),
    Case("summary-npkit", "summary IN", _RECORDS, 8_000_000, "ALL_REDUCE_RING"),
    Case("report-npkit", "report IN -o OUT/report.html", _RECORDS, 8_000_000),
]
"""Inputs on which time or memory could explode."""

GROWTH = [
    Case("summary-runs", "summary IN", _PAIRS, 5000, "all_reduce"),
    Case("summary-where", "summary IN --where nranks=8", _PAIRS, 5000, "all_reduce"),
    Case("summary-records", "summary IN", _RECORDS, 800_000, "ALL_REDUCE_RING"),
    Case("ingest", "ingest IN --to OUT/archive", _PAIRS, 5000),
    Case("compact", "compact COPY/archive", Input(runs.commits, "commits", 2), 50),
    Case(
        "sql", "sql 'SELECT gpu, max(busbw_gbs) FROM results GROUP BY 1' IN", _PAIRS, 5000, "H100"
    ),
    Case("trace", "trace IN -o OUT/trace.json", _RECORDS, 800_000),
    Case("topo-show", "topo show IN/topo.xml", _MACHINE, 800, "mlx5_1"),
    Case("topo-edit", "topo edit IN/topo.xml --pci-width 8 -o OUT/topo.xml", _MACHINE, 800),
    # These give or search all pairs of devices, so they are measured at the size of real machines.
    Case("topo-paths", "topo paths IN/topo.xml", _MACHINE, 8, "NVL"),
    Case("topo-graphs", "topo graphs IN/topo.xml", _MACHINE, 8, "Ring"),
    Case("topo-predict", "topo predict IN/topo.xml", _MACHINE, 8, "1 GiB"),
    Case("topo-diff", "topo diff IN", _ODD_FLEET, 500, "speed_mbps"),
    Case("check-machines", "check IN", _ODD_FLEET, 500, "machine_differs"),
    Case("check-ranks", "check IN", _job(jobs.crash_in_containers), 2048, "node0"),
    Case("check-jobs", "check IN", Input(jobs.many_jobs, "jobs", 1), 250, "rank_absent"),
    Case("check-calls", "check IN", _job(jobs.hung_logs), 256, "rank_behind"),
    Case("check-dumps", "check IN", _job(jobs.hung_dumps), 128, "rank_behind"),
    Case("compare", "compare IN --before half=0 --after half=1", _PAIRS, 5000, "all_reduce"),
    Case("trend", "trend IN --over date", Input(runs.nights, "nights", 6), 30, "slower"),
    Case("trend-steps", "trend IN --over date", _RESTLESS_NIGHTS, 720, "slower"),
    Case("trend-sizes", "trend IN --over date", _EVEN_SWEEPS, 300, "slower"),
    Case("suspects", "suspects IN", _PAIRS, 5000, "node7"),
    Case("stragglers", "stragglers IN", Input(jobs.inspected_calls, "ranks", 2), 48, "node1"),
    Case("report-runs", "report IN -o OUT/report.html", _PAIRS, 5000),
    Case("sweep", "sweep IN/plan.toml -o OUT/runs", Input(runs.plan, "replicates", 1), 50, "tree"),
    Case("tune", "tune IN", Input(runs.variants, "variants", 2), 200, "change"),
]
"""Each is run at its size, which is a usual one, and at ten times that."""
