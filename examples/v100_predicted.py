"""Prints the bus bandwidth that NCCL's model predicts for five V100 variants, beside the measured.

python examples/v100_predicted.py [FOLDER]

FOLDER holds artifacts/fixtures/*.xml and performance_summary.csv. Without it, the variants are made
from a synthetic topology, and there are no measurements.
"""

import sys
from pathlib import Path

import polars as pl

import polars_nccl as pn

SIZES = [4 << 10, 512 << 10, 64 << 20]


def synthetic_variants() -> dict[str, pn.Topology]:
    native = pn.Topology.read("examples/topologies/four_gpus.xml")
    return {
        "native_nv2": native,
        "all_to_all_nv1": native.set_nvlink_count(1),
        "sparse_nv2_ring": native.keep_gpu_pairs([(0, 1), (1, 2), (2, 3), (3, 0)]),
        "pcie_x16": native.disable_nvlink(),
        "pcie_x4": native.disable_nvlink().set_pci("GPU", width=4),
    }


def predictions(variants: dict[str, pn.Topology]) -> pl.DataFrame:
    tables = []
    for name, topology in variants.items():
        table = topology.predict("all_reduce", SIZES, nccl_version="2.22.3")
        fixture = pl.lit(name).alias("fixture")
        tables.append(
            table.select(fixture, "size_bytes", "algorithm", "protocol", predicted_gbs="busbw_gbs")
        )
    return pl.concat(tables)


def beside_measurements(folder: Path) -> pl.DataFrame:
    measured = pl.read_csv(folder / "performance_summary.csv")
    measured = measured.select("fixture", "size_bytes", measured_gbs="median_busbw_GBs")
    names = measured["fixture"].unique(maintain_order=True)
    variants = {name: pn.Topology.read(folder / f"artifacts/fixtures/{name}.xml") for name in names}
    table = predictions(variants).join(measured, ["fixture", "size_bytes"], maintain_order="left")
    ratio = pl.col("predicted_gbs") / pl.col("measured_gbs")
    return table.with_columns(error_percent=100 * (ratio - 1))


if len(sys.argv) > 1:
    result = beside_measurements(Path(sys.argv[1]))
else:
    result = predictions(synthetic_variants())
with pl.Config(tbl_rows=-1, tbl_width_chars=120, float_precision=2):
    print(result)
