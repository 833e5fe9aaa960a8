"""A row of `check`'s result in words, for the terminal and the report."""

from polars_nccl._check.model import Row


def culprit(finding: Row) -> str:
    """`node2, rank 2`; empty if there is none."""
    rank = None if finding["rank"] is None else f"rank {finding['rank']}"
    return ", ".join(filter(None, [finding["host"], rank]))


def place(finding: Row) -> str:
    """`node2.log:41`; empty if there is none."""
    return ":".join(str(finding[key]) for key in ("file", "line") if finding[key] is not None)
