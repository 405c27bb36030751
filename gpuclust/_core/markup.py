"""Build HTML and SVG in which every plain string is escaped."""

from collections.abc import Iterator
from html import escape

from gpuclust._core.text import readable

EMPTY_ELEMENTS = "meta", "input"


class Markup(str):
    """Text that is markup already."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Write an element. Attributes that are None are left out, and `class_` stands for `class`."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in EMPTY_ELEMENTS else f"</{name}>"
    return Markup(f"<{name}{''.join(pairs)}>{joined(children)}{end}")


def joined(content: object) -> Markup:
    """Flatten lists, tuples and generators, skip None, and escape whatever is not markup."""
    if isinstance(content, Markup):
        return content
    if isinstance(content, list | tuple | Iterator):
        return Markup("".join(map(joined, content)))
    return Markup("" if content is None else escape(readable(content), quote=False))


def section(title: str, *content: object) -> Markup:
    return tag("section", tag("h2", title), content)


def aside(*content: object) -> Markup:
    return tag("p", content, class_="aside")


def bullets(items: list[str], class_: str | None = None) -> Markup | None:
    return tag("ul", (tag("li", item) for item in items), class_=class_) if items else None


def folded(summary: str, *content: object) -> Markup:
    return tag("details", tag("summary", summary), content)


def table(headings: list[object], rows: list[Markup], class_: str) -> Markup:
    """A table that scrolls on its own where the screen is too narrow for it."""
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    return tag("div", tag("table", head, tag("tbody", rows), class_=class_), class_="scroll")


def row_heading(name: object) -> Markup:
    return tag("th", name, scope="row")
