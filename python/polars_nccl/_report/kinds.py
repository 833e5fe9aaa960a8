"""The kinds of machine in a source. Machines of one shape are one kind, whatever their bus ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nccl._base.text import counted, printable
from polars_nccl._data.dataset import Dataset
from polars_nccl._report.plot import MOST_PANELS
from polars_nccl._topo import fleet

_MOST_ELEMENTS = 600
_ELEMENT_COUNTS = ["cpu_nodes", "pci_nodes", "gpu_nodes", "nic_nodes", "net_nodes"]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One file's rows stand for all the machines of the kind."""

    title: str
    nodes: pl.DataFrame
    links: pl.DataFrame


@dataclass(frozen=True)
class Kinds:
    shown: Sequence[Kind]
    """The commonest first."""
    notes: Sequence[str]
    """Sentences on those that are left out."""


def read_kinds(dataset: Dataset) -> Kinds:
    """A damaged file has no fingerprint, and is left out: it would pass for a smaller machine."""
    tables = fleet.read_tables(dataset)
    topologies = (
        tables["topologies"]
        .with_columns(elements=pl.sum_horizontal(_ELEMENT_COUNTS))
        .filter(pl.col("elements") > 0)
    )
    kinds = fleet.Fleet({**tables, "topologies": topologies}).kinds()
    firsts = [(kind[0].first_id, fleet.count_machines(kind)) for kind in kinds]
    samples = pl.DataFrame(firsts, {"file_id": pl.Int64, "machines": pl.Int64}, orient="row").join(
        topologies.select("file", "file_id", "elements"), "file_id", maintain_order="left"
    )
    notes = []
    is_huge = pl.col("elements") > _MOST_ELEMENTS
    if huge_count := samples.filter(is_huge).height:
        huge_kinds = counted(huge_count, "kind")
        notes.append(f"Left out: {huge_kinds} of machine with over {_MOST_ELEMENTS} XML elements.")
    samples = samples.filter(~is_huge)
    if samples.height > MOST_PANELS:
        notes.append(
            f"Shown are the {MOST_PANELS} commonest of {samples.height:,} kinds of machine; "
            "topo diff compares them all."
        )
    if samples.is_empty():
        return Kinds([], notes)
    return Kinds(_read_samples(dataset, samples.head(MOST_PANELS)), notes)


def _read_samples(dataset: Dataset, samples: pl.DataFrame) -> list[Kind]:
    names = ["topo_nodes", "topo_links"]
    is_sample = pl.col("file_id").is_in(samples["file_id"].to_list())
    tables = dataset.collect(dict.fromkeys(names), dict.fromkeys(names, is_sample))
    kinds: list[Kind] = []
    for sample in samples.iter_rows(named=True):
        title = printable(sample["file"])
        if sample["machines"] > 1:
            title = f"{sample['machines']:,} machines like {title}"
        # Two folders can hold files of one name.
        if any(kind.title == title for kind in kinds):
            title += f" #{len(kinds) + 1}"
        origin = {"file": sample["file"], "file_id": sample["file_id"]}
        nodes = tables["topo_nodes"].filter(**origin)
        links = tables["topo_links"].filter(**origin)
        kinds.append(Kind(title=title, nodes=nodes, links=links))
    return kinds
