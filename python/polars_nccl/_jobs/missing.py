"""The ranks that should be there and are not."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

_RANKS_SHOWN = 6


@dataclass(frozen=True)
class MissingRanks:
    """One garbled line can claim billions of ranks, so this never goes through all of a range."""

    expected: Sequence[int]
    present: Set[int | None]

    @cached_property
    def count(self) -> int:
        if not isinstance(self.expected, range):
            return len(set(self.expected) - self.present)
        found = [rank for rank in self.present if rank is not None and rank in self.expected]
        return len(self.expected) - len(found)

    def first(self, most: int) -> list[int]:
        return list(islice((rank for rank in self.expected if rank not in self.present), most))

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        """`1, 2, 3, 4, 5, 6 and 10 more`"""
        shown = ", ".join(map(str, self.first(_RANKS_SHOWN)))
        more = self.count - _RANKS_SHOWN
        return f"{shown} and {more} more" if more > 0 else shown
