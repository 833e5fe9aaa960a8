"""The report's HTML. Everything that comes from a file passes through `_text` or `_json`."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from string import Template

from polars_nccl._base.text import printable

_MOST_ROWS = 200
_OPEN_ROWS = 8
_OPEN_LETTERS = 400


def _text(value: object) -> str:
    return "" if value is None else html.escape(printable(str(value)))


def _json(value: object) -> str:
    """Within a script element, `</script>` or `<!--` would end the data."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def heading(title: str) -> str:
    return f"<h2>{_text(title)}</h2>"


def paragraph(*sentences: str) -> str:
    return f"<p>{_text(' '.join(sentences))}</p>"


def named(word: str, value: str) -> str:
    return f'<div><span data-word="{_text(word)}">{_text(word)}:</span> {_folded(value)}</div>'


def _folded(value: object) -> str:
    """A thousand scattered hosts would fill the screen."""
    if len(str(value)) <= _OPEN_LETTERS:
        return _text(value)
    start = _text(str(value)[: _OPEN_LETTERS // 3])
    return f"<details><summary>{start}…</summary>{_text(value)}</details>"


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first cell of each row is a keyword, which the style sheet may colour."""

    def part(own: Iterable[Sequence[object]]) -> str:
        head = "".join(f"<th>{_text(name)}</th>" for name in columns)
        body = "".join(
            f'<tr><td data-word="{_text(word)}">{_text(word)}</td>'
            + "".join(f"<td>{_folded(cell)}</td>" for cell in cells)
            + "</tr>"
            for word, *cells in own
        )
        return f"<table><tr>{head}</tr>{body}</table>"

    if len(rows) <= _OPEN_ROWS + 2:
        return part(rows)
    hidden = rows[_OPEN_ROWS:_MOST_ROWS]
    title = f"{len(hidden)} more" + (f", of {len(rows):,} in all" if len(rows) > _MOST_ROWS else "")
    return f"{part(rows[:_OPEN_ROWS])}<details><summary>{title}</summary>{part(hidden)}</details>"


def chart(title: str, caption: Sequence[str], spec: Mapping[str, object]) -> str:
    data = f'<div class="chart"></div><script type="application/json">{_json(spec)}</script>'
    return f"<section>{heading(title)}{paragraph(*caption)}{data}</section>"


def gallery(charts: Iterable[str]) -> str:
    """Narrow charts stand side by side."""
    return f'<div class="gallery">{"".join(charts)}</div>'


def document(title: str, parts: Iterable[str], library: str) -> str:
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    library = library.replace("</script", "<\\/script").replace("<!--", "<\\!--")
    return template.substitute(title=_text(title), body="\n".join(parts), library=library)
