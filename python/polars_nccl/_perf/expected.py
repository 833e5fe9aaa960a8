"""The bus bandwidth that NCCL's model expects of each measurement, where its launch has graphs.

A launch's graphs are, by preference: those of a topology that the user gives, those in its own
output, those of its graph XML, and those of its topology file.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from typing_extensions import Unpack

from polars_nccl import _native
from polars_nccl._base.errors import ArgumentTypeError, InputError
from polars_nccl._base.storage import Location, local_path
from polars_nccl._base.text import counted
from polars_nccl._data.dataset import Dataset, Reduction, ScanOptions
from polars_nccl._data.launches import LAUNCH
from polars_nccl._data.schemas import Wanted, merged
from polars_nccl._perf import machine_files, setups
from polars_nccl._perf.machine_files import Belongings, Graphs, Hardware, MachineFiles
from polars_nccl._perf.results import Perf, Results, load, read_results
from polars_nccl._perf.setups import Setup
from polars_nccl._topo import model
from polars_nccl._topo.searches import Search
from polars_nccl._topo.topology import Topology, search

GivenTopology = Topology | Location

EXPECTED = "expected busbw"
"""The column that `read_expected` adds. No label can bear its name, since none holds a blank."""
BASIS = "expected from"
"""Another, which says in words where the graphs are from."""
GIVEN = "the given topology"

_OF_TUNING = ["NCCL_ALGO", "NCCL_PROTO"]
_COLUMNS: Wanted = merged(
    setups.COLUMNS,
    {
        "files": ["kind"],
        "graphs": [*LAUNCH, *machine_files.GRAPH_COLUMNS, "channel_orders", "channel_nets"],
    },
)
_KEEP = {**setups.KEEP, "graphs": pl.col("test").is_not_null()}


@dataclass(frozen=True, kw_only=True)
class _Case:
    """All on which a prediction depends, so that like launches share one."""

    basis: str
    hardware: Hardware | None
    graphs: Graphs | None
    """If None, the hardware's are searched for."""
    nranks: int
    hosts: int
    sm: int | None
    nccl_version: str | None
    env: tuple[tuple[str, str], ...]


def given_hardware(topology: GivenTopology | None, dataset: Dataset) -> Hardware | None:
    """Reads the user's topology. Call it first, so that a wrong path shows before a long read."""
    if topology is None:
        return None
    if not isinstance(topology, Topology):
        topology = Topology(_native.Topology.read(local_path(topology), dataset.storage.native))
    hardware = Hardware.of(topology)
    if not hardware.bus_ids:
        raise InputError(
            "the topology must hold the NVIDIA GPUs of one host; NCCL_TOPO_DUMP_FILE writes one"
        )
    return hardware


def load_expected(
    perf: Perf, named: Sequence[str], topology: GivenTopology | None, **options: Unpack[ScanOptions]
) -> Results:
    """As `load`, and for a source with the expected bandwidths."""
    if isinstance(perf, pl.DataFrame | pl.LazyFrame):
        refuse_for_frame(topology)
        return load(perf, named, **options)
    dataset = Dataset.open(perf, **options)
    return read_expected(dataset, given_hardware(topology, dataset), named=named)


def refuse_for_frame(topology: GivenTopology | None) -> None:
    if topology is not None:
        raise ArgumentTypeError(
            "topology applies to a source, since a frame does not show its launches' GPUs and "
            "settings; choose the runs with where"
        )


def read_expected(  # noqa: PLR0913
    dataset: Dataset,
    given: Hardware | None,
    *,
    others: Wanted | None = None,
    named: Sequence[str] = (),
    keep: Mapping[str, pl.Expr] | None = None,
    reduce: Mapping[str, Reduction] | None = None,
) -> Results:
    """As `read_results`. If some launch has an expectation, the rows get `EXPECTED` and `BASIS`."""
    wanted = merged(others or {}, _COLUMNS)
    results = read_results(dataset, wanted, named, {**(keep or {}), **_KEEP}, reduce)
    return _with_expected(results, dataset, given)


def _with_expected(results: Results, dataset: Dataset, given: Hardware | None) -> Results:
    cases = _given_cases(results, given) if given else _own_cases(results, dataset)
    if not cases:
        return results
    numbers = {case: number for number, case in enumerate(dict.fromkeys(cases.values()))}
    launches = pl.DataFrame(
        [(setup.file_id, setup.test, numbers[case]) for setup, case in cases.items()],
        dict.fromkeys([*LAUNCH, "case number"], pl.Int64),
        orient="row",
    )
    rows = results.rows.join(launches.lazy(), LAUNCH, "left", maintain_order="left")
    questions = (
        rows.filter(pl.col("collective").is_in(model.COLLECTIVES), pl.col("size_bytes") > 0)
        .drop_nulls("case number")
        .group_by("case number", "collective")
        .agg(pl.col("size_bytes").unique())
        .sort("case number", "collective")
        .collect()
    )
    predictor = _Predictor()
    numbered = list(numbers)
    answers = []
    for number, collective, sizes in questions.iter_rows():
        table = predictor.predict(numbered[number], collective, sizes)
        if table is not None and table["busbw_gbs"].count():
            answer = table.select(
                pl.lit(number, pl.Int64).alias("case number"),
                pl.lit(collective, questions.schema["collective"]).alias("collective"),
                "size_bytes",
                pl.col("busbw_gbs").alias(EXPECTED),
                pl.lit(numbered[number].basis).alias(BASIS),
            )
            answers.append(answer)
    caveats = list(dict.fromkeys(predictor.caveats))
    if not answers:
        if given and caveats:
            warnings.warn(f"no bandwidth is expected of the topology: {caveats[-1]}", stacklevel=3)
        return replace(results, caveats=caveats)
    keys = ["case number", "collective", "size_bytes"]
    rows = rows.join(pl.concat(answers).lazy(), keys, "left", maintain_order="left")
    return replace(results, rows=rows.drop("case number"), caveats=caveats)


