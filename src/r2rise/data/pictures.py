"""A dataset's frames as pictures for people: from the source's cameras, or else as learners see them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from r2rise.data.cameras import ArrayCamera, as_bytes, as_camera, fitted, resized
from r2rise.data.formats import open_dataset
from r2rise.errors import InputError

if TYPE_CHECKING:
    from r2rise.data.dataset import Dataset


def cameras_of(dataset: "Dataset") -> dict[str, Callable[..., np.ndarray]]:
    names = dataset.facts.get("cameras")
    if names and dataset.source is not None:
        episodes = open_dataset(dataset.source, dataset.facts["target"]["step_limit"]).episodes
        return {name: functools.partial(_from_source, episodes, dataset.episode_ends, name) for name in names}
    cameras: dict[str, Callable[..., np.ndarray]] = {}
    encoder, first = dataset.target.encoder, 0
    for key in encoder.image_keys:
        channels = slice(first, first := first + encoder.widths[key])
        cameras["image" if key is None else str(key)] = functools.partial(_from_planes, dataset, channels)
    return cameras


def _from_source(episodes: Any, ends: np.ndarray, name: str, frames: Any, longest: int | None = None) -> np.ndarray:
    distinct, order = np.unique(frames, return_inverse=True)
    episode_of, pictures, size = np.searchsorted(ends, distinct, side="right"), [], None
    for episode in np.unique(episode_of).tolist():
        feature = episodes[episode].observations.get(name)
        if feature is None or (camera := as_camera(feature)) is None:
            raise InputError(f"episode {episode} has no pictures from {name}.")
        camera = ArrayCamera(feature, _visible) if isinstance(camera, ArrayCamera) else camera
        size = size or fitted(camera.shape, longest or max(camera.shape[1:3]))
        pictures.append(camera.read(distinct[episode_of == episode] - (ends[episode - 1] if episode else 0), size))
    return _in_colour(np.concatenate(pictures))[order]


def _from_planes(dataset: Any, channels: slice, frames: Any, longest: int | None = None) -> np.ndarray:
    pictures = _in_colour(dataset.planes[dataset.plane_of[frames, channels]].transpose(0, 2, 3, 1))
    return resized(pictures, fitted(pictures.shape, longest) if longest else None)


def _visible(pixels: np.ndarray) -> np.ndarray:
    """Depth and standardised pictures are stretched to the range of bytes."""
    try:
        return as_bytes(pixels)
    except InputError:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        return as_bytes((pixels - pixels.min()) / (np.ptp(pixels) or 1))


def _in_colour(pictures: np.ndarray) -> np.ndarray:
    """Of a stack of frames, the newest."""
    return pictures[..., -3:] if pictures.shape[3] % 3 == 0 else pictures[..., -1:].repeat(3, axis=3)
