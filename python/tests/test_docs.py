"""Runs the examples of the README, `docs/` and `examples/`."""

import doctest
import inspect
import re
import runpy
import shlex
import typing

import pytest

import polars_nccl as pn
from tests.support import ROOT, TABLES, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console|toml)\n(.*?)^```", page.read_text(), re.S | re.M)


def run_toml(code, scratch, cli):
    path = write(scratch / "example.toml", code)
    if code.startswith("command"):
        outcome = cli("sweep", path, "--dry-run")
    else:
        outcome = cli("check", "examples/runs", "--expect", path)
    assert outcome.status == 0, outcome


def run_console(code, cli):
    """A command prints what the page shows, and exits with 0 unless a comment says otherwise."""
    for step in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, output = step.partition("\n")
        program, *args = shlex.split(command, comments=True)
        outcome = cli(*args)
        status = 1 if command.endswith("# exits with 1") else 0
        assert (program, outcome.status) == ("polars-nccl", status), (command, outcome.err)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(output, outcome.out, flags), outcome.out


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page(page, scratch, cli, capsys):
    namespace = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, namespace)
            capsys.readouterr()
        elif language == "toml":
            run_toml(code, scratch, cli)
        else:
            run_console(code, cli)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_api_reference_is_current():
    generator = runpy.run_path(str(ROOT / ".ci/api_reference.py"))
    assert (ROOT / "docs/api.md").read_text() == generator["page"](), "run `make docs`"


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_script(script, scratch, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [script.name])
    runpy.run_path(str(scratch / "examples" / script.name), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("table", TABLES)
def test_every_column_is_described(table):
    sections = re.split(r"^##+ ", (ROOT / "docs/tables.md").read_text(), flags=re.M)
    [section] = [text for text in sections if text.startswith(f"`{table}`")]
    columns = pn.scan(ROOT / "examples/runs", table).collect_schema().names()[2:]
    described = set(re.findall(r"`(\w+)`", section))
    assert [name for name in columns if name.removeprefix("in_place_") not in described] == []


def test_every_public_function_has_an_example_with_a_result():
    public = [getattr(module, name) for module in (pn, pn.charts) for name in module.__all__]
    public += [getattr(pn.Topology, name) for name in vars(pn.Topology) if not name.startswith("_")]
    functions = [thing for thing in public if inspect.isroutine(thing)]
    assert len(functions) > 30
    for function in functions:
        examples = doctest.DocTestParser().get_examples(function.__doc__)
        assert any(example.want for example in examples), function.__name__


def test_type_hints_can_be_resolved():
    public = [getattr(module, name) for module in (pn, pn.charts) for name in module.__all__]
    functions = [thing for thing in public if inspect.isfunction(thing)]
    assert all("return" in typing.get_type_hints(function) for function in functions)
