"""Read CSV and TSV tables as people save them, and write them so that text stays text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils import atomic_path, brief
from .text import read_text

_SEPARATORS = ",\t;|"
_NO_TEXT = {"", "n/a"}
_NO_NUMBER = _NO_TEXT | {"N/A", "#N/A", "NA", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"}
_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_BLANKS = " \t\r\n\0\xa0\u200b\u3000\ufeff"

# The number of the line on which a row ends, and its cells.
_Row = tuple[int, list[str]]


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    required: Iterable[str] = (),
    numeric: Iterable[str] = (),
    text: Iterable[str] = (),
    complete: Iterable[str] = (),
    allow_empty: bool = False,
) -> pd.DataFrame:
    """Read a delimited text file, or check a DataFrame by the same rules.

    The encoding, separator, decimal mark and header line are detected. A column named in any
    argument is found whatever its case, spaces and underscores, and takes the spelling given.
    Other columns become numbers if all their cells are. In text, only empty cells and ``n/a``
    are missing, so that the words "null" and "nan" survive.

    Parameters
    ----------
    source : path or DataFrame
        The table. A DataFrame is not modified, and keeps its index.
    required : iterable of str
        Columns that must exist.
    numeric : iterable of str
        Columns that, if they exist, must hold finite numbers or missing values.
    text : iterable of str
        Columns of a file that stay text even if they look like numbers.
    complete : iterable of str
        Columns that, if they exist, may have no missing value.
    allow_empty : bool
        Whether a table without rows is acceptable.

    Returns
    -------
    table : DataFrame
        All columns. Those of a file are int64, float64, bool or text.
    """
    required, numeric, text, complete = (
        list(dict.fromkeys(names)) for names in (required, numeric, text, complete)
    )
    known = list(dict.fromkeys(required + numeric + text + complete))
    if isinstance(source, pd.DataFrame):
        origin, table = "The table", source.copy()
        places = [f"row {label!r}" for label in table.index]
    elif isinstance(source, str | os.PathLike):
        origin = str(source)
        table, places = _read_cells(Path(source).expanduser(), required, known)
    else:
        raise TypeError(f"Expected a DataFrame or the path of a CSV file, got {type(source)}.")
    table.columns = _rename(list(table.columns), required, known, origin)
    if not len(table) and not allow_empty:
        raise ValueError(f"{origin} has column names but no rows.")

    is_file = not isinstance(source, pd.DataFrame)
    to_parse = {
        name: table[name].tolist() if is_file else [_as_cell(value) for value in table[name]]
        for name in table
        if (is_file and name not in text)
        or (name in numeric and table[name].dtype.kind not in "biuf")
    }
    commas = any(map(_shows_decimal_commas, to_parse.values()))
    for name in table:
        values = None
        if name in to_parse:
            values = _parse(to_parse[name], commas, name in numeric, origin, places, name)
        if values is not None:
            table[name] = values
        elif is_file:
            table[name] = [_as_text(cell) for cell in table[name].tolist()]
    if is_file:
        _refuse_totals(table, origin, places)
    for name in table:
        if name in numeric:
            infinite = np.isinf(table[name].to_numpy(dtype=float, na_value=np.nan))
            if infinite.any():
                raise ValueError(f"{origin}, {places[infinite.argmax()]}: {name!r} is infinite.")
        if name in complete and (absent := table[name].isna().to_numpy()).any():
            raise ValueError(
                f"{origin}, {places[absent.argmax()]}: {name!r} has no value "
                f"({absent.sum()} such rows in all). Fill them in or remove the rows."
            )
    return table


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> Path:
    """Write a table without its index, whole or not at all: as TSV if so named, else as CSV.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table`
    removes.
    """
    path = Path(path)
    safe = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_defuse))
    safe.columns = [_defuse(name) for name in frame.columns]
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    render = partial(safe.to_csv, index=False, sep=separator, lineterminator="\n")
    if (content := render()).count("\n") > len(safe) + 1:
        # A quoted header tells the reader that the lines of a cell are not rows of a transcript.
        content = render(quoting=csv.QUOTE_ALL)
    with atomic_path(path) as temporary:
        # Excel reads UTF-8 as such only after a byte-order mark.
        temporary.write_bytes(content.encode("ascii" if content.isascii() else "utf-8-sig"))
    return path


def _defuse(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def _is_formula(value: str) -> bool:
    return value.lstrip("' ").startswith(_FORMULA_STARTS)


def _as_text(cell: str) -> Any:
    if cell in _NO_TEXT:
        return np.nan
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _as_cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip(_BLANKS)


def _key(name: Any) -> str:
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def _split(lines: list[str], separator: str, quoting: Any, limit: int | None = None) -> list[_Row]:
    """Split lines into their non-empty rows."""
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows: list[_Row] = []
    for cells in reader:
        cells = [cell.strip(_BLANKS) for cell in cells]
        # An empty cell keeps its quotes if quoting is off.
        if set(cells) - {"", '""'} and not cells[0].startswith(("```", "sep=")):
            rows.append((reader.line_num, cells))
        if len(rows) == limit:
            break
    return rows


