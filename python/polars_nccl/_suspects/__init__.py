"""Which hosts, links or parts of the fabric make runs slow or fail."""

from __future__ import annotations

import itertools
import statistics
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from polars_nccl._hostlist import compress
from polars_nccl._labels import as_list
from polars_nccl._suspects.explain import Explanation, Suspect, explain
from polars_nccl._suspects.runs import Judged, judge
from polars_nccl._tables import ScanOptions, Source, Tables
from polars_nccl._text import counted

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MARGIN = 0.15
_SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "hosts": pl.List(pl.String),
        "action": pl.String(),
        **dict.fromkeys(["runs", "slow", "failed"], pl.Int64()),
        **dict.fromkeys(["busbw_gbs", "reference_gbs", "p_value"], pl.Float64()),
        "evidence": pl.String(),
        "retests": pl.List(pl.String),
    }
)


@dataclass
class Survey:
    judged: Judged
    explanations: list[Explanation]
    """One for each stratum."""

    @property
    def table(self) -> pl.DataFrame:
        rows = [
            (number, _row(suspect, partners))
            for number, explanation in enumerate(self.explanations)
            for partners in [itertools.cycle(_partners(explanation))]
            for suspect in explanation.suspects
        ]
        keys = self.judged.keys[pl.Series([number for number, _ in rows], dtype=pl.UInt32)]
        return keys.hstack(pl.DataFrame([row for _, row in rows], _SCHEMA))

    def warn_of_gaps(self) -> None:
        if count := self.judged.nameless:
            message = f"{counted(count, 'run')} listed no hosts, and could not be used"
            warnings.warn(message, stacklevel=3)

    def verdicts(self, expected: Sequence[str] = ()) -> dict[str, set[str]]:
        """Each host once, over all strata. Those that only ran beside a bad host are untested."""
        blamed = [s for own in self.explanations for s in own.suspects if s.kind == "host"]
        bad = {host for suspect in blamed if suspect.certain for host in suspect.hosts}
        # Where every run of a test failed, the test is likelier at fault than all its hosts.
        doubtful = {h for s in blamed if s.chance is not None or s.is_island for h in s.hosts} - bad
        good = {host for own in self.explanations for host in own.good} - bad - doubtful
        doubtful |= {host for suspect in blamed for host in suspect.hosts} - bad - good
        seen = {h for own in self.judged.strata for group in own.groups for h in group.hosts}
        # nccl-tests cuts a name at its first dot.
        wanted = {host if host in seen else host.split(".")[0] for host in expected}
        untested = (seen | wanted) - good - bad - doubtful
        return {"good": good, "bad": bad, "retest": doubtful, "untested": untested}


def suspects(
    source: Source,
    *,
    by: str | Sequence[str] | None = None,
    margin: float = _MARGIN,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """The simplest explanation of slow and failed runs, for each collective and rank count.

    `kind` is `host`, `link`, or `partition` with a row for each side of a split fabric. A `host`
    row has several `hosts` where the runs cannot tell them apart, and `retests` then lists the
    runs that would. `action` is `drain`, `retest` or `fabric`.

    Parameters
    ----------
    source
        Runs of nccl-tests on pairs or groups of hosts, raw or archived.
    by
        Labels or columns of `tests` whose values must not be compared with each other.
    margin
        How far below the best mode's bandwidth a run counts as slow, as a fraction.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.suspects("examples/pairs").select("kind", "hosts", "action").rows()
    [('host', ['gpu03'], 'drain')]
    """
    found = survey(Tables(source, **options), by, margin)
    found.warn_of_gaps()
    return found.table


def survey(tables: Tables, by: str | Sequence[str] | None, margin: float = _MARGIN) -> Survey:
    if not 0 < margin < 1:
        raise ValueError(f"the margin is a fraction, such as 0.15 for 15%; found {margin}")
    judged = judge(tables, as_list(by), margin, _SCHEMA.names())
    return Survey(judged, [explain(stratum) for stratum in judged.strata])


def _partners(explanation: Explanation) -> list[str]:
    """The good hosts, without those at a slow link or on a slow island if there are others."""
    linked = {host for s in explanation.suspects if s.kind == "link" for host in s.hosts}
    linked |= {host for s in explanation.suspects if s.is_island for host in s.hosts}
    return [host for host in explanation.good if host not in linked] or explanation.good


def _row(suspect: Suspect, partners: Iterator[str]) -> dict[str, object]:
    groups = suspect.groups
    runs, slow, failed = (
        sum(getattr(g, name) for g in groups) for name in ("runs", "slow", "failed")
    )
    timed = [(g.busbw_gbs, g.speed) for g in groups if g.slow and g.speed and g.busbw_gbs]
    busbw = statistics.median(gbs for gbs, _ in timed) if timed else None
    reference = statistics.median(gbs / speed for gbs, speed in timed) if timed else None
    outcome = [f"{slow:,} slow"] * bool(slow) + [f"{failed:,} failed"] * bool(failed)
    evidence = f"{' and '.join(outcome)} of {counted(runs, 'run')}"
    evidence += " across the split" * (suspect.kind == "partition")
    evidence += f", at {busbw:.3g} against {reference:.3g} GB/s" if timed else ""
    if suspect.is_island:
        evidence += "; these hosts never ran with the faster ones, and may be another cluster"
    elif suspect.kind == "host" and suspect.chance is None and slow:
        evidence += "; every set of hosts had bad runs, so keep nights or settings apart with --by"
    elif suspect.kind == "host" and suspect.chance is None:
        evidence += "; no set of hosts did well, so the test itself may be at fault"
    elif suspect.kind == "host" and len(suspect.hosts) > 1:
        evidence += "; these hosts only ran together, so any of them may be at fault"
    certain = "drain" if suspect.kind == "host" else "fabric"
    return {
        "kind": suspect.kind,
        "hosts": suspect.hosts,
        "action": certain if suspect.certain else "retest",
        "runs": runs,
        "slow": slow,
        "failed": failed,
        "busbw_gbs": busbw,
        "reference_gbs": reference,
        "p_value": suspect.chance,
        "evidence": evidence,
        "retests": [] if suspect.certain else _retests(suspect, partners),
    }


def _retests(suspect: Suspect, partners: Iterator[str]) -> list[str]:
    """Each doubtful host with good partners of its own, in a group of the size that was bad."""
    if suspect.kind == "link" or len(suspect.groups[0].hosts) == 1:
        return [compress(group.hosts) for group in suspect.groups]
    others = len(suspect.groups[0].hosts) - 1
    hosts = suspect.hosts[:2] if suspect.is_island else suspect.hosts
    hosts = hosts * (2 if len(suspect.hosts) == 1 else 1)
    return list(dict.fromkeys(compress([h, *itertools.islice(partners, others)]) for h in hosts))
