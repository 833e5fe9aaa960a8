"""Paths, URLs, and the settings with which both Rust and Polars reach object stores."""

import os
import time
from collections.abc import Mapping
from typing import Any

from polars_nccl import _native
from polars_nccl._base.errors import ArgumentTypeError, InputError

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, object]

# Polars counts the time for retries from the start of a download, which may be long ago.
_RETRIES = {"retry_timeout_ms": 24 * 60 * 60 * 1000, "retry_max_backoff_ms": 5000}
# Rust renews credentials some minutes before they expire.
_CREDENTIAL_SECONDS = 60


def local_path(location: Location) -> str:
    """A path with `~` expanded; a URL stays as it is."""
    if not isinstance(location, str | os.PathLike):
        raise ArgumentTypeError(f"expected a path or URL, found {type(location).__name__}")
    return os.path.expanduser(os.fspath(location))


class Storage:
    """The user's options, resolved against the environment as it is now."""

    def __init__(self, options: StorageOptions | None) -> None:
        texts = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (options or {}).items()
            if value is not None
        }
        self.native = _native.Storage(texts)
        self._accesses: dict[str, _native.Access] = {}

    @property
    def options(self) -> dict[str, str]:
        """The options with which an executor's workers reach the same stores."""
        return self.native.for_workers()

    def for_polars(self, location: str) -> dict[str, Any]:
        """Arguments that make `scan_parquet` use Rust's endpoint and identity, and no other."""
        if "://" not in location:
            return {}
        if location not in self._accesses:
            self._accesses[location] = self.native.access(location)
        access = self._accesses[location]
        options = {name: _for_polars(name, value) for name, value in access.settings().items()}
        return {"storage_options": _RETRIES | options, "credential_provider": _Credentials(access)}


class _Credentials:
    """A credential provider. Without one, Polars adds any token that it finds to the keys."""

    def __init__(self, access: _native.Access) -> None:
        self._access = access

    def __call__(self) -> tuple[dict[str, str], int]:
        fields = self._access.credentials()
        if fields.get("bearer_token") == "":
            # An account for an emulator of Google's store has no token, but Polars insists on one.
            fields["bearer_token"] = "none"
        return fields, int(time.time()) + _CREDENTIAL_SECONDS

    def __getstate__(self) -> dict[str, str]:
        """Polars caches its clients by the pickle. Without one it goes by a reusable address."""
        return self._access.settings()


def _for_polars(name: str, value: str) -> object:
    """Polars takes the settings that are its own only as numbers."""
    try:
        if name in ("max_retries", "file_cache_ttl") or name.endswith("_ms"):
            return int(value)
        if name == "retry_base_multiplier":
            return float(value)
    except ValueError:
        raise InputError(f"the storage option {name} must be a number") from None
    return value
