"""Typed tables, Parquet archives and answers from NCCL result files.

>>> import polars_nccl as pn
>>> pn.scan("examples/runs", "tests").collect()["status"].unique().to_list()
['passed']
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars_nccl import charts as charts
    from polars_nccl._check import check
    from polars_nccl._errors import ArchiveError, ProblemError, ProblemWarning
    from polars_nccl._expressions import align_clock, busbw, cv, median, p95, stats
    from polars_nccl._ingest import CompactReport, IngestReport, compact, ingest
    from polars_nccl._npkit.offsets import clock_offsets
    from polars_nccl._npkit.trace import write_trace
    from polars_nccl._perf.compare import compare
    from polars_nccl._perf.fit import fit
    from polars_nccl._perf.results import results
    from polars_nccl._perf.summary import summarize
    from polars_nccl._report import write_report
    from polars_nccl._stragglers import stragglers
    from polars_nccl._suspects import suspects
    from polars_nccl._tables import scan
    from polars_nccl._topo.topology import Topology

    __version__: str

__all__ = [
    "ArchiveError",
    "CompactReport",
    "IngestReport",
    "ProblemError",
    "ProblemWarning",
    "Topology",
    "align_clock",
    "busbw",
    "check",
    "clock_offsets",
    "compact",
    "compare",
    "cv",
    "fit",
    "ingest",
    "median",
    "p95",
    "results",
    "scan",
    "stats",
    "stragglers",
    "summarize",
    "suspects",
    "write_report",
    "write_trace",
]

# Names load on first use, so that `polars-nccl --help` does not wait for Polars.
_MODULES = {
    "_check": ["check"],
    "_perf.compare": ["compare"],
    "_errors": ["ArchiveError", "ProblemError", "ProblemWarning"],
    "_expressions": ["align_clock", "busbw", "cv", "median", "p95", "stats"],
    "_perf.fit": ["fit"],
    "_ingest": ["CompactReport", "IngestReport", "compact", "ingest"],
    "_native": ["__version__"],
    "_npkit.offsets": ["clock_offsets"],
    "_npkit.trace": ["write_trace"],
    "_report": ["write_report"],
    "_stragglers": ["stragglers"],
    "_perf.results": ["results"],
    "_perf.summary": ["summarize"],
    "_suspects": ["suspects"],
    "_tables": ["scan"],
    "_topo.topology": ["Topology"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "charts":
            # Not in `__all__`, since it needs an extra.
            return import_module(f"{__name__}.charts")
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
