"""Each launch's bandwidth at its largest sizes, beside what NCCL's model expects of them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_nccl._check.evidence import Evidence
from polars_nccl._check.records import Delivery
from polars_nccl._data.dataset import Dataset
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.problems import Reporter
from polars_nccl._jobs.records import records_of
from polars_nccl._perf import expected
from polars_nccl._perf.expected import BASIS, EXPECTED
from polars_nccl._perf.machine_files import XML_KINDS, Hardware, MachineFiles
from polars_nccl._perf.results import Results

# Below these the latency decides, which the model knows only roughly.
_LEAST_BYTES = 32 << 20
_LEAST_BYTES_PER_RANK = 1 << 20
# The sizes within this factor of the largest count, so that one disturbed row accuses nobody.
_SIZE_RANGE = 4


def read_measured(dataset: Dataset, given: Hardware | None, named: Sequence[str] = ()) -> Results:
    """The results as `deliveries` takes them."""
    return expected.read_expected(dataset, given, others={"perf": ["line"]}, named=named)


def read_deliveries(
    dataset: Dataset, evidence: Evidence, given: Hardware | None
) -> Sequence[Delivery]:
    if given is None and not _may_have_graphs(dataset, evidence):
        return []
    # The first pass has told of the problems.
    dataset = replace(dataset, reporter=Reporter.silent())
    return deliveries(read_measured(dataset, given))


def deliveries(results: Results) -> Sequence[Delivery]:
    """For each launch with an expectation, that of its largest sizes whose share is the median."""
    if not expected.has_expected(results):
        return []
    size = pl.col("size_bytes")
    # TCP is held back by the CPUs, and the model knows only the link's speed.
    is_over_sockets = (pl.col("nnodes") > 1) & pl.col("network").eq_missing("Socket")
    medians = (
        results.rows.filter(
            ~pl.col("wrong_results"),
            ~is_over_sockets | (pl.col(BASIS) == expected.GIVEN),
            pl.col(EXPECTED) > 0,
            pl.coalesce("time_us", "in_place_time_us").is_not_null(),
            size >= pl.max_horizontal(_LEAST_BYTES, pl.col("nranks") * _LEAST_BYTES_PER_RANK),
        )
        .filter(size >= size.max().over(LAUNCH) // _SIZE_RANGE)
        .group_by("file", *LAUNCH, "collective", "dtype", "redop", "size_bytes")
        .agg(
            pl.min("line"),
            pl.first("hosts"),
            busbw_gbs=pl.max_horizontal("busbw_gbs", "in_place_busbw_gbs").median(),
            expected_busbw_gbs=pl.first(EXPECTED),
            basis=pl.first(BASIS),
        )
        .drop_nulls("busbw_gbs")
        .sort(pl.col("busbw_gbs") / pl.col("expected_busbw_gbs"), "line")
        .filter(pl.int_range(pl.len()).over(LAUNCH) == pl.len().over(LAUNCH) // 2)
        .sort("file", *LAUNCH)
    )
    return records_of(Delivery, medians.collect())


def _may_have_graphs(dataset: Dataset, evidence: Evidence) -> bool:
    """Spares most sources a second pass."""
    with_launches = [job for job in evidence.jobs if job.launches]
    if not with_launches:
        return False
    if any(own.test is not None for job in with_launches for own in job.rings):
        return True
    if evidence.files["kind"].is_in(XML_KINDS).any():
        return True
    return MachineFiles.read(dataset, evidence.files) is not None
