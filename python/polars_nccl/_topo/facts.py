"""Facts about a machine, such as a device's link width, and how two machines' facts differ."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl


class Subject(NamedTuple):
    """What a fact is about."""

    what: str
    """`device`, `link` or `path`."""
    item: str
    """A device's name, or two of them as `source > target`."""
    property: str

    def ends(self) -> list[str]:
        return self.item.split(" > ")


Facts = Mapping[Subject, str]


class Difference(NamedTuple):
    subject: Subject
    first: str | None
    second: str | None


def differences(first: Facts, second: Facts) -> list[Difference]:
    """The facts that differ. A device that only one side has is one row, not one for each fact."""
    changed = sorted({subject for subject, _ in first.items() ^ second.items()})
    lone_devices = {subject.item for subject in changed if subject.property == "present"}
    found = []
    for subject in changed:
        if subject.property == "present":
            found.append(Difference(subject, first.get(subject, "no"), second.get(subject, "no")))
        elif lone_devices.isdisjoint(subject.ends()):
            found.append(Difference(subject, first.get(subject), second.get(subject)))
    return found


def table_of(found: Iterable[Difference]) -> pl.DataFrame:
    schema = dict.fromkeys([*Subject._fields, "first", "second"], pl.String)
    rows = [(*own.subject, own.first, own.second) for own in found]
    return pl.DataFrame(rows, schema, orient="row")
