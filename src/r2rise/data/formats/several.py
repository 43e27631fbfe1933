"""Several files as one dataset: a folder with a file for each episode, as ACT writes, or a list of datasets."""

import dataclasses
import functools
import itertools
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from r2rise.data.formats import hdf5, npz, table
from r2rise.data.formats.arrays.names import natural_order, renumbered
from r2rise.data.recording import Lazy, Piece, Recording, reading
from r2rise.data.store import Episode
from r2rise.files import files_in

FILE_LABEL, FOLDER_LABEL = "file", "folder"
READERS = {".npz": npz, ".hdf5": hdf5, ".h5": hdf5, ".hdf": hdf5, ".csv": table, ".tsv": table, ".parquet": table}


def recognises(path: Path) -> bool:
    return path.is_dir() and bool(_episode_files(path))


def read(path: Path, step_limit: int | None = None) -> Recording:
    files = _episode_files(path)
    names = [file.relative_to(path) for file in files]
    joined = join(files, names, lambda file: READERS[file.suffix.lower()].read(file, step_limit, "file"), split=True)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        joined.write(out, pieces)
        # A numbered file, such as a video, belongs to an episode that may be gone.
        for file in set(path.iterdir()) - set(files):
            if file.is_file() and not re.search(r"\d", file.stem):
                shutil.copyfile(file, out / file.name)

    return dataclasses.replace(joined, format=f"a folder of {len(files):,} files ({joined.format})", write=write)


def join(
    paths: Sequence[Path], names: Sequence[Path], read_one: Callable[[Path], Recording], *, split: bool
) -> Recording:
    """With `split`, each piece is written to a file of its own, if that is how each episode came."""

    # Only one is open at a time: there may be thousands.
    @functools.lru_cache(1)
    def part(index: int) -> Recording:
        with reading(names[index]):
            return read_one(paths[index])

    counts = [len(part(index).episodes) for index in range(len(paths))]
    firsts, part_of = np.cumsum([0, *counts]).tolist(), np.repeat(np.arange(len(paths)), counts).tolist()

    def episode(number: int) -> Episode:
        index = part_of[number]
        found, name = part(index).episodes[number - firsts[index]], names[index]
        labels = {FILE_LABEL: name.as_posix()} | ({FOLDER_LABEL: name.parent.as_posix()} if name.parent.name else {})
        return found._replace(labels=dict(found.labels or {}) | labels)

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        numbers = itertools.count()
        for index, group in itertools.groupby(pieces, lambda piece: part_of[piece.episode]):
            own, name = [piece._replace(episode=piece.episode - firsts[index]) for piece in group], names[index]
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            if split and set(counts) == {1}:
                for piece in own:
                    part(index).write(out / name.with_stem(renumbered(name.stem, next(numbers))), [piece])
            else:
                part(index).write(out / name, own)

    extras = part(len(paths) - 1).extras | part(0).extras
    return dataclasses.replace(
        part(0), episodes=Lazy(len(part_of), episode), write=write, extras=extras, write_with_list=None
    )


def _episode_files(folder: Path) -> list[Path]:
    names = [file.relative_to(folder) for file in files_in(folder) if file.suffix.lower() in READERS]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    # Beside numbered episodes, a file of another kind with no number is a summary or an index.
    numbered = {name.suffix for name in names if re.search(r"\d", name.stem)}
    names = [name for name in names if not numbered or name.suffix in numbered]
    return [folder / name for name in sorted(names, key=lambda name: natural_order(name.as_posix()))]
