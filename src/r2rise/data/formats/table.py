"""A table with a row for each frame: CSV or parquet."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from r2rise import limits
from r2rise.data.formats.arrays.layout import Layout
from r2rise.data.formats.arrays.markers import Markers
from r2rise.data.formats.arrays.names import BOUNDARY_WORDS, Role, natural_order, plain, role_of
from r2rise.data.formats.arrays.tree import extras
from r2rise.data.formats.npz import starts_with
from r2rise.data.recording import ACTION, Lazy, Piece, Recording
from r2rise.data.sheets import Sheet

# Columns such as obs_0, state.x and a1 are one entry each of these vectors.
VECTORS = {
    "next_obs": rf"({Role.NEXT_OBSERVATION.value})(_.+|\d+)",
    "obs": rf"({Role.OBSERVATION.value})(_.+|\d+)|o_?\d+",
    "state": rf"({Role.STATE.value})(_.+|\d+)|s_?\d+",
    ACTION: rf"({Role.ACTION.value})(_.+|\d+)|a_?\d+",
}
# Writes these rows, with new values in some columns.
Write = Callable[[Path, np.ndarray, Mapping[str, np.ndarray]], None]


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(4096)
    text = b"\0" not in start and not start.startswith((b"{", b"[", b"\x80")) and re.search(rb"[,;\t].*[\r\n]", start)
    return start.startswith(b"PAR1") or bool(text) or (bool(start) and path.suffix.lower() in (".csv", ".tsv"))


def read(path: Path, step_limit: int | None = None, span: str = "dataset") -> Recording:
    parquet = starts_with(path, b"PAR1")
    columns, write_rows = _parquet(path) if parquet else _csv(path)
    arrays, names = grouped(columns)
    layout = Layout(arrays, span, step_limit)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        markers = Markers(layout, pieces)
        changed = markers.changed()
        for vector in set(changed) & set(names):
            changed |= dict(zip(names[vector], changed.pop(vector).T, strict=True))
        write_rows(out, markers.rows, changed)

    episodes = Lazy(len(layout), layout.episode)
    return Recording("parquet" if parquet else "CSV", episodes, write, None, names, extras(layout))


def grouped(columns: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The columns with each vector's entries joined, and the names of those entries."""
    arrays = {name: values for name, values in columns.items() if values is not None}
    numbers = [name for name, values in arrays.items() if len(values.shape) == 1 and values.dtype.kind in "biuf"]
    roles = {role_of(name) for name in arrays if name not in numbers or re.fullmatch(r"[^\W\d]+s?", name)}
    names: dict[str, list[str]] = {}
    for vector, pattern in VECTORS.items():
        entries = [name for name in numbers if re.fullmatch(pattern, plain(name))]
        # Beside a column called action, action_probability is something else.
        if entries and not any(plain(name) == plain(vector) or plain(name) == f"{vector}s" for name in arrays):
            counted = len({re.sub(r"\d+", "", name) for name in entries}) == 1
            names[vector] = sorted(entries, key=natural_order) if counted else entries
            numbers = [name for name in numbers if name not in entries]
    unnamed = [name for name in numbers if role_of(name) is None and not BOUNDARY_WORDS.search(plain(name))]
    if unnamed and not {"obs", "state"} & set(names) and not {Role.OBSERVATION, Role.STATE} & roles:
        names["obs"] = unnamed
    for vector, entries in names.items():
        # A column with a name of its own stays too: it may be a label, or be listed in observation_keys.
        arrays[vector] = np.column_stack([arrays[name] if name in unnamed else arrays.pop(name) for name in entries])
    return arrays, names


def _csv(path: Path) -> tuple[dict[str, Any], Write]:
    sheet = Sheet(path)

    def needs_numbers(name: str) -> bool:
        entry = any(re.fullmatch(pattern, plain(name)) for pattern in VECTORS.values()) and plain(name)[-1].isdigit()
        return entry or role_of(name) in (Role.OBSERVATION, Role.STATE, Role.ACTION, Role.REWARD)

    return {
        name: sheet.numbers(name) if needs_numbers(name) else sheet.values(name) for name in sheet.names
    }, sheet.write


def _parquet(path: Path) -> tuple[dict[str, Any], Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    limits.require_within("frames", file.metadata.num_rows, limits.FRAMES, "Use fewer episodes.")

    def write(out: Path, rows: np.ndarray, changed: Mapping[str, np.ndarray]) -> None:
        with pq.ParquetWriter(out, file.schema_arrow) as writer:
            first = 0
            for batch in file.iter_batches(1024):
                start, stop = np.searchsorted(rows, [first, first + len(batch)])
                kept, first = batch.take(rows[start:stop] - first), first + len(batch)
                columns = [
                    pa.array(changed[field.name][start:stop].tolist()).cast(field.type)
                    if field.name in changed
                    else column
                    for field, column in zip(kept.schema, kept.columns, strict=True)
                ]
                writer.write_batch(pa.record_batch(columns, schema=kept.schema))

    columns = {}
    for field in file.schema_arrow:
        pictures = pa.types.is_binary(field.type) or (pa.types.is_struct(field.type) and "bytes" in field.type.names)
        columns[field.name] = _Pictures(file, field.name) if pictures else _array(file.read([field.name])[0])
    return columns, write


def _array(column: Any) -> np.ndarray | None:
    values, shape = column.combine_chunks(), [len(column)]
    values = values.dictionary_decode() if hasattr(values, "dictionary_decode") else values
    while hasattr(values.type, "value_type"):
        shape.append(len(values[0]) if len(values) else 0)
        values = values.flatten()
    array = values.to_numpy(zero_copy_only=False)
    return array.reshape(shape) if array.size == np.prod(shape) else None


class _Pictures:
    """A column of image files, read a row group at a time."""

    dtype = np.dtype(object)

    def __init__(self, file: Any, name: str) -> None:
        self.file, self.name, self.shape = file, name, (file.metadata.num_rows,)
        self.ends = np.cumsum([0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))])

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        first, last = np.searchsorted(self.ends, [start, stop - 1], side="right") - 1
        cells = self.file.read_row_groups(range(first, last + 1), [self.name])[0]
        cells = cells.slice(start - self.ends[first], stop - start).to_pylist()
        return np.array([cell["bytes"] if isinstance(cell, dict) else cell for cell in cells], object)
