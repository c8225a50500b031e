"""HTML and SVG in which every string is escaped unless `tag` made it."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

from mfseg.evaluating.report.style import STYLE
from mfseg.storage.files import write_text

# The page can neither run a script nor fetch anything.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Text that needs no more escaping."""


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """`name` may end in `.class`. Lists of children are flattened, and an attribute's `_` becomes `-`."""
    name, *classes = name.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{escape(f"{value:.5g}" if isinstance(value, float) else str(value))}"'
        for key, value in ({"class": " ".join(classes) or None} | attributes).items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_joined(children)}</{name}>")


def table(header: Iterable[Any], rows: Iterable[Iterable[Any] | Markup]) -> Markup:
    """A row is its cells, or a finished `tr`."""
    body = (row if isinstance(row, Markup) else tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    head = tag("thead", tag("tr", (tag("th", cell) for cell in header)))
    return tag("div.scroll", tag("table", head, tag("tbody", body)))


def section(title: str, explanation: str, *content: Any) -> Markup:
    return tag("section", tag("h2", title), tag("p.quiet", explanation), content)


def write_page(path: Path, title: str, *content: Any) -> None:
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    page = tag(
        "html",
        tag("head", Markup(head), tag("title", title), tag("style", Markup(STYLE))),
        tag("body", tag("h1", title), content),
        lang="en",
    )
    write_text(path, f"<!doctype html>{page}\n")


def _joined(child: Any) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Markup) else escape(child)
    if isinstance(child, Iterable):
        return "".join(map(_joined, child))
    return "" if child is None else escape(str(child))
