"""Lets a lazy scan be pickled, and collected in another process.

The listing travels with it, so that the other process reads the same files and the same commit of
an archive, whatever its working directory. `Storage` leaves out the secrets that nobody passed.
"""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._base.lazy import pl
from polars_nccl._base.storage import Storage

Read = Callable[..., Iterator["pl.DataFrame"]]
"""What Polars calls to collect a scan."""


class Portable:
    """A `Read` that can be pickled, although it holds these files and their archives."""

    def __init__(self, read: Read, files: _native.Sources, storage: Storage) -> None:
        self._read = read
        self._files = files
        self._storage = storage
        self._process = os.getpid()

    def __call__(self, *request: object) -> Iterator[pl.DataFrame]:
        # A forked child inherits the clients of object stores without their threads.
        is_inherited = os.getpid() != self._process
        read = self._packed() if is_inherited else self._read
        return read(*request)

    def __reduce__(self) -> tuple[type[_Packed], tuple[str, bytes]]:
        return self._packed().__reduce__()

    def _packed(self) -> _Packed:
        content = io.BytesIO()
        _Packer(content, self._files, self._storage).dump(self._read)
        return _Packed(_native.__version__, content.getvalue())


class _Packed:
    """Unpacks only when it is collected: a scheduler that just passes it on needs no login."""

    def __init__(self, release: str, content: bytes) -> None:
        self._release = release
        self._content = content

    def __call__(self, *request: object) -> Iterator[pl.DataFrame]:
        return self._read(*request)

    def __reduce__(self) -> tuple[type[_Packed], tuple[str, bytes]]:
        return _Packed, (self._release, self._content)

    @cached_property
    def _read(self) -> Read:
        if self._release != _native.__version__:
            raise InputError(f"this scan needs the polars-nccl that made it, {self._release}")
        read: Read = pickle.loads(self._content)
        return read


class _Packer(pickle.Pickler):
    """Rust's objects cannot pickle themselves, as they must be joined to the storage again."""

    def __init__(self, target: io.BytesIO, files: _native.Sources, storage: Storage) -> None:
        super().__init__(target)
        self._files = files
        self._storage = storage

    def reducer_override(self, thing: object) -> Any:  # noqa: ANN401
        if isinstance(thing, _native.Sources):
            return _restored_files, (thing.save(), self._storage)
        if isinstance(thing, _native.Archive):
            return _archive_at, (thing.location, self._files)
        return NotImplemented


def _restored_files(saved: bytes, storage: Storage) -> _native.Sources:
    return _native.Sources.restore(saved, storage.native)


def _archive_at(location: str, files: _native.Sources) -> _native.Archive:
    return next(archive for archive in files.archives if archive.location == location)
