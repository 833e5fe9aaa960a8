"""Runs the rules, and decides alone how grave each finding is and which explains which."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.storage import Location
from polars_nccl._check import expectations, registry
from polars_nccl._check.deliveries import deliveries, read_deliveries
from polars_nccl._check.evidence import Evidence, read_evidence
from polars_nccl._check.expectations import Expectation, Trial, expectation_failed
from polars_nccl._check.job import Job
from polars_nccl._check.machine import Machine
from polars_nccl._check.records import Delivery, Launch
from polars_nccl._check.result import SEVERITIES, Finding, table_of
from polars_nccl._check.rule import Detector, Hit, Impact, Party, Rule, Subject, Tier
from polars_nccl._check.rules.crashes import Crash, rule_crashed
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._jobs.names import JobLabels
from polars_nccl._jobs.records import Place, records_of
from polars_nccl._perf.expected import GivenTopology, given_hardware
from polars_nccl._perf.results import Results

_LOG = logging.getLogger("polars_nccl")
_MAY_FOLLOW_FROM_A_CAUSE = (Tier.SYMPTOM, Tier.EFFECT, Tier.VERDICT)


def check(
    source: Source,
    *,
    expect: Location | None = None,
    topology: GivenTopology | None = None,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """Finds what went wrong in each job of a source, its likeliest cause first.

    `host` and `rank` name the culprit. Where the evidence cannot single one out they are null, and
    `candidates` lists the hosts that it could be. Files with the same `job` label are one job.

    Parameters
    ----------
    source
        The files of one job or of many, raw or archived.
    expect
        A TOML file of acceptance rules.
    topology
        A topology file or a `Topology` of the source's hosts, as they should be. `below_expected`
        then judges by it, and not by the launches' own graphs and files.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.check("examples/hang").select("code", "host", "rank").row(0)
    ('rank_behind', 'node2', 2)
    """
    dataset = Dataset.open(source, **options)
    expected = [] if expect is None else expectations.read(expect, dataset.storage)
    given = given_hardware(topology, dataset)
    evidence = read_evidence(dataset, {expectation.table for expectation in expected})
    return _findings(evidence, expected, read_deliveries(dataset, evidence, given))


def check_measured(dataset: Dataset, expect: Location | None, results: Results) -> pl.DataFrame:
    """As `check`, for a caller that has the results of `read_measured`, which are costly."""
    expected = [] if expect is None else expectations.read(expect, dataset.storage)
    evidence = read_evidence(dataset, {expectation.table for expectation in expected})
    return _findings(evidence, expected, deliveries(results))


def _findings(
    evidence: Evidence, expected: Sequence[Expectation], delivered: Sequence[Delivery]
) -> pl.DataFrame:
    names = _JobNames.of(evidence)
    findings = [_finding(job.name, own) for job in evidence.jobs for own in _judge_job(job)]
    for judged in _judge_hardware(evidence):
        findings.append(_finding(names.label_or_file(judged.hit.at), judged))
    for delivery in delivered:
        for judged in _judge(registry.OF_DELIVERIES, delivery, delivery):
            findings.append(_finding(names.of_row(delivery), judged))
    for command in evidence.commands:
        for judged in _judge(registry.OF_COMMANDS, command, command):
            findings.append(_finding(names.of_file(command), judged))
    launches = [launch for job in evidence.jobs for launch in job.launches]
    for judged in _unmet(expected, evidence.whole_tables, launches):
        findings.append(_finding(names.of_row(judged.hit.at), judged))
    return table_of(findings)


def check_expectations(dataset: Dataset, expected: Sequence[Expectation]) -> pl.DataFrame:
    """The findings of these expectations alone."""
    tables = dataset.collect(dict.fromkeys(["tests", *(own.table for own in expected)]))
    launches = records_of(Launch, tables["tests"])
    names = _JobNames(labels={}, by_launch={}, by_file={})
    unmet = _unmet(expected, tables, launches)
    return table_of(_finding(names.of_row(judged.hit.at), judged) for judged in unmet)


@dataclass(frozen=True)
class _Judged:
    rule: Rule
    hit: Hit
    severity: str


def _judge(detectors: Sequence[Detector[Subject]], subject: Subject, at: Place) -> list[_Judged]:
    """Runs detectors in order. One that raises becomes a finding at `at`, after the others."""
    judged: list[_Judged] = []
    crashes: list[Crash] = []
    fired: set[Detector[Subject]] = set()
    for detector in detectors:
        if not fired.isdisjoint(detector.yields_to):
            continue
        if detector.is_last_resort and any(own.severity == "error" for own in judged):
            continue
        earlier = [own for own in judged if own.rule is detector.rule]
        try:
            for hit in detector.detect(subject):
                found = _Judged(detector.rule, hit, _severity(detector.rule, hit, subject))
                if not any(_says_no_more(found, own) for own in earlier):
                    judged.append(found)
                fired.add(detector)
        except Exception as error:
            # One odd job must not hide what is wrong with the rest of a fleet.
            crashes.append(Crash(rule=detector.rule, error=error, at=at))
            for line in traceback.format_exc().splitlines():
                _LOG.debug("%s", line)
    for crash in crashes:
        judged += (_Judged(rule_crashed.rule, hit, "error") for hit in rule_crashed.detect(crash))
    return judged


def _says_no_more(later: _Judged, earlier: _Judged) -> bool:
    """Two detectors of one rule may find the same thing in different evidence."""
    is_graver = SEVERITIES.index(later.severity) < SEVERITIES.index(earlier.severity)
    return not is_graver and set(earlier.hit.blamed).issuperset(later.hit.blamed)


def _severity(rule: Rule, hit: Hit, subject: object) -> str:
    if rule.impact is Impact.NONE or hit.is_remark:
        return "info"
    if rule.impact is Impact.SLOWS or hit.is_mild:
        return "warning"
    if rule.impact is Impact.CAN_FAIL and isinstance(subject, Job) and subject.is_finished:
        return "warning"
    return "error"


def _judge_job(job: Job) -> Iterator[_Judged]:
    """The job's first error is its cause. What follows from that would only point at victims."""
    cause: Rule | None = None
    accused: set[Party] = set()
    for judged in _judge(registry.OF_JOBS, job, job.start):
        # A finding that blames the cause's culprit, or some of its candidates, confirms it.
        names_culprit = bool(judged.hit.blamed) and not judged.hit.is_unproven
        confirms = names_culprit and accused.issuperset(judged.hit.blamed)
        may_follow = (
            judged.rule.tier in _MAY_FOLLOW_FROM_A_CAUSE and judged.rule is not rule_crashed.rule
        )
        if cause is not None and may_follow and not confirms:
            yield _as_consequence(judged, cause)
            continue
        yield judged
        if cause is None and judged.severity == "error":
            cause, accused = judged.rule, set(judged.hit.blamed)


