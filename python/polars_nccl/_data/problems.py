"""Tells the user, once for each scan, that something could not be read."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

from polars_nccl._base.errors import ProblemError, ProblemWarning
from polars_nccl._base.lazy import pl
from polars_nccl._base.text import counted, printable


@dataclass(kw_only=True)
class Reporter:
    """Turns problems into one warning, or into an error if it is strict.

    A second warning follows only where the first told of no unreadable file, and one turns up.
    """

    strict: bool
    met_unreadable: bool = False
    """Whether some file could not be read to its end."""
    has_warned: bool = False
    has_warned_of_unreadable: bool = False

    @staticmethod
    def silent() -> Reporter:
        """One that has nothing left to say."""
        return Reporter(strict=False, has_warned=True, has_warned_of_unreadable=True)

    def note(self, problems: pl.DataFrame) -> None:
        """Takes problems that the user is about to see anyway."""
        if "error" in problems["severity"]:
            self.met_unreadable = True

    def report(self, problems: pl.DataFrame, archive: str | None = None) -> None:
        """Takes rows of `problems`, which may come from the archive at that location."""
        if problems.is_empty():
            return
        self.note(problems)
        unreadable = problems.filter(severity="error")
        example = _describe(problems if unreadable.is_empty() else unreadable)
        files = counted(problems["file_id"].n_unique(), "file")
        count = f"{counted(problems.height, 'problem')} in {files}"
        if archive is not None:
            count = f"the archive {printable(archive)} records {count}"
        if self.strict:
            raise ProblemError(example if archive is None else f"{count}. {example}")

        is_graver = not unreadable.is_empty() and not self.has_warned_of_unreadable
        if self.has_warned and not is_graver:
            return
        self.has_warned = True
        self.has_warned_of_unreadable = not unreadable.is_empty()
        # A lazy scan runs on a thread of Polars, where the user's frame is not on the stack.
        warnings.warn(f'{count}; see the "problems" table. {example}', ProblemWarning, stacklevel=1)


def _describe(problems: pl.DataFrame) -> str:
    first = problems.row(0, named=True)
    place = first["file"] if first["line"] is None else f"{first['file']}:{first['line']}"
    return printable(f"{place}: {first['message']} ({first['code']})")
