"""An environment that steps many copies of itself at once, as docs/extending.md describes."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from r2rise.environments.simulator import GymnasiumSimulator, Step
from r2rise.environments.task import Task


class BatchedSimulator(GymnasiumSimulator):
    """The single environment gives the spaces, and the object from its `make_batch` plays."""

    def __init__(self, task: Task, first: gym.Env) -> None:
        super().__init__(task, first)
        self.capacity = 100 if self.encoder.images else 1000
        self.batch = first.unwrapped.make_batch(self.capacity)  # type: ignore[attr-defined]
        self.steps, self.step_limit = np.zeros(self.capacity, int), task.step_limit

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self.steps[slots] = 0
        return self._encode(self.batch.reset(slots, [None] * len(slots) if seeds is None else seeds.tolist()))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        observations, rewards, terminated, truncated = self.batch.step(slots, actions)
        self.steps[slots] += 1
        return Step(self._encode(observations), rewards, terminated, truncated | (self.steps[slots] >= self.step_limit))

    def _encode(self, observations: Any) -> np.ndarray:
        return self.encoder.encode(observations if isinstance(observations, Mapping) else {None: observations})
