"""What learners see: float32 vectors, channels-first uint8 images, or both."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.batches import IMAGE, STATE, joined, split
from r2rise.data.cameras import channels_first
from r2rise.errors import InputError


def is_image(space: spaces.Space) -> bool:
    """A uint8 grid with other bounds, such as 0 and 1, is a vector, as it is to stable-baselines3."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def space_of(batch: np.ndarray) -> spaces.Space:
    """A Box, or for images with state a Dict of two."""
    image, state = split(batch)
    boxes: dict[str, spaces.Space] = {}
    if image is not None:
        boxes[IMAGE] = spaces.Box(0, 255, image.shape[1:], np.uint8)
    if state is not None:
        boxes[STATE] = spaces.Box(-np.inf, np.inf, state.shape[1:])
    return spaces.Dict(boxes) if len(boxes) > 1 else boxes.popitem()[1]


class Encoder:
    """Turns batches of an environment's observations into learners' input, for demonstrations and live play alike."""

    def __init__(self, space: spaces.Space, keys: list[str] | None) -> None:
        self.raw_space = space
        self.parts: dict[Any, spaces.Space] = {None: space}
        if isinstance(space, spaces.Dict):
            if missing := [key for key in keys or [] if key not in space.spaces]:
                raise InputError(f"observation_keys: the environment has no {missing}. Pick from {list(space)}.")
            self.parts = {key: space[key] for key in keys or space}
        elif isinstance(space, spaces.Tuple):
            self.parts = dict(enumerate(space))
        for part in self.parts.values():
            if not isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete):
                raise InputError(f"env: observations of {part} are not supported. Add a wrapper that gives a Box.")
        self.image_keys = [key for key, part in self.parts.items() if is_image(part)]
        self.state_keys = [key for key in self.parts if key not in self.image_keys]
        self.images = bool(self.image_keys)
        if len({self._blank(key).shape[2:] for key in self.image_keys}) > 1:
            raise InputError(f"observation_keys: the images {self.image_keys} differ in size. Pick images of one size.")
        self.space: Any = space_of(self.encode_steps([space.sample()]))

    def encode_steps(self, observations: list[Any]) -> np.ndarray:
        """Encode a list of single observations."""
        return self.encode(
            {key: np.array(observations if key is None else [o[key] for o in observations]) for key in self.parts}
        )

    def encode(self, batch: Mapping[Any, np.ndarray]) -> np.ndarray:
        """Encode one array for each of `parts`."""
        return joined(self._stack(batch, self.image_keys), self._stack(batch, self.state_keys))

    def decode(self, observations: np.ndarray) -> dict[Any, np.ndarray]:
        """The inverse of `encode`."""
        columns: dict[Any, np.ndarray] = {}
        for values, keys in zip(split(observations), (self.image_keys, self.state_keys), strict=True):
            if values is not None:
                edges = np.cumsum([self.widths[key] for key in keys])[:-1]
                columns |= dict(zip(keys, np.split(values, edges, axis=1), strict=True))
        return {key: _decode_part(columns[key], part) for key, part in self.parts.items()}

    def decode_steps(self, observations: np.ndarray) -> list[Any]:
        """The inverse of `encode_steps`."""
        parts = self.decode(observations)
        if None in parts:
            return list(parts[None])
        steps = list(zip(*parts.values(), strict=True))
        return steps if isinstance(self.raw_space, spaces.Tuple) else [dict(zip(parts, s, strict=True)) for s in steps]

    @cached_property
    def widths(self) -> dict[Any, int]:
        """How many channels, or entries of the state, each part takes."""
        return {key: self._blank(key).shape[1] for key in self.parts}

    def _blank(self, key: Any) -> np.ndarray:
        return self._encode_part(np.zeros((1, *(self.parts[key].shape or ())), np.uint8), key)

    def _stack(self, batch: Mapping[Any, np.ndarray], keys: list[Any]) -> np.ndarray | None:
        if len(keys) > 1:
            return np.concatenate([self._encode_part(batch[key], key) for key in keys], axis=1)
        return self._encode_part(batch[keys[0]], keys[0]) if keys else None

    def _encode_part(self, values: np.ndarray, key: Any) -> np.ndarray:
        if key in self.image_keys:
            return channels_first(values)
        space = self.parts[key]
        if isinstance(space, spaces.Discrete):
            return (values.reshape(-1, 1) == space.start + np.arange(space.n)).astype(np.float32)
        return values.reshape(len(values), -1).astype(np.float32, copy=False)


def _decode_part(values: np.ndarray, space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return values.argmax(axis=1) + space.start
    if values.ndim == 4 and len(space.shape) == 3 and values.shape[1:] != space.shape:
        values = values.transpose(0, 2, 3, 1)
    return values.reshape(-1, *space.shape).astype(space.dtype, copy=False)
