"""Keeps millions of calls in little memory.

A *tape* holds a few numbers for each call that one rank made in one group. It is compressed, and
ranks that made the same calls share one.
"""

from __future__ import annotations

import hashlib
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    Calls = np.ndarray[Any, np.dtype[np.void]]
    Column = np.ndarray[Any, np.dtype[Any]]

UNKNOWN = -1
"""Stands for null on a tape."""


class Site(NamedTuple):
    """The text of a call, which a tape holds as the number `site`."""

    name: str
    dtype: str | None
    frame: str | None


class Call(NamedTuple):
    site: Site
    elements: int | None


@dataclass(frozen=True, eq=False)
class Tape:
    """Each call has a `site`, a `count`, and a `digest` that is equal for calls that agree.

    A collective also has its `seq`. A send or receive has `is_send`, `peer` and `is_done`.
    """

    packed: bytes
    layout: np.dtype[np.void]
    sites: dict[int, Site]

    def unpack(self) -> Calls:
        # NumPy is slow to load, and most jobs have no dumps.
        import numpy as np

        return np.frombuffer(zlib.decompress(self.packed), self.layout)

    def described(self, call: np.void) -> Call:
        count = int(call["count"])
        return Call(self.sites[int(call["site"])], None if count == UNKNOWN else count)


class Shelf:
    """Makes tapes, and gives the same one for the same calls."""

    def __init__(self) -> None:
        self.sites: dict[int, Site] = {}
        self._tapes: dict[bytes, Tape] = {}

    def tape_of(self, calls: Calls) -> Tape:
        content = calls.tobytes()
        key = hashlib.sha256(content).digest()
        if key not in self._tapes:
            self._tapes[key] = Tape(zlib.compress(content, 1), calls.dtype, self.sites)
        return self._tapes[key]
