"""A series as people look at it: its nightly times with their levels, and its last nights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_nccl._trend import cuts
from polars_nccl._trend.cells import typical, usable_cells
from polars_nccl._trend.nights import Series
from polars_nccl._trend.steps import Step

_RISE_DEVIATIONS = 3
_MOST_RISEN_NIGHTS = 5


def curves_of(series: Series, steps: Sequence[Step]) -> Iterator[pl.DataFrame]:
    """A curve for each range of sizes that stepped, or else one for all sizes."""
    ranges = {step.cells.any(axis=0).tobytes(): step.cells for step in steps}
    nights = np.array([step.night for step in steps], np.intp)
    stepped = np.array([step.cells for step in steps], bool).reshape(-1, *series.times.shape[1:])
    for cells in list(ranges.values()) or [usable_cells(series.times)]:
        values = typical(series.times[:, cells])
        places = np.flatnonzero(~np.isnan(values))
        starts = np.unique(nights[stepped[:, cells].any(axis=1)])
        points = pl.DataFrame(
            {"value": values[places], "level": np.searchsorted(starts, places, "right")}
        )
        levels = points.select(pl.median("value").over("level")).to_series().to_numpy()
        sizes = series.sizes[cells.any(axis=0)]
        curve = {
            "night": series.nights[places],
            "time_us": np.exp(values[places]),
            "level_us": np.exp(levels),
        }
        yield pl.DataFrame(curve).with_columns(
            min_bytes=pl.lit(int(sizes[0]), pl.Int64), max_bytes=pl.lit(int(sizes[-1]), pl.Int64)
        )


@dataclass(frozen=True, kw_only=True)
class Rise:
    """Last nights that are slow, but too few to prove a step."""

    nights: int
    ratio: float


def last_rise(series: Series, steps: Sequence[Step], margin: float) -> Rise | None:
    start = max((step.night for step in steps), default=0)
    values = typical(series.times[:, usable_cells(series.times)])[start:]
    values = values[~np.isnan(values)]
    limit = max(margin, _RISE_DEVIATIONS * cuts.noise_of(values))
    for count in range(min(_MOST_RISEN_NIGHTS, len(values) - cuts.LASTING), 0, -1):
        excess = values[-count:] - np.median(values[:-count])
        if excess.min() > limit:
            return Rise(nights=count, ratio=float(np.exp(excess.mean())))
    return None
