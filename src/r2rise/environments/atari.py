"""Atari on ALE's vector environment: 4 stacked grey 84 x 84 frames, whole games, unclipped rewards."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from r2rise.data.observations import Encoder
from r2rise.environments.simulator import ActionSpace, Step, image_episode_seconds
from r2rise.environments.task import ATARI_FRAME_SKIP, Task
from r2rise.errors import InputError

# What an id's registration and the vector environment both understand.
REGISTERED_SETTINGS = ("repeat_action_probability", "full_action_space", "continuous", "max_num_frames_per_episode")


def hide_indicators(observations: np.ndarray, rows: tuple[int, int]) -> np.ndarray:
    top, bottom = rows
    observations[..., :top, :] = 0
    observations[..., observations.shape[-2] - bottom :, :] = 0
    return observations


class AtariSimulator:
    """One ALE environment a slot, because a shared one has to keep stepping finished games."""

    capacity = 20

    def __init__(self, task: Task, threads: int) -> None:
        self.task, self.threads = task, threads
        self.rows, self.step_limit = task.indicator_rows, task.step_limit
        self.episode_seconds = image_episode_seconds(self.step_limit)
        self.envs = [self._make()]
        frames, actions = self.envs[0].single_observation_space, self.envs[0].single_action_space
        if not isinstance(actions, spaces.Discrete):
            raise InputError(f"env: {task.id} has continuous actions. Use the game's discrete ones.")
        shape = self._images(np.zeros((1, *(frames.shape or ())), np.uint8)).shape[1:]
        self.encoder = Encoder(spaces.Box(0, 255, shape, np.uint8), None)
        self.action_space: ActionSpace = actions
        self.action_names = [action.name for action in self.envs[0].ale.get_action_set()]
        self.lives: dict[int, int] = {}
        self.steps: dict[int, int] = {}

    def _make(self) -> AtariVectorEnv:
        registered = (self.task.spec.kwargs if self.task.spec else {}) | self.task.kwargs
        if variant := [key for key in ("mode", "difficulty") if registered.get(key) is not None]:
            raise InputError(
                f"env: {self.task.id} sets {' and '.join(variant)}, which ALE's vector environment cannot. Register it "
                "through a function that applies gymnasium's AtariPreprocessing, and it runs as any other environment."
            )
        settings: dict[str, Any] = {
            "repeat_action_probability": 0.25,
            "frameskip": ATARI_FRAME_SKIP,
            "reward_clipping": False,
        }
        settings |= {key: registered[key] for key in REGISTERED_SETTINGS if registered.get(key) is not None}
        try:
            return AtariVectorEnv(str(self.task.game), 1, num_threads=1, **settings | self.task.kwargs)
        except TypeError as error:
            raise InputError(f"env_kwargs: {error}. On Atari they go to ale_py's AtariVectorEnv.") from error

    def _images(self, frames: np.ndarray) -> np.ndarray:
        if frames.ndim == 5:  # in colour: each stacked frame gives three channels
            frames = np.moveaxis(frames, -1, 2).reshape(len(frames), -1, *frames.shape[2:4])
        return hide_indicators(frames, self.rows)

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self.envs += [self._make() for _ in range(len(self.envs), slots.max() + 1)]
        # A seed makes ALE load the game again, which takes as long as 200 steps. Nothing less will do: after a plain
        # reset, many games (BeamRider among them) still depend on the episodes that the slot played before.
        with ThreadPoolExecutor(self.threads) as pool:
            starts = pool.map(self._start, slots.tolist(), [None] * len(slots) if seeds is None else seeds.tolist())
        return self._images(np.concatenate(list(starts)))

    def _start(self, slot: int, seed: int | None) -> np.ndarray:
        observation, info = self.envs[slot].reset(seed=seed)
        self.lives[slot], self.steps[slot] = int(info["lives"][0]), 0
        return observation

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        if not set(actions.tolist()) <= set(range(self.action_space.n)):  # type: ignore[union-attr]
            raise ValueError(f"actions {actions} are outside {self.action_space}")  # ALE would hang
        order, actions = slots.tolist(), actions.astype(np.int64)
        results = []
        for i in range(len(order) + self.threads):
            if i >= self.threads:
                results.append(self._receive(order[i - self.threads]))
            if i < len(order):
                self.envs[order[i]].send(actions[i : i + 1])
        observations, *rest = (np.concatenate(column) for column in zip(*results, strict=True))
        return Step(self._images(observations), rest[0].astype(float), *rest[1:])

    def _receive(self, slot: int) -> tuple[np.ndarray, ...]:
        observation, reward, terminated, truncated, info = self.envs[slot].recv()
        life_lost = info["lives"] < self.lives[slot]
        self.lives[slot] = int(info["lives"][0])
        self.steps[slot] += 1
        return observation, reward, terminated, truncated | (self.steps[slot] >= self.step_limit), life_lost
