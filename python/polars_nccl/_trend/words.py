"""Series, steps and changes, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from polars_nccl._base.hosts import compress
from polars_nccl._base.text import counted, listed, size

_MOST_CHANGES = 4


def name_of(keys: Mapping[str, Any]) -> str:
    """`all_reduce on 16 ranks (dtype float)`, with any further keys in the brackets."""
    name = keys["collective"] or "an unnamed test"
    if keys["nranks"] is not None:
        name += f" on {counted(keys['nranks'], 'rank')}"
    further = [
        f"{key} {value}"
        for key, value in keys.items()
        if key not in ("collective", "nranks") and value is not None
    ]
    return f"{name} ({', '.join(further)})" if further else name


def change_in_words(change: Mapping[str, Any]) -> str:
    spell = compress if change["item"] == "hosts" else listed
    before, after = spell(change["before"]), spell(change["after"])
    return f"{change['item']} went from {before or 'none'} to {after or 'none'}"


def regression_in_words(step: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Takes a row of the steps, and the keys that are worth naming."""
    name = name_of({key: step[key] for key in keys})
    if step["verdict"] == "failed":
        text = f"{name} has failed more often since {step['at']}"
    else:
        sizes = " to ".join(dict.fromkeys(map(size, (step["min_bytes"], step["max_bytes"]))))
        text = f"{name} has taken {step['ratio']:.2f} times as long since {step['at']}, at {sizes}"
    changes = [change_in_words(change) for change in step["changes"]]
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES} more changed"]
    return "; ".join([text, *changes])
