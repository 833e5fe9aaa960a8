"""How topologies differ."""

import warnings
from collections.abc import Mapping

import polars as pl

from polars_nccl._base.errors import InputError
from polars_nccl._data.dataset import Dataset
from polars_nccl._topo.topology import Topology

_HARDWARE = [
    *("parent", "pci_class", "vendor", "device_id", "link_speed", "link_width"),
    *("arch", "familyid", "modelid", "affinity", "sm", "gdr", "speed_mbps", "port"),
]
_KEYS = ["what", "item", "property"]
TABLES = ["topologies", "topo_nodes", "topo_links"]


def describe(nodes: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """A row for each fact about the hardware: `what`, `item`, `property` and `value`."""
    # A GPU or NIC stands for its `pci` element, whose attributes it has.
    held = nodes.filter(pl.col("kind").is_in(["gpu", "nic"]), pl.col("bus_id").is_not_null())
    slots = nodes.filter(kind="pci").select(parent="node", above="parent", slot="attributes")
    subsystem = pl.element().filter(pl.element().str.starts_with("subsystem_"))
    devices = (
        nodes.filter(~pl.col("node").is_in(held["parent"].implode()))
        # How many zeros lead the mask depends on the kernel.
        .with_columns(pl.col("affinity").str.to_lowercase().str.replace(r"^[0,]+(.)", "$1"))
        .join(slots.join(held, "parent", "semi").unique("parent"), "parent", "left")
        .select(
            pl.col(_HARDWARE[1:]).cast(pl.String),
            item="node",
            present=pl.lit("yes"),
            parent=pl.coalesce("above", "parent"),
            subsystem=pl.coalesce("slot", "attributes")
            .list.eval(subsystem)
            .list.sort()
            .list.join(" "),
        )
        .unpivot(index="item", variable_name="property")
        .filter(pl.col("value") != "")
        .with_columns(what=pl.lit("device"))
    )
    lanes = pl.format("x{}", pl.col("count").sum())
    speed = pl.format("{} GB/s", pl.col("bandwidth_gbs").sum().round(2))
    links = (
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
    return pl.concat([devices, links], how="diagonal")


def describe_paths(paths: pl.DataFrame) -> pl.DataFrame:
    return paths.select(
        what=pl.lit("path"),
        item=pl.format("{} > {}", "source", "target"),
        property=pl.lit("route"),
        value=pl.format("{}, {} GB/s, {} hops", "path_type", "bandwidth_gbs", "hops"),
    )


def differences(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """The facts that differ. A device that only one side has is one row, not one for each fact."""
    sides = [
        facts.group_by(_KEYS).agg(pl.col("value").unique().sort().str.join("; ").alias(name))
        for facts, name in [(first, "first"), (second, "second")]
    ]
    found = sides[0].join(sides[1], _KEYS, "full", coalesce=True)
    found = found.filter(pl.col("first").ne_missing(pl.col("second")))
    is_presence = pl.col("property") == "present"
    one_sided = found.filter(is_presence)["item"].implode()
    ends = pl.col("item").str.split(" > ")
    return (
        found.filter(
            is_presence | ~(ends.list.first().is_in(one_sided) | ends.list.last().is_in(one_sided))
        )
        .with_columns(
            pl.when(is_presence)
            .then(pl.col("first", "second").fill_null("no"))
            .otherwise(pl.col("first", "second"))
        )
        .sort(_KEYS)
    )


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
            parts.append(describe_paths(topology.paths(nccl_version, env)))
        facts.append(pl.concat(parts, how="diagonal"))
    return differences(*facts)


def fleet_groups(dataset: Dataset) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The machines by fingerprint, commonest first, and how each group differs from that one."""
    tables = dataset.collect(dict.fromkeys(TABLES))
    groups = (
        tables["topologies"]
        .sort("file", "file_id")
        .group_by("fingerprint", maintain_order=True)
        .agg(machines=pl.len().cast(pl.Int64), files=pl.col("file"), file_id=pl.first("file_id"))
        .sort("machines", descending=True, maintain_order=True)
    )
    if groups.is_empty():
        raise InputError("the source holds no whole topology XML")
    sample = pl.col("file_id").is_in(groups["file_id"].implode())
    nodes, links = (tables[name].filter(sample) for name in TABLES[1:])
    facts = [
        describe(nodes.filter(file_id=id_), links.filter(file_id=id_)) for id_ in groups["file_id"]
    ]
    found = pl.concat(
        differences(facts[0], own).select(pl.lit(fingerprint).alias("fingerprint"), pl.all())
        for own, fingerprint in zip(facts, groups["fingerprint"], strict=True)
    )
    return groups.drop("file_id"), found.rename({"first": "commonest", "second": "this"})
