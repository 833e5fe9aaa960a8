"""NCCL's environment variables, as users give them to a topology's computations."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

_MODELLED = [
    "P2P_LEVEL",
    "P2P_DISABLE",
    "NET_GDR_LEVEL",
    "NVB_DISABLE",
    "PXN_DISABLE",
    "CROSS_NIC",
    "NET_DISABLE_INTRA",
    "ALGO",
    "PROTO",
]
# Settings in their own right, which only look like slips of the pen.
_LOOKALIKES = ["IB_DISABLE", "NET_GDR_READ", "P2P_PXN_LEVEL"]
# These change a real job's channels or its choice of algorithm.
_UNMODELLED = [
    "MIN_NCHANNELS",
    "MAX_NCHANNELS",
    "MIN_NRINGS",
    "MAX_NRINGS",
    "MIN_CTAS",
    "MAX_CTAS",
    "NVLS_ENABLE",
    "COLLNET_ENABLE",
    "GRAPH_FILE",
    "TUNER_PLUGIN",
]


def as_texts(env: Mapping[str, object] | None) -> dict[str, str]:
    """The values as a shell would hold them."""
    return {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in (env or {}).items()
    }


def misspellings(names: Iterable[str], results: str) -> Iterator[str]:
    """A caveat for each name that is nearly one that counts. `results` is like `these paths`."""
    for name in names:
        if not name.upper().startswith("NCCL_"):
            continue
        if name.removeprefix("NCCL_") in _MODELLED + _LOOKALIKES:
            continue
        stem = name.upper().removeprefix("NCCL_")
        for suggestion in difflib.get_close_matches(stem, _MODELLED, n=1, cutoff=0.8):
            yield f"{name} has no effect on {results}; did you mean NCCL_{suggestion}?"


def unmodelled(names: Iterable[str]) -> Iterator[str]:
    """A caveat for each setting with which a real job would differ from the model."""
    for name in names:
        if name.removeprefix("NCCL_") in _UNMODELLED:
            yield f"{name} is not modelled, so a job that sets it may differ"
