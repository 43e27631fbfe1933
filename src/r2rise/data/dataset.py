"""Demonstrations unpacked for training: one memory-mapped file that all jobs on a machine share."""

import functools
import zlib
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np

from r2rise import archive
from r2rise.data.store import Episode
from r2rise.errors import DamagedCacheError
from r2rise.files import atomic, value_digest

INDEX, PLANES = "index.npz", "planes.bin"


class Dataset:
    """An image is stored as its channels' planes, and a plane that consecutive frames share is stored once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts, arrays = archive.load(folder / INDEX)
        self.actions, self.episode_ends, self.plane_of = arrays["actions"], arrays["episode_ends"], arrays["plane_of"]
        self.rewards, self.planted = arrays.get("rewards"), arrays.get("planted")
        self.shape = tuple(self.facts["shape"])
        self.images = len(self.shape) == 3
        self.digest: str = self.facts["digest"]

    def __len__(self) -> int:
        return len(self.actions)

    @functools.cached_property
    def planes(self) -> np.ndarray:
        path, checksum = self.folder / PLANES, 0
        with path.open("rb") as stream:
            while block := stream.read(2**20):
                checksum = zlib.crc32(block, checksum)
        if checksum != self.facts["crc32"]:
            raise DamagedCacheError(path, "wrong checksum")
        flat = np.memmap(path, np.uint8 if self.images else np.float32, "r").view(np.ndarray)
        return flat.reshape(-1, *self.shape[self.images :])

    def observations(self, frames: np.ndarray | slice) -> np.ndarray:
        return self.planes[self.plane_of[frames]]


def unpack(episodes: Iterable[Episode], folder: Path) -> None:
    columns: dict[str, list[np.ndarray]] = {"actions": [], "rewards": [], "planted": [], "plane_of": []}
    stored = checksum = 0
    with atomic(folder / PLANES) as draft, draft.open("wb") as stream:
        for episode in episodes:
            planes, plane_of = _distinct_planes(episode.observations)
            stream.write(planes.data)
            checksum = zlib.crc32(planes.data, checksum)
            parts = episode._asdict() | {"plane_of": plane_of + stored}
            stored += len(planes)
            for name, column in columns.items():
                if parts[name] is not None:
                    column.append(parts[name])
    arrays = {name: np.concatenate(column) for name, column in columns.items() if column}
    arrays["episode_ends"] = np.cumsum([len(actions) for actions in columns["actions"]])
    digest = value_digest([checksum, zlib.crc32(arrays["actions"].data), zlib.crc32(arrays["episode_ends"].data)])
    archive.save(
        folder / INDEX, {"shape": episode.observations.shape[1:], "crc32": checksum, "digest": digest}, **arrays
    )


def _distinct_planes(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if observations.ndim == 2:
        return np.ascontiguousarray(observations), np.arange(len(observations))
    frames, channels = observations.shape[:2]
    new = np.ones((frames, channels), bool)
    shifted = np.array([np.array_equal(a[1:], b[:-1]) for a, b in pairwise(observations)], bool)
    new[1:][shifted, :-1] = False
    last = np.cumsum(new.sum(axis=1))
    return np.ascontiguousarray(observations[new]), last[:, None] - channels + np.arange(channels)
