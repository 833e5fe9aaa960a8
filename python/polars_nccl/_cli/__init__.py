"""The command line. Commands parse their arguments, call the API and print."""

from polars_nccl._cli.program import main

__all__ = ["main"]
