"""Makes five variants of a machine with four fully linked GPUs, and prints their path matrices.

python examples/v100_fixtures.py [NATIVE.xml [FOLDER]]
"""

import sys
from pathlib import Path

import polars as pl

import polars_nccl as pn

source = sys.argv[1] if len(sys.argv) > 1 else "examples/topologies/four_gpus.xml"
native = pn.Topology.read(source)
# A count of 0 works up to NCCL 2.22. For any version, use disable_nvlink().
pcie = native.set_nvlink_count(0)
fixtures = {
    "native_nv2": native,
    "all_to_all_nv1": native.set_nvlink_count(1),
    "sparse_nv2_ring": native.keep_gpu_pairs([(0, 1), (1, 2), (2, 3), (3, 0)]),
    "pcie_x16": pcie,
    "pcie_x4": pcie.set_pci("GPU", width=4),
}
for name, topology in fixtures.items():
    if len(sys.argv) > 2:
        topology.write(Path(sys.argv[2], f"{name}.xml"))
    paths = topology.paths(nccl_version="2.22.3")
    paths = paths.filter(pl.all_horizontal(pl.col("source", "target").str.starts_with("GPU")))
    cells = paths.with_columns(cell=pl.format("{} {}", "path_type", "bandwidth_gbs"))
    print(name, cells.pivot("target", index="source", values="cell"))
