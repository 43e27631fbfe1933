"""Atari on ALE's vector environment: 4 stacked grey 84 x 84 frames, whole games, unclipped rewards."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from r2rise.data.observations import Encoder
from r2rise.environments.simulator import ActionSpace, Step
from r2rise.environments.task import Task
from r2rise.errors import InputError

FRAME_SKIP = 4
# ALE's own limit of 30 minutes of play.
GAME_STEPS = 108_000 // FRAME_SKIP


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
        self.rows = task.indicator_rows
        self.step_limit = task.max_episode_steps or GAME_STEPS
        self.envs = [self._make()]
        self.encoder = Encoder(self.envs[0].single_observation_space, None)
        assert isinstance(self.envs[0].single_action_space, spaces.Discrete)
        self.action_space: ActionSpace = self.envs[0].single_action_space
        self.lives: dict[int, int] = {}
        self.steps: dict[int, int] = {}

    def _make(self) -> AtariVectorEnv:
        settings = {
            "repeat_action_probability": self.task.spec.kwargs["repeat_action_probability"],
            "frameskip": FRAME_SKIP,
            "reward_clipping": False,
        }
        try:
            return AtariVectorEnv(str(self.task.game), 1, num_threads=1, **settings | self.task.kwargs)
        except TypeError as error:
            raise InputError(f"env_kwargs: {error}. On Atari they go to ale_py's AtariVectorEnv.") from error

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self.envs += [self._make() for _ in range(len(self.envs), slots.max() + 1)]
        # A seed makes ALE load the game again, which takes as long as 200 steps.
        with ThreadPoolExecutor(self.threads) as pool:
            starts = pool.map(self._start, slots.tolist(), [None] * len(slots) if seeds is None else seeds.tolist())
        return hide_indicators(np.concatenate(list(starts)), self.rows)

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
        return Step(hide_indicators(observations, self.rows), rest[0].astype(float), *rest[1:])

    def _receive(self, slot: int) -> tuple[np.ndarray, ...]:
        observation, reward, terminated, truncated, info = self.envs[slot].recv()
        life_lost = info["lives"] < self.lives[slot]
        self.lives[slot] = int(info["lives"][0])
        self.steps[slot] += 1
        return observation, reward, terminated, truncated | (self.steps[slot] >= self.step_limit), life_lost
