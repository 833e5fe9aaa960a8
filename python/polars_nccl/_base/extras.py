"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType

from polars_nccl._base.errors import MissingExtraError


def need(module: str, extra: str, purpose: str = "this") -> ModuleType:
    """Imports the module, or says which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'polars-nccl[{extra}]'"
        message = f"{purpose} needs {module}, which is installed by: {command}"
        raise MissingExtraError(message) from error
