"""Demonstrations as learners read them: memory-mapped files that all jobs on a machine share."""

import contextlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from r2rise import archive
from r2rise.data.batches import joined, split
from r2rise.data.store import Episode
from r2rise.errors import DamagedCacheError
from r2rise.files import atomic, value_digest

if TYPE_CHECKING:
    from r2rise.data.target import Target

INDEX, STATE, PLANES, STORE = "index.npz", "state.bin", "planes.bin", "demos.zarr"
FILES = (INDEX, STATE, PLANES)
PER_FRAME = ("actions", "rewards", "planted", "expert_log_probability")


class Dataset:
    """The state and the images are each mapped, and checked, when they are first used.

    `source` is what the folder was built from, if it has moved or is in memory. `groups` is that setting's value.
    """

    def __init__(self, folder: Path, source: Any = None, groups: str | Sequence[str] | None = None) -> None:
        self.folder, self._source, self._groups = folder, source, groups
        self.facts, arrays = archive.load(folder / INDEX)
        self.actions, self.episode_ends = arrays["actions"], arrays["episode_ends"]
        self.rewards, self.planted = arrays.get("rewards"), arrays.get("planted")
        self.expert_log_probability = arrays.get("expert_log_probability")
        self.episode_seeds, self.terminated = arrays.get("episode_seeds"), arrays["terminated"]
        # An image is stored as its channels' planes, and a plane that consecutive frames share is stored once.
        self.plane_of = arrays.get("plane_of")
        self.images = self.plane_of is not None
        # For each name, a text for each episode, empty where it has none.
        self.labels = {name: np.array(texts) for name, texts in self.facts["labels"].items()}
        self.fps: float | None = self.facts.get("fps")
        self.state_names: list[str] | None = self.facts.get("state_names")
        self.action_names: list[str] | None = self.facts.get("action_names")
        # Of the images if there are any, and otherwise of the state.
        self.shape = tuple(self.facts["shapes"][PLANES if self.images else STATE])
        self.digest: str = self.facts["digest"]

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def episode_lengths(self) -> np.ndarray:
        return np.diff(self.episode_ends, prepend=0)

    @cached_property
    def state(self) -> np.ndarray | None:
        """Float32 (frames, size)."""
        return self._mapped(STATE, np.float32, self.facts["shapes"][STATE]) if STATE in self.facts["shapes"] else None

    @cached_property
    def planes(self) -> np.ndarray | None:
        """Uint8 (planes, height, width). `plane_of` is (frames, channels)."""
        return self._mapped(PLANES, np.uint8, self.shape[1:]) if self.images else None

    def observations(self, frames: np.ndarray | slice) -> np.ndarray:
        image = None if self.planes is None or self.plane_of is None else self.planes[self.plane_of[frames]]
        state = None if self.state is None else np.require(self.state[frames], requirements="W")
        return joined(image, state)

    @cached_property
    def target(self) -> "Target":
        from r2rise.data.target import Target

        return Target.from_json(self.facts["target"])

    @property
    def observation_space(self) -> Any:
        return self.target.encoder.space

    @property
    def action_space(self) -> Any:
        return self.target.action_space

    @cached_property
    def groups(self) -> np.ndarray | None:
        """A text for each episode."""
        from r2rise.data.groups import episode_groups

        return None if self._groups is None else episode_groups(self._groups, self.labels, len(self.episode_ends))

    @cached_property
    def source(self) -> Any:
        """What the folder was built from, or None if it was recorded, or is no longer where and as it was."""
        paths = [Path(path) for path in self.facts.get("source", [])]
        if self._source is None and paths and file_times(paths) == self.facts["source_times"]:
            return paths
        return self._source

    @cached_property
    def cameras(self) -> dict[str, Callable[..., np.ndarray]]:
        """For each name, `pictures(frames, longest=None)` gives uint8 (frames, height, width, 3)."""
        from r2rise.data.pictures import cameras_of

        return cameras_of(self)

    def _mapped(self, name: str, dtype: type, shape: Sequence[int]) -> np.ndarray:
        path, checksum = self.folder / name, 0
        with path.open("rb") as stream:
            while block := stream.read(2**20):
                checksum = zlib.crc32(block, checksum)
        if checksum != self.facts["crc32"][name]:
            raise DamagedCacheError(path, "wrong checksum")
        return np.memmap(path, dtype, "r").view(np.ndarray).reshape(-1, *shape)


def file_times(paths: Sequence[Path]) -> list[int | None]:
    return [path.stat().st_mtime_ns if path.exists() else None for path in paths]


def unpack(episodes: Iterable[Episode], folder: Path, target: "Target | None" = None, **facts: Any) -> None:
    """Write a Dataset's files from encoded episodes. With no target, the spaces are the data's own."""
    columns: dict[str, list[Any]] = {name: [] for name in (*PER_FRAME, "plane_of")}
    seeds, labels, terminated, checksums, stored = [], [], [], {STATE: 0, PLANES: 0}, 0
    with contextlib.ExitStack() as stack:
        streams = {
            name: stack.enter_context(stack.enter_context(atomic(folder / name)).open("wb")) for name in checksums
        }
        for episode in episodes:
            image, state = split(episode.observations)
            blocks = {} if state is None else {STATE: np.ascontiguousarray(state, np.float32)}
            if image is not None:
                blocks[PLANES], plane_of = _distinct_planes(image)
                columns["plane_of"].append(plane_of + stored)
                stored += len(blocks[PLANES])
            for name, block in blocks.items():
                streams[name].write(block.data)
                checksums[name] = zlib.crc32(block.data, checksums[name])
            for name in PER_FRAME:
                if (values := getattr(episode, name)) is not None:
                    columns[name].append(values)
            seeds.append(episode.seed)
            labels.append(episode.labels or {})
            terminated.append(episode.terminated)
    arrays = {name: np.concatenate(column) for name, column in columns.items() if len(column) == len(seeds)}
    arrays["episode_ends"] = np.cumsum([len(actions) for actions in columns["actions"]])
    arrays["terminated"] = np.array(terminated, bool)
    if None not in seeds:
        arrays["episode_seeds"] = np.array(seeds)
    names = dict.fromkeys(name for each in labels for name in each)
    facts |= {
        "target": (target or _own_target(episode.observations, arrays["actions"])).to_json(),
        "shapes": {name: part.shape[1:] for name, part in ((PLANES, image), (STATE, state)) if part is not None},
        "labels": {name: [each.get(name, "") for each in labels] for name in names},
        "crc32": checksums,
        "digest": value_digest([checksums, *(zlib.crc32(arrays[name].data) for name in ("actions", "episode_ends"))]),
    }
    archive.save(folder / INDEX, facts, **arrays)


def _own_target(observations: np.ndarray, actions: np.ndarray) -> "Target":
    from r2rise.data.observations import Encoder, space_of
    from r2rise.data.target import Target, space_of_actions

    return Target(Encoder(space_of(observations), None), space_of_actions(actions))


def _distinct_planes(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    frames, channels = images.shape[:2]
    new = np.ones((frames, channels), bool)
    shifted = np.array([np.array_equal(a[1:], b[:-1]) for a, b in pairwise(images)], bool)
    new[1:][shifted, :-1] = False
    last = np.cumsum(new.sum(axis=1))
    return np.ascontiguousarray(images[new]), last[:, None] - channels + np.arange(channels)
