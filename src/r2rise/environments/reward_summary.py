"""Scoring an episode by its best, last or mean reward, in any simulator."""

import numpy as np

from r2rise.environments.simulator import Simulator, Step


class RewardSummary:
    """Pays the summary as the last step's reward, so that everything downstream only sums rewards."""

    def __init__(self, simulator: Simulator, summary: str) -> None:
        self.simulator, self.summary = simulator, summary
        self.encoder, self.action_space = simulator.encoder, simulator.action_space
        self.capacity, self.episode_seconds = simulator.capacity, simulator.episode_seconds
        self.so_far, self.steps = np.zeros(0), np.zeros(0, int)

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        more = (0, max(0, slots.max() + 1 - len(self.steps)))
        self.so_far, self.steps = np.pad(self.so_far, more), np.pad(self.steps, more)
        self.so_far[slots], self.steps[slots] = -np.inf if self.summary == "max" else 0, 0
        return self.simulator.reset(slots, seeds)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        step = self.simulator.step(slots, actions)
        self.steps[slots] += 1
        if self.summary == "max":
            scores = self.so_far[slots] = np.maximum(self.so_far[slots], step.rewards)
        elif self.summary == "mean":
            self.so_far[slots] += step.rewards
            scores = self.so_far[slots] / self.steps[slots]
        else:
            scores = step.rewards
        return step._replace(rewards=np.where(step.terminated | step.truncated, scores, 0.0))
