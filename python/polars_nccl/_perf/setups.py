"""A launch's setup: the GPUs, version and settings on which its expected bandwidth depends."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from polars_nccl._data.launches import LAUNCH, SETTING_COLUMNS, settings_of
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._perf.results import Results

COLUMNS: Wanted = merged(
    SETTING_COLUMNS,
    {
        "tests": ["copies"],
        "devices": ["host", "device", "bus_id"],
        "banners": ["file_id", "library"],
    },
)
KEEP = {"devices": pl.lit(value=True)}
"""With `COLUMNS`, what `setups_of` needs to have been read with the results."""

_MODELLED = [
    *("NCCL_ALGO", "NCCL_PROTO", "NCCL_CROSS_NIC", "NCCL_NVLS_ENABLE", "NCCL_NET_DISABLE_INTRA"),
    *("NCCL_P2P_LEVEL", "NCCL_P2P_DISABLE", "NCCL_NET_GDR_LEVEL"),
    *("NCCL_NVB_DISABLE", "NCCL_PXN_DISABLE"),
]
# With these a healthy machine may deliver any fraction of what its graphs promise.
_THROTTLES = [
    *("NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS"),
    *("NCCL_NTHREADS", "NCCL_LL128_NTHREADS"),
]
# With these NCCL's graphs are not those that a search of the topology finds.
_OVERRIDES = ["NCCL_GRAPH_FILE", "NCCL_SHM_DISABLE"]
# A GPU's compute capability, by its name. The first match counts.
_SM_BY_NAME = {
    r"RTX (50\d0|PRO)": 120,
    r"G?B[123]00": 100,
    r"G?H[128]00|H20": 90,
    r"L4|L[24]0S?|RTX 40[6-9]0|Ada": 89,
    r"A10G?|A16|A40|RTX A\d+|RTX 30\d0": 86,
    r"A[18]00|A30": 80,
    r"T4|RTX 20\d0|Quadro RTX|TITAN RTX": 75,
    r"V100S?|TITAN V": 70,
    r"P100": 60,
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    file_id: int
    test: int
    nranks: int
    hosts: tuple[str, ...]
    bus_ids: tuple[str, ...]
    """Of the GPUs on rank 0's host, as far as they are listed, and as printed."""
    sm: int | None
    """The GPUs' compute capability, if their name tells it."""
    nccl_version: str | None
    env: tuple[tuple[str, str], ...]
    """The settings that it shows and that the model takes."""
    overrides_search: bool

    @property
    def gpus_per_host(self) -> int:
        return self.nranks // len(self.hosts)


def setups_of(results: Results) -> Iterator[Setup]:
    """Of the launches that the model describes.

    Those ran NCCL on one communicator, with like hosts and a GPU to each rank.
    """
    tables = results.tables
    rccl_files = tables["banners"].filter(library="RCCL")
    launches = (
        results.launches.filter(
            pl.col("nranks") > 1,
            pl.col("nranks") == pl.col("world_size"),
            pl.col("nranks") % pl.col("hosts").list.len() == 0,
            pl.col("copies").fill_null(1) == 1,
            ~pl.col("gpu").str.contains("AMD|Radeon|Instinct|,").fill_null(value=False),
        )
        .select(*LAUNCH, "nranks", "hosts", "gpu", "nccl_version")
        .join(rccl_files, "file_id", "anti")
        .join(_evenly_placed(tables["devices"]), LAUNCH)
        .join(_settings(tables), LAUNCH, "left")
        .collect()
    )
    for launch in launches.iter_rows(named=True):
        pairs = [(own["setting"], own["value"]) for own in launch["settings"] or ()]
        settings = dict(pairs)
        do_ranks_differ = len(settings) < len(pairs)
        if do_ranks_differ or any(name in settings for name in _THROTTLES):
            continue
        yield Setup(
            file_id=launch["file_id"],
            test=launch["test"],
            nranks=launch["nranks"],
            hosts=tuple(launch["hosts"]),
            bus_ids=tuple(launch["bus_ids"]),
            sm=_sm_of(launch["gpu"] or ""),
            nccl_version=launch["nccl_version"],
            env=tuple((name, settings[name]) for name in _MODELLED if name in settings),
            overrides_search=any(settings.get(name, "0") != "0" for name in _OVERRIDES),
        )


def _evenly_placed(devices: pl.LazyFrame) -> pl.LazyFrame:
    """The launches that list equally many ranks on each host, and no GPU twice."""
    bus_id = pl.col("bus_id")
    # Old programs print only the bus, which all GPUs of a virtual machine may have in common.
    with_device = pl.concat_str("device", bus_id, ignore_nulls=True)
    gpu = pl.when(bus_id.str.contains(":")).then(bus_id).otherwise(with_device)
    hosts = devices.group_by(*LAUNCH, "host").agg(
        first_rank=pl.min("rank"),
        ranks=pl.len(),
        gpus=gpu.n_unique(),
        bus_ids=bus_id.drop_nulls().sort(),
    )
    is_even = (pl.col("gpus") == pl.col("ranks").max()).all()
    return (
        hosts.group_by(LAUNCH)
        .agg(pl.col("bus_ids").sort_by("first_rank").first(), is_even=is_even)
        .filter("is_even")
    )


def _settings(tables: Mapping[str, pl.LazyFrame]) -> pl.LazyFrame:
    matters = pl.col("setting").is_in([*_MODELLED, *_THROTTLES, *_OVERRIDES])
    settings = settings_of(tables).filter(matters).drop_nulls("value")
    return settings.group_by(LAUNCH).agg(settings=pl.struct("setting", "value"))


@lru_cache(maxsize=64)
def _sm_of(name: str) -> int | None:
    for pattern, sm in _SM_BY_NAME.items():
        if re.search(rf"\b({pattern})\b", name):
            return sm
    return None
