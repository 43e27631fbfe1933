"""The files under meta/, in either version's form. Published datasets often lack some, or have let them go stale."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from r2rise.errors import InputError


def info(root: Path) -> dict[str, Any]:
    try:
        found = json.loads((root / "meta" / "info.json").read_bytes())
    except ValueError as error:
        raise InputError(f"meta/info.json is not valid JSON ({error}). Mend it, or copy it again.") from error
    version = found.get("codebase_version")
    if not re.fullmatch(r"v?[23]\.\d+", str(version)):
        raise InputError(f"it is LeRobot {version}, and r2rise reads v2.0 to v3.0. Convert it with LeRobot's scripts.")
    if not isinstance(found.get("fps"), int | float) or not found["fps"] > 0:
        raise InputError(f"meta/info.json gives fps as {found.get('fps')!r}. Set it to the frames in a second.")
    return {"features": {}} | found


def tasks(root: Path) -> dict[int, str]:
    """v3.0 keeps the text as pandas' index, a column that has had several names."""
    rows = _rows(root / "meta", "tasks.parquet", "tasks.jsonl")
    return {
        row.get("task_index", place): row.get("task") or next((v for v in row.values() if isinstance(v, str)), "")
        for place, row in enumerate(rows)
    }


def episodes(root: Path) -> dict[int, dict[str, Any]]:
    return {row["episode_index"]: row for row in _rows(root / "meta", "episodes/**/*.parquet", "episodes.jsonl")}


def own_fields(row: dict[str, Any]) -> dict[str, Any]:
    """What a dataset's makers added to an episode's row, such as its operator or its success."""
    standard = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
    return {name: value for name, value in row.items() if name not in standard and "/" not in name}


def _rows(folder: Path, tables: str, lines: str) -> list[dict[str, Any]]:
    rows = []
    for file in sorted(folder.glob(tables)):
        with pq.ParquetFile(file) as reader:
            wanted = [name for name in reader.schema_arrow.names if not name.startswith("stats/")]
            rows += reader.read(wanted, use_threads=False).to_pylist()
    if not rows and (folder / lines).is_file():
        return [json.loads(line) for line in (folder / lines).read_bytes().splitlines() if line.strip()]
    return rows
