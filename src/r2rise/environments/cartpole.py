"""CartPole on Gymnasium's own vectorised physics."""

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from r2rise.environments.simulator import GymnasiumSimulator, Step
from r2rise.environments.task import Task


class CartPoleSimulator(GymnasiumSimulator):
    """Starts come from the ordinary environment, because the vector one has a single seed for all its copies."""

    capacity = 1000

    def __init__(self, task: Task) -> None:
        super().__init__(task, task.make_env())
        self.episode_seconds = min(task.step_limit, 1000) * 1e-6
        self.physics = CartPoleVectorEnv(self.capacity, task.step_limit)
        self.physics.reset(seed=0)

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        starts, env = [], self.envs[0]
        for seed in [None] * len(slots) if seeds is None else seeds.tolist():
            env.reset(seed=seed)
            starts.append(env.unwrapped.state)  # type: ignore[attr-defined]
        assert self.physics.state is not None
        self.physics.state[:, slots] = np.transpose(starts)
        self.physics.steps[slots] = 0
        self.physics.prev_done[slots] = False
        return np.array(starts, np.float32)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        everyone = np.zeros(self.capacity, np.int64)
        everyone[slots] = actions
        observations, rewards, terminated, truncated, _ = self.physics.step(everyone)
        return Step(observations[slots], rewards[slots].astype(float), terminated[slots], truncated[slots])
