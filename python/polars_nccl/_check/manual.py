"""The rules' manual, for `check --explain` and for `docs/rules.md`.

`python -m polars_nccl._check.manual > docs/rules.md` writes that page anew.
"""

import difflib
import textwrap
from collections.abc import Iterator

from polars_nccl._base.errors import InputError
from polars_nccl._base.groups import grouped
from polars_nccl._check.registry import DETECTORS
from polars_nccl._check.rule import Example
from polars_nccl._check.signatures.table import SIGNATURES

_WIDTH = 100
_INTRODUCTION = """\
<!-- Generated: python -m polars_nccl._check.manual > docs/rules.md -->

# The rules of `check`

Each finding of [`check`](check.md) has one of these codes. They stand in the order in which a job's
findings of one severity are listed, causes first. `polars-nccl check --explain CODE` prints a
section. The examples are synthetic, and the tests run each of them.
"""
_BY_CODE = grouped(DETECTORS, lambda detector: detector.rule.code)


def explain(code: str) -> str:
    """A rule's section of the manual, in Markdown."""
    spelling = code.strip().lower().replace("-", "_")
    if spelling in _BY_CODE:
        return "\n\n".join(_paragraphs(spelling)) + "\n"
    near = difflib.get_close_matches(spelling, _BY_CODE)
    near += [known for known in _BY_CODE if spelling in known and known not in near]
    if near:
        raise InputError(f"no rule has the code {code!r}; did you mean {' or '.join(near)}?")
    raise InputError(f"no rule has the code {code!r}; the codes are {', '.join(sorted(_BY_CODE))}")


def page() -> str:
    index = _filled(", ".join(f"[`{code}`](#{code})" for code in sorted(_BY_CODE)))
    return "\n".join([_INTRODUCTION, f"{index}\n", *map(explain, _BY_CODE)])


def _paragraphs(code: str) -> Iterator[str]:
    rule = _BY_CODE[code][0].rule
    yield f"## {code}"
    yield _filled(rule.what)
    yield _filled(f"**Kind:** {rule.tier.value}. It is {rule.impact.value}.")
    yield _filled(f"**Needs:** {rule.needs}")
    yield _filled(f"**What to do:** {rule.advice}")
    if known := [text for own in SIGNATURES if own.rule is rule for text in own.examples]:
        yield "**Known messages:**"
        yield "\n".join(["```text", *known, "```"])
    for detector in _BY_CODE[code]:
        yield "**Example:**"
        yield _shown(code, detector.examples[0])


def _shown(code: str, example: Example) -> str:
    files = "".join(f"==> {name} <==\n{text}\n" for name, text in example.files.items())
    return f"```text\n{files}==> finding <==\n{code}: {example.message}\n```"


def _filled(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    print(page(), end="")
