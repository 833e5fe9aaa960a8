"""The bandwidth between each two hosts, as a matrix for each test.

A large fleet's hosts are pooled in blocks, each of which is one row and one column.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_nccl._base.hosts import natural
from polars_nccl._report.plot import MOST_PANELS, Plot, title_of_test
from polars_nccl._suspects.explain import Explanation
from polars_nccl._suspects.groups import Group
from polars_nccl._suspects.survey import Survey

TITLE = "Host pairs"
_MOST_BLOCKS = 40
_MOST_SUSPECTS = 12
_FEWEST_PAIRS = 3
_POOLING_NOTE = (
    "Hosts are pooled in blocks within each side, and a cell is the mean of its pairs. "
    "The worst suspects have rows of their own."
)


@dataclass(frozen=True)
class _Panel:
    title: str
    pairs: Sequence[Group]
    explanation: Explanation


class _Entry(NamedTuple):
    """One pair's share of the cell in row `y` and column `x`."""

    y: int
    x: int
    slow: int
    failed: int
    speed: float | None
    busbw: float | None


_ENTRY_SCHEMA = {
    "y": pl.Int64,
    "x": pl.Int64,
    "slow": pl.Int64,
    "failed": pl.Int64,
    "speed": pl.Float64,
    "busbw": pl.Float64,
}


def plot_pairs(survey: Survey) -> Plot:
    """A cell for each two hosts, or blocks of hosts, in the order of their `row` and `column`."""
    panels = _panels(survey)
    if not panels:
        return Plot(pl.DataFrame())
    notes = []
    if len(panels) > MOST_PANELS:
        notes.append(f"Shown are {MOST_PANELS} of {len(panels)} tests.")
        panels.sort(key=lambda panel: len(panel.explanation.suspects), reverse=True)
    cells = pl.concat(_cells(panel) for panel in panels[:MOST_PANELS])
    if (cells["pairs"] > 1).any():
        notes.append(_POOLING_NOTE)
    return Plot(cells, notes)


def _panels(survey: Survey) -> list[_Panel]:
    titles = survey.judged.keys.select(title_of_test(*survey.judged.by)).to_series()
    panels = []
    for number, stratum in enumerate(survey.judged.strata):
        pairs = [group for group in stratum.groups if len(group.hosts) == 2]
        if len(pairs) >= _FEWEST_PAIRS:
            panels.append(_Panel(titles[number], pairs, survey.explanations[number]))
    return panels


def _blocks(hosts: set[str], explanation: Explanation) -> list[list[str]]:
    """In the order of the fabric's sides. Suspects come last, each in a block of its own."""
    block_size = math.ceil(len(hosts) / _MOST_BLOCKS)
    suspects = []
    for suspect in explanation.suspects:
        if suspect.kind == "host" and not suspect.is_island:
            suspects += [host for host in suspect.hosts if host in hosts]
    if block_size > 1:
        suspects = suspects[:_MOST_SUSPECTS]
    sides = explanation.sides
    if len(sides) > _MOST_BLOCKS:
        # Too many sides to draw still give the order, but no longer the blocks' ends.
        sides = [[host for side in sides for host in side]]
    sideless_hosts = sorted(hosts.difference(*sides), key=natural)
    pooled_hosts = hosts.difference(suspects)
    blocks = []
    for side in [*sides, sideless_hosts]:
        members = [host for host in side if host in pooled_hosts]
        for start in range(0, len(members), block_size):
            blocks.append(members[start : start + block_size])
    return blocks + [[host] for host in suspects]


def _block_name(block: Sequence[str]) -> str:
    return block[0] if len(block) == 1 else f"{block[0]} +{len(block) - 1}"


def _cells(panel: _Panel) -> pl.DataFrame:
    blocks = _blocks({host for pair in panel.pairs for host in pair.hosts}, panel.explanation)
    block_of = {host: number for number, block in enumerate(blocks) for host in block}
    entries = []
    for pair in panel.pairs:
        first, second = (block_of[host] for host in pair.hosts)
        for y, x in [(first, second), (second, first)]:
            entries.append(_Entry(y, x, pair.slow, pair.failed, pair.speed, pair.busbw_gbs))
    cells = (
        pl.DataFrame(entries, _ENTRY_SCHEMA, orient="row")
        .group_by("y", "x")
        .agg(pl.sum("slow", "failed"), pl.mean("speed", "busbw").round_sig_figs(3), pairs=pl.len())
        .sort("y", "x")
    )
    names = pl.Series([_block_name(block) for block in blocks])
    return cells.with_columns(
        row=names.gather(cells["y"]), column=names.gather(cells["x"]), panel=pl.lit(panel.title)
    )
