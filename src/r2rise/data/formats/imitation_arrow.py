"""The folder that imitation.data.serialize.save writes: a Hugging Face dataset with a row for each episode."""

import itertools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.layout import Layout
from r2rise.data.formats.arrays.tree import extras
from r2rise.data.recording import Lazy, Piece, Recording


def recognises(path: Path) -> bool:
    return (path / "state.json").exists()


def read(path: Path, step_limit: int | None = None) -> Recording:
    import pyarrow as pa

    files = [
        path / Path(file["filename"]).name for file in json.loads((path / "state.json").read_bytes())["_data_files"]
    ]
    batches = [batch for file in files for batch in pa.ipc.open_stream(pa.memory_map(str(file)))]
    rows = [(batch, row) for batch in batches for row in range(len(batch))]

    def layout(index: int) -> Layout:
        batch, row = rows[index]
        cells = {name: batch[name][row] for name in batch.column_names if name != "infos"}
        return Layout({name: _array(cell) for name, cell in cells.items()}, "episode")

    def cut(piece: Piece) -> Any:
        batch, row = rows[piece.episode]
        steps, columns = layout(piece.episode).rows, []
        for field, column in zip(batch.schema, batch.slice(row, 1).columns, strict=True):
            if hasattr(column[0], "values") and (extra := len(column[0]) - steps) in (0, 1):
                kept = column[0].values[piece.start : piece.stop + extra]
                column = pa.ListArray.from_arrays([0, len(kept)], kept)
            elif field.name == "terminal" and piece.stop < steps:
                column = pa.array([False])
            columns.append(column)
        return pa.record_batch(columns, names=batch.column_names)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        save(out, map(cut, pieces))

    episodes = Lazy(len(rows), lambda index: layout(index).episode(0))
    return Recording("imitation Arrow", episodes, write, extras=extras(layout(0)) if rows else frozenset())


def save(folder: Path, batches: Iterator[Any]) -> None:
    """Save Arrow record batches as a Hugging Face dataset, without holding them all."""
    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    first = next(batches)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        with pa.ipc.new_stream(file := f"{scratch}/episodes.arrow", first.schema) as stream:
            for batch in itertools.chain([first], batches):
                stream.write_batch(batch)
        datasets.Dataset.from_file(file).save_to_disk(folder)


def as_cell(values: np.ndarray) -> Any:
    """A column of one row, which holds the array as nested lists."""
    import pyarrow as pa

    array = pa.array(values.reshape(-1))
    for size in reversed(values.shape):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size), array)
    return array


def _array(cell: Any) -> np.ndarray:
    if not hasattr(cell.type, "value_type"):
        return np.asarray(cell.as_py())
    values, shape = cell.values, [len(cell.values)]
    while hasattr(values.type, "value_type"):
        shape.append(len(values[0]) if len(values) else 0)
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(shape)
