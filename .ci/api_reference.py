"""Prints docs/api.md, from the signatures and docstrings of the public names."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import polars_nccl as pn

_INTRODUCTION = """\
# Python API

<!-- Made from the docstrings by `make docs`. -->

Examples assume `import polars as pl` and `import polars_nccl as pn`. A `source` is a file, folder,
glob, archive or URL, or a list of them, and `**options` are those of [`scan`](#pnscan).
"""


def signature(function: Callable[..., Any]) -> str:
    """The parameters with their defaults. Their types would name private aliases."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        plain = parameter.replace(annotation=inspect.Parameter.empty)
        if inspect.isfunction(plain.default):
            plain = plain.replace(default=...)
        if parameter.name != "self":
            parameters.append(plain)
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def markdown(docstring: str) -> str:
    """Turns NumPy's sections into a list of parameters, and the examples into a block of code."""
    prose, prompt, examples = docstring.partition(">>> ")
    prose = prose.replace("Examples\n--------\n", "")
    prose, _, parameters = prose.partition("Parameters\n----------\n")
    parts = [prose.strip()]
    entries = re.findall(r"^(\S.*)\n((?:    .*\n?)+)", parameters, re.MULTILINE)
    parts.append("\n".join(f"- `{name}`: {' '.join(text.split())}" for name, text in entries))
    if prompt:
        parts.append(f"```pycon\n{prompt}{examples}\n```")
    return "\n\n".join(part for part in parts if part)


def fields(cls: type) -> str:
    """A dataclass's fields, whose docstrings only the source holds."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    assert isinstance(definition, ast.ClassDef)
    lines = []
    for field, following in zip(definition.body, definition.body[1:], strict=False):
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
            lines.append(f"- `{ast.unparse(field.target)}`: {ast.literal_eval(following.value)}")
    return "\n".join(lines)


def sections(name: str, thing: Any, level: str = "##") -> Iterator[str]:  # noqa: ANN401
    yield f"{level} `{name}`"
    if inspect.isroutine(thing):
        yield f"`{name.rpartition('.')[2]}{signature(thing)}`"
    yield markdown(inspect.getdoc(thing) or "")
    if not inspect.isclass(thing):
        return
    if issubclass(thing, BaseException):
        yield f"Derives from {' and '.join(f'`{base.__name__}`' for base in thing.__bases__)}."
    yield fields(thing)
    for member in vars(thing):
        if not member.startswith("_"):
            yield from sections(f"{thing.__name__}.{member}", getattr(thing, member), "###")


def page() -> str:
    parts = [_INTRODUCTION.rstrip()]
    functions_first = sorted(pn.__all__, key=lambda name: (name[0].isupper(), name))
    for name in functions_first:
        parts += sections(f"pn.{name}", getattr(pn, name))
    for name in pn.charts.__all__:
        parts += sections(f"pn.charts.{name}", getattr(pn.charts, name))
    return "\n\n".join(part for part in parts if part) + "\n"


if __name__ == "__main__":
    print(page(), end="")
