"""Read CSV and TSV tables as people save them, and write them so that text stays text."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from .._utils import atomic_path, brief
from .rows import BLANKS, Rows, find_rows, name_key

_NO_TEXT = {"", "n/a"}
_NO_NUMBER = _NO_TEXT | {"N/A", "#N/A", "NA", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"}
_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
# Before 3.1, pandas misreads the last digits of a number unless it is asked not to.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    required: Iterable[str] = (),
    numeric: Iterable[str] | Literal[True] = (),
    text: Iterable[str] = (),
    complete: Iterable[str] | Literal[True] = (),
    allow_empty: bool = False,
) -> pd.DataFrame:
    """Read a delimited text file, or check a DataFrame by the same rules.

    The separator, decimal mark and header line are detected. A column named in any
    argument is found whatever its case, spaces and underscores, and takes the spelling given.
    Other columns become numbers if all their cells are. In text, only empty cells and ``n/a``
    are missing, so that the words "null" and "nan" survive.

    Parameters
    ----------
    source : path or DataFrame
        The table. A DataFrame is not modified, and keeps its index.
    required : iterable of str
        Columns that must exist.
    numeric : iterable of str, or True
        Columns that, if they exist, must hold finite numbers or missing values. True means all
        but those in ``text``.
    text : iterable of str
        Columns of a file that stay text even if they look like numbers.
    complete : iterable of str, or True
        Columns that, if they exist, may have no missing value. True means all, and then an empty
        row within the table is refused, not skipped.
    allow_empty : bool
        Whether a table without rows is acceptable.

    Returns
    -------
    table : DataFrame
        All columns. Those of a file are int64, float64, bool or text.
    """
    required, text = list(dict.fromkeys(required)), list(text)
    numbers, filled = ([] if names is True else list(names) for names in (numeric, complete))
    known = list(dict.fromkeys(required + numbers + text + filled))
    if isinstance(source, pd.DataFrame):
        origin, unit, labels, names = "The table", "row", source.index, list(source.columns)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        rows = find_rows(path, required, known, keep_empty=complete is True)
        origin, unit, labels = str(source), "line", rows.lines
        names = [_restore(name) or f"Unnamed: {index}" for index, name in enumerate(rows.names)]
    else:
        raise TypeError(f"Expected a DataFrame or the path of a CSV file, got {type(source)}.")
    names = _rename(names, required, known, origin)
    if not len(labels) and not allow_empty:
        raise ValueError(f"{origin} has column names but no rows.")
    numbers = [name for name in names if name not in text] if numeric is True else numbers

    def where(row: int) -> str:
        return f"{origin}, {unit} {labels.tolist()[row]!r}"

    if isinstance(source, pd.DataFrame):
        table = source.copy().set_axis(names, axis=1)
        for name in names:
            if name in numbers and table[name].dtype.kind not in "biuf":
                cells = pd.Series(map(_as_cell, table[name]), dtype=object, name=name)
                table[name] = _convert(cells, _shows(",", "\n".join(cells)), True, where)
    else:
        table = _parse(rows, names, numbers, text, path.suffix.lower() == ".tsv", where)
        _refuse_totals(table, where)
    for name in table:
        if name in numbers:
            infinite = np.isinf(table[name].to_numpy(dtype=float, na_value=np.nan))
            if infinite.any():
                raise ValueError(f"{where(infinite.argmax())}: {name!r} is infinite.")
        if (complete is True or name in filled) and (absent := table[name].isna()).any():
            # Where every cell counts, so does the position of each row.
            remedy = (
                "Fill in the empty cells" if complete is True else "Fill them in or remove the rows"
            )
            raise ValueError(
                f"{where(absent.argmax())}: {name!r} has no value "
                f"({absent.sum()} such rows in all). {remedy}."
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


def _defuse(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def _is_formula(value: str) -> bool:
    return value.lstrip("' ").startswith(_FORMULA_STARTS)


def _restore(cell: str) -> str | None:
    if cell in _NO_TEXT:
        return None
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _as_cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip(BLANKS)


def _rename(names: list[str], required: list[str], known: list[str], origin: str) -> list[str]:
    """Give the known columns their expected spelling."""
    found = list(names)
    for wanted in known:
        if wanted in found:
            continue
        matches = [
            name for name in names if name_key(name) == name_key(wanted) and name not in known
        ]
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


def _shows(mark: str, text: str, separator: str = "\n", *, surely: bool = True) -> bool:
    """Tell whether a number has this mark: if ``surely``, where it cannot mark thousands."""
    before, after = f'[{separator}\n] *"?', f'"? *(?![^{separator}\n])'
    if mark == separator:
        before = after = '"'
    doubt = f"(?!{_MAYBE_THOUSANDS}{after})" if surely else ""
    number = rf"{before}{doubt}[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?{after}"
    return mark in text and bool(re.search(number, "\n" + text))


def _parse(
    rows: Rows,
    names: list[str],
    numeric: list[str],
    text: list[str],
    is_tsv: bool,
    where: Callable[[int], str],
    commas: bool = False,
) -> pd.DataFrame:
    """Let pandas parse the rows, then look again at the columns that are not plainly numbers."""
    # Beside decimal points, "1,3" is a list. In a TSV file "2.500" has one, as BIDS prescribes.
    commas = commas or (
        _shows(",", rows.text, rows.separator)
        and not _shows(".", rows.text, rows.separator, surely=not is_tsv)
    )
    content = (rows.separator.join(map(str, range(len(names)))) + rows.text).encode()

    def read(columns: Iterable[int], **options: object) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(content), sep=rows.separator, usecols=list(columns), index_col=False,
            skip_blank_lines=False, skipinitialspace=True, keep_default_na=False, **options,
        ).rename(columns=lambda position: names[int(position)])  # fmt: skip

    table = read(
        range(len(names)), na_values=_NO_NUMBER, decimal="," if commas else ".",
        low_memory=False, **_EXACT,
    )  # fmt: skip
    # Whole numbers may be identifiers, and a column without values may hold the word "null".
    doubtful = [
        position
        for position, (name, column) in enumerate(table.items())
        if name in text
        or column.dtype.kind != "f"
        or (name not in numeric and not (column > np.floor(column)).any())
    ]
    cells = read(doubtful, dtype=object, na_filter=False) if doubtful else {}
    asked = [cells[name] for name in numeric if name in cells and name not in text]
    if not commas and any(_shows(",", "\n".join(column.unique())) for column in asked):
        return _parse(rows, names, numeric, text, is_tsv, where, commas=True)
    for name, column in cells.items():
        table[name] = _convert(column, commas, name in numeric, where, is_text=name in text)
    unnamed = [name for name, given in zip(names, rows.names, strict=True) if not given]
    return table.drop(columns=[name for name in unnamed if table[name].isna().all()])


def _convert(
    column: pd.Series,
    commas: bool,
    strict: bool,
    where: Callable[[int], str],
    is_text: bool = False,
) -> np.ndarray:
    """Turn strings into numbers. If one is not a number, raise if ``strict``, else keep text."""
    codes, distinct = pd.factorize(column)
    cells = [cell.strip(BLANKS) for cell in distinct]
    present = [cell for cell in cells if cell not in _NO_NUMBER]
    is_whole = all(cell.lstrip("+-").isdecimal() for cell in present)
    # Leading zeros and very long digit strings mark identifiers.
    is_long = is_whole and any(len(cell) > 15 and abs(float(cell)) >= 2**53 for cell in present)
    is_code = is_long or (is_whole and any(len(cell) > 1 and cell[0] == "0" for cell in present))
    if strict or not (is_text or is_code):
        if cells and set(cells) <= {"True", "False", "TRUE", "FALSE", "true", "false"}:
            return np.array([cell[0] in "Tt" for cell in cells])[codes]
        numbers: list[float] = []
        try:
            for cell in cells:
                numbers.append(_number(cell, commas))
        except ValueError as error:
            if strict:
                place = where((codes == len(numbers)).argmax())
                message = f"{place}: {brief(cell)} in column {column.name!r} {error}."
                raise ValueError(message) from None
        else:
            is_integer = cells and cells == present and is_whole and not is_long
            return np.array(numbers, dtype=np.int64 if is_integer else float)[codes]
    words = pd.Series([_restore(cell) or np.nan for cell in cells])
    return words.to_numpy()[codes]


def _number(cell: str, commas: bool) -> float:
    if cell in _NO_NUMBER:
        return np.nan
    if ("." if commas else ",") in cell and re.fullmatch(_MAYBE_THOUSANDS, cell):
        raise ValueError(
            "could have a decimal mark or a thousands separator. Save the table with decimal "
            "points and no thousands separators"
        )
    # Python would read "1_25" as 125.
    plain = cell.replace("\N{MINUS SIGN}", "-").replace("_", "?")
    try:
        return float(plain.replace(",", ".") if commas else plain)
    except ValueError:
        raise ValueError(
            "is not a number. Correct it, or remove the row if it holds no data"
        ) from None


def _refuse_totals(table: pd.DataFrame, where: Callable[[int], str]) -> None:
    """Raise an error if the last row is labelled as a total and also adds up like one."""
    if len(table) < 3:
        return
    label = next((cell for cell in table.iloc[-1] if isinstance(cell, str)), "")
    if name_key(label).rstrip(":") not in _TOTALS:
        return
    numbers = table.select_dtypes("number")
    above, value = numbers.iloc[:-1], numbers.iloc[-1]
    adds_up = np.isclose(above.sum(), value, rtol=1e-3) | np.isclose(above.mean(), value, rtol=1e-3)
    if (adds_up & (above.nunique() > 1)).any():
        raise ValueError(f"{where(-1)} is a row of totals, not data. Remove it.")