def _as_consequence(judged: _Judged, cause: Rule) -> _Judged:
    hit = replace(judged.hit, blamed=(), advice=f"This likely follows from {cause.code}.")
    severity = judged.severity if judged.rule.tier is Tier.VERDICT else "info"
    return _Judged(judged.rule, hit, severity)


def _judge_hardware(evidence: Evidence) -> Iterator[_Judged]:
    for alike in chain(evidence.machines.by_shape(), ([own] for own in evidence.matrices)):
        for machine in alike:
            found = _judge(registry.OF_MACHINES, machine, machine.files[0])
            if not found:
                # The rules see nothing but the shape. The others would differ only in their words.
                break
            for judged in found:
                yield from _for_each_file(judged, machine, evidence.host_labels)
    for graph in evidence.machines.graph_files(evidence.xml_rings):
        yield from _judge(registry.OF_GRAPH_FILES, graph, graph.rings)


def _for_each_file(
    judged: _Judged, machine: Machine, hosts: Mapping[int, str]
) -> Iterator[_Judged]:
    for file in machine.files:
        # The line was found in the first file, and equal machines may be written otherwise.
        line = judged.hit.at.line if judged.hit.at and file is machine.files[0] else 1
        place = Place(file=file.file, file_id=file.file_id, line=file.line or line)
        host = file.host or hosts.get(file.file_id)
        blamed = [] if host is None else [Party(host)]
        yield replace(judged, hit=replace(judged.hit, at=place, blamed=blamed))


def _unmet(
    expected: Sequence[Expectation], tables: Mapping[str, pl.DataFrame], launches: Sequence[Launch]
) -> Iterator[_Judged]:
    """A mistake in an expectation is the user's to mend, so here exceptions pass."""
    hosts = {(launch.file_id, launch.test): launch.hosts for launch in launches}
    for expectation in expected:
        for hit in expectation_failed.detect(Trial(expectation, tables[expectation.table])):
            blamed = hit.blamed
            if not blamed and hit.at is not None:
                blamed = [Party(host) for host in hosts.get((hit.at.file_id, hit.at.test)) or ()]
            yield _Judged(expectation_failed.rule, replace(hit, blamed=blamed), "error")


@dataclass(frozen=True, kw_only=True)
class _JobNames:
    """Under which job a finding is listed that no rule about jobs has made."""

    labels: JobLabels
    by_launch: Mapping[tuple[int, int | None], str]
    by_file: Mapping[int, str]

    @staticmethod
    def of(evidence: Evidence) -> _JobNames:
        by_launch = {
            (record.file_id, record.test): job.name
            for job in evidence.logged_jobs
            for record in job.records
        }
        by_file = {file_id: name for (file_id, _), name in by_launch.items()}
        return _JobNames(labels=evidence.job_labels, by_launch=by_launch, by_file=by_file)

    def label_or_file(self, place: Place | None) -> str:
        return "." if place is None else self.labels.get(place.file_id, place.file)

    def of_file(self, place: Place) -> str:
        return self.by_file.get(place.file_id) or self.label_or_file(place)

    def of_row(self, place: Place | None) -> str:
        name = None if place is None else self.by_launch.get((place.file_id, place.test))
        return name or self.label_or_file(place)


def _finding(job: str, judged: _Judged) -> Finding:
    hit = judged.hit
    parties = list(dict.fromkeys(hit.blamed))
    known = (party for party in parties if party.host or party.rank is not None)
    candidates = sorted({party.host or f"rank {party.rank}" for party in known})
    if hit.is_unproven:
        host, rank = None, None
    else:
        # Several ranks of one host still single out that host.
        host = parties[0].host if len(candidates) == 1 else None
        rank = parties[0].rank if len(parties) == 1 else None
    is_open = len(candidates) > 1 or (hit.is_unproven and bool(candidates))
    return Finding(
        job=job,
        severity=judged.severity,
        code=judged.rule.code,
        file=hit.at.file if hit.at else None,
        file_id=hit.at.file_id if hit.at else None,
        line=hit.at.line if hit.at else None,
        host=host,
        rank=rank,
        candidates=candidates if is_open else None,
        message=hit.message,
        advice=hit.advice or judged.rule.advice,
    )
