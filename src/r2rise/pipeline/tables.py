"""CSV tables, from and to columns."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.files import atomic


def write_table(path: Path, columns: dict[str, Any]) -> None:
    """An unknown value is an empty cell."""
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(map(_cell, column) for column in columns.values()), strict=True))


def as_columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in rows[0]}


def _cell(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value + 0.0:.8g}"
    return int(value) if isinstance(value, bool | np.bool_) else value
