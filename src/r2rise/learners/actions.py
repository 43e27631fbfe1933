"""How a policy's inputs and outputs relate to recorded frames: its horizon, and the units of its actions."""

import dataclasses
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from r2rise.environments.simulator import ActionSpace


@dataclasses.dataclass(frozen=True)
class Horizon:
    """A policy sees `history` observations, predicts `chunk` actions, and takes the first `execute` of them."""

    history: int = 1
    chunk: int = 1
    execute: int = 1
    # For each entry of an action, the entry of the newest state that it is an offset from, if any.
    relative_to: tuple[int | None, ...] = ()

    @property
    def relative(self) -> np.ndarray:
        return np.array([entry is not None for entry in self.relative_to] or False)

    def origin(self, states: np.ndarray) -> np.ndarray:
        """From (..., state) to the (..., 1, action) that a chunk is measured from."""
        return np.where(self.relative, states[..., None, [entry or 0 for entry in self.relative_to]], 0)


class Units(NamedTuple):
    centre: np.ndarray
    radius: np.ndarray


def width_of(space: ActionSpace) -> int:
    """Numbers in one predicted action: a probability for each discrete action, or the entries of a continuous one."""
    return int(space.n) if isinstance(space, spaces.Discrete) else space.shape[0]


def without_outliers(actions: np.ndarray) -> np.ndarray:
    """Values clipped to three times the span that holds 98% of them, so that a wild reading sets no scale."""
    # NumPy is ten times faster down columns that are contiguous.
    actions = np.asfortranarray(actions)
    low, high = np.quantile(actions, [0.01, 0.99], axis=0, method="nearest")
    margin = np.where(high > low, high - low, np.inf)
    return actions.clip(low - margin, high + margin)


def action_units(space: spaces.Box, actions: np.ndarray, unbounded: np.ndarray | bool = False) -> Units:
    """Units that make actions about 1 in size: from the space's bounds where they are tight, or else from `actions`."""
    actions = without_outliers(actions)
    low, high = space.low.astype(float), space.high.astype(float)
    # Bounds that are infinite, or a stand-in for it, say nothing of the actions' size.
    tight = (high / 100 - low / 100 <= np.ptp(actions, axis=0)) & np.logical_not(unbounded)
    low, high = np.where(tight, low, 0), np.where(tight, high, 0)
    centre = np.where(tight, (high + low) / 2, actions.mean(axis=0, dtype=float))
    radius = np.where(tight, (high - low) / 2, actions.std(axis=0, dtype=float))
    constant = radius <= 1e-6 * np.maximum(np.abs(centre), 1e-3)
    return Units(centre.astype(np.float32), np.where(constant, 1, radius).astype(np.float32))
