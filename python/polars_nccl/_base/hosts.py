"""Slurm's host lists, such as `gpu[001-004,009]`, and files of hosts."""

import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterable

from polars_nccl._base.errors import InputError

_MOST_HOSTS = 1_000_000
# What a file for mpirun holds beside names: comments, `slots=8` and `:8`.
_HOST_FILE_EXTRAS = r"#.*|\b\w+=\S*|:[0-9]+\b"


def natural(host: str) -> list[str]:
    """A sort key under which `n2` comes before `n10`."""
    return [re.sub("[0-9]+", lambda number: number[0].zfill(20), host), host]


def compress(hosts: Iterable[str]) -> str:
    """The shortest host list, in natural order."""
    families: dict[tuple[str, str], list[str]] = {}
    for host in sorted(set(hosts), key=natural):
        if numbered := re.fullmatch(r"(?P<prefix>[\w.-]*?)(?P<number>[0-9]{1,18})", host):
            families.setdefault((numbered["prefix"], "numbered"), []).append(numbered["number"])
        else:
            # The list is pasted into shells, and a name comes from a log.
            families[shlex.quote(host), "plain"] = [""]
    parts = []
    for (prefix, _), numbers in families.items():
        suffix = numbers[0] if len(numbers) == 1 else f"[{_ranges(numbers)}]"
        parts.append(prefix + suffix)
    return ",".join(parts)


def _ranges(numbers: list[str]) -> str:
    spans = [[numbers[0]]]
    for number in numbers[1:]:
        span = spans[-1]
        successor = str(int(span[-1]) + 1).zfill(len(span[0]))
        if number == successor:
            span.append(number)
        else:
            spans.append([number])
    return ",".join(span[0] if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)


def read_hosts(list_or_path: str, read_text: Callable[[str], str]) -> list[str]:
    """The hosts in a host list, or in a file of them, which may be one for mpirun."""
    text = list_or_path
    if "/" in list_or_path or os.path.isfile(list_or_path):
        text = re.sub(_HOST_FILE_EXTRAS, "", read_text(list_or_path))
    hosts = expand(text)
    if not hosts:
        raise InputError(f"expected hosts like gpu[01-08], found none in {list_or_path!r}")
    for host in hosts:
        if not re.fullmatch(r"[\w.-]+", host):
            raise InputError(f"expected hosts like gpu[01-08], found {host!r}")
    return hosts


def expand(text: str) -> list[str]:
    """Names may be separated by commas or by white space."""
    hosts: list[str] = []
    for name in re.findall(r"(?:\[[^\]]*\]|[^\s,])+", text):
        combinations = itertools.product(*_choices(name))
        hosts += map("".join, itertools.islice(combinations, _MOST_HOSTS + 1))
        if len(hosts) > _MOST_HOSTS:
            raise InputError(f"{name} makes more than {_MOST_HOSTS:,} hosts")
    return hosts


def _choices(name: str) -> list[list[str]]:
    """What may stand in each part of a name. Plain text and ranges take turns."""
    choices = []
    for index, part in enumerate(re.split(r"\[([0-9,\s-]+)\]", name)):
        if index % 2 == 1:
            choices.append(_numbers(part))
        elif "[" in part or "]" in part:
            raise InputError(f"expected hosts like gpu[001-004,009], found {name!r}")
        else:
            choices.append([part])
    return choices


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        mistake = InputError(f"expected a range like 001-004, found {part!r}")
        bounds = re.fullmatch(r"\s*(?P<first>[0-9]+)(?:-(?P<last>[0-9]+))?\s*", part)
        if not bounds:
            raise mistake
        first = int(bounds["first"])
        last = int(bounds["last"] or first)
        count = last - first + 1
        if count < 1 or len(numbers) + count > _MOST_HOSTS:
            raise mistake
        width = len(bounds["first"])
        numbers += (str(number).zfill(width) for number in range(first, last + 1))
    return numbers
