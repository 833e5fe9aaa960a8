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
# Above that lies the run's id with a random suffix, which differs from host to host.
_WORKERS_FOLDER = re.compile(r"/[^/]+_[a-z0-9_]{8}/attempt_\d+$")
# What people call the folders into which they sort one job's files.
_PART_FOLDER = re.compile(
    r"(?:node|host|worker|machine)[_=-]?\d+|logs?|std(?:out|err)|dmesg|kernel|ras"
    r"|(?:nccl[_-]|fr[_-])?(?:dump|trace)s?|flight[_-]?recorder|profile[rs]?",
    re.IGNORECASE,
)
_STREAM = re.compile(r"\.(?:std)?(?:out|err)$|(?<=/)std(?:out|err)(?:\.log)?$")
_SLURM_JOB = re.compile(r"slurm[_-](\d+)[^/]*$")
_LABEL_KEY = re.compile(r"^\w+=")
_BUNDLE_ENDING = re.compile(
    r"\.(?:tar(?:\.(?:gz|zstd?|xz|bz2))?|tgz|tzst|txz|tbz2?|zip)(?=/)", re.IGNORECASE
)


@lru_cache(1024)
def rank_in_path(file: str) -> int | None:
    """The rank that a file, or else a folder above it, is named for."""
    *folders, name = _BUNDLE_ENDING.sub("", file).split("/")
    if ranks := _RANK_IN_NAME.findall(name):
        return int(ranks[-1])
    for folder in reversed(folders):
        if match := _RANK_FOLDER.fullmatch(folder):
            return int(match[1])
    return None


def short_host(host: str) -> str:
    """Without its domain, as NCCL prints it. An address stays whole."""
    name = host.partition(".")[0]
    return host if name.isdecimal() else name


class Series(NamedTuple):
    """Files whose names differ only by process, as `job7-node1.log` and `job7-node2.log` do."""

    folder: str
    prefix: str


class Files:
    """Some files, and the processes that wrote to them. Each mapping is by `file_id`."""

    def __init__(
        self,
        locations: Mapping[int, str],
        writers: Iterable[Writer],
        hosts: Iterable[str | None] = (),
    ) -> None:
        """`hosts` are all that the files name, also in lines that name no process."""
        # A bundle says what a folder of its name would: `rank3.zip` is a rank's.
        locations = {file: _BUNDLE_ENDING.sub("", path) for file, path in locations.items()}
        self._locations = locations
        self._host_names = {short_host(host) for host in hosts if host}
        self._homes: dict[str, str] = {}
        processes = (writer for writer in dict.fromkeys(writers) if writer.pid is not None)
        self.writers = grouped(processes, lambda writer: writer.file_id)
        self.hosts = {file: {writer.host for writer in own} for file, own in self.writers.items()}
        self.folders: dict[int, str] = {}
        """The folder of the job: a file's own, or the one above if that is a host's or a rank's."""
        by_folder = grouped(locations, lambda file: posixpath.dirname(locations[file]))
        for folder, files in by_folder.items():
            here = {host for file in files for host in self.hosts.get(file, ())}
            self.folders |= dict.fromkeys(files, _job_folder(folder, here))
        self._series: dict[int, Series] = {}

    def home(self, file: int) -> str:
        """The widest folder that may hold just its job: `run7` for `run7/logs/node3/a.log`."""
        folder = self.folders[file]
        if folder not in self._homes:
            parts = _WORKERS_FOLDER.sub("", folder).split("/")
            while len(parts) > 1 and self._names_part(parts[-1]):
                parts.pop()
            self._homes[folder] = "/".join(parts)
        return self._homes[folder]

    def _names_part(self, name: str) -> bool:
        host = short_host(_LABEL_KEY.sub("", name))
        return host in self._host_names or bool(_PART_FOLDER.fullmatch(name))

    def is_workers_own(self, file: int) -> bool:
        """Whether torchrun's `--log-dir` holds it."""
        return bool(_ATTEMPT_FOLDER.fullmatch(self.folders[file]))

    def without_stream(self, file: int) -> str:
        """The same for `job.out` and `job.err`."""
        return _STREAM.sub("", self._locations[file])

    def slurm_job(self, file: int) -> str | None:
        match = _SLURM_JOB.search(self._locations[file])
        return match[1] if match else None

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
