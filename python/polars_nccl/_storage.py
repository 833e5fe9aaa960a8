"""Paths, URLs, and the settings with which both Rust and Polars reach object stores."""

import os
from collections.abc import Mapping
from typing import Any

from polars_nccl import _native

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, object]


def local_path(location: Location) -> str:
    """A path with `~` expanded; a URL stays as it is."""
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f"expected a path or URL, found {type(location).__name__}")
    return os.path.expanduser(os.fspath(location))


class Storage:
    def __init__(self, options: StorageOptions | None) -> None:
        self.options = {
            name.lower(): str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (options or {}).items()
            if value is not None
        }
        self.native = _native.Storage(self.options)

    def for_polars(self, location: str) -> dict[str, Any]:
        """Arguments that make `scan_parquet` use the same credentials, and look nothing else up."""
        if "://" not in location:
            return {}
        options = {name: _typed(name, value) for name, value in self.options.items()}
        # Without a region Polars would ask Amazon for it, even about another server's bucket.
        names = [*options, *(name.lower() for name in os.environ if name.startswith("AWS_"))]
        if location.startswith("s3") and not any(name.endswith("region") for name in names):
            options["aws_region"] = "us-east-1"
        return {"storage_options": options or None, "credential_provider": None}


def _typed(name: str, value: str) -> object:
    """Polars takes the settings that are its own only as numbers."""
    if name in ("max_retries", "file_cache_ttl") or name.endswith("_ms"):
        return int(value)
    return float(value) if name == "retry_base_multiplier" else value
