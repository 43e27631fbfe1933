"""Files whose rows pair an observation with the action that led to it, as Dreamer and DrQ write them."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.boundaries import is_column
from r2rise.data.formats.arrays.names import Role, plain, role_of

# What those tools save of a time step, beside its observation, action and reward.
TIME_STEP_FIELDS = {"discount", "is_first", "step_type"}


def opens_with_dummy_actions(
    arrays: Mapping[str, Any], actions: Sequence[Any], starts: np.ndarray, stops: np.ndarray
) -> bool:
    """Whether each episode's first row has no action. Zeros alone prove nothing: a robot may start at rest."""
    if not len(starts) or (stops - starts < 2).any() or any(part.dtype.kind not in "biuf" for part in actions):
        return False

    def at(row: int) -> np.ndarray:
        return np.concatenate([np.ravel(part[row : row + 1]) for part in actions])

    def is_blank(row: int) -> bool:
        return not np.nan_to_num(at(row)).any()

    if not all(map(is_blank, starts.tolist())):
        return False
    if all(np.isnan(at(row)).all() for row in starts.tolist()):
        return True
    rows = actions[0].shape[0]
    rewards = [
        np.ravel(array[:]) for name, array in arrays.items() if role_of(name) is Role.REWARD and is_column(array, rows)
    ]
    if not TIME_STEP_FIELDS & set(map(plain, arrays)) or (rewards and rewards[0][starts].any()):
        return False
    if actions[0].dtype.kind != "f" and is_column(actions[0], rows):
        # Choice 0 is an action like any other, so only a reward that no other step gets can tell.
        return bool(rewards) and np.count_nonzero(rewards[0]) == (stops - starts - 1).sum()
    # RLDS has the same fields, and its dummy action in the last row.
    return not any(all(map(is_blank, others.tolist())) for others in (starts + 1, stops - 1))


@functools.cache
def say_once() -> None:
    logging.getLogger(__name__).warning(
        "Each episode opens with a blank action, as Dreamer and DrQ write, so an observation is paired with the next "
        "row's action and reward. If that is wrong, remove each episode's first row."
    )
