"""Reads the TOML files that users write: expectations and plans.

A file's layout is declared as a `Section`, and `convert` checks a table against it. No message
quotes a value, since a plan may hold secrets.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Location, Storage, local_path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The layout of a TOML table.

    A field's `msgspec.Meta(description=...)` is told to whoever gets that field wrong, so it
    completes the sentence "The key must be ...".
    """


_Layout = TypeVar("_Layout", bound=Section)


def read_toml(path: Location, storage: Storage) -> dict[str, Any]:
    """The file's top table, unchecked."""
    try:
        return tomllib.loads(storage.native.read_text(local_path(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def convert(table: object, layout: type[_Layout], place: str) -> _Layout:
    """Checks a table against its layout. `place` names the table in messages.

    Convert a table within a table by a call of its own: msgspec's messages leave out the names
    that users chose, such as a variant's.
    """
    fields = {field.encode_name: field for field in msgspec.structs.fields(layout)}
    entries = only_keys(table, list(fields), place)
    try:
        return msgspec.convert(entries, layout)
    except msgspec.ValidationError as error:
        key = re.search(r"(?:`\$\.|required field `)([\w-]+)", str(error))
        description = _description(fields[key[1]].type) if key and key[1] in fields else None
        if key is None or description is None:
            raise InputError(f"in {place}: {error}") from None
        raise InputError(f"in {place}, {key[1]} must be {description}") from None


def only_keys(table: object, allowed: Sequence[str], place: str) -> dict[str, Any]:
    """Refuses a misspelt key, which would otherwise do nothing, and lists the right ones."""
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table with some of: {', '.join(allowed)}")
    for key in table:
        if key not in allowed:
            raise InputError(f"{place} has no key {key!r}; the keys are {', '.join(allowed)}")
    return dict(table)


def _description(annotation: object) -> str | None:
    for note in getattr(annotation, "__metadata__", ()):
        if isinstance(note, msgspec.Meta) and note.description:
            return note.description
    return None
