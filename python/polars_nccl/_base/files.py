"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polars_nccl._base.errors import StorageError, storage_error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a draft to write to, which takes the place of `path` if no exception is raised."""
    name = os.path.expanduser(path)
    if os.path.isdir(name) or name.endswith(os.sep):
        raise StorageError(f"{name} is a folder; give the name of a file")
    if os.path.exists(name) and not os.path.isfile(name):
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        yield Path(name)
        return
    target = Path(os.path.realpath(name))
    # Unlike one from `tempfile`, this draft gets the mode that the user's umask gives.
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        _create_draft(draft, target)
        yield draft
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _create_draft(draft: Path, target: Path) -> None:
    try:
        # Shows a link loop or too long a name before the work is done.
        with suppress(FileNotFoundError):
            target.stat()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise storage_error(error, f"could not write {target}: {error.strerror}") from None
    # A private file stays private. There may be none yet, and some file systems have no modes.
    with suppress(OSError):
        shutil.copymode(target, draft)
