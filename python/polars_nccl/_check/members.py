"""Who wrote a row, and where its file lies."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from polars_nccl._check.model import Row, grouped

# A file, a launch, a host and a process. The last two are None for a launch's own rows.
Member = tuple[int, int | None, str | None, int | None]


def member_of(row: Row) -> Member:
    process = (row.get("host"), row.get("pid")) if row.get("pid") is not None else (None, None)
    return row["file_id"], row["test"], *process


class Files:
    """What the places and names of files say about their jobs."""

    def __init__(self, locations: Mapping[int, str], writers: Iterable[Member]) -> None:
        self.writers = grouped((m for m in writers if m[3] is not None), lambda m: m[0])
        self.hosts = {file: {member[2] for member in own} for file, own in self.writers.items()}
        self._locations = locations
        self.folders: dict[int, str] = {}
        for folder, files in grouped(locations, lambda f: posixpath.dirname(locations[f])).items():
            hosts = {host for file in files for host in self.hosts.get(file, ())}
            # Logs that are collected into a folder for each host or rank belong to the one above.
            own = r"rank[_=.-]?\d+|(?<=attempt_\d/)\d+"
            if len(hosts) == 1 and (host := next(iter(hosts))):
                own += rf"|(?:\w+=)?{re.escape(host)}(?:\.[^/]*)?"
            shared = re.sub(rf"/(?:{own})(?=/|$)", "", folder) if len(hosts) < 2 else folder
            self.folders |= dict.fromkeys(files, shared)

    def is_named_for_host(self, file: int) -> bool:
        return str(self.writers[file][0][2]) in self._locations[file].removeprefix(
            self.folders[file]
        )

    def series(self, file: int) -> tuple[str, str]:
        """The folder, and the name up to what tells one process's file from another's."""
        name = posixpath.basename(self._locations[file])
        own = [str(part) for member in self.writers.get(file, [])[:1] for part in member[2:]]
        starts = [name.index(part) for part in own if part in name]
        starts += [found.start() for found in re.finditer(r"rank[_=.-]?\d|\d+\D*$", name)]
        return self.folders[file], name[: min(starts, default=None)]
