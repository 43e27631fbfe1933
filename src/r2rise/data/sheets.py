"""CSV files as people and spreadsheets save them: any delimiter, a title above the header, decimal commas."""

import collections
import csv
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from r2rise import limits
from r2rise.errors import InputError

DELIMITERS = ",;\t|"
WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "nan", "na": "nan", "n/a": "nan", "null": "nan"}
# The header is looked for among this many lines.
FIRST_LINES = 50


class Sheet:
    """Cells as text, under the header's names. Empty rows and columns, comments and repeated headers are left out."""

    def __init__(self, path: Path) -> None:
        import pandas as pd

        self.decimal_commas = False
        limits.require_within("bytes of CSV", path.stat().st_size, limits.SHEET_BYTES, "Save it as parquet.")
        try:
            with path.open(encoding="utf-8-sig") as stream:
                self.delimiter, header_line, header = _header(list(itertools.islice(stream, FIRST_LINES)))
            options = {"header": None, "dtype": str, "na_filter": False, "skip_blank_lines": False, "index_col": False}
            cells = pd.read_csv(
                path,
                sep=self.delimiter,
                skiprows=header_line,
                skipinitialspace=True,
                encoding="utf-8-sig",
                names=range(len(header) + 1),
                **options,
            )
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text. Save it as CSV UTF-8.") from None
        except pd.errors.ParserError as error:
            raise InputError(f"its rows do not match its header ({str(error).strip()}). Repair that line.") from None
        cells = cells.fillna("").apply(lambda column: column.str.strip())
        cells.index += header_line + 1  # as an editor counts lines
        filled = cells != ""
        comment = cells[0].str.startswith(("#", "```")) & (filled.sum(axis=1) == 1)
        cells = cells.loc[filled.any(axis=1) & ~comment, filled.any()]
        self.names: list[str] = [name.lstrip("# ") for name in cells.iloc[0]]
        if len(header) in cells.columns:
            line = cells.index[cells[len(header)] != ""][0]
            raise InputError(f"line {line} has more cells than the header. Repair that line.")
        if repeated := [name for name, count in collections.Counter(self.names).items() if count > 1]:
            raise InputError(f"several columns are called {repeated[0]!r}. Give each its own name.")
        self.cells = cells[(cells != cells.iloc[0]).any(axis=1)].set_axis(self.names, axis=1)

    def __len__(self) -> int:
        return len(self.cells)

    def line(self, row: int) -> int:
        return int(self.cells.index[row])

    def texts(self, name: str) -> np.ndarray:
        return self.cells[name].to_numpy(object)

    def values(self, name: str) -> np.ndarray:
        """Numbers, or text if most of the column is not numbers."""
        try:
            return self.numbers(name)
        except InputError:
            if self.cells[name].str.fullmatch(r"[-+]?\d+([.,]\d+)?([eE].*)?|(?i:true|false)").mean() > 0.5:
                raise
            return self.texts(name)

    def numbers(self, name: str) -> np.ndarray:
        """Whole numbers where all are. An empty cell is NaN, and cells such as [1.5, 2] make a row each."""
        column = self.cells[name]
        if len(column) and column.iloc[0].startswith(("[", "(")):
            return self._vectors(name)
        try:
            values = column.astype(float).to_numpy()
        except ValueError:
            column = self._with_decimal_points(name).str.lower().str.replace("\N{MINUS SIGN}", "-").replace(WORDS)
            values = np.array([self._number(name, row, cell) for row, cell in enumerate(column)])
        return values.astype(int) if (np.abs(values) < 2**53).all() and not (values % 1).any() else values

    def write(self, path: Path, rows: np.ndarray, changed: Mapping[str, np.ndarray]) -> None:
        """These rows as they were typed, but for new values in some columns."""
        kept = self.cells.iloc[rows].copy()
        for name, values in changed.items():
            in_words = self.cells[name].str.lower().isin(["true", "false"]).all()
            differs = (values != self.values(name)[rows]).reshape(len(rows), -1)[:, 0]
            new = values.reshape(len(rows), -1)[differs, 0]
            kept.loc[differs, name] = [self._text(bool(value) if in_words else value) for value in new.tolist()]
        kept.to_csv(path, sep=self.delimiter, index=False)

    def _text(self, value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        text = "" if np.isnan(value) else f"{value:.12g}"
        return text.replace(".", ",") if self.decimal_commas else text

    def _number(self, name: str, row: int, cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            typed = self.cells[name].iloc[row]
            raise InputError(f"line {self.line(row)}: {name} is {typed!r}, which is not a number. Repair it.") from None

    def _with_decimal_points(self, name: str) -> Any:
        column = self.cells[name]
        commas = column[column.str.contains(",", regex=False)]
        if len(commas) and commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all():
            raise InputError(
                f"line {commas.index[0]}: {name} is {commas.iloc[0]!r}, whose comma could mark decimals or thousands. "
                "Save numbers with a decimal point and no separator."
            )
        if not len(commas) or column.str.contains(".", regex=False).any():
            return column
        self.decimal_commas = True
        return column.str.replace(",", ".")

    def _vectors(self, name: str) -> np.ndarray:
        entries = [re.findall(r"[^\s,;\[\]()]+", cell) for cell in self.cells[name]]
        width = len(entries[0])
        for row, each in enumerate(entries):
            if each and len(each) != width:
                raise InputError(f"line {self.line(row)}: {name} has {len(each)} entries, not {width}. Repair it.")
        return np.array(
            [[self._number(name, row, entry) for entry in each or ["nan"] * width] for row, each in enumerate(entries)]
        )


def _header(lines: list[str]) -> tuple[str, int, list[str]]:
    """The delimiter that splits most lines alike, and the first line that is about as full as those."""

    def split(delimiter: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]

    def evenness(delimiter: str) -> tuple[int, bool]:
        widths = collections.Counter(len(row) for row in split(delimiter) if len(row) > 1)
        return max(widths.values(), default=0), delimiter != ","

    delimiter = max(DELIMITERS, key=evenness)
    rows = split(delimiter)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError("the file is empty.")
    usual = collections.Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    # A table saved with its index has one name less than its rows have cells.
    line = next(i for i, row in enumerate(rows) if filled[i] >= usual or (filled[i] == usual - 1 > 1 and not row[0]))
    return delimiter, line, rows[line]
