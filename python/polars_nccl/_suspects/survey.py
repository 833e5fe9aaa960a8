"""`suspects`: the findings of all strata as one table, and a verdict for each host."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from typing_extensions import Unpack

from polars_nccl._base.errors import InputError
from polars_nccl._base.hosts import natural, read_hosts
from polars_nccl._base.text import counted
from polars_nccl._data.dataset import Dataset, ScanOptions, Source
from polars_nccl._data.labels import as_list
from polars_nccl._suspects.culprits import Suspect
from polars_nccl._suspects.explain import Explanation, explain
from polars_nccl._suspects.rows import SCHEMA, Row, rows_of
from polars_nccl._suspects.runs import Judged, judge

MARGIN = 0.15
_VERDICTS = ["good", "bad", "fabric", "retest", "untested"]


@dataclass
class Survey:
    judged: Judged
    explanations: list[Explanation]
    """One for each stratum."""
    expected: list[str]
    """The hosts that should have been tested."""

    @cached_property
    def table(self) -> pl.DataFrame:
        """The findings. It is empty only if all is well."""
        numbers: list[int | None] = []
        rows = []
        for number, stratum in enumerate(self.judged.strata):
            for row in rows_of(stratum, self.explanations[number]):
                numbers.append(number)
                rows.append(row)
        if self._absent:
            numbers.append(None)
            evidence = f"no run names {counted(len(self._absent), 'expected host')}"
            rows.append(Row("untested", self._absent, evidence=evidence))
        keys = self.judged.keys.select(pl.all().gather(pl.Series(numbers, dtype=pl.UInt32)))
        return keys.hstack(pl.DataFrame([vars(row) for row in rows], SCHEMA))

    @cached_property
    def _seen(self) -> set[str]:
        groups = (group for stratum in self.judged.strata for group in stratum.groups)
        return {host for group in groups for host in group.hosts}

    @cached_property
    def _absent(self) -> list[str]:
        # nccl-tests cuts a name at its first dot.
        short_names = {host.split(".")[0] for host in self.expected if host not in self._seen}
        return sorted(short_names - self._seen, key=natural)

    def verdicts(self) -> dict[str, set[str]]:
        """The hosts with each verdict, over all strata. One that any finding names is not good."""
        # Each step overrides those before it.
        verdict_of = dict.fromkeys([*self._seen, *self._absent], "untested")
        for explanation in self.explanations:
            verdict_of.update(dict.fromkeys(explanation.passed, "good"))
        found = [suspect for explanation in self.explanations for suspect in explanation.suspects]
        for suspect in sorted(found, key=_gravity):
            verdict_of.update(dict.fromkeys(suspect.hosts, _verdict(suspect)))
        hosts: dict[str, set[str]] = {verdict: set() for verdict in _VERDICTS}
        for host, verdict in verdict_of.items():
            hosts[verdict].add(host)
        return hosts

    def host_table(self) -> pl.DataFrame:
        rows = [(host, verdict) for verdict, hosts in self.verdicts().items() for host in hosts]
        rows.sort(key=lambda row: natural(row[0]))
        return pl.DataFrame(rows, {"host": pl.String, "verdict": pl.String}, orient="row")

    def warn_of_gaps(self) -> None:
        if count := self.judged.unused:
            message = f"{counted(count, 'run')} listed no hosts, and could not be used"
            warnings.warn(message, stacklevel=3)


def _verdict(suspect: Suspect) -> str:
    if not suspect.is_certain:
        return "retest"
    return "bad" if suspect.kind == "host" else "fabric"


def _gravity(suspect: Suspect) -> tuple[bool, bool]:
    """A finding about the host itself outranks one about the fabric, and a sure one a doubt."""
    return suspect.kind == "host", suspect.is_certain


def suspects(
    source: Source,
    *,
    by: str | Sequence[str] | None = None,
    margin: float = MARGIN,
    hosts: str | Sequence[str] | None = None,
    per_host: bool = False,
    **options: Unpack[ScanOptions],
) -> pl.DataFrame:
    """The simplest explanation of slow and failed runs, for each collective and rank count.

    The frame is empty if all is well. `kind` is `host`, `link`, `partition` with a row for each
    side of a split fabric, `run` for failed runs that name no host, or `untested`. A `host` row has
    several `hosts` where the runs cannot tell them apart, and `retests` then lists the runs that
    would. `action` is `drain`, `retest` or `fabric`. The latest round of runs decides, and `since`
    says when the trouble began.

    Parameters
    ----------
    source
        Runs of nccl-tests on pairs or groups of hosts, raw or archived.
    by
        Labels or columns of `tests` whose values must not be compared with each other.
    margin
        How far below the best mode's bandwidth a run counts as slow, as a fraction.
    hosts
        The hosts that should have been tested, as Slurm host lists or paths of host files.
    per_host
        Give each `host` and its `verdict` instead: `good`, `bad`, `fabric`, `retest` or `untested`.
    **options
        As for `scan`.

    Examples
    --------
    >>> pn.suspects("examples/pairs").select("kind", "hosts", "action").rows()
    [('host', ['gpu03'], 'drain')]
    >>> pn.suspects("examples/pairs", per_host=True).row(2)
    ('gpu03', 'bad')
    """
    found = survey(Dataset.open(source, **options), by, margin, as_list(hosts))
    found.warn_of_gaps()
    return found.host_table() if per_host else found.table


def survey(
    dataset: Dataset,
    by: str | Sequence[str] | None,
    margin: float = MARGIN,
    hosts: Sequence[str] = (),
) -> Survey:
    if not 0 < margin < 1:
        raise InputError(f"the margin is a fraction, such as 0.15 for 15%; found {margin}")
    read_text = dataset.storage.native.read_text
    expected = [host for text in hosts for host in read_hosts(text, read_text)]
    judged = judge(dataset, as_list(by), margin, SCHEMA.names())
    return Survey(judged, [explain(stratum) for stratum in judged.strata], expected)
