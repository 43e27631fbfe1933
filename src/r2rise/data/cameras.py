"""Features that are pictures. They are read a few frames at a time, and only at the size that is wanted."""

import abc
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from r2rise.errors import InputError

Size = tuple[int, int]
BLOCK_BYTES = 32 * 2**20
# Anything narrower is a grid or a list of points, such as (9, 2) keypoints.
SMALLEST_SIDE = 16
MOST_CHANNELS = 16


class Camera(abc.ABC):
    """One episode of a camera. A format with video subclasses this."""

    dtype = np.dtype(np.uint8)
    # Frames, height, width, channels.
    shape: tuple[int, ...]

    @abc.abstractmethod
    def read(self, frames: np.ndarray, size: Size | None = None) -> np.ndarray:
        """These frames, which rise, as uint8 (frames, height, width, channels), resized if `size` is given."""


class ArrayCamera(Camera):
    """Pictures in an array: channels first or last, from 0 to 255 or, as floats, from 0 to 1."""

    def __init__(self, rows: Any, to_bytes: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self.rows, self.to_bytes = rows, to_bytes or as_bytes
        self.shape = (rows.shape[0], *channels_last(np.empty((0, *rows.shape[1:]))).shape[1:])

    def read(self, frames: np.ndarray, size: Size | None = None) -> np.ndarray:
        step = max(1, BLOCK_BYTES // (int(np.prod(self.shape[1:])) * self.rows.dtype.itemsize))
        blocks = []
        for chosen in np.split(frames, np.flatnonzero(np.diff(frames // step)) + 1):
            block = np.asarray(self.rows[int(chosen[0]) : int(chosen[-1]) + 1])
            block = block if len(block) == len(chosen) else block[chosen - chosen[0]]
            blocks.append(resized(channels_last(self.to_bytes(block)), size))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


class EncodedCamera(Camera):
    """A JPEG or PNG file's bytes in each row."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.shape = (rows.shape[0], *self._decode(0).shape)

    def read(self, frames: np.ndarray, size: Size | None = None) -> np.ndarray:
        return np.concatenate([resized(self._decode(frame)[None], size) for frame in frames.tolist()])

    def _decode(self, frame: int) -> np.ndarray:
        from PIL import Image

        with Image.open(io.BytesIO(bytes(self.rows[frame : frame + 1][0])), formats=["JPEG", "PNG"]) as image:
            return np.atleast_3d(np.asarray(image if image.mode == "L" else image.convert("RGB")))


def as_camera(feature: Any) -> Camera | None:
    """The feature as a camera, or None if it does not hold pictures."""
    if isinstance(feature, Camera):
        return feature
    shape, dtype = feature.shape[1:], feature.dtype
    if len(shape) == 2 and dtype == np.uint8 and min(shape) >= SMALLEST_SIDE:
        return ArrayCamera(feature)
    if len(shape) == 3 and dtype.kind in "iuf":
        height, width, channels = ArrayCamera(feature).shape[1:]
        return ArrayCamera(feature) if min(height, width) >= SMALLEST_SIDE and channels <= MOST_CHANNELS else None
    if feature.shape[0] and ((not shape and dtype.kind in "OS") or (len(shape) == 1 and dtype == np.uint8)):
        first = feature[:1][0]
        if isinstance(first, bytes | np.ndarray) and bytes(first[:4]).startswith((b"\xff\xd8\xff", b"\x89PNG")):
            return EncodedCamera(feature)
    return None


def channels_first(images: np.ndarray) -> np.ndarray:
    """A batch of images as (N, channels, height, width); the channel axis is the shorter end."""
    if images.ndim == 3:
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if images.shape[3] < images.shape[1] else images


def channels_last(images: np.ndarray) -> np.ndarray:
    return channels_first(images).transpose(0, 2, 3, 1)


def fitted(shape: tuple[int, ...], longest: int) -> Size:
    """A camera's height and width, shrunk until neither is above `longest`."""
    scale = min(1, longest / max(shape[1:3]))
    return max(1, round(shape[1] * scale)), max(1, round(shape[2] * scale))


def resized(images: np.ndarray, size: Size | None) -> np.ndarray:
    """Of uint8 (N, height, width, channels)."""
    if size is None or images.shape[1:3] == tuple(size):
        return images
    from PIL import Image

    def resize(picture: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(picture).resize(size[::-1], Image.Resampling.BOX))

    if images.shape[3] == 3:
        return np.array([resize(image) for image in images])
    return channels_last(np.array([[resize(plane) for plane in image] for image in images.transpose(0, 3, 1, 2)]))


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not (low >= 0 and high <= 255):
        raise InputError(f"its pixels run from {low:.3g} to {high:.3g}. Save them as uint8, from 0 to 255.")
    if pixels.dtype.kind == "f" and high < 2:
        pixels = np.minimum(pixels, 1) * np.float32(255)
    return pixels.round().astype(np.uint8)
