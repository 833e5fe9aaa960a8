"""Writers in sets that only ever merge, and the reasons why they did."""

import logging
from collections.abc import Iterable, Mapping

from polars_nccl._jobs.records import Writer

_LOG = logging.getLogger("polars_nccl")


class Partition:
    """A union-find. SciPy has one, but loading it would double the time of a small `check`."""

    def __init__(self, writers: Iterable[Writer], file_names: Mapping[int, str]) -> None:
        self._parents = {writer: writer for writer in writers}
        self._file_names = file_names

    @property
    def writers(self) -> list[Writer]:
        """All of them, in the order in which they came."""
        return list(self._parents)

    def root(self, writer: Writer) -> Writer:
        """The writer that stands for this one's set, until the next merge."""
        while (parent := self._parents[writer]) != writer:
            grandparent = self._parents[parent]
            self._parents[writer] = grandparent
            writer = grandparent
        return writer

    def merge(self, writers: Iterable[Writer], reason: str) -> None:
        others = iter(writers)
        first = next(others, None)
        if first is None:
            return
        root = self.root(first)
        for other in others:
            other_root = self.root(other)
            if other_root == root:
                continue
            self._parents[other_root] = root
            if other.file_id != first.file_id:
                names = self._file_names[first.file_id], self._file_names[other.file_id]
                _LOG.debug("%s and %s are one job: %s", *names, reason)
