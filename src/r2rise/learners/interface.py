"""What a learner is given and what it hands back."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from r2rise.data.dataset import Dataset
from r2rise.environments import Task
from r2rise.environments.simulator import ActionSpace, Simulator


@dataclasses.dataclass(frozen=True)
class Problem:
    frames: Dataset
    task: Task
    simulator: Simulator
    expert: Path | None = None

    @property
    def action_space(self) -> ActionSpace:
        return self.simulator.action_space

    @property
    def discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    @property
    def width(self) -> int:
        """Numbers in a policy's output."""
        space = self.action_space
        return int(space.n) if isinstance(space, spaces.Discrete) else space.shape[0]

    @functools.cached_property
    def action_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Centre and radius that bring continuous actions to about [-1, 1], whatever units they are in."""
        space, actions = self.action_space, self.frames.actions
        assert isinstance(space, spaces.Box)
        # Bounds that are infinite, or a stand-in for it, say nothing of the actions' size.
        loose = space.high.astype(float) - space.low > 100 * np.ptp(actions, axis=0)
        low, high = np.where(loose, actions.min(axis=0), space.low), np.where(loose, actions.max(axis=0), space.high)
        return (high + low) / 2, np.where(high > low, (high - low) / 2, 1).astype(np.float32)


class Lesson(NamedTuple):
    """One policy to train: the indices of the frames it may see, and its seeds."""

    frames: np.ndarray
    init_seed: int
    batch_seed: int


class Policies(Protocol):
    """Trained policies, run together."""

    # For each policy, rows of (environment steps, mean return), if the learner has any.
    curves: np.ndarray | None

    def __len__(self) -> int: ...

    def __getitem__(self, members: slice) -> "Policies": ...

    def outputs(self, observations: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        """(policies, N, ...) observations to (policies, N, width) action probabilities or continuous actions.

        A first axis of 1 shows the same observations to all. Rows that are not `wanted` may hold anything.
        """
        ...


class Learner(Protocol):
    def fit(self, lessons: Sequence[Lesson]) -> Policies:
        """Learners that do not stack are given one lesson at a time."""
        ...


@dataclasses.dataclass
class OnePolicy:
    """`Policies` from a function of a batch of observations."""

    function: Callable[[np.ndarray], np.ndarray]
    curves: np.ndarray | None = None

    def __len__(self) -> int:
        return 1

    def __getitem__(self, members: slice) -> "OnePolicy":
        return self

    def outputs(self, observations: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        if wanted is None:
            return self.function(observations[0])[None]
        some = self.function(observations[wanted])
        outputs = np.zeros((*wanted.shape, some.shape[1]), some.dtype)
        outputs[wanted] = some
        return outputs
