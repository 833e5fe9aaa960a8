"""The package's exceptions and warnings.

Each exception is a `PolarsNcclError`, and also the built-in one that a caller would expect.
"""


class PolarsNcclError(Exception):
    """The base class of every exception that polars-nccl raises on purpose."""


class InputError(PolarsNcclError, ValueError):
    """An argument, or a file that the user wrote, cannot be used as it is."""


class ArgumentTypeError(PolarsNcclError, TypeError):
    """An argument is of the wrong kind, or does not go with the others."""


class ProblemError(InputError):
    """Something could not be read, and `strict=True` was given."""


class ArchiveError(PolarsNcclError):
    """An archive is damaged, too new for this release, or not an archive."""


class StorageError(PolarsNcclError, OSError):
    """A file, folder or bucket could not be read or written."""


class NotFoundError(StorageError, FileNotFoundError):
    """A source, file or program does not exist."""


class AccessError(StorageError, PermissionError):
    """A file, folder or bucket may not be read or written."""


class MissingExtraError(PolarsNcclError, ImportError):
    """A feature needs a package that is not installed."""


class InternalError(PolarsNcclError, RuntimeError):
    """A fault in polars-nccl itself."""


class ProblemWarning(UserWarning):
    """Something could not be read. The `problems` table says what."""


def storage_error(cause: OSError, message: str) -> StorageError:
    """The package's exception for one of the operating system's."""
    if isinstance(cause, FileNotFoundError):
        return NotFoundError(message)
    if isinstance(cause, PermissionError):
        return AccessError(message)
    return StorageError(message)
