"""Tells the user, once for each scan, that something could not be read."""

from __future__ import annotations

import warnings

from polars_nccl._errors import ProblemError, ProblemWarning, UnreadableFileWarning
from polars_nccl._lazy import pl
from polars_nccl._text import counted, printable

_WHERE = 'see the "problems" table'


class Reporter:
    """Turns problems into one warning, or into an error if it is strict."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self._warned = False

    def report(self, problems: pl.DataFrame) -> None:
        if problems.is_empty():
            return
        unreadable = problems.filter(pl.col("severity") == "error")
        first = (unreadable if unreadable.height else problems).row(0, named=True)
        place = first["file"] if first["line"] is None else f"{first['file']}:{first['line']}"
        example = printable(f"{place}: {first['message']} ({first['code']})")
        if self.strict:
            raise ProblemError(example)
        files = counted(problems["file_id"].n_unique(), "file")
        self._warn(
            f"{counted(problems.height, 'problem')} in {files}; {_WHERE}. {example}",
            UnreadableFileWarning if unreadable.height else ProblemWarning,
        )

    def report_archived(self, location: str, count: int) -> None:
        if count == 0:
            return
        message = f"the archive {printable(location)} records {counted(count, 'problem')}; {_WHERE}"
        if self.strict:
            raise ProblemError(message)
        self._warn(message, ProblemWarning)

    def _warn(self, message: str, category: type[Warning]) -> None:
        if not self._warned:
            self._warned = True
            # A lazy scan runs on a thread of Polars, where the user's frame is not on the stack.
            warnings.warn(message, category, stacklevel=1)
