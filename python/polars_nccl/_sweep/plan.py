"""An experiment as its TOML file describes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from polars_nccl._base.config import only_keys, read_toml
from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Storage, local_path
from polars_nccl._check import expectations
from polars_nccl._check.expectations import Expectation
from polars_nccl._topo.edits import EDITS

_KEYS = [
    *("command", "output", "replicates", "timeout_s", "topology"),
    *("env", "variants", "probe", "save", "expect"),
]


@dataclass(frozen=True)
class Variant:
    name: str
    env: Mapping[str, str]
    topology: Path | None
    edits: Mapping[str, str]


@dataclass(frozen=True)
class Probe:
    command: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Plan:
    folder: Path
    """The plan's own, in which its commands run and against which its paths are resolved."""
    output: Path
    command: Sequence[str]
    env: Mapping[str, str]
    replicates: int
    timeout_s: float
    variants: Sequence[Variant]
    probe: Probe | None
    save: Mapping[str, Sequence[str]]
    expected: Sequence[Expectation]


def read(path: str, output: str | None = None) -> Plan:
    plan = only_keys(read_toml(path, Storage(None)), _KEYS, path)
    file = Path(local_path(path)).absolute()
    command = _command(plan.get("command"), "command")
    variants = []
    for name, entry in _named(plan.get("variants") or {"default": {}}, "variants").items():
        entry = only_keys(entry, ["env", "topology", "edits"], f"variants.{name}")
        edits = only_keys(entry.get("edits", {}), EDITS, f"variants.{name}.edits")
        topology = entry.get("topology", plan.get("topology"))
        variants.append(
            Variant(
                name,
                _env(entry.get("env", {}), f"variants.{name}.env"),
                None if topology is None else _path(topology, file.parent, "topology"),
                {edit: _edit(value) for edit, value in edits.items() if value is not False},
            )
        )
    probe = None
    if plan.get("probe", False) is not False:
        entry = only_keys(
            {} if plan["probe"] is True else plan["probe"], ["command", "env"], "probe"
        )
        own = _command(entry.get("command", command), "probe.command")
        probe = Probe(own, _env(entry.get("env", {}), "probe.env"))
    default = _path(plan.get("output", f"{file.stem}-runs"), file.parent, "output")
    return Plan(
        folder=file.parent,
        output=Path(local_path(output)).absolute() if output else default,
        command=command,
        env=_env(plan.get("env", {}), "env"),
        replicates=int(_positive(plan.get("replicates", 3), (int,), "replicates", 10_000)),
        timeout_s=_positive(plan.get("timeout_s", 3600), (int, float), "timeout_s", 10**7),
        variants=variants,
        probe=probe,
        save={n: _command(c, f"save.{n}") for n, c in _named(plan.get("save", {}), "save").items()},
        expected=expectations.parse(plan["expect"]) if "expect" in plan else [],
    )


def _text(value: object, what: str) -> str:
    # The value may be a secret, so no message quotes it.
    if not isinstance(value, str | int | float):
        kind = "table" if isinstance(value, Mapping) else type(value).__name__
        raise InputError(f"{what} must be a text or a number, not a {kind}")
    if "\0" in str(value):
        raise InputError(f"{what} must not hold a zero byte")
    return str(int(value) if isinstance(value, bool) else value)


def _command(value: object, what: str) -> list[str]:
    if not isinstance(value, list) or not value:
        raise InputError(f'{what} must be a list of arguments, like ["all_reduce_perf", "-g", "4"]')
    return [_text(argument, f"each argument of {what}") for argument in value]


def _env(value: object, what: str) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(re.fullmatch(r"\w+", name) for name in value):
        raise InputError(f'{what} must look like {{ NCCL_ALGO = "Ring" }}')
    return {name: _text(setting, f"{what}.{name}") for name, setting in value.items()}


def _named(value: object, what: str) -> dict[str, object]:
    """The names become those of folders and files, perhaps on a disk that ignores letter case."""
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a table of names, like [{what}] or [{what}.NAME]")
    for name in value:
        if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
            raise InputError(f"a name in {what} may have letters, digits and _.+-, unlike {name!r}")
    if len({name.lower() for name in value}) < len(value):
        raise InputError(f"the names in {what} must differ by more than letter case")
    return dict(value)


def _edit(value: object) -> str:
    if isinstance(value, list):
        return ",".join("+".join(map(str, v)) if isinstance(v, list) else str(v) for v in value)
    return "GPU" if value is True else _text(value, "an edit")


def _path(value: object, folder: Path, what: str) -> Path:
    return folder / local_path(_text(value, what))


def _positive(value: object, kinds: tuple[type, ...], what: str, most: int) -> float:
    if type(value) not in kinds or not isinstance(value, int | float) or not 0 < value <= most:
        whole = "" if float in kinds else "whole "
        raise InputError(
            f"{what} must be a {whole}number above 0 and up to {most:,}, not {value!r}"
        )
    return value
