"""What a plan runs, in which order, and where each output goes.

A step is one command with a folder of its own: a measured launch, a probe, or a command whose
output is only saved.
"""

import hashlib
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from polars_nccl import _native
from polars_nccl._base.errors import InputError
from polars_nccl._data.stages import SAVE_LOG
from polars_nccl._sweep.plan import Plan, Probe, Variant
from polars_nccl._topo import edits
from polars_nccl._topo.topology import Topology

_PROBE_SETTINGS = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,ENV,GRAPH",
    "NCCL_TOPO_DUMP_FILE": "{folder}/topology.xml",
    "NCCL_GRAPH_DUMP_FILE": "{folder}/graphs.xml",
}
_LOG = "output.log"


@dataclass(frozen=True, kw_only=True)
class Step:
    """`command` and `env` are as the plan has them, with `{folder}` not yet filled in."""

    log: Path
    """Ends with the step's record once that has run."""
    command: Sequence[str]
    env: Mapping[str, str]
    variant: Variant | None = None
    topology_file: Path | None = None
    """Where the variant's topology goes. It is a copy, so that the output folder tells all."""
    output: Path | None = None
    """Takes the output in place of the log, to keep it as it is."""

    @property
    def folder(self) -> Path:
        return self.log.parent

    @property
    def is_launch(self) -> bool:
        """Whether its failure fails the sweep, unlike that of a command that is only saved."""
        return self.output is None

    def arguments(self) -> list[str]:
        return [self._fill(word) for word in self.command]

    def settings(self) -> dict[str, str]:
        settings = {name: self._fill(value) for name, value in self.env.items()}
        if self.topology_file is not None:
            settings["NCCL_TOPO_FILE"] = str(self.topology_file)
        return settings

    def _fill(self, text: str) -> str:
        return text.replace("{folder}", str(self.folder))

    def without_secrets(self) -> tuple[list[str], list[str]]:
        """The arguments, and each setting as `NAME=value`."""
        variables = [f"{name}={value}" for name, value in self.settings().items()]
        return _native.mask_launch(self.arguments(), variables)

    def shell_line(self) -> str:
        """The step as one would type it, without secrets."""
        command, variables = self.without_secrets()
        assignments = []
        for variable in variables:
            name, _, value = variable.partition("=")
            assignments.append(f"{name}={shlex.quote(value)}")
        return " ".join([*assignments, shlex.join(command)])

    def digest(self, topology: bytes | None) -> str:
        """Equal for the same step of the same plan, wherever its output folder has moved.

        Records hold it, so a change here would keep every earlier sweep from resuming.
        """
        description = json.dumps([self.command, sorted(self.env.items())]).encode()
        return hashlib.sha256(description + (topology or b"")).hexdigest()[:16]


def steps_of(plan: Plan) -> list[Step]:
    return [*_saves(plan), *_probes(plan), *_measurements(plan)]


def _saves(plan: Plan) -> Iterator[Step]:
    for name, command in plan.save.items():
        folder = plan.output / "stage=save" / name
        yield Step(
            log=folder / SAVE_LOG, command=command, env=plan.env, output=folder / "output.txt"
        )


def _probes(plan: Plan) -> Iterator[Step]:
    probe = plan.probe or Probe(plan.command, {})
    probe_settings = {**_PROBE_SETTINGS, **probe.env}
    if any(variant.edits and not variant.topology for variant in plan.variants):
        log = _detected_topology(plan).with_name(_LOG)
        yield Step(log=log, command=probe.command, env={**plan.env, **probe_settings})
    if plan.probe:
        for variant in plan.variants:
            yield _launch(plan, variant, "stage=probe", probe.command, probe_settings)


def _measurements(plan: Plan) -> Iterator[Step]:
    for replicate in range(1, plan.replicates + 1):
        # A drift of the machine then hits all variants alike.
        variants = plan.variants if replicate % 2 == 1 else plan.variants[::-1]
        for variant in variants:
            yield _launch(plan, variant, f"stage=measure/replicate={replicate}", plan.command, {})


def _launch(
    plan: Plan, variant: Variant, subfolder: str, command: Sequence[str], env: Mapping[str, str]
) -> Step:
    folder = plan.output / f"variant={variant.name}"
    return Step(
        log=folder / subfolder / _LOG,
        command=command,
        env={**plan.env, **variant.env, **env},
        variant=variant,
        topology_file=folder / "stage=input/topology.xml" if variant.has_topology else None,
    )


def _detected_topology(plan: Plan) -> Path:
    return plan.output / "stage=probe" / "topology.xml"


def topology_xml(plan: Plan, variant: Variant) -> bytes | None:
    """The variant's topology with its edits, if it has one."""
    if not variant.has_topology:
        return None
    detected = _detected_topology(plan)
    if not variant.topology and not detected.exists():
        raise InputError(
            f"NCCL wrote no topology to edit; see {detected.with_name(_LOG)}, "
            "or give the plan a topology"
        )
    topology = Topology.read(variant.topology or detected)
    for edit, text in variant.edits.items():
        try:
            topology = edits.apply(topology, edit, text)
        except InputError as error:
            raise InputError(f"variants.{variant.name}.edits.{edit}: {error}") from None
    return str(topology).encode()
