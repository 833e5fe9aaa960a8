"""Polars, loaded when it is first used. That takes longer than a whole trace, which needs none."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["pl"]

if TYPE_CHECKING:
    import polars as pl
else:

    class _Polars:
        def __getattr__(self, name: str) -> object:
            return getattr(import_module("polars"), name)

    pl = _Polars()
