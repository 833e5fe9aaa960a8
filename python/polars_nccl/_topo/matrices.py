"""Machines as `nvidia-smi topo -m` shows them, from the rows that it gives in `paths`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.groups import grouped
from polars_nccl._topo.facts import Facts, Subject

COLUMNS = ["file", "file_id", "line", "host", "source", "target", "hops", "path_type"]
# NCCL logs the hops of every path. People often trim the NICs' rows, which add little.
IS_GPU_CELL = pl.col("hops").is_null() & pl.col("source").str.starts_with("GPU")


@dataclass(frozen=True, kw_only=True)
class Matrix:
    file: str
    file_id: int
    line: int
    host: str | None
    cells: Mapping[tuple[str, str], str]
    """The type of the path from each GPU to each device."""

    @property
    def name(self) -> str:
        return self.file if self.host is None else f"{self.file}:{self.host}"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(sorted(self.cells.items())).encode()).hexdigest()[:16]

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(target for _, target in self.cells))

    def facts(self) -> Facts:
        facts = {Subject("device", device, "present"): "yes" for device in self.devices}
        for (source, target), path_type in self.cells.items():
            facts[Subject("path", f"{source} > {target}", "path_type")] = path_type
        return facts


def matrices_in(paths: pl.DataFrame) -> list[Matrix]:
    """Those that have a row for every GPU, since a cut one would pass for an odd machine."""
    cells = (
        paths.filter(IS_GPU_CELL)
        .group_by("file", "file_id", "line", "host")
        .agg("source", "target", "path_type")
        .sort("file", "file_id", "line")
    )
    matrices = []
    for row in cells.iter_rows(named=True):
        gpus = {target for target in row["target"] if target.startswith("GPU")}
        if gpus != set(row["source"]):
            continue
        ends = zip(row["source"], row["target"], strict=True)
        matrix = Matrix(
            file=row["file"],
            file_id=row["file_id"],
            line=row["line"],
            host=row["host"],
            cells=dict(zip(ends, row["path_type"], strict=True)),
        )
        matrices.append(matrix)
    return matrices


def alike(matrices: list[Matrix]) -> list[list[Matrix]]:
    """Groups equal matrices, the commonest first. A named host is in a group once."""
    groups = []
    for equal in grouped(matrices, lambda matrix: matrix.fingerprint).values():
        by_machine = grouped(equal, lambda matrix: matrix.host or (matrix.file_id, matrix.line))
        groups.append([repeats[0] for repeats in by_machine.values()])
    return sorted(groups, key=len, reverse=True)
