"""What the places and names of files say about their jobs and ranks."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from polars_nccl._base.groups import grouped
from polars_nccl._jobs.records import Writer

_RANK = r"(?:global[_-]?)?rank[_=.-]?(\d{1,9})"
# A folder is a rank's only if that is all its name says: `lora_rank16` is an experiment's.
_RANK_FOLDER = re.compile(_RANK, re.IGNORECASE)
# A file's name says more, as `train_rank3.log` does. But some ranks are not the job's.
_RANK_IN_NAME = re.compile(
    rf"(?<![a-z])(?<!lora[_.-])(?<!low[_.-])(?<!local[_.-])(?<!node[_.-]){_RANK}(?![a-z\d])",
    re.IGNORECASE,
)
_RANK_OR_LAST_NUMBER = re.compile(rf"{_RANK}|\d+\D*$", re.IGNORECASE)
# torchrun's `attempt_0/3` holds the output of local rank 3.
_ATTEMPT_FOLDER = re.compile(r".*attempt_\d+")
_LABEL_KEY = re.compile(r"^\w+=")


@lru_cache(1024)
def rank_in_path(file: str) -> int | None:
    """The rank that a file, or else a folder above it, is named for."""
    *folders, name = file.split("/")
    if ranks := _RANK_IN_NAME.findall(name):
        return int(ranks[-1])
    for folder in reversed(folders):
        if match := _RANK_FOLDER.fullmatch(folder):
            return int(match[1])
    return None


class Series(NamedTuple):
    """Files whose names differ only by process, as `job7-node1.log` and `job7-node2.log` do."""

    folder: str
    prefix: str


class Files:
    """Some files, and the processes that wrote to them. Each mapping is by `file_id`."""

    def __init__(self, locations: Mapping[int, str], writers: Iterable[Writer]) -> None:
        self._locations = locations
        processes = (writer for writer in dict.fromkeys(writers) if writer.pid is not None)
        self.writers = grouped(processes, lambda writer: writer.file_id)
        self.hosts = {file: {writer.host for writer in own} for file, own in self.writers.items()}
        self.folders: dict[int, str] = {}
        """The folder of the job: a file's own, or the one above if that is a host's or a rank's."""
        by_folder = grouped(locations, lambda file: posixpath.dirname(locations[file]))
        for folder, files in by_folder.items():
            hosts = {host for file in files for host in self.hosts.get(file, ())}
            self.folders |= dict.fromkeys(files, _job_folder(folder, hosts))
        self._series: dict[int, Series] = {}

    def is_named_for_host(self, file: int) -> bool:
        own_part = self._locations[file].removeprefix(self.folders[file])
        return str(self.writers[file][0].host) in own_part

    def series(self, file: int) -> Series:
        if file not in self._series:
            self._series[file] = Series(self.folders[file], self._prefix(file))
        return self._series[file]

    def _prefix(self, file: int) -> str:
        """The name, up to what tells one process's file from another's."""
        name = posixpath.basename(self._locations[file])
        ends = [match.start() for match in _RANK_OR_LAST_NUMBER.finditer(name)]
        if file in self.writers:
            writer = self.writers[file][0]
            ends += [
                name.index(mark) for mark in (str(writer.host), str(writer.pid)) if mark in name
            ]
        return name[: min(ends, default=None)]


def _job_folder(folder: str, hosts: Set[str | None]) -> str:
    """A path without its parts that are named for one rank, or for the one host that wrote here."""
    if len(hosts) > 1:
        return folder
    host = next(iter(hosts), None)
    parts = folder.split("/")
    kept = parts[:1]
    for parent, part in pairwise(parts):
        is_local_rank = part.isdecimal() and _ATTEMPT_FOLDER.fullmatch(parent)
        if not (is_local_rank or _RANK_FOLDER.fullmatch(part) or _names_host(part, host)):
            kept.append(part)
    return "/".join(kept)


def _names_host(part: str, host: str | None) -> bool:
    """`node3`, `host=node3` or `node3.example.org`"""
    name = _LABEL_KEY.sub("", part)
    return host is not None and (name == host or name.startswith(f"{host}."))
