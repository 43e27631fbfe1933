"""HDF5: D4RL's flat arrays, a group for each episode as robomimic and ManiSkill write, or one of ACT's episodes."""

import contextlib
import dataclasses
import functools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.cutting import Cut, blocks_of
from r2rise.data.formats.arrays.tree import MASKS, episode_groups, read_tree
from r2rise.data.recording import Recording

FILTER_KEY = "r2rise"


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    import h5py

    return h5py.is_hdf5(path)


def read(path: Path, step_limit: int | None = None, span: str = "dataset") -> Recording:
    import h5py

    file = h5py.File(path, "r")
    recording = read_tree(file, "HDF5", _writer, step_limit, span)
    if "data" in file and (found := episode_groups(file)):
        listed = functools.partial(_copy_with_filter_key, path, found[1])
        return dataclasses.replace(recording, format="robomimic HDF5", write_with_list=listed)
    return recording


def _copy_with_filter_key(source: Path, names: Sequence[str], path: Path, episodes: Sequence[int]) -> None:
    import h5py

    shutil.copyfile(source, path)
    with h5py.File(path, "r+") as file:
        file.pop(f"{MASKS}/{FILTER_KEY}", None)
        file[f"{MASKS}/{FILTER_KEY}"] = np.array([names[episode] for episode in episodes], "S")


@contextlib.contextmanager
def _writer(path: Path) -> Iterator["_Writer"]:
    import h5py

    with h5py.File(path, "w") as file:
        yield _Writer(file)


class _Writer:
    def __init__(self, file: Any) -> None:
        self.file = file

    def group(self, path: str, attributes: Mapping[str, Any]) -> None:
        self.file.require_group(path or "/").attrs.update(attributes)

    def array(self, path: str, like: Any, values: Cut | np.ndarray | None) -> None:
        if values is None:
            self.file.copy(like, path)
            return
        storage = {}
        if like is not None and like.chunks and len(like.shape) == len(values.shape) and all(values.shape):
            storage = {
                name: getattr(like, name) for name in ("compression", "compression_opts", "shuffle", "fletcher32")
            }
            storage["chunks"] = tuple(map(min, like.chunks, values.shape))
        dtype = like.dtype if like is not None and like.dtype.kind == values.dtype.kind == "O" else values.dtype
        array, row = self.file.create_dataset(path, values.shape, dtype, **storage), 0
        for block in blocks_of(values):
            if not block.shape:
                array[()] = block
            elif dtype.kind == "O":
                # h5py takes rows of equal length for one more axis.
                for index in np.ndindex(block.shape):
                    array[(row + index[0], *index[1:])] = block[index]
            else:
                array[row : row + len(block)] = block
            row += len(block) if block.shape else 0
        array.attrs.update({} if like is None else like.attrs)
