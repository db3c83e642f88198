"""Read a table of numbers as the flags describe it, and write CSV that is safe to open."""

import argparse
import csv
import lzma
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_MISSING = ("", "NA", "N/A", "NaN", "nan")
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}
# For each decimal mark, the separators to look for. If the header holds several, the first wins.
_USUAL_SEPARATORS = {".": "\t,;", ",": "\t;,"}
# Control characters that tables do not hold, so that pandas reads each line as one cell.
_NO_SEPARATOR, _NO_QUOTE = "\x01", "\x02"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_UNREADABLE = (OSError, EOFError, LookupError, ValueError, lzma.LZMAError, zipfile.BadZipFile)
# Loose enough for a total of numbers that were each rounded for display.
_TOTAL_RTOL = 1e-3
_LAYOUT_ADVICE = (
    "check --sep, --decimal and --row-names, and pass --skip-rows for lines above the header"
)


class TableError(ValueError):
    """The file is not a table of numbers. The advice names the flags that could mend that."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.cause = cause


@dataclass(frozen=True)
class Layout:
    """How a file is written.

    Attributes:
        sep: One character, "tab", or "space" for any run of blanks. None finds a comma, a
            semicolon or a tab.
        header: "yes" or "no". None is "yes", but refuses a first row that is all numbers.
        row_names: Whether the first column names the rows, and so is left out.
    """

    sep: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    skip_rows: int = 0
    header: str | None = None
    row_names: bool = False

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        """Give a program one flag for each attribute."""
        add = parser.add_argument_group("how the file is written").add_argument
        add("--sep", help="one character, 'tab' or 'space' (default: finds ',', ';' or a tab)")
        add("--decimal", default=".", choices=(".", ","), metavar="MARK", help="'.' or ','")
        add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
        add("--skip-rows", type=int, default=0, metavar="N", help="lines above the header")
        add("--header", choices=("yes", "no"), help="needed if the first row is all numbers")
        add("--row-names", action="store_true", help="the first column names the rows")

    @classmethod
    def from_flags(cls, flags: argparse.Namespace) -> "Layout":
        """The layout that parsed flags describe."""
        return cls(**{name: getattr(flags, name) for name in cls.__dataclass_fields__})


def read_table(
    path: Path,
    layout: Layout,
    *,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    allow_missing: Sequence[str] = (),
) -> pd.DataFrame:
    """The columns in `keep` (all by default) and not in `drop`, as floats.

    Blank rows, blank columns without a name and padding are ignored. The index holds the rows'
    names if the layout has any, and otherwise their numbers from 1.

    Raises:
        TableError: With one line that names the cause and, for a cell, its row and column.
    """
    cells, row_names = _named(_read_cells(path, layout), layout)
    for name in (*(keep or ()), *drop):
        if name not in cells:
            raise TableError(f"there is no column {name!r}; the first are {list(cells)[:5]}")
    cells = cells[list(keep or cells.columns.unique())].drop(columns=list(drop))
    if cells.columns.has_duplicates:
        raise TableError(f"two columns are named {cells.columns[cells.columns.duplicated()][0]!r}")
    if cells.empty:
        raise TableError(f"no {'columns are left' if len(cells) else 'rows follow the header'}")
    numbers = _as_numbers(cells, layout, allow_missing)
    _refuse_a_row_of_totals(numbers.to_numpy())
    return numbers.set_axis(row_names) if layout.row_names else numbers


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write without the index. Text that a spreadsheet would run gets an apostrophe in front."""

    def as_text(value: object) -> object:
        risky = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return f"'{value}" if risky else value

    safe = frame.copy()
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(as_text)
    safe.rename(columns=as_text).to_csv(path, index=False)


def _read_cells(path: Path, layout: Layout) -> pd.DataFrame:
    """Every cell as stripped text."""
    if layout.sep is not None and len(layout.sep) != 1 and layout.sep not in _SEPARATOR_NAMES:
        raise TableError(f"--sep must be one character, 'tab' or 'space', not {layout.sep!r}")
    try:
        cells = _split_into_cells(_read_lines(path, layout), layout)
    except UnicodeError:
        raise TableError(f"this is not {layout.encoding} text", "pass --encoding") from None
    except pd.errors.EmptyDataError:
        raise TableError("there is nothing to read") from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise TableError(str(error).strip().rstrip("."), _LAYOUT_ADVICE) from None
    except _UNREADABLE as error:
        raise TableError(str(getattr(error, "strerror", None) or error)) from None
    cells = cells.map(str.strip)
    return cells[(cells != "").any(axis=1)]


