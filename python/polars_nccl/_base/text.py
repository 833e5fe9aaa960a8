"""Text for people. What comes from users' files is shown, never obeyed."""

import re
from collections.abc import Iterable

# Control codes, and the marks that reorder text from right to left.
UNSAFE = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    """Spells out the characters that a terminal would act on."""
    return re.sub(UNSAFE, lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    """`1 host`, or `1,024 hosts`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    """`64 MiB`. A size that no unit gives exactly stays in bytes, so that two never look alike."""
    for power, unit in [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]:
        unit_bytes = 2**power
        is_whole_quarters = count % (unit_bytes // 4) == 0
        if count >= unit_bytes and is_whole_quarters:
            return f"{count / unit_bytes:.10g} {unit}"
    return f"{count} B"


def listed(items: Iterable[object], most: int = 6) -> str:
    """`a, b and 3 more`, without repeats."""
    texts = list(dict.fromkeys(map(str, items)))
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
