"""Turns suspects into the rows of the result, with their evidence in words and their retests."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import polars as pl

from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted
from polars_nccl._suspects.culprits import Suspect
from polars_nccl._suspects.explain import Explanation
from polars_nccl._suspects.groups import Run, bad_among, by_round, median_of, runs_of
from polars_nccl._suspects.strata import Stratum

SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "hosts": pl.List(pl.String),
        "action": pl.String(),
        "since": pl.Datetime("us"),
        "runs": pl.Int64(),
        "slow": pl.Int64(),
        "failed": pl.Int64(),
        "busbw_gbs": pl.Float64(),
        "reference_gbs": pl.Float64(),
        "latency_us": pl.Float64(),
        "reference_latency_us": pl.Float64(),
        "p_value": pl.Float64(),
        "evidence": pl.String(),
        "retests": pl.List(pl.String),
    }
)
# Each is as large as the run that was bad, so all of a large run's would take its square.
_MOST_RETESTS = 64
_EPOCH = datetime(1970, 1, 1)


@dataclass
class Row:
    kind: str
    hosts: list[str]
    action: str = "retest"
    since: datetime | None = None
    runs: int = 0
    slow: int = 0
    failed: int = 0
    busbw_gbs: float | None = None
    reference_gbs: float | None = None
    latency_us: float | None = None
    reference_latency_us: float | None = None
    p_value: float | None = None
    evidence: str = ""
    retests: list[str] = field(default_factory=list)


def rows_of(stratum: Stratum, explanation: Explanation) -> list[Row]:
    partners = itertools.cycle(_partners(explanation))
    set_size = max((len(group.hosts) for group in stratum.groups), default=1)
    rows = []
    for suspect in explanation.suspects:
        row = _measured_row(suspect.kind, suspect.hosts, runs_of(suspect.groups))
        row.p_value = suspect.chance
        row.evidence = _evidence(row, suspect)
        if stratum.has_times:
            row.since = _since(runs_of(bad_among(suspect.groups) or suspect.groups))
        if suspect.is_certain:
            row.action = "drain" if suspect.kind == "host" else "fabric"
        else:
            row.retests = _retests(suspect, partners, set_size)
        rows.append(row)
    if stratum.nameless:
        rows.append(_nameless_row(stratum))
    return rows


def _nameless_row(stratum: Stratum) -> Row:
    row = _measured_row("run", [], stratum.nameless)
    row.evidence = f"{counted(row.failed, 'run')} failed without naming a host at fault"
    row.evidence += _last_failure(stratum.nameless)
    if stratum.has_times:
        row.since = _since(stratum.nameless)
    return row


def _measured_row(kind: str, hosts: list[str], runs: Sequence[Run]) -> Row:
    narrow = [run for run in runs if run.lacks_bandwidth]
    lagging = [run for run in runs if run.lags]
    return Row(
        kind=kind,
        hosts=hosts,
        runs=len(runs),
        slow=len([run for run in runs if run.is_slow]),
        failed=len([run for run in runs if run.has_failed]),
        busbw_gbs=median_of(run.busbw_gbs for run in narrow if run.busbw_gbs),
        reference_gbs=median_of(r.busbw_gbs / r.speed for r in narrow if r.busbw_gbs and r.speed),
        latency_us=median_of(run.latency_us for run in lagging),
        reference_latency_us=median_of(
            run.latency_us / run.delay for run in lagging if run.latency_us and run.delay
        ),
    )


def _since(runs: Sequence[Run]) -> datetime | None:
    """When the bad runs began. A stray one in an earlier round is not the beginning."""
    bad = [run for run in runs if run.is_bad]
    if not bad:
        return None
    in_round = Counter(run.round for run in bad)
    # Two in a round are no strays, even where other rounds have many more.
    usual = min(max(in_round.values()), 4)
    first = min(run.time for run in bad if 2 * in_round[run.round] >= usual)
    return _EPOCH + timedelta(seconds=int(first))


def _evidence(row: Row, suspect: Suspect) -> str:
    outcomes = []
    if row.slow:
        outcomes.append(f"{row.slow:,} slow")
    if row.failed:
        outcomes.append(f"{row.failed:,} failed")
    text = f"{' and '.join(outcomes)} of {counted(row.runs, 'run')}"
    if suspect.kind == "partition":
        text += " across the split"
    if row.busbw_gbs:
        text += f", at {row.busbw_gbs:.3g} against {row.reference_gbs:.3g} GB/s"
    if row.latency_us:
        text += f", with a latency of {row.latency_us:,.1f} against "
        text += f"{row.reference_latency_us:,.1f} us"
    if suspect.kind == "host" and (remark := _remark(row, suspect)):
        text += f"; {remark}"
    return text + _last_failure([run for run in runs_of(suspect.groups) if run.died_early])


def _remark(row: Row, suspect: Suspect) -> str | None:
    if suspect.is_island:
        return "these hosts never ran with the faster ones, and may be another cluster"
    if suspect.is_whole_fleet:
        return _whole_fleet_remark(row)
    if suspect.is_fitful:
        return "its fault comes and goes, or the files' times do not show which runs are the latest"
    if len(suspect.hosts) > 1:
        return "these hosts only ran together, so any of them may be at fault"
    if not bad_among(by_round(suspect.groups)[0]):
        return "it passed its latest round, but too few runs to clear it"
    return None


def _whole_fleet_remark(row: Row) -> str:
    if row.slow:
        return "every set of hosts had bad runs, so look for a cause that they share"
    return "no set of hosts did well, so the test itself may be at fault"


def _last_failure(runs: Sequence[Run]) -> str:
    reported = [run for run in runs if run.failure]
    if not reported:
        return ""
    return f"; last error: {max(reported, key=lambda run: run.time).failure}"


def _partners(explanation: Explanation) -> list[str]:
    """The hosts that passed, without those at a slow link or on an island if there are others."""
    doubtful = set()
    for suspect in explanation.suspects:
        if suspect.kind != "partition":
            doubtful.update(suspect.hosts)
    return [host for host in explanation.passed if host not in doubtful] or explanation.passed


def _retests(suspect: Suspect, partners: Iterator[str], set_size: int) -> list[str]:
    """Each doubtful host with good partners of its own, in a set of the size that was bad."""
    if suspect.kind == "link":
        return [compress(suspect.hosts)]
    hosts = suspect.hosts[:_MOST_RETESTS]
    if suspect.is_island:
        hosts = hosts[:2]
    elif len(hosts) == 1:
        hosts = [hosts[0], hosts[0]]
    sets = (compress([host, *itertools.islice(partners, set_size - 1)]) for host in hosts)
    return list(dict.fromkeys(sets))
