"""Paths, URLs, and the settings with which both Rust and Polars reach object stores."""

import os
import pickle
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from polars_nccl import _native
from polars_nccl._base.credentials import ProviderChoice, checked, profile_reader
from polars_nccl._base.errors import ArgumentTypeError, InputError

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, object]

# Polars counts the time for retries from the start of a download, which may be long ago.
_RETRIES = {"retry_timeout_ms": 24 * 60 * 60 * 1000, "retry_max_backoff_ms": 5000}


def local_path(location: Location) -> str:
    """A path with `~` expanded; a URL stays as it is."""
    if not isinstance(location, str | os.PathLike):
        raise ArgumentTypeError(f"expected a path or URL, found {type(location).__name__}")
    return os.path.expanduser(os.fspath(location))


class Storage:
    """The user's options, resolved against the environment as it is now.

    Its pickle holds what the user passed, and where the stores are. Any other identity is that of
    the process that unpickles it.
    """

    def __init__(self, options: StorageOptions | None, provider: ProviderChoice = "auto") -> None:
        texts = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (options or {}).items()
            if value is not None
        }
        self.native = _native.Storage(texts, checked(provider), profile_reader(provider, texts))
        self._provider = provider
        self._accesses: dict[str, _native.Access] = {}
        self._id = uuid.uuid4().hex

    def __reduce__(self) -> tuple[Callable[..., "Storage"], tuple[dict[str, str], bytes]]:
        # Unlike pickle it takes lambdas and a notebook's functions. It is slow to import.
        import cloudpickle

        try:
            provider = cloudpickle.dumps(self._provider)
        except (TypeError, pickle.PicklingError) as error:
            message = f"the credential provider cannot be sent to another process: {error}"
            raise InputError(message) from None
        return _unpickled, (self.native.for_workers(), provider)

    def for_polars(self, location: str) -> dict[str, Any]:
        """Arguments that make `scan_parquet` use Rust's endpoint and identity, and no other."""
        if "://" not in location:
            return {}
        if location not in self._accesses:
            self._accesses[location] = self.native.access(location)
        access = self._accesses[location]
        options = {name: _for_polars(name, value) for name, value in access.settings().items()}
        provider = _Credentials(access, self._id if access.has_provider() else None)
        return {"storage_options": _RETRIES | options, "credential_provider": provider}


def _unpickled(options: StorageOptions, provider: bytes) -> Storage:
    return Storage(options, pickle.loads(provider))


class _Credentials:
    """A credential provider. Without one, Polars adds any token that it finds to the keys."""

    def __init__(self, access: _native.Access, identity: str | None) -> None:
        """`identity` tells apart those that have the same settings, but a provider each."""
        self._access = access
        self._identity = identity

    def __call__(self) -> tuple[dict[str, str], int | None]:
        fields, expiry = self._access.credentials()
        if fields.get("bearer_token") == "":
            # An account for an emulator of Google's store has no token, but Polars insists on one.
            fields["bearer_token"] = "none"
        return fields, None if expiry is None else int(expiry)

    def __getstate__(self) -> tuple[dict[str, str], str | None]:
        """Polars caches its clients by the pickle. Without one it goes by a reusable address."""
        return self._access.settings(), self._identity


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
