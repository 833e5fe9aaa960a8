"""Sorts a fleet's machines into kinds, and says how each kind differs from the commonest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.groups import grouped
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.schemas import Wanted, empty_table
from polars_nccl._topo import matrices
from polars_nccl._topo.differences import between_layouts
from polars_nccl._topo.facts import Difference, differences, table_of
from polars_nccl._topo.layout import Layout, digest
from polars_nccl._topo.layout_rows import Layouts, slim
from polars_nccl._topo.shape import shape_of
from polars_nccl._topo.twins import first_twins

PARTS = ["topo_nodes", "topo_links"]
TABLES = ["topologies", *PARTS]


@dataclass(frozen=True, kw_only=True, eq=False)
class Build:
    """The topology files with one fingerprint. The first stands for them all."""

    fingerprint: str
    files: Sequence[str]
    file_ids: Sequence[int]

    @property
    def first_id(self) -> int:
        return self.file_ids[0]


Kind = Sequence[Build]
"""Builds of one shape, the commonest first."""


def count_machines(kind: Kind) -> int:
    return sum(len(build.files) for build in kind)


class Fleet:
    """Takes the `TABLES`, with the `PARTS` made `slim`."""

    def __init__(self, tables: Mapping[str, pl.DataFrame]) -> None:
        builds = (
            tables["topologies"]
            .sort("file", "file_id")
            .group_by("fingerprint", maintain_order=True)
            .agg(files="file", file_ids="file_id")
            .sort(pl.col("files").list.len(), descending=True, maintain_order=True)
        )
        self.builds = [Build(**row) for row in builds.iter_rows(named=True)]
        is_first = pl.col("file_id").is_in(builds["file_ids"].list.first().implode())
        self.nodes = tables["topo_nodes"].filter(is_first)
        """Those of each build's first file, as are the `links`."""
        self.links = tables["topo_links"].filter(is_first)
        self.layouts = Layouts(self.nodes, self.links)

    @cached_property
    def shapes(self) -> list[Kind]:
        """A kind for each shape, the commonest first."""
        if len(self.builds) == 1:
            return [self.builds]
        twins = first_twins(self.nodes, self.links)

        @cache
        def key_of_file(file_id: int) -> int:
            return shape_of(self.layouts[file_id]).key

        def key_of(build: Build) -> int:
            return key_of_file(twins.get(build.first_id, build.first_id))

        return sorted(grouped(self.builds, key_of).values(), key=count_machines, reverse=True)

    def kinds(self) -> list[Kind]:
        """The `shapes`, but odd builds stay apart if other builds have their bus ids.

        A slow link at one GPU gives the same shape as one at the next, and their names tell which.
        """
        if len(self.shapes) < 2:
            return self.shapes
        commonest, *others = self.shapes
        usual = self.layouts[commonest[0].first_id]
        odd = [kind for shape in others for kind in self._parted(shape, usual)]
        return [commonest, *sorted(odd, key=count_machines, reverse=True)]

    def _parted(self, shape: Kind, usual: Layout) -> list[Kind]:
        if len(shape) == 1:
            return [shape]
        own_ids: dict[Build, int] = {}
        for build in shape:
            layout = self.layouts[build.first_id]
            if not layout.shares_bus_ids(usual):
                own_ids[build] = digest(sorted(layout.bus_names))
        uses = Counter(own_ids.values())
        pooled = {build for build, ids in own_ids.items() if uses[ids] == 1}
        return list(grouped(shape, lambda build: None if build in pooled else build).values())


def read_tables(dataset: Dataset, others: Wanted | None = None) -> dict[str, pl.DataFrame]:
    """What a `Fleet` takes, without labels, and `others`. Of `paths`, it has nvidia-smi's cells."""
    wanted = {table: empty_table(table).columns for table in TABLES} | dict(others or {})
    return dataset.collect(wanted, {"paths": matrices.IS_GPU_CELL}, dict.fromkeys(PARTS, slim))


def fleet_groups(dataset: Dataset) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The kinds of machine, commonest first, and how each differs from that one.

    XML tells more than the matrices of `nvidia-smi`, so those count only where there is none.
    """
    tables = read_tables(dataset, {"paths": matrices.COLUMNS})
    if tables["topologies"].is_empty():
        return _matrix_groups(matrices.matrices_in(tables["paths"]))
    fleet = Fleet(tables)
    kinds = fleet.kinds()
    usual = fleet.layouts[kinds[0][0].first_id]
    files = {own[0].fingerprint: [file for build in own for file in build.files] for own in kinds}
    found = {
        build.fingerprint: between_layouts(usual, fleet.layouts[build.first_id])
        for build, *_ in kinds[1:]
    }
    return _groups(files), _changes(found)


def _matrix_groups(found: list[matrices.Matrix]) -> tuple[pl.DataFrame, pl.DataFrame]:
    if not found:
        raise InputError("the source holds no whole topology XML or matrix of nvidia-smi topo -m")
    alike = matrices.alike(found)
    usual = alike[0][0].facts()
    files = {group[0].fingerprint: [matrix.name for matrix in group] for group in alike}
    changes = {group[0].fingerprint: differences(usual, group[0].facts()) for group in alike}
    return _groups(files), _changes(changes)


def _groups(files: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    counts = [len(own) for own in files.values()]
    return pl.DataFrame({"fingerprint": [*files], "machines": counts, "files": [*files.values()]})


def _changes(found: Mapping[str, Sequence[Difference]]) -> pl.DataFrame:
    """Takes each fingerprint's differences."""
    fingerprints = [fingerprint for fingerprint, own in found.items() for _ in own]
    changes = table_of(difference for own in found.values() for difference in own)
    changes = changes.rename({"first": "commonest", "second": "this"})
    return changes.insert_column(0, pl.Series("fingerprint", fingerprints, pl.String))
