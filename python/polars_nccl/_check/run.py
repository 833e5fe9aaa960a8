"""Why a job hung, failed or ran slowly."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.hosts import natural
from polars_nccl._base.storage import Location
from polars_nccl._check import evidence, expectations, rules
from polars_nccl._check.expectations import Expectation
from polars_nccl._check.jobs import jobs_of
from polars_nccl._check.machines import machines_of, unused_nics
from polars_nccl._check.model import Finding, Job, Row, grouped
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.schemas import merged

SEVERITIES = ["error", "warning", "info"]
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(["job", "severity", "code", "file"], pl.String()),
        **dict.fromkeys(["file_id", "line"], pl.Int64()),
        "host": pl.String(),
        "rank": pl.Int64(),
        "candidates": pl.List(pl.String),
        **dict.fromkeys(["message", "advice"], pl.String()),
    }
)


def check(
    source: Source, *, expect: Location | None = None, **options: Unpack[ScanOptions]
) -> pl.DataFrame:
    """Finds what went wrong in each job of a source, its likeliest cause first.

    `host` and `rank` name the culprit. Where the evidence cannot single one out they are null, and
    `candidates` lists the hosts that it could be.

    Parameters
    ----------
    source
        The files of one job or of many, raw or archived.
    expect
        A TOML file of acceptance rules.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.check("examples/hang").select("code", "host", "rank").row(0)
    ('rank_behind', 'node2', 2)
    """
    dataset = Dataset.open(source, **options)
    expected = [] if expect is None else expectations.read(expect, dataset.storage)
    wanted = merged(
        evidence.COLUMNS,
        dict.fromkeys(evidence.COLUMNS, dataset.origin),
        dict.fromkeys(rule.table for rule in expected),
    )
    labelled = {name: frame.lazy() for name, frame in dataset.collect(wanted).items()}
    # Only expectations see labels, which could pass for the rules' own working columns.
    frames = {name: frame.drop(dataset.labels) for name, frame in labelled.items()}
    locations = dict(frames["files"].select("file_id", "location").collect().rows())
    jobs = jobs_of(evidence.rows_of(frames), locations)
    evidence.find_mismatches(frames, [each for job in jobs for each in job.communicators])
    found = [(job.name, finding) for job in jobs for finding in _examine(job)]
    of_machines = _examine_machines(frames, _labelled_hosts(labelled["files"]))
    found += [(finding.evidence["file"], finding) for finding in of_machines]
    names = {
        (row["file_id"], row["test"]): job.name
        for job in jobs
        for rows in job.rows.values()
        for row in rows
    }
    of_file = {file_id: name for (file_id, _), name in names.items()}
    for command in frames["commands"].collect().iter_rows(named=True):
        job_name = of_file.get(command["file_id"], command["file"])
        found += [(job_name, finding) for rule in rules.COMMANDS for finding in rule(command)]
    return _table(found + _unmet(expected, labelled, names))


def check_expectations(dataset: Dataset, expected: Sequence[Expectation]) -> pl.DataFrame:
    wanted = dict.fromkeys(["tests", *(rule.table for rule in expected)])
    frames = {name: frame.lazy() for name, frame in dataset.collect(wanted).items()}
    return _table(_unmet(expected, frames, {}))


def _examine(job: Job) -> list[Finding]:
    findings = [finding for rule in rules.CAUSES for finding in rule(job)]
    for symptom in (finding for rule in rules.SYMPTOMS for finding in rule(job)):
        cause = next((finding for finding in findings if finding.severity == "error"), None)
        # One that points to the same culprit, or to some of the candidates, adds to the case.
        if cause is not None and not set() < set(_culprits(symptom)) <= set(_culprits(cause)):
            # The verdict on a test stands, whatever caused it.
            severity = symptom.severity if symptom.code.startswith("test_") else "info"
            advice = f"This likely follows from {cause.code}."
            symptom = replace(symptom, severity=severity, blamed=(), advice=advice)
        findings.append(symptom)
    return findings + [finding for rule in rules.REMARKS for finding in rule(job)]


def _labelled_hosts(files: pl.LazyFrame) -> dict[int, str]:
    """A topology file names no host, so users give it one with the label `host`."""
    if "label_host" not in files.collect_schema():
        return {}
    return dict(files.select("file_id", "label_host").drop_nulls().collect().rows())


def _examine_machines(
    frames: Mapping[str, pl.LazyFrame], hosts: Mapping[int, str]
) -> Iterator[Finding]:
    machines = machines_of(frames)
    for machine in machines:
        for finding in (finding for rule in rules.MACHINES for finding in rule(machine)):
            for file in machine.files:
                # The line was found in the first file, and equal machines may be written otherwise.
                line = finding.evidence["line"] if file is machine.files[0] else 1
                host = hosts.get(file["file_id"])
                blamed = [{"host": host}] if host else []
                yield replace(finding, evidence=file | {"line": line}, blamed=blamed)
    yield from unused_nics(frames, machines)


def _unmet(
    expected: Sequence[Expectation], frames: Mapping[str, pl.LazyFrame], jobs: Mapping[Any, str]
) -> list[tuple[str, Finding]]:
    missed = (miss for rule in expected for miss in expectations.misses(rule, frames[rule.table]))

    def job(row: Row) -> str:
        return jobs.get((row.get("file_id"), row.get("test"))) or row.get("file") or "."

    tests = frames["tests"].select("file_id", "test", "hosts").collect().rows() if expected else []
    hosts = {(file_id, test): own for file_id, test, own in tests}

    def with_hosts(miss: Finding) -> Finding:
        own = hosts.get((miss.evidence.get("file_id"), miss.evidence.get("test"))) or ()
        return replace(miss, blamed=miss.blamed or [{"host": host} for host in own])

    return [(job(miss.evidence), with_hosts(miss)) for miss in missed]


def _culprits(finding: Finding) -> list[tuple[str | None, int | None]]:
    return list(dict.fromkeys((one.get("host"), one.get("rank")) for one in finding.blamed))


def _row(job: str, finding: Finding) -> Row:
    culprits = _culprits(finding)
    hosts = sorted({host or f"rank {rank}" for host, rank in culprits if host or rank is not None})
    # Several ranks of one host still single out that host.
    alone = len(hosts) == 1
    return {
        "job": job,
        "severity": finding.severity,
        "code": finding.code,
        **{key: finding.evidence.get(key) for key in ("file", "file_id", "line")},
        "host": culprits[0][0] if alone else None,
        "rank": culprits[0][1] if len(culprits) == 1 else None,
        "candidates": hosts if len(hosts) > 1 else None,
        "message": finding.message,
        "advice": finding.advice,
    }


def _table(found: Sequence[tuple[str, Finding]]) -> pl.DataFrame:
    """Jobs with errors come first, and within a job the rules keep their order."""

    def gravity(pair: tuple[str, Finding]) -> int:
        return SEVERITIES.index(pair[1].severity)

    jobs = [sorted(own, key=gravity) for own in grouped(found, lambda pair: pair[0]).values()]
    jobs.sort(key=lambda own: (gravity(own[0]), natural(own[0][0])))
    return pl.DataFrame([_row(*pair) for own in jobs for pair in own], _SCHEMA)
