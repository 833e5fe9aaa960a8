"""Slurm's host lists, such as `gpu[001-004,009]`."""

import itertools
import re
import shlex
from collections.abc import Iterable

_MOST_HOSTS = 1_000_000


def natural(host: str) -> list[str]:
    """A sort key under which `n2` comes before `n10`."""
    return [re.sub("[0-9]+", lambda number: number[0].zfill(20), host), host]


def compress(hosts: Iterable[str]) -> str:
    families: dict[tuple[str, str], list[str]] = {}
    for host in sorted(set(hosts), key=natural):
        if numbered := re.fullmatch(r"([\w.-]*?)([0-9]{1,18})", host):
            families.setdefault((numbered[1], "numbered"), []).append(numbered[2])
        else:
            # The list is pasted into shells, and a name comes from a log.
            families[shlex.quote(host), "plain"] = [""]
    return ",".join(
        f"{prefix}{numbers[0]}" if len(numbers) == 1 else f"{prefix}[{_ranges(numbers)}]"
        for (prefix, _), numbers in families.items()
    )


def _ranges(numbers: list[str]) -> str:
    runs = [[numbers[0]]]
    for number in numbers[1:]:
        if number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def expand(text: str) -> list[str]:
    """Names may be separated by commas or by white space."""
    hosts: list[str] = []
    for name in re.findall(r"(?:\[[^\]]*\]|[^\s,])+", text):
        parts = re.split(r"\[([0-9,\s-]+)\]", name)
        if any(bracket in part for part in parts[::2] for bracket in "[]"):
            raise ValueError(f"expected hosts like gpu[001-004,009], found {name!r}")
        choices = [_numbers(part) if n % 2 else [part] for n, part in enumerate(parts)]
        hosts += map("".join, itertools.islice(itertools.product(*choices), _MOST_HOSTS + 1))
        if len(hosts) > _MOST_HOSTS:
            raise ValueError(f"{name} makes more than {_MOST_HOSTS:,} hosts")
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        found = re.fullmatch(r"\s*([0-9]+)(?:-([0-9]+))?\s*", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not found or not span or span.stop - span.start + len(numbers) > _MOST_HOSTS:
            raise ValueError(f"expected a range like 001-004, found {part!r}")
        numbers += (str(number).zfill(len(found[1])) for number in span)
    return numbers
