"""A dataset's parquet files as one table, of which memory holds one row group of each column that is in use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from r2rise import limits
from r2rise.errors import InputError


class Table:
    def __init__(self, files: Sequence[Path]) -> None:
        self._groups: list[tuple[Path, Any, int]] = []
        self._held: dict[str, tuple[int, pa.Array]] = {}
        sizes, schemas = [], []
        for file in files:
            try:
                metadata = pq.read_metadata(file)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{file.name} is not a whole parquet file. If it is a Git LFS pointer, run `git lfs pull`; "
                    "otherwise copy it again."
                ) from error
            schemas.append(metadata.schema.to_arrow_schema())
            groups = [group for group in range(metadata.num_row_groups) if metadata.row_group(group).num_rows]
            self._groups += [(file, metadata, group) for group in groups]
            sizes += [metadata.row_group(group).num_rows for group in groups]
        self._starts = np.cumsum([0, *sizes])
        limits.require_within("frames", len(self), limits.FRAMES, "Use fewer episodes.")
        if not sizes:
            raise InputError("it holds no episodes: there are no rows in data/.")
        # pandas adds its index as a column, under a name of this form.
        shared = set.intersection(*(set(schema.names) for schema in schemas))
        self.columns = [name for name in schemas[0].names if name in shared and not name.startswith("__index_level")]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def first(self, column: str) -> pa.Array:
        """One row, without reading the rest of its group."""
        file, metadata, group = self._groups[0]
        with pq.ParquetFile(file, metadata=metadata, buffer_size=2**16, pre_buffer=False) as reader:
            return _plain(next(reader.iter_batches(1, [group], [column], use_threads=False))[column])

    def take(self, column: str, rows: np.ndarray) -> pa.Array:
        groups = np.searchsorted(self._starts, rows, side="right") - 1
        cuts = np.flatnonzero(np.diff(groups)) + 1
        parts = [
            self._group(column, int(group[0])).take(chosen - self._starts[group[0]])
            for chosen, group in zip(np.split(rows, cuts), np.split(groups, cuts), strict=True)
        ]
        return pa.concat_arrays([part.cast(parts[0].type) for part in parts])

    def numbers(self, column: str, rows: np.ndarray | None = None) -> np.ndarray:
        return as_numbers(column, self.take(column, np.arange(len(self)) if rows is None else rows))

    def _group(self, column: str, group: int) -> pa.Array:
        if self._held.get(column, (None,))[0] != group:
            file, metadata, within = self._groups[group]
            with pq.ParquetFile(file, metadata=metadata) as reader:
                values = reader.read_row_group(within, [column], use_threads=False)[column]
            self._held[column] = group, _plain(values.combine_chunks())
        return self._held[column][1]


def _plain(values: pa.Array) -> pa.Array:
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def is_numeric(kind: pa.DataType) -> bool:
    while kind.num_fields == 1 and hasattr(kind, "value_type"):
        kind = kind.value_type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def as_numbers(column: str, values: pa.Array) -> np.ndarray:
    """Nested lists as an array with a row for each frame."""
    shape = [len(values)]
    while hasattr(values.type, "value_type"):
        lengths = np.unique(values.value_lengths().to_numpy(zero_copy_only=False))
        if values.null_count or len(lengths) > 1:
            raise InputError(
                f"the rows of {column} differ in length, or some are empty. Give every frame as many values."
            )
        shape.append(int(lengths[0]) if len(lengths) else 0)
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(shape)


class Column:
    """Some rows of a column, read when they are sliced: numbers, or each picture's file as bytes."""

    def __init__(self, table: Table, name: str, rows: np.ndarray, like: np.ndarray | None) -> None:
        self.table, self.name, self.rows = table, name, rows
        self.shape = (len(rows), *(() if like is None else like.shape[1:]))
        self.dtype = np.dtype(object) if like is None else like.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, frames: Any) -> np.ndarray:
        rows = self.rows[frames]
        if not len(rows):
            return np.empty((0, *self.shape[1:]), self.dtype)
        if self.dtype == object:
            return self.table.take(self.name, rows).field("bytes").to_numpy(zero_copy_only=False)
        return self.table.numbers(self.name, rows)
