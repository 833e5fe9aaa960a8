"""The path matrices that hosts logged, with one panel for all machines whose matrix is the same."""

import polars as pl

from polars_nccl._base.text import counted, listed
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.plot import MOST_PANELS, Plot

_MACHINE = ["file", "file_id", "test", "host"]
_CELL = ["source", "target", "bandwidth_gbs", "path_type"]


def plot_paths(dataset: Dataset) -> Plot:
    """A cell for each path from a GPU to a GPU or NET. The commonest matrices come first."""
    matrices = _matrices(dataset)
    if not matrices:
        return Plot(pl.DataFrame())
    matrices.sort(key=lambda paths: paths.n_unique(_MACHINE), reverse=True)
    titles: list[str] = []
    panels = []
    for paths in matrices[:MOST_PANELS]:
        title = _title(paths)
        namesakes = [earlier for earlier in titles if earlier.startswith(title)]
        if namesakes:
            title += f" #{len(namesakes) + 1}"
        titles.append(title)
        cells = paths.unique(["source", "target"]).select(_CELL).sort("source", "target")
        panels.append(cells.with_columns(panel=pl.lit(title)))
    notes = []
    if len(matrices) > MOST_PANELS:
        notes.append(f"Shown are the {MOST_PANELS} commonest of {len(matrices)} matrices.")
    return Plot(pl.concat(panels), notes)


def _matrices(dataset: Dataset) -> list[pl.DataFrame]:
    """For each distinct matrix, the paths of all machines that logged it."""
    is_shown = pl.col("source").str.starts_with("GPU") & pl.col("target").str.contains("^(GPU|NET)")
    paths = dataset.collect({"paths": [*_MACHINE, *_CELL]}, {"paths": is_shown})["paths"]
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
