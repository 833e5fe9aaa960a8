"""The few sentences with which a report opens: what to do, or what was and was not looked at."""

from collections.abc import Iterator, Sequence

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed
from polars_nccl._check.result import Finding
from polars_nccl._perf.tune.run import Tuning
from polars_nccl._perf.tune.words import sentences
from polars_nccl._report import last_calls, pairs, steps, variants
from polars_nccl._report.analyses import Analyses
from polars_nccl._report.likeness import like_findings
from polars_nccl._report.page import Statement
from polars_nccl._trend.history import Trend

_MOST_STATEMENTS = 4


def answer(analyses: Analyses, *, unread_count: int) -> list[Statement]:
    """The gravest first. The last statement says what the others leave out."""
    causes = like_findings(_first_of_each_job(analyses.findings))
    errors = [group for group in causes if group[0].severity == "error"]
    warnings = [group for group in causes if group[0].severity == "warning"]
    faults = [
        *_drain(analyses.suspects),
        *_fabric(analyses.suspects),
        *_regression(analyses.trend),
        *map(_cause, errors[:1]),
        *_retest(analyses.suspects),
        *_rise(analyses.trend),
        *map(_cause, [*errors[1:], *warnings]),
    ]
    settings = list(_settings(analyses.tuning))
    gaps = list(_gaps(analyses, unread_count))
    if not faults:
        return [*settings, _nothing_found(analyses, gaps, unread_count)]
    room = _MOST_STATEMENTS - len(settings)
    statements = [*faults[:room], *settings]
    if len(faults) > room:
        statements.append(Statement(tone="note", headline="More findings follow.", details=gaps))
    elif gaps:
        statements.append(Statement(tone="note", headline="Not covered:", details=gaps))
    return statements


def _first_of_each_job(findings: Sequence[Finding]) -> list[Finding]:
    """`check` gives a job's likeliest cause first."""
    return [own[0] for own in grouped(findings, lambda finding: finding.job).values()]


def _sentence(text: str) -> str:
    """Its first letter stays, since it may begin a name."""
    return text if text.endswith(".") else f"{text}."


def _hosts_of(suspects: pl.DataFrame) -> set[str]:
    return {host for hosts in suspects["hosts"].to_list() for host in hosts}


def _evidence(suspects: pl.DataFrame) -> str:
    first = suspects.row(0, named=True)
    is_one_of_several = suspects["host_list"].n_unique() > 1 and first["kind"] != "partition"
    subject = f"For {first['host_list']} in" if is_one_of_several and first["hosts"] else "In"
    return _sentence(f"{subject} {first['title']}: {first['evidence']}")


def _drain(suspects: pl.DataFrame) -> Iterator[Statement]:
    bad = suspects.filter(action="drain")
    if bad.height:
        yield Statement(
            tone="error",
            headline=f"Drain {compress(_hosts_of(bad))}.",
            details=[_evidence(bad)],
            chart=pairs.TITLE,
            panel=bad["title"][0],
        )


def _fabric(suspects: pl.DataFrame) -> Iterator[Statement]:
    faults = suspects.filter(action="fabric")
    sides = faults.filter(kind="partition")
    if sides.height:
        sides = sides.filter(title=sides["title"][0])
        host_lists = sides["host_list"].to_list()
        names = " and ".join(host_lists) if len(host_lists) == 2 else listed(host_lists, 3)
        yield Statement(
            tone="error",
            headline="Check the fabric: it is split.",
            details=[f"Its sides are {names}.", _evidence(sides)],
            chart=pairs.TITLE,
            panel=sides["title"][0],
        )
    links = faults.filter(pl.col("kind") != "partition")
    if links.height:
        yield Statement(
            tone="error",
            headline=f"Check the fabric at {listed(links['host_list'], 3)}.",
            details=[_evidence(links)],
            chart=pairs.TITLE,
            panel=links["title"][0],
        )


def _retest(suspects: pl.DataFrame) -> Iterator[Statement]:
    doubts = suspects.filter(action="retest")
    hosts = _hosts_of(doubts.filter(pl.col("kind") != "link"))
    hosts -= _hosts_of(suspects.filter(action="drain"))
    link_count = doubts.filter(kind="link")["host_list"].n_unique()
    subjects = [compress(hosts)] if hosts else []
    if link_count:
        subjects.append(counted(link_count, "link"))
    if not subjects:
        # A failed run that names no host is among the errors.
        return
    yield Statement(
        tone="warning",
        headline=f"Retest {' and '.join(subjects)}.",
        details=["The runs so far do not prove what is at fault.", _evidence(doubts)],
        chart=pairs.TITLE,
        panel=doubts["title"][0],
    )


