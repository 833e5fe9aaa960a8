"""Fails if the modules of a crate use each other in a circle.

It reads every `crate::`, `super::` and `self::` path outside the unit tests, and follows
re-exports to the module that defines the item. Among the children of each module, and that
module's own code, the uses must then have an order.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]
"""The names that lead from the crate's root to a module or an item."""

_USE = re.compile(r"^\s*(?:pub\S* )?use ([^;]+);", re.MULTILINE)


def read_modules(source: Path) -> dict[Module, str]:
    """Each module's code, without comments and unit tests."""
    modules = {}
    for file in source.rglob("*.rs"):
        names = file.relative_to(source).with_suffix("").parts
        if "tests" in names:
            continue
        code = re.sub(r"//.*", "", file.read_text())
        code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", code)[0]
        modules[names[:-1] if names[-1] in ("lib", "mod") else names] = code
    return modules


def used_paths(code: str) -> Iterator[Module]:
    """The paths in `use` declarations, with their braces multiplied out."""
    for declaration in _USE.findall(code):
        prefixes: list[Module] = [()]
        names: Module = ()
        for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", declaration) + ","):
            if token == "{":
                prefixes.append(prefixes[-1] + names)
            elif token in ",}" and names:
                yield prefixes[-1] + names
            if token == "}":
                prefixes.pop()
            names = () if token in "{}," else (*names, token)


def inline_paths(code: str) -> Iterator[Module]:
    code = re.sub(r"pub\(in [^)]*\)", "", _USE.sub("", code))
    for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", code):
        yield tuple(path.split("::"))


def definer(path: Module, writer: Module, modules: dict[Module, str]) -> Module | None:
    """The module that defines what `writer` means by `path`; None if another crate does."""
    if path[0] not in ("crate", "super", "self") and (*writer, path[0]) not in modules:
        return None
    module = writer
    for name in path:
        if name == "crate":
            module = ()
        elif name == "super":
            module = module[:-1]
        elif (*module, name) in modules:
            module = (*module, name)
        elif name != "self":
            reexports = (used for used in used_paths(modules[module]) if used[-1] == name)
            reexport = next(reexports, None)
            is_own = reexport is None or (reexport, module) == (path, writer)
            return module if is_own else definer(reexport, module, modules)
    return module


def circles(modules: dict[Module, str]) -> Iterator[list[Module]]:
    uses: dict[Module, dict[Module, set[Module]]] = defaultdict(lambda: defaultdict(set))
    for writer, code in modules.items():
        for path in [*used_paths(code), *inline_paths(code)]:
            used = definer(path, writer, modules)
            if used is None or used == writer:
                continue
            depth = 0
            while writer[: depth + 1] == used[: depth + 1]:
                depth += 1
            uses[writer[:depth]][writer[: depth + 1]].add(used[: depth + 1])
    for siblings in uses.values():
        try:
            TopologicalSorter(siblings).prepare()
        except CycleError as error:
            yield error.args[1][::-1]


def main() -> int:
    status = 0
    for source in sorted(Path(__file__).parents[1].glob("crates/*/src")):
        for circle in circles(read_modules(source)):
            names = ("::".join(module) or "lib" for module in circle)
            print(f"{source.parent.name}: {' uses '.join(names)}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
