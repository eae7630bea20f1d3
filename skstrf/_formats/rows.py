"""Find the rows of a table in a file, and the line of each, for pandas to parse.

Left to itself, pandas fills up a short row and joins rows at a transcript's quotation marks.
"""

import csv
import re
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from .text import read_text

BLANKS = " \t\r\n\xa0\u200b\u3000\ufeff"
# While rows are counted, this stands for a separator within a cell, and "\r" for a line break.
_HIDDEN = "\x1f"
_DECIMAL_COMMA = re.compile(r"(^|[\t;|]) *[+-]?\d*,\d+([eE][+-]?\d+)? *($|[\t;|])")


@dataclass(frozen=True)
class Rows:
    """A table's header, its rows as well-formed CSV, and the line on which each row starts."""

    names: list[str]
    text: str
    separator: str
    lines: np.ndarray


def name_key(name: object) -> str:
    """Spell a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def _find_header(lines: list[str], required: list[str], known: list[str]) -> tuple[str, int]:
    """Choose the separator and line that give the most expected names, then the most columns."""
    keys = [set(map(name_key, required)), set(map(name_key, known))]
    filled = [(n, line) for n, line in enumerate(lines) if line.strip(BLANKS + '",;|')]
    filled = [(n, line) for n, line in filled if not line.startswith(("```", "sep="))][:50]
    best, choice = (-1, -1, -1), (",", -1)
    for separator in ",\t;|":
        widths = sorted(line.count(separator) + 1 for _, line in filled)
        for index, (number, line) in enumerate(filled):
            usual, cells = widths[(len(widths) - 1) // 2], line.split(separator)
            names = {name_key(cell.strip(BLANKS + '"')) for cell in cells}
            # Titles are narrower than the table. Without a name to go by, a header is not.
            is_wide = len(cells) >= usual and len(names - {""}) >= min(usual - 1, 2)
            # In "cat;0,25", the comma is a decimal mark.
            if separator == "," and index and _DECIMAL_COMMA.search(line):
                is_wide = False
            score = (len(names & keys[0]), len(names & keys[1]), usual if is_wide else 0)
            if score > best:
                best, choice = score, (separator, number)
    return choice


def _split(text: str, separator: str, *, across_lines: bool) -> list[str]:
    """Split text into rows. A quotation mark that encloses no cell becomes part of its word."""

    def hide(match: re.Match[str]) -> str:
        cell = match[2] or '"{}"'.format(match[3].replace('"', '""'))
        return match[1] + cell.replace(separator, _HIDDEN).replace("\n", "\r")

    if '"' in text:
        inside, end = '[^"]' if across_lines else '[^"\n]', separator + "\n"
        cell = f'([{end}]) *(?:("(?:{inside}|"")*") *(?![^{end}])|("[^{end}]*))'
        text = re.sub(cell, hide, "\n" + text)[1:]
    return text.split("\n")


def find_rows(path: Path, required: list[str], known: list[str], *, keep_empty: bool) -> Rows:
    """Leave out titles, repeated headers and empty rows, and refuse a row of the wrong width.

    Empty rows before the last one stay if ``keep_empty``, or if there is only one column.
    """
    text = read_text(path)
    if "\0" in text or text.startswith("PK\x03\x04"):
        line = text.partition("\0")[0].count("\n") + 1
        raise ValueError(f"{path}, line {line}: this is a workbook, or damaged. Save it as CSV.")
    text = re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text
    separator, start = _find_header(text.split("\n", 200)[:200], required, known)
    if start < 0:
        raise ValueError(f"{path} is empty.")
    text = text.split("\n", start)[-1].rstrip("\n").removesuffix("```")
    is_quoted = bool(re.match(f'(.*[{separator}])? *"', text))
    rows = _split(text, separator, across_lines=is_quoted)
    names = next(csv.reader(rows[:1], delimiter=separator, skipinitialspace=True))
    names = [name.replace(_HIDDEN, separator).replace("\r", "\n").strip(BLANKS) for name in names]
    width, padding = int(max(np.flatnonzero(names), default=0)) + 1, BLANKS + separator

    def is_empty(row: str) -> bool:
        return not row.replace('""', "").strip(padding)

    def fits(row: str) -> bool:
        n_cells = row.count(separator) + 1
        return width <= n_cells and (
            n_cells <= len(names) or is_empty(row.split(separator, len(names))[-1])
        )

    def find_odd(rows: list[str]) -> list[int]:
        """List the rows that need a closer look, which in most files are none."""
        return [
            index
            for index, row in enumerate(rows)
            if row.count(separator) != len(names) - 1
            or not row.strip(padding + '"')
            or row.endswith(rows[0])
            or "\r" in row
        ][1:]

    # A word may open a quotation that a later row closes. So unless the header shows that cells
    # are quoted, a cell holds a line break only if the lines are not rows by themselves.
    alone, odd = [], find_odd(rows)
    if not is_quoted and not all(fits(rows[index]) or is_empty(rows[index]) for index in odd):
        alone, rows = rows, _split(text, separator, across_lines=True)
        odd = find_odd(rows)
    heights = np.ones(len(rows), dtype=int)
    heights[[0, *odd]] += [rows[index].count("\r") for index in [0, *odd]]
    firsts = np.cumsum(heights) - heights
    last = next(index for index in reversed(range(len(rows))) if rows[index].strip(padding))
    kept = np.arange(len(rows)) > 0
    for index in odd:
        row, first, height = rows[index], firsts[index], heights[index]
        if is_empty(row):
            kept[index] = index <= last and (width == 1 or keep_empty)
        elif sum(map(fits, alone[first : first + height])) > 1:
            raise ValueError(
                f"{path}, line {start + first + 1}: a quotation mark joins the lines up to "
                f"{start + first + height}, which look like rows of their own. Remove it, or save "
                "the table with every cell in quotes."
            )
        elif not fits(row):
            raise ValueError(
                f"{path}, line {start + first + 1}: expected {width} cells, as in the header, but "
                f"found {row.count(separator) + 1} ({row.replace(_HIDDEN, separator)[:60]!r}). "
                f"Remove notes from the table, and put quotes around cells with {separator!r}."
            )
        else:
            kept[index] = width == 1 or row.lstrip("\ufeff") != rows[0]
    text = "\n".join(["", *compress(rows, kept.tolist()), ""])
    text = text.replace(_HIDDEN, separator).replace("\r", "\n")
    return Rows(names, text, separator, start + firsts[kept] + 1)