def _regression(trend: Trend | None) -> Iterator[Statement]:
    if trend is None or trend.regressions.is_empty():
        return
    regressions = [_sentence(text) for text in trend.sentences()]
    details = regressions[:2]
    if len(regressions) > len(details):
        details.append(f"polars-nccl trend lists {len(regressions) - len(details):,} more.")
    starts = listed(trend.regressions["at"], 3)
    if starts.isdigit():
        starts = f"{trend.over} {starts}"
    yield Statement(
        tone="error",
        headline=f"Results are worse since {starts}.",
        details=details,
        chart=steps.TITLE,
    )


def _rise(trend: Trend | None) -> Iterator[Statement]:
    if trend is not None and trend.rises:
        yield Statement(
            tone="warning",
            headline="The last nights are slow: watch the next ones.",
            details=[_sentence(text) for text in trend.rises[:2]],
            chart=steps.TITLE,
        )


def _cause(group: Sequence[Finding]) -> Statement:
    first = group[0]
    details = [_sentence(first.message), first.advice]
    subject = first.job
    if len(group) > 1:
        are_files = all(finding.job == finding.file for finding in group)
        subject = counted(len(group), "file" if are_files else "job")
        details[0] = f"For example, in {first.job}: {details[0]}"
    headline = f"{first.severity.capitalize()} in {subject}: {first.code.replace('_', ' ')}."
    # One job's culprit must not seem to be that of the others.
    if first.culprit and all(finding.culprit == first.culprit for finding in group):
        headline += f" Look at {first.culprit}."
    return Statement(
        tone="error" if first.severity == "error" else "warning",
        headline=headline,
        details=details,
        chart=last_calls.TITLE if first.code == "rank_behind" else None,
    )


def _settings(tuning: Tuning | None) -> Iterator[Statement]:
    if tuning is None:
        return
    details = sentences(tuning)[:2]
    if tuning.has_change:
        winners = tuning.points().filter("is_chosen", ~pl.col("is_default"))["variant"]
        headline = f"Use {listed(winners, 3)} at the sizes where the default is slower."
    elif tuning.default is not None:
        headline = details.pop(0)
    elif best := tuning.table["overall"].drop_nulls().to_list():
        headline = f"Of these variants, choose {listed(best, 3)}."
    else:
        headline = "No variant is best throughout."
    if tuning.remarks:
        details.append(_sentence(f"Note: {'; '.join(tuning.remarks)}"))
    yield Statement(tone="note", headline=headline, details=details, chart=variants.TITLE)


def _has_compared_hosts(analyses: Analyses) -> bool:
    return any(len(stratum.groups) > 1 for stratum in analyses.survey.judged.strata)


def _gaps(analyses: Analyses, unread_count: int) -> Iterator[str]:
    if unread_count:
        yield f"What could not be read: {counted(unread_count, 'problem')}, listed below."
    if unused := analyses.survey.judged.unused:
        yield f"{counted(unused, 'run')} listed no hosts, and could not be compared."
    if analyses.trend is not None and (short_count := len(analyses.trend.unjudged)):
        yield f"{short_count:,} series had too few nights to show a step."
    if analyses.trend is not None and (undated := analyses.trend.undated):
        yield f"{counted(undated, 'run')} belonged to no night."


def _nothing_found(analyses: Analyses, gaps: Sequence[str], unread_count: int) -> Statement:
    details = ["No rule found an error or a warning in what the files record."]
    if analyses.findings:
        details.append(f"See the {counted(len(analyses.findings), 'remark')} below.")
    if _has_compared_hosts(analyses):
        details.append("No host stands out from the others, which a fault of them all would hide.")
    else:
        details.append("Hosts were not compared: no test ran on several sets of them.")
    if analyses.trend is None:
        details.append("Slowdowns were not looked for: no series of nights could be judged.")
    else:
        details.append("No series of nights ends in a slowdown.")
    return Statement(
        tone="note" if gaps else "good",
        headline="No fault was found in what was read." if unread_count else "No fault was found.",
        details=[*details, *gaps],
        chart=steps.TITLE,
    )
