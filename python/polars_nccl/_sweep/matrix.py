"""Expands a plan's `[matrix]` into a variant for each combination of its values."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import product

from polars_nccl import _native
from polars_nccl._base.errors import InputError

_MOST_VARIANTS = 256
_MOST_NAME_LENGTH = 100


def expand(matrix: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    """Each variant's settings, by a name like `algo-Ring_proto-LL`.

    An empty value sets nothing. The combination that sets nothing at all is left out, being the
    default. A name stays the same as values are appended, so that a sweep can grow and resume.
    """
    count = math.prod(map(len, matrix.values()))
    if count > _MOST_VARIANTS:
        raise InputError(f"the matrix has {count:,} combinations; the most is {_MOST_VARIANTS}")
    for setting, values in matrix.items():
        if len({value.lower() for value in values}) < len(values):
            raise InputError(f"in matrix, {setting} has a value twice")
    variants = {}
    for values in product(*matrix.values()):
        settings = {setting: value for setting, value in zip(matrix, values, strict=True) if value}
        name = "_".join(_word(key, value, matrix[key]) for key, value in settings.items())
        if len(name) > _MOST_NAME_LENGTH:
            places = [
                matrix[key].index(value) + 1 for key, value in zip(matrix, values, strict=True)
            ]
            name = "matrix-" + "-".join(map(str, places))
        if name in variants:
            raise InputError(f"two combinations of the matrix would both be called {name}")
        if settings:
            variants[name] = settings
    return variants


def _word(setting: str, value: str, values: Sequence[str]) -> str:
    """A value that may be secret, or does not suit a folder's name, goes by its place."""
    variable = f"{setting}={value}"
    _, masked = _native.mask_launch([], [variable])
    spelt = re.sub(r"^\^", "not-", value).replace(",", "+")
    if masked != [variable] or not re.fullmatch(r"[\w.+-]{1,24}", spelt):
        spelt = f"no{values.index(value) + 1}"
    return f"{setting.removeprefix('NCCL_').lower()}-{spelt}"
