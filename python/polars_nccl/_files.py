"""Writes a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if no exception is raised."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the name of a file")
    if target.exists() and not target.is_file():
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        try:
            draft.touch()
        except OSError as error:
            raise type(error)(f"could not write {target}: {error.strerror}") from None
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
