"""The package's own exceptions. All others are Python's."""


class ArchiveError(Exception):
    """An archive is damaged, too new for this release, or not an archive."""


class ProblemError(ValueError):
    """Something could not be read, and `strict=True` was given."""


class ProblemWarning(UserWarning):
    """Something could not be read. The `problems` table says what."""


class UnreadableFileWarning(ProblemWarning):
    """Among the problems is a file that could not be read to its end."""