def _find_header(lines: list[str], required: list[str], known: list[str]) -> tuple[str, int]:
    """Choose the separator and line that give the most expected names, then the most columns."""
    keys = [set(map(_key, required)), set(map(_key, known))]
    best, choice = (-1, -1, -1), (",", 0)
    for separator in _SEPARATORS:
        numbered = _split(lines, separator, csv.QUOTE_NONE, limit=50)
        rows = [[cell.strip('"') for cell in cells] for _, cells in numbered]
        usual = sorted(map(len, rows))[(len(rows) - 1) // 2] if rows else 0
        for index, cells in enumerate(rows):
            names = set(map(_key, cells))
            # Titles are narrower than the table. Without a name to go by, a header is not.
            is_wide = len(cells) >= usual and len(names - {""}) >= min(usual - 1, 2)
            if separator == "," and index and _splits_decimals(",".join(cells)):
                is_wide = False
            score = (len(names & keys[0]), len(names & keys[1]), usual if is_wide else 0)
            if score > best:
                best, choice = score, (separator, numbered[index][0] - 1)
    return choice


def _splits_decimals(line: str) -> bool:
    """Tell whether a line is data whose commas are decimal marks, as in "cat;0,25"."""
    return any(_DECIMAL_COMMA.fullmatch(cell.strip()) for cell in re.split(r"[\t;|]", line))


def _width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _split_rows(lines: list[str], separator: str, path: Path) -> list[_Row]:
    """Split lines into rows, so that no row is lost to a quotation mark.

    In a transcript, a word may open a quotation that a later row closes, or none. Quotes in the
    header show instead that the writer uses them to enclose cells.
    """
    if not any('"' in line for line in lines):
        return _split(lines, separator, csv.QUOTE_NONE)
    literal = _split(lines, separator, csv.QUOTE_NONE)
    if not literal or any(cell.startswith('"') for cell in literal[0][1]):
        return _split(lines, separator, csv.QUOTE_MINIMAL)
    width, rows = _width(literal[0][1]), []

    def is_whole(cells: list[str]) -> bool:
        return len(cells) >= width >= _width(cells)

    def leaves_quote_open(line: str) -> bool:
        return len(list(csv.reader([line, ""], delimiter=separator, skipinitialspace=True))) == 1

    end = 0
    for position, (number, cells) in enumerate(literal):
        if number <= end:
            continue
        if not leaves_quote_open(line := lines[number - 1]):
            rows += [(number, own) for _, own in _split([line], separator, csv.QUOTE_MINIMAL)]
            continue
        # Either a cell holds a line break, or the next line is a row of its own.
        if is_whole(cells) and all(
            is_whole(own) for _, own in literal[position + 1 : position + 2]
        ):
            rows.append((number, cells))
            continue
        n_lines, joined = _split(lines[number - 1 :], separator, csv.QUOTE_MINIMAL, limit=1)[0]
        end = number - 1 + n_lines
        if (
            sum(
                is_whole(own) for line, own in literal[position : position + n_lines] if line <= end
            )
            > 1
        ):
            raise ValueError(
                f"{path}, line {number}: a quotation mark joins the lines up to {end}, which look "
                "like rows of their own. Remove it, or save the table with every cell in quotes."
            )
        rows.append((end, joined))
    return rows


def _read_cells(path: Path, required: list[str], known: list[str]) -> tuple[pd.DataFrame, list]:
    """Read a file into a table of strings, and name the line of each row."""
    lines = io.StringIO(read_text(path), newline="").readlines()
    try:
        separator, start = _find_header(lines, required, known)
        rows = _split_rows(["\n"] * start + lines[start:], separator, path)
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV table ({error}). Is a quote left open?") from error
    if not rows:
        raise ValueError(f"{path} is empty.")
    (_, header), *rows = rows
    rows = [row for row in rows if row[1] != header]
    n_named = _width(header)
    for line, cells in rows:
        if len(cells) < n_named or any(cells[len(header) :]):
            raise ValueError(
                f"{path}, line {line}: expected {n_named} cells, as in the header, but found "
                f"{len(cells)} ({separator.join(cells)[:60]!r}). Remove notes from the table, "
                f"and put quotes around cells that contain {separator!r}."
            )
    names, columns = [], []
    for index, name in enumerate(header):
        column = [cells[index] if index < len(cells) else "" for _, cells in rows]
        if name or any(column):
            names.append(_as_text(name) if name not in _NO_TEXT else f"Unnamed: {index}")
            columns.append(column)
    table = pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(names, axis=1)
    return table, [f"line {line}" for line, _ in rows]


def _rename(names: list[Any], required: list[str], known: list[str], origin: str) -> list[Any]:
    """Give the known columns their expected spelling."""
    found = list(names)
    for wanted in known:
        if wanted in found:
            continue
        matches = [name for name in names if _key(name) == _key(wanted) and name not in known]
        if len(matches) > 1:
            raise ValueError(f"{origin} has several columns that could be {wanted!r}: {matches}.")
        if matches:
            names[names.index(matches[0])] = wanted
    if repeated := sorted({str(name) for name in names if names.count(name) > 1}):
        raise ValueError(f"{origin} has several columns named {repeated}. Rename or remove them.")
    if missing := [name for name in required if name not in names]:
        raise ValueError(
            f"{origin} lacks the column(s) {missing}. Its columns are {brief(found, 40)}."
        )
    return names


def _shows_decimal_commas(cells: Sequence[str]) -> bool:
    """Say whether a column holds numbers whose commas cannot be thousands separators."""
    with_comma = [cell for cell in cells if "," in cell]
    return (
        all(map(_DECIMAL_COMMA.fullmatch, with_comma))
        and not all(map(_MAYBE_THOUSANDS.fullmatch, with_comma))
        and not any("." in cell for cell in cells)
    )


def _parse(
    cells: list[str], commas: bool, strict: bool, origin: str, places: list[str], name: str
) -> np.ndarray | None:
    """Turn cells into numbers. If one is not a number, raise if ``strict``, else return None."""
    if cells and set(cells) <= {"True", "False", "TRUE", "FALSE", "true", "false"}:
        return np.array([cell[0] in "Tt" for cell in cells])
    numbers: list[float] = []
    for place, cell in zip(places, cells, strict=True):
        problem = "is not a number. Correct it, or remove the row if it holds no data"
        if cell in _NO_NUMBER:
            numbers.append(np.nan)
            continue
        if ("." if commas else ",") in cell and _MAYBE_THOUSANDS.fullmatch(cell):
            problem = (
                "could have a decimal mark or a thousands separator. Save the table with "
                "decimal points and no thousands separators"
            )
        elif "_" not in cell:
            try:
                plain = cell.replace("\N{MINUS SIGN}", "-")
                numbers.append(float(plain.replace(",", ".") if commas else plain))
                continue
            except ValueError:
                pass
        if strict:
            raise ValueError(f"{origin}, {place}: {brief(cell)} in column {name!r} {problem}.")
        return None
    values = np.array(numbers, dtype=float)
    if cells and all(cell.lstrip("+-").isdecimal() for cell in cells):
        # Leading zeros and very long digit strings mark identifiers.
        exact = np.abs(values).max() < 2**53
        if not strict and (not exact or any(len(cell) > 1 and cell[0] == "0" for cell in cells)):
            return None
        return values.astype(np.int64) if exact else values
    return values


def _refuse_totals(table: pd.DataFrame, origin: str, places: list[str]) -> None:
    """Raise an error if the last row is labelled as a total and also adds up like one."""
    if len(table) < 3:
        return
    label = next((cell for cell in table.iloc[-1] if isinstance(cell, str)), "")
    if _key(label).rstrip(":") not in _TOTALS:
        return
    numbers = table.select_dtypes("number")
    above, value = numbers.iloc[:-1], numbers.iloc[-1]
    adds_up = np.isclose(above.sum(), value, rtol=1e-3) | np.isclose(above.mean(), value, rtol=1e-3)
    if (adds_up & (above.nunique() > 1)).any():
        raise ValueError(f"{origin}, {places[-1]} is a row of totals, not data. Remove it.")
