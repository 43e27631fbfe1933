"""Many copies of an environment, of which only the unfinished ones are stepped."""

import math
from numbers import Real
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
    # The counted cost of one episode on one core. Plans use it in place of a clock.
    episode_seconds: float

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray: ...

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step: ...


class GymnasiumSimulator:
    capacity = 100

    def __init__(self, task: Task, first: gym.Env) -> None:
        self.task = task
        self.envs = [first]
        self.encoder = Encoder(self.envs[0].observation_space, task.observation_keys)
        space = self.envs[0].action_space
        if not (isinstance(space, spaces.Discrete) and space.start == 0) and not (
            isinstance(space, spaces.Box) and len(space.shape) == 1
        ):
            raise InputError(
                f"env: {task.id} has actions of {space}. Add a wrapper that makes them Discrete from 0, or a flat Box."
            )
        self.action_space: ActionSpace = space
        self.episode_seconds = _episode_seconds(self.envs[0], task.step_limit, images=self.encoder.images)
        self.remembers_episodes = _keeps_box2d_world(self.envs[0])

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        if self.remembers_episodes and seeds is not None:
            for slot in slots[slots < len(self.envs)]:
                self.envs[slot].close()
                self.envs[slot] = self.task.make_env()
        self.envs += [self._another() for _ in range(len(self.envs), slots.max() + 1)]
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

    def _another(self) -> gym.Env:
        env = self.task.make_env()
        if env.unwrapped is self.envs[0].unwrapped:
            raise InputError(f"env: {self.task.id} gives the same environment twice. Make a new one at each call.")
        return env


def image_episode_seconds(step_limit: int) -> float:
    return 0.1 + min(step_limit, 1200) * 6e-4


def _episode_seconds(env: gym.Env, step_limit: int, *, images: bool) -> float:
    """What the environment states, or else a guess by its kind."""
    stated = env.metadata.get("episode_seconds")
    if stated is not None:
        if not (isinstance(stated, Real) and 0 < float(stated) < math.inf):
            raise InputError(f"env: its metadata gives episode_seconds as {stated!r}. Give a number above 0.")
        return float(stated)
    if images:
        return image_episode_seconds(step_limit)
    mujoco = any("mujoco" in base.__module__ for base in type(env.unwrapped).__mro__)
    return min(step_limit, 1000) * (1.5e-4 if mujoco else 2.5e-5)


def _keeps_box2d_world(env: gym.Env) -> bool:
    """A world that outlives a reset orders its contacts by its past, so a seed alone would not decide an episode."""
    world = getattr(env.unwrapped, "world", None)
    if not type(world).__module__.startswith("Box2D"):
        return False
    env.reset(seed=0)
    return env.unwrapped.world is world  # type: ignore[attr-defined]
