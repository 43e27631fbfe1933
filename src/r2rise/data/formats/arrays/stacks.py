"""Episodes stacked as (episodes, steps, ...), perhaps with padding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.names import EXACT, FLAGS, Role, role_of
from r2rise.errors import InputError

# A second axis this short is more likely a picture's channels, beside as many entries of an action.
MOST_CHANNELS = 4


def is_stacked(arrays: Mapping[str, Any], actions: Any, observation: Any, one_episode_will_do: bool) -> bool:
    if len(actions.shape) < 2 or len(observation.shape) < 2:
        return False
    count, steps = actions.shape[:2]
    if steps < 2 or observation.shape[:2] not in ((count, steps), (count, steps + 1)):
        return False
    # One frame's observation and action may just happen to be equally long: flags and rewards tell.
    telling = {name: array for name, array in arrays.items() if role_of(name) in (Role.REWARD, *FLAGS, *EXACT)}
    if any(array.shape[:2] == (count, steps) for array in telling.values()):
        return True
    if any(role_of(name) is Role.LENGTH and array.shape == (count,) for name, array in telling.items()):
        return True
    channels = len(observation.shape) == 4 and steps <= MOST_CHANNELS
    return not (telling or one_episode_will_do or channels) and len(observation.shape) > 2


def unpadded_lengths(arrays: Mapping[str, Any], actions: Any, observation: Any) -> np.ndarray:
    count, steps = actions.shape[:2]
    for name, array in arrays.items():
        if role_of(name) is Role.LENGTH and array.shape == (count,):
            if not np.isin(lengths := array[:], np.arange(steps + 1)).all():
                raise InputError(
                    f"{name} must be whole numbers up to the {steps} steps that each episode has room for."
                )
            return lengths.astype(int)
        if role_of(name) is Role.VALID and array.shape[:2] == (count, steps):
            valid = array[:].reshape(count, steps).astype(bool)
            if (valid != (np.arange(steps) < valid.sum(axis=1)[:, None])).any():
                raise InputError(f"{name} is not true up to each episode's end and false after it. Rename it.")
            return valid.sum(axis=1)
    if len(observation.shape) == 3:
        _require_no_hidden_layout(arrays, observation[:].astype(np.float32), steps)
    return np.full(count, steps)


def _require_no_hidden_layout(arrays: Mapping[str, Any], values: np.ndarray, steps: int) -> None:
    ended = np.zeros(len(values), bool)
    for name, array in arrays.items():
        if role_of(name) in FLAGS and array.shape[:2] == (len(values), steps):
            ended |= array[:].reshape(len(values), -1)[:, :-1].any(axis=1)
    tails = np.nan_to_num(values[:, -2:])
    padded = (tails[:, 0] == tails[:, 1]).all(axis=1) & (ended | ~tails.any(axis=(1, 2)))
    if padded.any():
        raise InputError(f"episode {padded.argmax()} seems to be padded. Add `lengths`, with each episode's frames.")
    if len(values) > steps:
        across, along = (np.abs(np.diff(values, axis=axis)).mean(axis=(0, 1)) for axis in (0, 1))
        ratios = (across / np.maximum(along, 1e-30))[(across > 0) & (along > 0)]
        if len(ratios) and ratios.min() < min(0.5, 1 / ratios.max()):
            raise InputError(
                f"its observations, of shape {values.shape}, change less along the first axis than the second, "
                "so they seem to be (steps, episodes, ...). Swap those axes in every array: array.swapaxes(0, 1). "
                "If they are right as they are, add `lengths`, with each episode's frames."
            )
