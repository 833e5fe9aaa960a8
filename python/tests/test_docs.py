"""Runs the examples of the README, `docs/` and `examples/`."""

import doctest
import inspect
import re
import runpy
import shlex
import typing

import polars as pl
import pytest

import polars_nccl as pn
from polars_nccl import _native
from tests.support import ROOT, TABLES, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console|toml)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page(page, scratch, cli):
    namespace = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, namespace)
            continue
        if language == "toml":
            path = write(scratch / "example.toml", code)
            is_plan = code.startswith("command")
            args = (
                ("sweep", path, "--dry-run")
                if is_plan
                else ("check", "examples/runs", "--expect", path)
            )
            outcome = cli(*args)
            assert outcome.status == 0, outcome
            continue
        for step in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.M)[1:]:
            command, _, shown = step.partition("\n")
            program, *args = shlex.split(command)
            outcome = cli(*args)
            assert (program, outcome.status < 2) == ("polars-nccl", True), outcome.err
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(shown or "...", outcome.out, flags), (
                outcome.out
            )


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_script(script, scratch, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [script.name])
    runpy.run_path(str(scratch / "examples" / script.name), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("table", TABLES)
def test_every_column_is_described(table):
    sections = re.split(r"^##+ ", (ROOT / "docs/tables.md").read_text(), flags=re.M)
    [section] = [text for text in sections if text.startswith(f"`{table}`")]
    columns = pl.DataFrame(_native.empty_table(table, [])).columns[2:]
    described = set(re.findall(r"`(\w+)`", section))
    assert [name for name in columns if name.removeprefix("in_place_") not in described] == []


def test_every_public_function_has_an_example():
    public = [getattr(module, name) for module in (pn, pn.charts) for name in module.__all__]
    public += [getattr(pn.Topology, name) for name in vars(pn.Topology) if not name.startswith("_")]
    functions = [thing for thing in public if inspect.isroutine(thing)]
    assert len(functions) > 30
    assert [f.__name__ for f in functions if ">>>" not in (f.__doc__ or "")] == []


def test_type_hints_can_be_resolved():
    public = [getattr(module, name) for module in (pn, pn.charts) for name in module.__all__]
    functions = [thing for thing in public if inspect.isfunction(thing)]
    assert all("return" in typing.get_type_hints(function) for function in functions)
