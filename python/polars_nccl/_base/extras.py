"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType

from polars_nccl._base.errors import MissingExtraError


def need(module: str, extra: str) -> ModuleType:
    """Imports the module, or says which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'polars-nccl[{extra}]'"
        raise MissingExtraError(f"this needs {module}, which is installed by: {command}") from error
