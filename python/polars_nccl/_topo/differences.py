"""How topologies differ: two of them, or each kind of machine in a fleet from the commonest.

Each topology becomes a list of facts, such as a device's link width, and the lists are compared.
"""

import warnings
from collections.abc import Mapping

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import Dataset
from polars_nccl._topo import matrices
from polars_nccl._topo.topology import Topology

_PCI_PROPERTIES = ["pci_class", "vendor", "device_id", "link_speed", "link_width"]
_CPU_PROPERTIES = ["arch", "familyid", "modelid", "affinity"]
_PROPERTIES = [*_PCI_PROPERTIES, *_CPU_PROPERTIES, "sm", "gdr", "speed_mbps", "port"]
_KEYS = ["what", "item", "property"]
TABLES = ["topologies", "topo_nodes", "topo_links"]


def describe(nodes: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """A row for each fact about the hardware: `what`, `item`, `property` and `value`."""
    return pl.concat([_device_facts(nodes), _link_facts(links)], how="diagonal")


def _device_facts(nodes: pl.DataFrame) -> pl.DataFrame:
    # A GPU or NIC stands for its slot, the `pci` element that holds it, and has its attributes.
    cards = nodes.filter(pl.col("kind").is_in(["gpu", "nic"]), pl.col("bus_id").is_not_null())
    slots = (
        nodes.filter(kind="pci")
        .select(parent="node", slot_parent="parent", slot_attributes="attributes")
        .join(cards, "parent", "semi")
        .unique("parent")
    )
    subsystem_ids = pl.element().filter(pl.element().str.starts_with("subsystem_"))
    attributes = pl.coalesce("slot_attributes", "attributes")
    return (
        nodes.filter(~pl.col("node").is_in(cards["parent"].implode()))
        # How many zeros lead the mask depends on the kernel.
        .with_columns(pl.col("affinity").str.to_lowercase().str.replace(r"^[0,]+(.)", "$1"))
        .join(slots, "parent", "left")
        .select(
            pl.col(_PROPERTIES).cast(pl.String),
            item="node",
            present=pl.lit("yes"),
            parent=pl.coalesce("slot_parent", "parent"),
            subsystem=attributes.list.eval(subsystem_ids).list.sort().list.join(" "),
        )
        .unpivot(index="item", variable_name="property")
        .filter(pl.col("value") != "")
        .with_columns(what=pl.lit("device"))
    )


def _link_facts(links: pl.DataFrame) -> pl.DataFrame:
    lanes = pl.format("x{}", pl.col("count").sum())
    speed = pl.format("{} GB/s", pl.col("bandwidth_gbs").sum().round(2))
    return (
        links.filter(pl.col("source") != pl.col("target"))
        .group_by(item=pl.format("{} > {}", "source", "target"), property="kind")
        .agg(
            value=pl.concat_str(
                pl.when(pl.col("count").count() > 0).then(lanes),
                pl.when(pl.col("bandwidth_gbs").count() > 0).then(speed),
                separator=", ",
                ignore_nulls=True,
            )
        )
        .with_columns(what=pl.lit("link"))
    )


def _path_facts(paths: pl.DataFrame) -> pl.DataFrame:
    return paths.select(
        what=pl.lit("path"),
        item=pl.format("{} > {}", "source", "target"),
        property=pl.lit("route"),
        value=pl.format("{}, {} GB/s, {} hops", "path_type", "bandwidth_gbs", "hops"),
    )


def differences(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """The facts that differ. A device that only one side has is one row, not one for each fact."""
    facts = _one_value_each(first, "first").join(
        _one_value_each(second, "second"), _KEYS, "full", coalesce=True
    )
    changes = facts.filter(pl.col("first").ne_missing(pl.col("second")))
    is_presence = pl.col("property") == "present"
    lone_devices = changes.filter(is_presence)["item"].implode()
    ends = pl.col("item").str.split(" > ")
    is_of_lone_device = ends.list.first().is_in(lone_devices) | ends.list.last().is_in(lone_devices)
    values = pl.col("first", "second")
    return (
        changes.filter(is_presence | ~is_of_lone_device)
        .with_columns(pl.when(is_presence).then(values.fill_null("no")).otherwise(values))
        .sort(_KEYS)
    )


def _one_value_each(facts: pl.DataFrame, name: str) -> pl.DataFrame:
    return facts.group_by(_KEYS).agg(pl.col("value").unique().sort().str.join("; ").alias(name))


def between(
    first: Topology, second: Topology, nccl_version: str | None, env: Mapping[str, object]
) -> pl.DataFrame:
    """How two machines differ in their devices, links and paths."""
    has_gpus = all(topology.nodes.filter(kind="gpu").height for topology in (first, second))
    if not has_gpus:
        warnings.warn("a skeleton has no paths to compare", stacklevel=1)
    facts = []
    for topology in (first, second):
        parts = [describe(topology.nodes, topology.links)]
        if has_gpus:
            parts.append(_path_facts(topology.paths(nccl_version, env)))
        facts.append(pl.concat(parts, how="diagonal"))
    return differences(*facts)


def fleet_groups(dataset: Dataset) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The machines by fingerprint, commonest first, and how each group differs from that one.

    XML tells more than the matrices of `nvidia-smi`, so those count only where there is none.
    """
    wanted = {**dict.fromkeys(TABLES), "paths": matrices.COLUMNS}
    tables = dataset.collect(wanted, {"paths": matrices.IS_GPU_CELL})
    if tables["topologies"].is_empty():
        return _matrix_groups(matrices.matrices_in(tables["paths"]))
    groups = (
        tables["topologies"]
        .sort("file", "file_id")
        .group_by("fingerprint", maintain_order=True)
        .agg(machines=pl.len().cast(pl.Int64), files=pl.col("file"), file_id=pl.first("file_id"))
        .sort("machines", descending=True, maintain_order=True)
    )
    # One machine stands for its group.
    is_sample = pl.col("file_id").is_in(groups["file_id"].implode())
    nodes = tables["topo_nodes"].filter(is_sample)
    links = tables["topo_links"].filter(is_sample)
    facts = {
        fingerprint: describe(nodes.filter(file_id=file_id), links.filter(file_id=file_id))
        for fingerprint, file_id in groups.select("fingerprint", "file_id").rows()
    }
    return groups.drop("file_id"), _from_commonest(facts)


def _matrix_groups(found: list[matrices.Matrix]) -> tuple[pl.DataFrame, pl.DataFrame]:
    if not found:
        raise InputError("the source holds no whole topology XML or matrix of nvidia-smi topo -m")
    alike = matrices.alike(found)
    groups = pl.DataFrame(
        {
            "fingerprint": [group[0].fingerprint for group in alike],
            "machines": [len(group) for group in alike],
            "files": [[matrix.name for matrix in group] for group in alike],
        }
    )
    return groups, _from_commonest({group[0].fingerprint: group[0].facts() for group in alike})


def _from_commonest(facts: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Takes each fingerprint's facts, the commonest first."""
    commonest = next(iter(facts.values()))
    changes = []
    for fingerprint, group_facts in facts.items():
        name = pl.lit(fingerprint).alias("fingerprint")
        changes.append(differences(commonest, group_facts).select(name, pl.all()))
    return pl.concat(changes).rename({"first": "commonest", "second": "this"})
