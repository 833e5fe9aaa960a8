"""What a variant makes NCCL run, in the words of the example tuner plugin.

A *method* is an algorithm with a protocol.
"""

from collections.abc import Mapping
from typing import NamedTuple

from polars_nccl._perf.tune.variants import UNSET, Variant


class Method(NamedTuple):
    algorithm: str
    protocol: str


_RING = [Method("ring", protocol) for protocol in ("simple", "ll", "ll128")]
_TREE = [Method("tree", protocol) for protocol in ("simple", "ll", "ll128")]
_GATHERING = [*_RING, *(Method(name, "simple") for name in ("pat", "nvls", "collnet_direct"))]
_OFFLOADED = ["nvls", "nvls_tree", "collnet_direct", "collnet_chain"]
METHODS = {
    "broadcast": _RING,
    "reduce": _RING,
    "allgather": _GATHERING,
    "reducescatter": _GATHERING,
    "allreduce": [*_RING, *_TREE, *(Method(name, "simple") for name in _OFFLOADED)],
}
"""For each collective that reaches a tuner, all that it can run. The most usual come first."""

# A label with one of these names stands for the setting.
_LABELS = {
    "algo": "NCCL_ALGO",
    "algorithm": "NCCL_ALGO",
    "proto": "NCCL_PROTO",
    "protocol": "NCCL_PROTO",
}

Settings = Mapping[str, frozenset[str]]


def settings_of_variant(variant: Variant) -> Settings:
    """Those that its runs show, and where they show none, those that its labels name."""
    labelled = {}
    for name, value in variant.values.items():
        setting = _LABELS.get(name.lower().removeprefix("label_").removeprefix("nccl_"), name)
        if setting.isupper() and value is not None and str(value).lower() not in UNSET:
            labelled[setting] = frozenset([str(value)])
    return {**labelled, **variant.settings}


def allowed_methods(settings: Settings, collective: str) -> list[Method]:
    """Those that NCCL could choose from in some launch with these settings."""
    algorithms = settings.get("NCCL_ALGO", {""})
    protocols = settings.get("NCCL_PROTO", {""})
    return [
        method
        for method in METHODS[collective]
        if any(_allows(value, collective, method.algorithm) for value in algorithms)
        and any(_allows(value, collective, method.protocol) for value in protocols)
    ]


def _allows(value: str, collective: str, name: str) -> bool:
    """`value` is like `Ring,Tree`, `^LL` or `ring;allreduce:^tree`. Later entries override."""
    is_allowed = True
    for entry in filter(None, value.lower().replace("_", "").split(";")):
        prefix, _, names = entry.rpartition(":")
        if prefix in ("", collective):
            is_listed = name.replace("_", "") in names.removeprefix("^").split(",")
            is_allowed = is_listed != names.startswith("^")
    return is_allowed
