"""Which findings are alike: those whose words differ only in hosts, numbers or files."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._check.result import SEVERITIES, Finding

_WORD = re.compile(r"[\w/]+(?:[.:-][\w/]+)*")
_NUMBER_OR_FILE = re.compile(r"[0-9./]")
# A setting's name may hold a digit, and says what the finding is about.
_SETTING = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
# What varies with a number: an age's unit, a plural, and the length of a list.
_AGE = re.compile(r"# (second|minute|hour|day)s?\b")
_PLURAL = re.compile(r"(# \w+)s\b")
_LIST = re.compile(r"#((, | and )#( more)?)+")


class _Kind(NamedTuple):
    severity: str
    code: str
    message: str
    advice: str


def like_findings(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Groups of like findings: the gravest first, and of those the largest."""
    hosts = {host for found in findings for host in [found.host, *(found.candidates or ())] if host}

    def kind_of(finding: Finding) -> _Kind:
        names = {finding.job, finding.file}
        return _Kind(
            severity=finding.severity,
            code=finding.code,
            message=_wording(finding.message, hosts, names),
            advice=_wording(finding.advice, hosts, names),
        )

    groups = grouped(findings, kind_of).values()
    return sorted(groups, key=lambda group: (SEVERITIES.index(group[0].severity), -len(group)))


def _wording(text: str, hosts: Collection[str], names: Collection[str | None]) -> str:
    """The text with `#` for each host, name, number and file."""

    def mask(match: re.Match[str]) -> str:
        word = match[0]
        if _SETTING.fullmatch(word):
            return word
        varies = word in hosts or word in names or _NUMBER_OR_FILE.search(word)
        return "#" if varies else word

    text = _WORD.sub(mask, text)
    text = _AGE.sub("#", text)
    text = _PLURAL.sub(r"\1", text)
    return _LIST.sub("#", text)
