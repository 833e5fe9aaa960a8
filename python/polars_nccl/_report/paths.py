"""Path matrices: those that hosts logged, and those computed from topology files.

All machines whose logged matrix is the same share a panel, and so do all machines of one kind.
"""

import warnings
from collections import defaultdict

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._base.text import counted, listed
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.kinds import Kind, Kinds
from polars_nccl._report.plot import MOST_PANELS, Plot
from polars_nccl._topo.branches import short_names
from polars_nccl._topo.rebuild import from_rows

_MACHINE = ["file", "file_id", "test", "host"]
_CELL = ["source", "target", "bandwidth_gbs", "path_type"]
_IS_SHOWN = pl.col("source").str.starts_with("GPU") & pl.col("target").str.contains("^(GPU|NET)")


def plot_paths(dataset: Dataset, kinds: Kinds) -> Plot:
    """A cell for each path from a GPU to a GPU or NET. Logged matrices come first."""
    plots = [_logged(dataset), _computed(dataset, kinds)]
    frames = [plot.rows for plot in plots if plot.rows.height]
    notes = [note for plot in plots for note in plot.notes]
    return Plot(pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(), notes)


def _computed(dataset: Dataset, kinds: Kinds) -> Plot:
    if not kinds.shown:
        return Plot(pl.DataFrame(), kinds.notes)
    version = _logged_version(dataset)
    panels = []
    titles_by_remark: dict[str, list[str]] = defaultdict(list)
    for kind in kinds.shown:
        if kind.nodes.filter(kind="gpu").is_empty():
            titles_by_remark["A skeleton has no paths"].append(kind.title)
            continue
        try:
            cells, caveats = _computed_cells(kind, version)
        except InputError as error:
            titles_by_remark[f"No paths, as {error}"].append(kind.title)
            continue
        panels.append(cells.with_columns(panel=pl.lit(f"Computed: {kind.title}")))
        for caveat in caveats:
            titles_by_remark[f"Note: {caveat}"].append(kind.title)
    notes = [f"{remark} ({listed(titles, 3)})." for remark, titles in titles_by_remark.items()]
    notes += kinds.notes
    if not panels:
        return Plot(pl.DataFrame(), notes)
    origin = f"Computed paths are those of NCCL {version or '2.30'} with its default settings."
    return Plot(pl.concat(panels), [origin, *notes])


def _logged_version(dataset: Dataset) -> str | None:
    """NCCL's version, if the source's logs agree on one."""
    banners = dataset.collect({"banners": ["library", "nccl_version"]})["banners"]
    versions = banners.filter(library="NCCL")["nccl_version"].drop_nulls().unique()
    return str(versions.item()) if len(versions) == 1 else None


def _computed_cells(kind: Kind, version: str | None) -> tuple[pl.DataFrame, list[str]]:
    """With the names that the machine's picture has, and what the computation warns of."""
    with warnings.catch_warnings(record=True) as caveats:
        warnings.simplefilter("always")
        paths = from_rows(kind.nodes, kind.links).paths(version)
    ends = pl.col("source", "target").replace(short_names(kind.nodes))
    cells = paths.filter(_IS_SHOWN).select(_CELL).with_columns(ends)
    cells = cells.unique(["source", "target"], keep="first", maintain_order=True)
    return cells, [str(caveat.message) for caveat in caveats]


def _logged(dataset: Dataset) -> Plot:
    """The commonest matrices come first."""
    matrices = _matrices(dataset)
    if not matrices:
        return Plot(pl.DataFrame())
    matrices.sort(key=lambda paths: paths.n_unique(_MACHINE), reverse=True)
    titles: list[str] = []
    panels = []
    for paths in matrices[:MOST_PANELS]:
        title = f"Logged: {_title(paths)}"
        namesakes = [earlier for earlier in titles if earlier.startswith(title)]
        if namesakes:
            title += f" #{len(namesakes) + 1}"
        titles.append(title)
        cells = paths.unique(["source", "target"]).select(_CELL).sort("source", "target")
        panels.append(cells.with_columns(panel=pl.lit(title)))
    notes = []
    if len(matrices) > MOST_PANELS:
        notes.append(f"Shown are the {MOST_PANELS} commonest of {len(matrices)} logged matrices.")
    return Plot(pl.concat(panels), notes)


def _matrices(dataset: Dataset) -> list[pl.DataFrame]:
    """For each distinct matrix, the paths of all machines that logged it."""
    # The cells of nvidia-smi's matrix have no bandwidth.
    is_logged = _IS_SHOWN & pl.col("bandwidth_gbs").is_not_null()
    paths = dataset.collect({"paths": [*_MACHINE, *_CELL]}, {"paths": is_logged})["paths"]
    # NCCL prints the paths again once it has dropped what the job cannot use.
    paths = paths.unique([*_MACHINE, "source", "target"], keep="last", maintain_order=True)
    fingerprint = pl.struct(_CELL).hash().sum().over(_MACHINE)
    return paths.with_columns(matrix=fingerprint).partition_by("matrix", maintain_order=True)


def _title(paths: pl.DataFrame) -> str:
    file: str = paths["file"][0]
    others = paths.n_unique(_MACHINE) - 1
    if others == 0:
        return file
    machine = listed(filter(None, [file, paths["host"][0]]))
    return f"{machine} and {counted(others, 'other')}"
