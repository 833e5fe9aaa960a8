"""Text for people. What comes from users' files is shown, never obeyed."""

import re
from collections.abc import Iterable

# Control codes, and the marks that reorder text from right to left.
UNSAFE = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    """Spells out the characters that a terminal would act on."""
    return re.sub(UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    """`64 MiB`. A size that no unit gives exactly stays in bytes, so that two never look alike."""
    for power, unit in [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]:
        if count >= 2**power and count * 4 % 2**power == 0:
            return f"{count / 2**power:.10g} {unit}"
    return f"{count} B"


def listed(items: Iterable[object], most: int = 6) -> str:
    texts = list(dict.fromkeys(map(str, items)))
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
