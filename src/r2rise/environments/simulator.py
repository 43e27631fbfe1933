"""Many copies of an environment, of which only the unfinished ones are stepped."""

from typing import NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from r2rise.data.observations import Encoder
from r2rise.environments.task import Task
from r2rise.errors import InputError

ActionSpace = spaces.Discrete | spaces.Box


class Step(NamedTuple):
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray | None = None


class Simulator(Protocol):
    """Copies are numbered slots, made when first reset. An episode depends on its seed and actions alone."""

    encoder: Encoder
    action_space: ActionSpace
    # How many slots are worth holding at once.
    capacity: int

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray: ...

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step: ...


class GymnasiumSimulator:
    capacity = 100

    def __init__(self, task: Task) -> None:
        self.task = task
        self.envs: list[gym.Env] = [task.make_env()]
        self.encoder = Encoder(self.envs[0].observation_space, task.observation_keys)
        space = self.envs[0].action_space
        if not (isinstance(space, spaces.Discrete) and space.start == 0) and not (
            isinstance(space, spaces.Box) and len(space.shape) == 1
        ):
            raise InputError(
                f"env: {task.id} has actions of {space}. Add a wrapper that makes them Discrete from 0, or a flat Box."
            )
        self.action_space: ActionSpace = space

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self.envs += [self.task.make_env() for _ in range(len(self.envs), slots.max() + 1)]
        each = [None] * len(slots) if seeds is None else seeds.tolist()
        return self.encoder.encode_steps([self.envs[i].reset(seed=s)[0] for i, s in zip(slots, each, strict=True)])

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        # Gymnasium checks a Python int against its space several times faster than a NumPy one.
        each = actions.tolist() if actions.ndim == 1 else actions
        steps = [self.envs[slot].step(action) for slot, action in zip(slots.tolist(), each, strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        return Step(
            self.encoder.encode_steps(list(observations)),
            np.array(rewards, float).reshape(-1),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