def has_expected(results: Results) -> bool:
    return EXPECTED in results.rows.collect_schema()


def shared_expected(expected: pl.Expr) -> pl.Expr:
    """A group's expectation. That of only some of its rows would pass for that of the others."""
    return pl.when(expected.null_count() == 0).then(expected.median())


def _given_cases(results: Results, given: Hardware) -> dict[Setup, _Case]:
    cases = {
        setup: _case(setup, GIVEN, given, None)
        for setup in setups.setups_of(results)
        if given.is_like(setup) and not setup.overrides_search
    }
    if unfit := results.count_launches() - len(cases):
        gpus = counted(len(given.bus_ids), "GPU")
        warnings.warn(
            f"the topology does not apply to {counted(unfit, 'run')}: a run must use {gpus} of "
            f"that generation (sm {given.sm}) on each host, one for each rank, and not cap or "
            "replace NCCL's channels",
            stacklevel=4,
        )
    return cases


def _own_cases(results: Results, dataset: Dataset) -> dict[Setup, _Case]:
    files, logged_rows = pl.collect_all([results.tables["files"], results.tables["graphs"]])
    beside = MachineFiles.read(dataset, files)
    if beside is None and logged_rows.is_empty():
        return {}
    logged = {
        (row["file_id"], row["test"]): machine_files.graphs_in(row)
        for row in machine_files.graphs_by(logged_rows, LAUNCH).iter_rows(named=True)
    }
    all_setups = list(setups.setups_of(results))
    belongings: Mapping[Setup, Belongings] = defaultdict(lambda: Belongings(None, None))
    if beside:
        logs = files.join(results.tables["tests"].select("file_id").collect(), "file_id", "semi")
        belongings = beside.belongings(all_setups, dict(logs.select("file_id", "location").rows()))
    cases = {}
    for setup in all_setups:
        hardware, dumped = belongings[setup]
        if graphs := logged.get((setup.file_id, setup.test)):
            cases[setup] = _case(setup, "its logged graphs", hardware, graphs)
        elif dumped:
            cases[setup] = _case(setup, "its graph XML", hardware, dumped)
        elif hardware and not setup.overrides_search:
            cases[setup] = _case(setup, "its topology file", hardware, None)
    return cases


def _case(setup: Setup, basis: str, hardware: Hardware | None, graphs: Graphs | None) -> _Case:
    return _Case(
        basis=basis,
        hardware=hardware and (hardware.original or hardware),
        graphs=graphs,
        nranks=setup.nranks,
        hosts=len(setup.hosts),
        sm=hardware.sm if hardware else setup.sm,
        nccl_version=setup.nccl_version,
        env=setup.env,
    )


@dataclass
class _Predictor:
    """Searches each kind of machine once, and gathers the model's caveats."""

    caveats: list[str] = field(default_factory=list)
    searches: dict[_Case, Search] = field(default_factory=dict)

    def predict(self, case: _Case, collective: str, sizes: Sequence[int]) -> pl.DataFrame | None:
        try:
            prediction = self._prediction(case, collective, sizes)
        except InputError as error:
            # One odd file must not cost the statistics of all the others.
            self.caveats.append(f"none from {case.basis}: {error}")
            return None
        if prediction is None:
            return None
        self.caveats += prediction.caveats
        return prediction.table

    def _prediction(
        self, case: _Case, collective: str, sizes: Sequence[int]
    ) -> model.Prediction | None:
        env = dict(case.env)
        is_nvls_off = env.pop("NCCL_NVLS_ENABLE", None) == "0"
        if case.graphs is None and case.hardware is not None:
            found = self._search(case, case.hardware, env)
            if not is_nvls_off:
                return found.predict(collective, sizes)
            graphs = found.graphs.filter(pl.col("algorithm") != "NVLS")
            return model.predict(graphs, found.job, collective, sizes, case.nccl_version, env)
        if case.graphs is None or case.sm is None or case.nranks % case.graphs.gpus:
            return None
        job = model.Job(
            ranks=case.nranks,
            # NCCL counts as a node the GPUs that one graph spans.
            nodes=case.nranks // case.graphs.gpus,
            sm=case.sm,
            cpu_arch=case.hardware.cpu_arch if case.hardware else None,
            cpu_vendor=case.hardware.cpu_vendor if case.hardware else None,
        )
        graphs = pl.DataFrame(case.graphs.rows, machine_files.GRAPH_COLUMNS, orient="row")
        return model.predict(graphs, job, collective, sizes, case.nccl_version, env)

    def _search(self, case: _Case, hardware: Hardware, env: dict[str, str]) -> Search:
        """The graphs depend on whether there are other hosts, and not on how many."""
        hosts = min(case.hosts, 2)
        search_env = tuple((name, env[name]) for name in env if name not in _OF_TUNING)
        key = replace(case, nranks=0, hosts=hosts, env=search_env)
        if key not in self.searches:
            found = search(hardware.topology, case.nccl_version, dict(search_env), hosts)
            self.searches[key] = found
            self.caveats += found.caveats
        found = self.searches[key]
        job = replace(found.job, ranks=case.nranks, nodes=found.job.nodes // hosts * case.hosts)
        return replace(found, job=job, env=env)
