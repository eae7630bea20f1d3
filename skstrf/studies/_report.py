"""A study's report, as one HTML file that needs no other and no network."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
header { padding: 0.2em 1.2em; border-left: 0.5em solid #56708a; background: #f1f4f7 }
.passed { border-color: #2a7a3b; background: #eef7f0 }
.failed { border-color: #b22222; background: #fbeeee }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1em 0 }
th, td { padding: 0.2em 0.7em; border-bottom: 1px solid #ccc; text-align: left }
figure, nav { margin: 1em 0 }
figcaption { color: #444; font-size: 90% }
pre { white-space: pre-wrap; background: #f6f6f6; padding: 0.7em }
.img-fluid { max-width: 100% }
"""


class Report:
    """A page that grows from the top. All that it is given is text, never markup.

    ``state``, "passed" or "failed", colours the header. Each figure is also saved in the folder
    ``figures``, in each of ``formats``.
    """

    def __init__(
        self, title: str, summary: str, *, state: str = "", formats: Iterable[str] = ()
    ) -> None:
        self.formats = tuple(formats)
        self.files: dict[str, bytes] = {}
        self.head = [
            f'<!DOCTYPE html><html lang="en"><meta charset="utf-8">{_tag("title", title)}',
            f"<style>{_STYLE}</style>",
            f'<header class="{state}">{_tag("h1", title)}{_tag("p", summary)}</header>',
        ]
        self.links: list[str] = []
        self.parts: list[str] = []

    def render(self) -> bytes:
        """Return the page, with links to its sections under the header."""
        contents = f"<nav>{' · '.join(self.links)}</nav>"
        return "\n".join([*self.head, contents, *self.parts, "</html>"]).encode()

    def add(self, tag: str, *texts: str) -> None:
        """Add an element, such as "h2" or "p", for each text."""
        for text in texts:
            if tag == "h2":
                anchor = f"section-{len(self.links) + 1}"
                self.links.append(f'<a href="#{anchor}">{escape(text)}</a>')
                self.parts.append(f'<a id="{anchor}"></a>')
            self.parts.append(_tag(tag, text))

    def extend(self, other: "Report") -> None:
        """Add the sections of another report, under anchors of their own."""
        self.links += [link.replace('href="#', 'href="#more-') for link in other.links]
        self.parts += [part.replace('<a id="', '<a id="more-') for part in other.parts]

    def add_list(self, items: Iterable[str]) -> None:
        """Add a bulleted list."""
        self.parts += ["<ul>", *(_tag("li", item) for item in items), "</ul>"]

    def add_table(self, table: pd.DataFrame, columns: str = "") -> None:
        """Add a table, or those of its columns that are named, with spaces between."""
        table = table[columns.split()] if columns else table
        rows = [[_tag("th", str(name)) for name in table]]
        rows += [[_tag("td", _format(v)) for v in row] for row in table.astype(object).to_numpy()]
        self.parts += ["<table>", *(f"<tr>{''.join(row)}</tr>" for row in rows), "</table>"]

    def add_figure(self, figure: Any, title: str, caption: str = "", name: str = "") -> None:
        """Add a Matplotlib figure, whose files get ``name``."""
        rendered = {}
        for kind in dict.fromkeys(["png", *self.formats]):
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=110)
            rendered[kind] = buffer.getvalue()
        self.files |= {f"figures/{name}.{kind}": rendered[kind] for kind in self.formats}
        source = "data:image/png;base64," + base64.b64encode(rendered["png"]).decode()
        image = f'<img class="img-fluid" alt="{escape(title)}" src="{source}">'
        self.parts.append(f"<figure>{image}{_tag('figcaption', caption)}</figure>")


def _tag(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _format(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return f"{value:.4g}".replace("-", "−") if isinstance(value, float) else str(value)
