"""The policies from before and after curation, played from the same starts."""

from typing import Any

import numpy as np

from r2rise.data.batches import split
from r2rise.environments.simulator import Simulator, Step
from r2rise.learners import Policies
from r2rise.scoring.simulated import evaluate

# Of an episode that is watched; Atari's may last for tens of thousands.
MOST_STEPS = 2000


class Watched:
    """A simulator that keeps the observations and actions of the one episode that is played in it."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.observations: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator, name)

    def reset(self, slots: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        observations = self.simulator.reset(slots, seeds)
        self.observations, self.actions = [observations[0].copy()], []
        return observations

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Step:
        step = self.simulator.step(slots, actions)
        if len(self.actions) < MOST_STEPS:
            self.actions.append(actions[0].copy())
            self.observations.append(step.observations[0].copy())
        return step


def watch(policy: Policies, simulator: Simulator, seed: int, random_actions: float) -> tuple[np.ndarray, np.ndarray]:
    """The observations and actions of one episode."""
    watched: Any = Watched(simulator)
    evaluate(policy, watched, np.array([[seed]]), random_actions)
    return np.array(watched.observations[:-1]), np.array(watched.actions)


def first_states(simulator: Simulator, seeds: np.ndarray) -> np.ndarray | None:
    """The state in which each seed starts, if observations have one."""
    blocks = np.array_split(seeds, -(-len(seeds) // simulator.capacity))
    return split(np.concatenate([simulator.reset(np.arange(len(block)), block).copy() for block in blocks]))[1]


def typical_start(before: np.ndarray, after: np.ndarray) -> int:
    """The start with the median gain, so that the example is not the most flattering one."""
    return int(np.argsort(after - before, kind="stable")[(len(before) - 1) // 2])
