"""Reads a sweep's plan from its TOML file.

The `Section` classes are the file's layout, as the user writes it. `Plan` is what the rest of the
package sees: all values are texts, all paths are absolute, and defaults are filled in.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from polars_nccl._base.config import Section, convert, only_keys, read_toml
from polars_nccl._base.errors import InputError
from polars_nccl._base.storage import Storage, local_path
from polars_nccl._check import expectations
from polars_nccl._check.expectations import Expectation
from polars_nccl._sweep.matrix import expand
from polars_nccl._topo.edits import EDITS

# The operating system takes no zero byte in an argument, a setting or a path.
_Scalar = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")] | int | float | bool
_Path = Annotated[_Scalar | None, Meta(description="a path")]
_Arguments = Annotated[list[_Scalar], Meta(min_length=1)]
_COMMAND = Meta(description='a list of arguments, like ["all_reduce_perf", "-g", "4"]')
_Name = Annotated[str, Meta(pattern=r"\A\w+\Z")]
_Settings = Annotated[
    dict[_Name, _Scalar],
    Meta(description='a table of texts and numbers, like { NCCL_ALGO = "Ring" }'),
]


class _VariantSection(Section, frozen=True):
    env: _Settings = field(default_factory=dict)
    topology: _Path = None
    edits: Annotated[
        dict[str, _Scalar | list[_Scalar | list[_Scalar]]],
        Meta(description="a table like { pci-width = 4, keep-pairs = [[0, 1]] }"),
    ] = field(default_factory=dict)


class _ProbeSection(Section, frozen=True):
    command: Annotated[_Arguments | None, _COMMAND] = None
    env: _Settings = field(default_factory=dict)


class _PlanFile(Section, frozen=True):
    command: Annotated[_Arguments, _COMMAND]
    output: _Path = None
    replicates: Annotated[
        int, Meta(gt=0, le=10_000, description="a whole number above 0 and up to 10,000")
    ] = 3
    timeout_s: Annotated[
        float, Meta(gt=0, le=10**7, description="a number above 0 and up to 10,000,000")
    ] = 3600
    topology: _Path = None
    env: _Settings = field(default_factory=dict)
    variants: Annotated[
        dict[str, Any], Meta(description="a table of names, like [variants.NAME]")
    ] = field(default_factory=dict)
    matrix: Annotated[
        dict[_Name, _Arguments],
        Meta(description='a table with a list for each setting, like { NCCL_ALGO = ["Ring"] }'),
    ] = field(default_factory=dict)
    probe: Annotated[
        bool | dict[str, Any], Meta(description="true, or a table with some of: command, env")
    ] = False
    save: Annotated[
        dict[str, _Arguments],
        Meta(description='a table with a list of arguments for each name, like { os = ["uname"] }'),
    ] = field(default_factory=dict)
    expect: Any = None


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One of the configurations that a sweep compares."""

    name: str
    env: Mapping[str, str]
    topology: Path | None
    edits: Mapping[str, str]
    """In the order to apply them, spelt as on the command line."""

    @property
    def has_topology(self) -> bool:
        """Whether its launches get a topology file, in place of the one that NCCL detects."""
        return self.topology is not None or bool(self.edits)


@dataclass(frozen=True)
class Probe:
    """An extra launch with NCCL's logs and dumps turned on, whose times do not count."""

    command: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A sweep, as its file describes it."""

    folder: Path
    """The one that holds the file. Commands run in it, and relative paths start from it."""
    output: Path
    command: Sequence[str]
    env: Mapping[str, str]
    replicates: int
    timeout_s: float
    variants: Sequence[Variant]
    probe: Probe | None
    save: Mapping[str, Sequence[str]]
    """Commands that run once, only to keep their output."""
    expectations: Sequence[Expectation]


def read_plan(path: str, output: str | None = None) -> Plan:
    """`output` takes the place of the plan's own, and starts from the working folder."""
    written = convert(read_toml(path, Storage(None)), _PlanFile, path)
    _require_file_names(written.variants, "variants")
    _require_file_names(written.save, "save")
    file = Path(local_path(path)).absolute()
    if output:
        output_folder = Path(local_path(output)).absolute()
    else:
        output_folder = _path(written.output, file.parent) or file.with_name(f"{file.stem}-runs")
    return Plan(
        folder=file.parent,
        output=output_folder,
        command=_arguments(written.command),
        env=_settings(written.env),
        replicates=written.replicates,
        timeout_s=written.timeout_s,
        variants=_variants(written, file.parent),
        probe=_probe(written),
        save={name: _arguments(command) for name, command in written.save.items()},
        expectations=[] if written.expect is None else expectations.parse(written.expect),
    )


def _variants(written: _PlanFile, folder: Path) -> list[Variant]:
    variants = []
    for name, table in _variant_tables(written).items():
        section = convert(table, _VariantSection, f"variants.{name}")
        edits = only_keys(section.edits, EDITS, f"variants.{name}.edits")
        variant = Variant(
            name=name,
            env=_settings(section.env),
            topology=_path(section.topology, folder) or _path(written.topology, folder),
            edits={edit: _edit_text(value) for edit, value in edits.items() if value is not False},
        )
        variants.append(variant)
    return variants


def _variant_tables(written: _PlanFile) -> dict[str, Any]:
    """With a matrix, the default comes first, since the others are compared with the first."""
    if not written.matrix:
        return written.variants or {"default": {}}
    tables = {"default": {}, **written.variants}
    matrix = {name: _arguments(values) for name, values in written.matrix.items()}
    for name, settings in expand(matrix).items():
        if name in tables:
            raise InputError(f"the matrix makes a variant {name}, and so does [variants.{name}]")
        tables[name] = {"env": settings}
    _require_file_names(tables, "variants")
    return tables


def _probe(written: _PlanFile) -> Probe | None:
    if written.probe is False:
        return None
    section = convert({} if written.probe is True else written.probe, _ProbeSection, "probe")
    return Probe(_arguments(section.command or written.command), _settings(section.env))


def _require_file_names(table: Mapping[str, object], key: str) -> None:
    """The names become those of folders, perhaps on a disk that ignores letter case."""
    for name in table:
        if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
            raise InputError(f"a name in {key} may have letters, digits and _.+-, unlike {name!r}")
    if len({name.lower() for name in table}) < len(table):
        raise InputError(f"the names in {key} must differ by more than letter case")


def _text(value: object) -> str:
    """NCCL takes 1 and 0 for true and false."""
    if isinstance(value, bool):
        return "1" if value else "0"
    return str(value)


def _arguments(values: Sequence[object]) -> list[str]:
    return [_text(value) for value in values]


def _settings(values: Mapping[str, object]) -> dict[str, str]:
    return {name: _text(value) for name, value in values.items()}


def _path(value: object, folder: Path) -> Path | None:
    return None if value is None else folder / local_path(_text(value))


def _edit_text(value: object) -> str:
    """`true` stands for all GPUs, and a list within a list for a pair."""
    if value is True:
        return "GPU"
    if not isinstance(value, list):
        return _text(value)
    items = ["+".join(map(str, item)) if isinstance(item, list) else str(item) for item in value]
    return ",".join(items)
