"""Writes a file whole or not at all."""

import os
import shutil
import signal
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if no exception is raised."""
    name = os.path.expanduser(path)
    if os.path.isdir(name) or name.endswith(os.sep):
        raise IsADirectoryError(f"{name} is a folder; give the name of a file")
    if os.path.exists(name) and not os.path.isfile(name):
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        yield Path(name)
        return
    target = Path(os.path.realpath(name))
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    with _removed_at_death(draft):
        try:
            _start(draft, target)
            yield draft
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()


def _start(draft: Path, target: Path) -> None:
    try:
        # Shows a link loop or too long a name before the work is done.
        with suppress(FileNotFoundError):
            target.stat()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise type(error)(f"could not write {target}: {error.strerror}") from None
    # A private file stays private. There may be none yet, and some file systems have no modes.
    with suppress(OSError):
        shutil.copymode(target, draft)


def _removed_at_death(draft: Path) -> AbstractContextManager[object]:
    """Where Ctrl-C kills outright, as on the command line, only another process can clean up."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        return nullcontext()
    # The pipe closes however this process ends.
    script = 'read -r _; rm -f -- "$0" 2>/dev/null'
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", script, draft], stdin=subprocess.PIPE, start_new_session=True
        )
    except OSError:
        return nullcontext()
