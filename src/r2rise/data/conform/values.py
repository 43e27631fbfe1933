"""A file's arrays as values of an environment's spaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.cameras import ArrayCamera, as_bytes, as_camera, channels_first, channels_last
from r2rise.data.conform.pairing import Pick, is_same_view, picture_shape
from r2rise.data.observations import is_image
from r2rise.errors import InputError

# A Gaussian policy's unclipped actions can pass the bounds by this many radii; more means other units.
OVERSHOOT = 5


def numbers(rows: Any, what: str, finite: bool = True) -> np.ndarray:
    values = np.asarray(rows[:] if getattr(rows, "shape", ()) else rows)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise InputError(f"its {what} are {values.dtype}, not an array of numbers.")
    if not len(values):
        raise InputError(f"it has no {what}. Remove the episode.")
    if values.dtype.kind == "f" and finite:
        _require(np.abs(values) <= np.finfo(np.float32).max, f"the {what} hold NaN or infinity. Repair or remove it.")
    return values


def as_actions(actions: np.ndarray, space: Any, env: str, scale: str | None) -> np.ndarray:
    rows = actions.reshape(len(actions), -1)
    if isinstance(space, spaces.Discrete) and rows.shape[1] == space.n > 1:
        _require(_is_one_hot(rows), f"the action is not one-hot, and {env} takes {space}. Save the action's number.")
        return rows.argmax(axis=1)
    if rows.shape[1] != math.prod(space.shape):
        raise InputError(f"its actions have shape {actions.shape[1:]}, but {env} takes {space}. Check `env`.")
    if isinstance(space, spaces.Discrete):
        chosen = rows[:, 0].astype(np.int64)
        known = (chosen == rows[:, 0]) & (chosen >= 0) & (chosen < space.n)
        _require(known, f"the action is not one of {env}'s {space}. Check `env`.")
        return chosen
    low, high = space.low.astype(float), space.high.astype(float)
    if scale == "unit":
        if not space.is_bounded():
            raise InputError(f"action_scale: `unit` needs bounds, and {env} takes {space}. Remove it.")
        rows = low + (rows + 1.0) * (high - low) / 2
    slack = OVERSHOOT * (high - low) / 2
    near = ~((rows < low - slack) | (rows > high + slack))
    _require(near, f"the action is far outside {env}'s {space}. Check `env`, or wrap it to take the file's units.")
    return rows.clip(low, high).astype(np.float32)


def as_part(
    features: Mapping[str, Any], picks: Sequence[Pick], space: Any, *, finite: bool, any_aspect: bool
) -> np.ndarray | None:
    """One part of the observations, in its space's own layout, or None if the picks do not make one."""
    if len(space.shape) in (2, 3) and all(pick.entries is None for pick in picks):
        cameras = [_camera(features[pick.feature], space) for pick in picks]
        if all(cameras):
            return _pictures(cameras, space, any_aspect)
    arrays = [numbers(features[pick.feature], "observations", finite) for pick in picks]
    values = arrays[0]
    if len(picks) > 1 or picks[0].entries is not None:
        entries = (pick.entries or slice(None) for pick in picks)
        values = np.hstack([a.reshape(len(a), -1)[:, chosen] for a, chosen in zip(arrays, entries, strict=True)])
    if isinstance(space, spaces.Discrete) and values[0].size == space.n > 1:
        _require(_is_one_hot(values.reshape(len(values), -1)), f"the observation is not in {space}. Check `env`.")
        values = values.reshape(len(values), -1).argmax(axis=1) + space.start
    if not _folds_into(values.shape[1:], space.shape):
        return None
    if isinstance(space, spaces.Discrete):
        _require(np.isin(values, space.start + np.arange(space.n)), f"the observation is not in {space}. Check `env`.")
    return (as_bytes(values) if is_image(space) else values).reshape(-1, *space.shape)


def _folds_into(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Only to or from a flat vector: any other change of shape would scramble the entries."""
    found, wanted = (tuple(size for size in shape if size != 1) for shape in (found, wanted))
    return found == wanted or (math.prod(found) == math.prod(wanted) and min(len(found), len(wanted)) == 1)


def _camera(feature: Any, space: Any) -> Any:
    """What is too small or too deep to pass for a camera is still one if the environment says so."""
    grid = is_image(space) and len(feature.shape) in (3, 4) and feature.dtype.kind in "iuf"
    return as_camera(feature) or (ArrayCamera(feature) if grid else None)


def _pictures(cameras: Sequence[Any], space: Any, any_aspect: bool) -> np.ndarray | None:
    height, width, channels = picture_shape(space)
    same_view = all(is_same_view(camera.shape[1:], (height, width, camera.shape[3])) for camera in cameras)
    if sum(camera.shape[3] for camera in cameras) != channels or not (same_view or any_aspect):
        return None
    frames = np.arange(cameras[0].shape[0])
    if is_image(space):
        parts = [camera.read(frames, (height, width)) for camera in cameras]
    else:
        parts = [_in_units_of(space, camera, frames) for camera in cameras]
    pictures = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=3)
    if channels_first(np.empty((0, *space.shape))).shape[1:] == space.shape:
        pictures = pictures.transpose(0, 3, 1, 2)
    return pictures.reshape(-1, *space.shape)


def _in_units_of(space: Any, camera: Any, frames: np.ndarray) -> np.ndarray:
    """Pictures for a space that is not uint8 from 0 to 255."""
    size = picture_shape(space)[:2]
    as_stored = isinstance(camera, ArrayCamera) and camera.shape[1:3] == size
    pixels = channels_last(numbers(camera.rows, "observations")) if as_stored else camera.read(frames, size)
    if space.dtype.kind == "f" and space.low.min() == 0:
        up_to_one = as_stored and pixels.max() < 2
        if space.high.max() == 1 and not up_to_one:
            return pixels / np.float32(255)
        if space.high.max() == 255 and up_to_one and (pixels % 1).any():
            return pixels * np.float32(255)
    return pixels


def _is_one_hot(rows: np.ndarray) -> np.ndarray:
    return (rows.max(axis=1) == 1) & (np.count_nonzero(rows, axis=1) == 1)


def _require(fine: np.ndarray, complaint: str) -> None:
    if not fine.all():
        raise InputError(f"at step {np.argwhere(~fine)[0, 0]} {complaint}")
