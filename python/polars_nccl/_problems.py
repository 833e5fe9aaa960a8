"""Tells the user, once for each scan, that something could not be read."""

from __future__ import annotations

import warnings

from polars_nccl._errors import ProblemError, ProblemWarning, UnreadableFileWarning
from polars_nccl._lazy import pl
from polars_nccl._text import counted, printable

_WHERE = 'see the "problems" table'


class Reporter:
    """Turns problems into one warning, or into an error if it is strict.

    A second warning follows only where the first told of no unreadable file, and one turns up.
    """

    def __init__(self, *, strict: bool, quiet: bool = False) -> None:
        self.strict = strict
        self.met_unreadable = False
        """Whether some file could not be read to its end."""
        self._told: type[Warning] | None = UnreadableFileWarning if quiet else None

    def note(self, problems: pl.DataFrame) -> None:
        """Takes problems that the user is about to see anyway."""
        if "error" in problems["severity"]:
            self.met_unreadable = True

    def report(self, problems: pl.DataFrame, archive: str | None = None) -> None:
        """Takes rows of `problems`, which may come from the archive at that location."""
        if problems.is_empty():
            return
        self.note(problems)
        unreadable = problems.filter(pl.col("severity") == "error")
        first = (unreadable if unreadable.height else problems).row(0, named=True)
        place = first["file"] if first["line"] is None else f"{first['file']}:{first['line']}"
        example = printable(f"{place}: {first['message']} ({first['code']})")
        files = counted(problems["file_id"].n_unique(), "file")
        count = f"{counted(problems.height, 'problem')} in {files}"
        if archive is not None:
            count = f"the archive {printable(archive)} records {count}"
        if self.strict:
            raise ProblemError(example if archive is None else f"{count}. {example}")
        category = UnreadableFileWarning if unreadable.height else ProblemWarning
        if self._told in (category, UnreadableFileWarning):
            return
        self._told = category
        # A lazy scan runs on a thread of Polars, where the user's frame is not on the stack.
        warnings.warn(f"{count}; {_WHERE}. {example}", category, stacklevel=1)
