"""What a report holds, and its rendering by the template `page.html`.

The template escapes every value, so text from users' files stays text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from polars_nccl._base.extras import need
from polars_nccl._base.text import printable


@dataclass(frozen=True, kw_only=True)
class Place:
    """A table's cell such as `node2.log:41 and 3 others`, which must not wrap within the number."""

    file: str
    line: int | None
    others: str


@dataclass(frozen=True, kw_only=True)
class Cases:
    """A table's cell that stands for like cases. If there are several, it unfolds to list them."""

    summary: str
    cases: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Statement:
    """One point of the answer with which a report opens."""

    tone: Literal["error", "warning", "good", "note"]
    headline: str
    details: Sequence[str] = ()
    """Sentences."""
    chart: str | None = None
    """The title of the chart that shows it."""
    panel: str | None = None
    """The title of the panel that does. By default it is the chart's first."""


@dataclass(frozen=True)
class Table:
    """The first cell of each row is a keyword, which the style sheet may colour."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    caption: Sequence[str]
    """Sentences."""
    spec: Mapping[str, object]
    """For Vega-Lite."""


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    facts: Sequence[str]
    """A few words each on what the source holds."""
    answer: Sequence[Statement]
    picture: Chart | None
    """The one panel that stands beside the answer."""
    suspects: Table
    verdicts: Mapping[str, str]
    """A host list for each word, such as `drain`."""
    findings: Table
    problems: Table
    charts: Sequence[Chart]


def render(page: Page) -> str:
    """The whole file, with the library that draws the charts if there are any."""
    jinja2 = need("jinja2", "report")
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_printable_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    library = _chart_library() if page.picture or page.charts else ""
    return str(environment.from_string(template).render(page=page, library=library))


def _printable_value(value: object) -> object:
    if hasattr(value, "__html__"):
        return value
    return "" if value is None else printable(str(value))


def _chart_library() -> str:
    version, _, _ = need("altair", "report").SCHEMA_VERSION.rpartition(".")
    script: str = need("vl_convert", "report").javascript_bundle(vl_version=version)
    # Either of these would end the script element early.
    return script.replace("</script", "<\\/script").replace("<!--", "<\\!--")
