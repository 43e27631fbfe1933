"""What a learner is given."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from r2rise.data.dataset import Dataset
from r2rise.environments.simulator import ActionSpace, Simulator
from r2rise.learners.policies import Policies


@dataclasses.dataclass(frozen=True)
class Problem:
    dataset: Dataset
    simulator: Simulator | None = None
    # Gives the convolutional layers of the expert that was recorded, for a recipe that `needs_expert`.
    expert_torso: Callable[[], Any] | None = None

    @property
    def observation_space(self) -> spaces.Space:
        return self.simulator.encoder.space if self.simulator else self.dataset.observation_space

    @property
    def action_space(self) -> ActionSpace:
        return self.simulator.action_space if self.simulator else self.dataset.action_space


class Lesson(NamedTuple):
    """One policy to train: the indices of the frames it may see, in order, and its seeds."""

    frames: np.ndarray
    init_seed: int
    batch_seed: int


class Learner(Protocol):
    """One whose policies' agreement has no columns says so with `has_agreement = False`."""

    def fit(self, lessons: Sequence[Lesson]) -> Policies:
        """A policy for each lesson, of which there are at most as many as the recipe's `stack`."""
        ...
