"""Reads the TOML files that users write: expectations and plans."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Location, Storage, local_path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_toml(path: Location, storage: Storage) -> dict[str, Any]:
    try:
        return tomllib.loads(storage.native.read_text(local_path(path)).removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def only_keys(table: object, allowed: Sequence[str], what: str) -> dict[str, Any]:
    """A misspelt key would otherwise be a rule that silently checks nothing."""
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table with some of: {', '.join(allowed)}")
    if unknown := [key for key in table if key not in allowed]:
        raise InputError(f"{what} has no key {unknown[0]!r}; the keys are {', '.join(allowed)}")
    return dict(table)
