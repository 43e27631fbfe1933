"""The Zarr store of demonstrations. docs/results.md gives its layout."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise import limits
from r2rise.data.batches import IMAGE, STATE, joined
from r2rise.errors import InputError, require_readable_version
from r2rise.files import atomic

FORMAT_VERSION = 2
CHUNK_BYTES = 4 * 2**20
PER_FRAME = ("observations", "actions", "rewards", "planted", "expert_log_probability")


class Episode(NamedTuple):
    """T observations and T actions. A part that the source lacks is None."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray | None = None
    final_observation: Any = None
    terminated: bool = False
    planted: np.ndarray | None = None
    # What a recorded episode's environment was reset with.
    seed: int | None = None
    expert_log_probability: np.ndarray | None = None
    # Such as the task, the operator or the file.
    labels: Mapping[str, str] | None = None


def write_store(path: Path, episodes: Iterable[Episode], env: str | None, **attributes: Any) -> None:
    for _ in storing(path, episodes, env, **attributes):
        pass


def storing(path: Path, episodes: Iterable[Episode], env: str | None, **attributes: Any) -> Iterator[Episode]:
    """Write episodes as they pass, so that memory holds only one. The store exists once the last has passed."""
    import zarr

    with atomic(path) as draft:
        group = zarr.create_group(draft)
        columns: dict[str, _Column] = {}
        digest, frames, size, seeds, labels = hashlib.sha256(), 0, 0, [], []
        for episode in episodes:
            frames, size = frames + len(episode.actions), size + episode.observations.nbytes
            limits.require_within("frames", frames, limits.FRAMES, "Use fewer episodes.")
            limits.require_within(
                "bytes of observations", size, limits.OBSERVATION_BYTES, "Use fewer episodes, or smaller images."
            )
            _update(digest, episode)
            seeds.append(None if episode.seed is None else int(episode.seed))
            labels.append(dict(episode.labels) if episode.labels else None)
            for name, values in _rows(episode, frames):
                columns[name] = columns.get(name) or _Column(group, name, values)
                columns[name].add(values)
            yield episode
        for column in columns.values():
            column.flush()
        for name, each in (("seeds", seeds), ("labels", labels)):
            if any(value is not None for value in each):
                attributes[name] = each
        group.attrs.update(attributes, r2rise_format_version=FORMAT_VERSION, env=env, sha256=digest.hexdigest())


def _rows(episode: Episode, end: int) -> Iterator[tuple[str, np.ndarray]]:
    known = episode.final_observation is not None
    final = np.asarray(episode.final_observation)[None] if known else np.zeros_like(episode.observations[:1])
    rows = {name: getattr(episode, name) for name in PER_FRAME}
    rows |= {"episode_ends": np.array([end]), "terminated": np.array([episode.terminated])}
    rows |= {"has_final_observation": np.array([known]), "final_observations": final}
    for name, values in rows.items():
        if values is not None and values.dtype.names:
            yield from ((f"{name}/{field}", values[field]) for field in values.dtype.names)
        elif values is not None:
            yield name, values


def open_store(path: Path) -> Any:
    import zarr

    group: Any = zarr.open_group(path, mode="r")
    require_readable_version(path, group.attrs["r2rise_format_version"], FORMAT_VERSION)
    return group


def read_store(path: Path) -> Iterator[Episode]:
    """Episodes in order. Zarr reads a lost chunk as zeros, so the checksum is verified after the last."""
    group = open_store(path)
    ends, terminated, known = (group[name][:] for name in ("episode_ends", "terminated", "has_final_observation"))
    columns = {name: _split(group[name], ends) for name in PER_FRAME if name in group}
    seeds, labels = (group.attrs.get(name, [None] * len(ends)) for name in ("seeds", "labels"))
    digest = hashlib.sha256()
    for i, final in enumerate(_split(group["final_observations"], np.arange(len(ends)) + 1)):
        parts: dict[str, Any] = {name: next(column) for name, column in columns.items()}
        parts |= {"final_observation": final[0] if known[i] else None, "terminated": bool(terminated[i])}
        episode = Episode(**parts, seed=seeds[i], labels=labels[i])
        _update(digest, episode)
        yield episode
    if digest.hexdigest() != group.attrs["sha256"]:
        raise InputError("the store does not match its checksum: part of it is lost or changed. Copy it again.")


def _split(stored: Any, ends: np.ndarray) -> Iterator[Any]:
    if not hasattr(stored, "shape"):
        return map(joined, _split(stored[IMAGE], ends), _split(stored[STATE], ends))
    limits.require_array_fits(stored.shape, stored.dtype)
    return split_rows(stored, ends)


def split_rows(array: Any, ends: Iterable[int]) -> Iterator[np.ndarray]:
    """Consecutive slices of an array on disk, read in large blocks however short the slices are."""
    ahead = _rows_in(CHUNK_BYTES, array)
    block, offset, start = array[:0], 0, 0
    for end in map(int, ends):
        if end > offset + len(block):
            block, offset = array[start : max(end, start + ahead)], start
        yield block[start - offset : end - offset]
        start = end


def _rows_in(size: int, array: Any) -> int:
    return max(1, size // max(1, int(np.prod(array.shape[1:])) * array.dtype.itemsize))


def _update(digest: Any, episode: Episode) -> None:
    for part in episode._replace(seed=None, labels=None):
        if part is not None:
            digest.update(np.ascontiguousarray(part).view(np.uint8))


class _Column:
    """A growing Zarr array. Appending rewrites the last chunk, so rows wait until there is a chunk's worth."""

    def __init__(self, group: Any, name: str, like: np.ndarray) -> None:
        from zarr.codecs import ZstdCodec

        self.chunk = min(_rows_in(CHUNK_BYTES, like), 65_536)
        shape = like.shape[1:]
        self.array = group.create_array(
            name, shape=(0, *shape), dtype=like.dtype, chunks=(self.chunk, *shape), compressors=ZstdCodec(level=1)
        )
        self.waiting: list[np.ndarray] = []
        self.rows = 0

    def add(self, values: np.ndarray) -> None:
        self.waiting.append(values)
        self.rows += len(values)
        if self.rows >= self.chunk:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            self.array.append(np.concatenate(self.waiting))
        self.waiting, self.rows = [], 0
