"""A target's dictionary: the words that libFuzzer puts into inputs.

They are the short texts in its readers' source, so a new keyword is in it as soon as it is read.
"""

import re

from fuzz.runner.targets import Target

# Comments and characters are matched too, so that a quote within one opens no text.
TOKEN = re.compile(r"""//.*|'\\?.'|r#"(?s:.*?)"#|r"[^"]*"|"(?P<text>(?:\\(?s:.)|[^"\\])*)\"""")
LENGTHS = range(2, 41)
"""Longer texts are messages."""

COMMON_WORDS = [
    # Line ends, marks of an encoding, and what terminals and crashes leave in a file.
    *[b"\r\n", b"\r", b"\0", b"\xef\xbb\xbf", b"\xff\xfe", b"\xc2\xa0", b"\x1b[0m"],
    # Launchers' prefixes, and a record that breaks into a line.
    *[b"[1,0]<stdout>:", b"[rank1]: ", b"1: ", b"n1:7:7 [0] NCCL INFO "],
]


def words(target: Target) -> list[bytes]:
    found = set(COMMON_WORDS)
    for path in target.source_files():
        code, _, _tests = path.read_text(encoding="utf-8").partition("#[cfg(test)]")
        for token in TOKEN.finditer(code):
            if token["text"] and "\\u{" not in token["text"]:
                found.add(unescaped(token["text"]))
    return sorted(word for word in found if len(word) in LENGTHS)


def unescaped(text: str) -> bytes:
    """Rust's escapes are Python's, but for that of a code point."""
    return text.encode().decode("unicode_escape").encode("latin-1")


def dictionary(target: Target) -> str:
    """In libFuzzer's format."""
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words(target))
    return "".join(f'"{word}"\n' for word in escaped)
