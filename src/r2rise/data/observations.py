"""The two kinds of observation that learners see: float32 vectors and channels-first uint8 images."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.errors import InputError


def is_image(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)


def channels_first(images: np.ndarray) -> np.ndarray:
    """A batch of images as (N, channels, height, width); the channel axis is the shorter end."""
    if images.ndim == 3:
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if images.shape[3] < images.shape[1] else images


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
        kinds = {part.shape if is_image(part) else None for part in self.parts.values()}
        if len(kinds) > 1:
            raise InputError(
                f"observation_keys: {list(self.parts)} mix images with other shapes. Pick vectors only, "
                "or images of one size."
            )
        self.images = kinds != {None}
        shape = self.encode_steps([space.sample()]).shape[1:]
        self.space = spaces.Box(0, 255, shape, np.uint8) if self.images else spaces.Box(-np.inf, np.inf, shape)

    def encode_steps(self, observations: list[Any]) -> np.ndarray:
        """Encode a list of single observations."""
        return self.encode(
            {key: np.array(observations if key is None else [o[key] for o in observations]) for key in self.parts}
        )

    def encode(self, batch: Mapping[Any, np.ndarray]) -> np.ndarray:
        """Encode one array for each of `parts`."""
        columns = [self._encode_part(batch[key], part) for key, part in self.parts.items()]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    def decode(self, observations: np.ndarray) -> dict[Any, np.ndarray]:
        """The inverse of `encode`."""
        columns = np.split(observations, self._part_edges, axis=1)
        return {
            key: _decode_part(column, part) for (key, part), column in zip(self.parts.items(), columns, strict=True)
        }

    def decode_steps(self, observations: np.ndarray) -> list[Any]:
        """The inverse of `encode_steps`."""
        parts = self.decode(observations)
        if None in parts:
            return list(parts[None])
        steps = list(zip(*parts.values(), strict=True))
        return steps if isinstance(self.raw_space, spaces.Tuple) else [dict(zip(parts, s, strict=True)) for s in steps]

    @cached_property
    def _part_edges(self) -> np.ndarray:
        widths = [self._encode_part(np.array([part.sample()]), part).shape[1] for part in self.parts.values()]
        return np.cumsum(widths)[:-1]

    def _encode_part(self, values: np.ndarray, space: spaces.Space) -> np.ndarray:
        if self.images:
            return channels_first(values)
        if isinstance(space, spaces.Discrete):
            return (values.reshape(-1, 1) == space.start + np.arange(space.n)).astype(np.float32)
        return values.reshape(len(values), -1).astype(np.float32, copy=False)


def _decode_part(values: np.ndarray, space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return values.argmax(axis=1) + space.start
    if values.ndim == 4 and len(space.shape) == 3 and values.shape[1:] != space.shape:
        values = values.transpose(0, 2, 3, 1)
    return values.reshape(-1, *space.shape).astype(space.dtype, copy=False)
