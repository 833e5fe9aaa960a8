"""What a plan runs, in which order, and where each output goes."""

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

_PROBING = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,ENV,GRAPH",
    "NCCL_TOPO_DUMP_FILE": "{folder}/topology.xml",
    "NCCL_GRAPH_DUMP_FILE": "{folder}/graphs.xml",
}
_LOG = "output.log"


@dataclass(frozen=True)
class Step:
    log: Path
    """Ends with the step's record once that has run."""
    command: Sequence[str]
    env: Mapping[str, str]
    variant: Variant | None = None
    output: Path | None = None
    """Takes the output in place of the log, to keep it as it is."""

    def filled(self, text: str) -> str:
        return text.replace("{folder}", str(self.log.parent))


def steps_of(plan: Plan) -> Iterator[Step]:
    for name, command in plan.save.items():
        folder = plan.output / "stage=save" / name
        yield Step(folder / SAVE_LOG, command, plan.env, output=folder / "output.txt")
    probe = plan.probe or Probe(plan.command, {})
    if any(variant.edits and not variant.topology for variant in plan.variants):
        yield Step(
            _detected(plan).with_name(_LOG), probe.command, {**plan.env, **_PROBING, **probe.env}
        )
    for variant in plan.variants if plan.probe else ():
        env = {**plan.env, **variant.env, **_PROBING, **probe.env}
        yield Step(_folder(plan, variant) / "stage=probe" / _LOG, probe.command, env, variant)
    for replicate in range(1, plan.replicates + 1):
        # A drift of the machine then hits all variants alike.
        for variant in plan.variants[:: 1 if replicate % 2 else -1]:
            folder = _folder(plan, variant) / "stage=measure" / f"replicate={replicate}"
            yield Step(folder / _LOG, plan.command, {**plan.env, **variant.env}, variant)


def _folder(plan: Plan, variant: Variant) -> Path:
    return plan.output / f"variant={variant.name}"


def _detected(plan: Plan) -> Path:
    return plan.output / "stage=probe" / "topology.xml"


def topology_file(plan: Plan, variant: Variant | None) -> Path | None:
    """Where the variant's input goes. It is a copy, so that the output folder tells all."""
    if variant is None or not (variant.topology or variant.edits):
        return None
    return _folder(plan, variant) / "stage=input" / "topology.xml"


def topology_of(plan: Plan, variant: Variant | None) -> bytes | None:
    if variant is None or not (variant.topology or variant.edits):
        return None
    if not variant.topology and not _detected(plan).exists():
        raise InputError(
            f"NCCL wrote no topology to edit; see {_detected(plan).with_name(_LOG)}, "
            "or give the plan a topology"
        )
    source = variant.topology or _detected(plan)
    topology = Topology.read(source)
    for edit, text in variant.edits.items():
        try:
            topology = edits.apply(topology, edit, text)
        except ValueError as error:
            raise InputError(f"variants.{variant.name}.edits.{edit}: {error}") from None
    return str(topology).encode()


def environment(plan: Plan, step: Step) -> dict[str, str]:
    env = {name: step.filled(value) for name, value in step.env.items()}
    file = topology_file(plan, step.variant)
    return env if file is None else env | {"NCCL_TOPO_FILE": str(file)}


def shown(plan: Plan, step: Step) -> tuple[list[str], list[str]]:
    """The command and each `NAME=value` of its environment, without secrets."""
    command = [step.filled(word) for word in step.command]
    variables = [f"{name}={value}" for name, value in environment(plan, step).items()]
    return _native.mask_launch(command, variables)


def shell_line(plan: Plan, step: Step) -> str:
    """The step as one would type it, without secrets."""
    command, variables = shown(plan, step)
    settings = []
    for variable in variables:
        name, _, value = variable.partition("=")
        settings.append(f"{name}={shlex.quote(value)}")
    return " ".join([*settings, shlex.join(command)])


def digest(step: Step, topology: bytes | None) -> str:
    """Equal for the same step of the same plan, wherever its output folder has moved."""
    described = json.dumps([step.command, sorted(step.env.items())]).encode()
    return hashlib.sha256(described + (topology or b"")).hexdigest()[:16]
