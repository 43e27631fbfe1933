"""A Minari dataset. The environment that it names is never imported."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from r2rise.data.formats import hdf5, memory
from r2rise.data.recording import Lazy, Piece, Recording
from r2rise.errors import InputError
from r2rise.files import write_json

METADATA, EPISODES = "metadata.json", "main_data.hdf5"


def recognises(path: Path) -> bool:
    folder = _data_folder(path)
    return (folder / METADATA).exists() and ((folder / EPISODES).exists() or (folder / "0").is_dir())


def read(path: Path, step_limit: int | None = None) -> Recording:
    folder = _data_folder(path)
    metadata = json.loads((folder / METADATA).read_bytes())
    if not {"observation_space", "action_space"} <= set(metadata):
        # Minari would import and build whatever environment the file names.
        raise InputError("metadata.json lacks the observation and action spaces. Save it again with a current Minari.")
    inner = hdf5.read(folder / EPISODES) if (folder / EPISODES).exists() else _read_arrow(folder)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        (out / "data").mkdir(parents=True)
        inner.write(out / "data" / EPISODES if (folder / EPISODES).exists() else out / "data", pieces)
        totals = {"total_episodes": len(pieces), "total_steps": sum(piece.stop - piece.start for piece in pieces)}
        written = json.loads((out / "data" / METADATA).read_bytes()) if (out / "data" / METADATA).exists() else {}
        write_json(out / "data" / METADATA, metadata | written | totals)

    return dataclasses.replace(inner, format="Minari", write=write)


def _data_folder(path: Path) -> Path:
    if path.name == EPISODES:
        return path.parent
    return path / "data" if (path / "data" / METADATA).exists() else path


def _read_arrow(folder: Path) -> Recording:
    """Minari's other storage, which has a folder for each episode."""
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.read(folder)

    def columns(index: int) -> dict[str, Any]:
        return next(iter(storage.get_episodes([index])))

    def sliced(values: Any, piece: Piece, steps: int) -> Any:
        if isinstance(values, dict):
            return {key: sliced(part, piece, steps) for key, part in values.items()}
        if isinstance(values, tuple):
            return tuple(sliced(part, piece, steps) for part in values)
        return values if values is None else values[piece.start : piece.stop + len(values) - steps]

    def buffer(piece: Piece) -> EpisodeBuffer:
        whole = {name: values for name, values in columns(piece.episode).items() if name != "id"}
        kept = sliced(whole, piece, len(whole["rewards"]))
        kept["truncations"] = [*kept["truncations"][:-1], not kept["terminations"][-1]]
        return EpisodeBuffer(**kept)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        spaces = (storage.observation_space, storage.action_space)
        MinariStorage.new(out.resolve(), *spaces, data_format=storage.FORMAT, jpeg_encoding=False).update_episodes(
            map(buffer, pieces)
        )

    def one(index: int) -> Recording:
        return memory.read(memory.InMemory([columns(index)]))

    episodes = Lazy(storage.total_episodes, lambda index: one(index).episodes[0])
    return Recording("Minari", episodes, write, extras=one(0).extras if episodes else frozenset())
