"""What else changed at a step: versions, settings, hosts, labels and topology."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nccl._base.hosts import natural
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._perf import circumstances
from polars_nccl._perf.results import Results
from polars_nccl._trend.levels import Integers
from polars_nccl._trend.nights import Calendar

COLUMNS: Wanted = merged(
    circumstances.COLUMNS,
    {"topologies": None, "topo_links": ["file_id", "kind", "bandwidth_gbs"]},
)
"""What must have been read with the results for every change to be seen."""

_FACTS = [
    *("nccl_version", "tests_version", "network", "world_size"),
    *("warmup_iters", "iters", "validation"),
]
_TOPOLOGY_FACTS = {
    "topology": "fingerprint",
    "topology GPUs": "gpu_nodes",
    "topology NICs": "nic_nodes",
    "topology NVLinks": "sum_directed_nvlink_count",
    "topology PCIe widths": "gpu_pci_widths",
    "topology PCIe speeds": "gpu_pci_speeds",
}
_NEAR_NIGHTS = 5


@dataclass(frozen=True, kw_only=True)
class Change:
    item: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """The nights of a test on both sides of a step."""

    test_id: int
    before: list[int]
    after: list[int]


def surroundings(test_id: int, before: Integers, after: Integers) -> Surroundings:
    """Takes the nights of two levels. A step may be placed a night off, so the nearest stay out."""
    return Surroundings(
        test_id=test_id,
        before=before[-_NEAR_NIGHTS - 1 : -1].tolist(),
        after=after[1 : _NEAR_NIGHTS + 1].tolist(),
    )


def changes_at(
    steps: Sequence[Surroundings], results: Results, calendar: Calendar
) -> list[list[Change]]:
    """For each step, the items that lastingly differ between its sides."""
    if not steps:
        return []
    needed = {(step.test_id, night) for step in steps for night in [*step.before, *step.after]}
    nights = pl.DataFrame(list(needed), {"test_id": pl.Int64, "night": pl.Int64}, orient="row")
    launches = calendar.launches.join(nights, ["test_id", "night"], "semi").lazy()
    parts = [*_of_launches(results, calendar, launches), *_of_topologies(results, calendar, nights)]
    items = pl.concat(part.select("test_id", "night", "item", "value") for part in parts)
    seen = items.drop_nulls().unique().collect().rows_by_key(["test_id", "night"])

    def nightly(test_id: int, side: list[int]) -> dict[str, list[set[str]]]:
        values: dict[str, list[set[str]]] = defaultdict(lambda: [set() for _ in side])
        for place, night in enumerate(side):
            for item, value in seen.get((test_id, night), []):
                values[item][place].add(value)
        return values

    changes = []
    for step in steps:
        before, after = nightly(step.test_id, step.before), nightly(step.test_id, step.after)
        found = [_change(item, before[item], after[item]) for item in sorted({*before, *after})]
        changes.append([change for change in found if change])
    return changes


def _change(item: str, before: list[set[str]], after: list[set[str]]) -> Change | None:
    """Values that come and go all the time, as a scheduler's choice of hosts does, are none."""
    old = Counter(value for night in before for value in night)
    new = Counter(value for night in after for value in night)
    has_gone = any(old[value] == len(before) for value in old.keys() - new.keys())
    has_come = any(new[value] == len(after) for value in new.keys() - old.keys())
    both_recur = all(max(side.values(), default=0) > 1 for side in (old, new))
    is_replaced = both_recur and old.keys().isdisjoint(new)
    if not (has_gone or has_come or is_replaced):
        return None
    shared = old.keys() & new.keys() if item == "hosts" else set()
    return Change(
        item=item,
        before=sorted(old.keys() - shared, key=natural),
        after=sorted(new.keys() - shared, key=natural),
    )


def _of_launches(
    results: Results, calendar: Calendar, launches: pl.LazyFrame
) -> Iterator[pl.LazyFrame]:
    chosen = results.launches.join(launches, LAUNCH, "semi").unique(LAUNCH).collect().lazy()
    columns = chosen.collect_schema().names()
    labels = columns[columns.index("file_id") + 1 : columns.index("test")]
    for name in dict.fromkeys([*labels, *_FACTS]):
        if name in columns and name != calendar.over:
            values = chosen.select(*LAUNCH, item=pl.lit(name), value=pl.col(name).cast(pl.String))
            yield values.join(launches, LAUNCH)
    hosts = chosen.select(*LAUNCH, item=pl.lit("hosts"), value="hosts")
    yield hosts.explode("value", empty_as_null=False).join(launches, LAUNCH)
    if "settings" in results.tables:
        settings = circumstances.setting_items(replace(results, launches=chosen))
        yield settings.join(launches, LAUNCH)
    if "topo_links" in results.tables:
        link = pl.format("{} {} GB/s", "kind", "bandwidth_gbs")
        links = results.tables["topo_links"].join(launches, "file_id")
        yield links.with_columns(item=pl.lit("topology links"), value=link)


def _of_topologies(
    results: Results, calendar: Calendar, nights: pl.DataFrame
) -> Iterator[pl.LazyFrame]:
    """A topology file is of the night whose label it has, or else of the nearest in time."""
    if "topologies" not in results.tables:
        return
    topologies = results.tables["topologies"].collect()
    if topologies.is_empty():
        return
    columns = topologies.columns
    labels = columns[columns.index("file_id") + 1 : columns.index("nnodes")]
    if calendar.over in labels:
        dated = topologies.select("file_id", value=calendar.over).join(calendar.nights, "value")
    elif calendar.over is None:
        time = pl.col("modified_at").dt.replace_time_zone(None)
        files = results.tables["files"].select("file_id", value=time).collect()
        files = files.join(topologies, "file_id", "semi").drop_nulls().sort("value")
        dated = files.join_asof(calendar.nights, on="value", strategy="nearest", tolerance="12h")
    else:
        return
    facts = _topology_facts(topologies, dated.join(nights, "night", "semi"), calendar, labels)
    for test_id in nights["test_id"].unique():
        keys = calendar.tests.row(test_id, named=True)
        values = {name: pl.col("keys").struct[name] for name in labels if name in keys}
        alike = [value.is_null() | value.eq_missing(keys[name]) for name, value in values.items()]
        own = facts.lazy().filter(pl.lit(value=True), *alike)
        yield own.with_columns(test_id=pl.lit(test_id, pl.Int64))


def _topology_facts(
    topologies: pl.DataFrame, dated: pl.DataFrame, calendar: Calendar, labels: Sequence[str]
) -> pl.DataFrame:
    """Each `night`, `item` and `value` once, however many machines show it and tests ask for it.

    `keys` holds the labels that tell tests apart.
    """
    telling = [name for name in labels if name in calendar.tests.columns]
    keys = {"keys": pl.struct(telling)} if telling else {}
    parts = []
    for item, name in _TOPOLOGY_FACTS.items():
        value = pl.col(name).cast(pl.String)
        if topologies.schema[name] == pl.List:
            value = pl.col(name).cast(pl.List(pl.String)).list.unique().list.sort().list.join(",")
        parts.append(topologies.select("file_id", item=pl.lit(item), value=value, **keys))
    facts = pl.concat(parts).join(dated.select("file_id", "night"), "file_id")
    return facts.drop("file_id").unique()