def _read_lines(path: Path, layout: Layout) -> list[str]:
    """The file's lines, decompressed and decoded, and without a byte-order mark."""
    lines = pd.read_csv(
        path,
        sep=_NO_SEPARATOR,
        quotechar=_NO_QUOTE,
        encoding=layout.encoding,
        skiprows=layout.skip_rows,
        header=None,
        dtype=str,
        na_filter=False,
        engine="python",  # The C parser cuts a cell short at a zero byte.
    )
    return [line + "\n" for line in lines[0]]


def _split_into_cells(lines: list[str], layout: Layout) -> pd.DataFrame:
    """pandas would split a quoted name that follows a byte-order mark, or that holds a blank."""
    sep = layout.sep or _find_separator(lines[0], layout.decimal)
    if sep == "space":
        lines = [line.expandtabs(1).strip() for line in lines]
    delimiter = _SEPARATOR_NAMES.get(sep, sep)
    first, *rest = csv.reader(lines, delimiter=delimiter, skipinitialspace=sep != " ")
    if max(map(len, rest), default=0) == len(first) + 1 and layout.row_names:
        first = [""] * (layout.header != "no") + first  # R's write.table leaves out this heading.
    for number, row in enumerate(rest, start=2):
        if len(row) > len(first):
            raise csv.Error(f"Expected {len(first)} fields in line {number}, saw {len(row)}")
    return pd.DataFrame([row + [""] * (len(first) - len(row)) for row in (first, *rest)])


def _find_separator(header: str, decimal: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_USUAL_SEPARATORS[decimal])
    return sniffer.sniff(header, _USUAL_SEPARATORS[decimal]).delimiter


def _named(cells: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, list[str]]:
    """The data rows, numbered from 1, under their column names; and the first cell of each."""
    if cells.shape[1] < 2 or cells.empty:
        raise TableError("found fewer than two columns", _LAYOUT_ADVICE)
    cells = cells.loc[:, (cells != "").any()]
    first_cells = list(cells.iloc[int(layout.header != "no") :, 0])
    cells = cells.iloc[:, int(layout.row_names) :]
    if layout.header == "no":
        names = [f"x{position + 1}" for position in cells]
    else:
        names, cells = list(cells.iloc[0]), cells.iloc[1:]
    if "" in names:
        raise TableError(
            f"column {cells.columns[names.index('')] + 1} has no name",
            "pass --skip-rows if there are lines above the header, or --row-names if the first "
            "column names the rows",
        )
    return cells.set_axis(names, axis=1).set_axis(range(1, len(cells) + 1)), first_cells


def _as_numbers(cells: pd.DataFrame, layout: Layout, allow_missing: Sequence[str]) -> pd.DataFrame:
    mark = re.escape(layout.decimal)
    number = re.compile(rf"[+-]?(\d+({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?")

    def value(text: str) -> float:
        return float(text.replace(",", ".")) if number.fullmatch(text) else np.nan

    if layout.header is None and all(map(number.fullmatch, cells)):
        raise TableError("the first row is all numbers", "pass --header yes or --header no")
    numbers = cells.map(value).astype(float)
    excused = cells.isin(_MISSING).to_numpy() & cells.columns.isin(allow_missing)
    faults = np.argwhere(~np.isfinite(numbers.to_numpy()) & ~excused)
    if len(faults):
        row, column = faults[0]
        text, name = cells.iat[row, column], f"column {cells.columns[column]!r}"
        place = f"in data row {cells.index[row]}"
        if text in _MISSING:
            raise TableError(f"{name} has a missing value {place}", "fill it in or --drop it")
        raise TableError(
            f"{name} holds {text!r} {place}, which is not a finite number",
            "--drop a text column, or check --decimal and --skip-rows",
        )
    return numbers


def _refuse_a_row_of_totals(values: np.ndarray) -> None:
    """Spreadsheets often end with one, and it would pass for an extreme observation."""
    rest, last = values[:-1], values[-1]
    is_total = np.allclose(rest.sum(axis=0), last, rtol=_TOTAL_RTOL, atol=0)
    if is_total and len(rest) > 2 and np.count_nonzero(last) > 1:
        raise TableError("the last row is the total of the others; delete it")
