"""r2rise's own store, given as demonstrations."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from r2rise.data.batches import IMAGE, STATE
from r2rise.data.formats.arrays.rows import Rows
from r2rise.data.recording import ACTION, Lazy, Piece, Recording, cut_episodes
from r2rise.data.store import Episode, open_store, read_store, write_store

NAMES = {"state_names": STATE, "action_names": ACTION}


def recognises(path: Path) -> bool:
    return (path / "zarr.json").is_file() and b"r2rise_format_version" in (path / "zarr.json").read_bytes()


def read(path: Path, step_limit: int | None = None) -> Recording:
    attributes = dict(open_store(path).attrs)
    described = {name: attributes[name] for name in ("fps", *NAMES) if attributes.get(name)}

    def write(out: Path, pieces: Sequence[Piece]) -> None:
        write_store(out, cut_episodes(read_store(path), pieces), attributes["env"], **described)

    names = {feature: described[name] for name, feature in NAMES.items() if name in described}
    return Recording("r2rise store", _Episodes(path), write, described.get("fps"), names)


class _Episodes(Lazy[Episode]):
    """Going through them all verifies the store's checksum. One by its number has only observations and actions."""

    def __init__(self, path: Path) -> None:
        self.path, self.group = path, open_store(path)
        self.ends = np.append(0, self.group["episode_ends"][:]).tolist()
        super().__init__(len(self.ends) - 1, self._one)

    def _one(self, index: int) -> Episode:
        start, stop = self.ends[index : index + 2]
        stored = self.group["observations"]
        parts = dict(stored.arrays()) if hasattr(stored, "arrays") else {_kind(stored): stored}
        features = {name: Rows(array, start, stop) for name, array in sorted(parts.items())}
        return Episode(features, self.group["actions"][start:stop])

    def __iter__(self) -> Iterator[Episode]:
        for episode in read_store(self.path):
            final = episode.final_observation
            yield episode._replace(
                observations=_features(episode.observations),
                final_observation=None if final is None else _features(np.asarray(final)[None]),
            )


def _kind(array: np.ndarray) -> str:
    return IMAGE if len(array.shape) == 4 else STATE


def _features(batch: np.ndarray) -> dict[str, np.ndarray]:
    return {name: batch[name] for name in (IMAGE, STATE)} if batch.dtype.names else {_kind(batch): batch}
