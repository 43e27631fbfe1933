"""A simulator as a stable-baselines3 vector environment."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from r2rise.environments.simulator import Simulator, Step


class SimulatorVecEnv(VecEnv):
    """`finished_returns` always has whole episodes' true returns, whatever the learner is told."""

    def __init__(self, simulator: Simulator, copies: int, *, seed: int) -> None:
        self.simulator = simulator
        self.slots = np.arange(copies)
        self.rng = np.random.default_rng(seed)
        self.returns = np.zeros(copies)
        self.finished_returns: list[float] = []
        super().__init__(copies, simulator.encoder.space, simulator.action_space)

    def reset(self) -> np.ndarray:
        self.returns[:] = 0
        return self.simulator.reset(self.slots, self.rng.integers(2**31, size=self.num_envs))

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def signal(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and episode ends that the learner is told of. On Atari: signs, and an end at each lost life."""
        over = step.terminated | step.truncated
        return (step.rewards, over) if step.life_lost is None else (np.sign(step.rewards), over | step.life_lost)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self.simulator.step(self.slots, self.actions)
        self.returns += step.rewards
        over = step.terminated | step.truncated
        rewards, done = self.signal(step)
        infos: list[dict[str, Any]] = [{} for _ in self.slots]
        for slot in np.flatnonzero(done):
            infos[slot]["terminal_observation"] = step.observations[slot].copy()
            infos[slot]["TimeLimit.truncated"] = bool(step.truncated[slot] and not step.terminated[slot])
        if over.any():
            self.finished_returns += self.returns[over].tolist()
            self.returns[over] = 0
            step.observations[over] = self.simulator.reset(self.slots[over], None)
        return step.observations, rewards.astype(np.float32), done, infos

    def close(self) -> None:
        """The simulator belongs to the caller."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def set_attr(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError

    def env_method(self, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError
