"""Playing policies: all their episodes at once, with one network call a step."""

import dataclasses

import numpy as np
from gymnasium import spaces

from r2rise.environments.simulator import ActionSpace, Simulator
from r2rise.learners import OnePolicy, Policies
from r2rise.learners.actions import width_of
from r2rise.scoring import Outcome


@dataclasses.dataclass
class SimulatorScorer:
    simulator: Simulator
    # The probability that a step's action is replaced by a random one.
    random_actions: float = 0.0
    name = "simulator"

    def columns(self, episodes: int) -> int:
        return episodes

    def score(self, policies: Policies, seeds: np.ndarray) -> Outcome:
        return evaluate(policies, self.simulator, seeds, self.random_actions)

    def random_play(self, seeds: np.ndarray) -> np.ndarray:
        """The return of an episode of random actions, for each seed."""
        width = width_of(self.simulator.action_space)
        idle = OnePolicy(lambda observations: np.zeros((len(observations), width), np.float32))
        return evaluate(idle, self.simulator, seeds[None], random_actions=1).returns[0]


def evaluate(policies: Policies, simulator: Simulator, seeds: np.ndarray, random_actions: float = 0.0) -> Outcome:
    """Play policy i greedily on the episodes of seeds[i], taking a random action with the given probability."""
    episodes = max(1, min(seeds.shape[1], simulator.capacity))
    together = simulator.capacity // episodes
    outcome = Outcome.zeros(*seeds.shape)
    for first in range(0, len(policies), together):
        members = slice(first, first + together)
        for start in range(0, seeds.shape[1], episodes):
            block = (members, slice(start, start + episodes))
            played = _play(policies[members], simulator, seeds[block], random_actions)
            for whole, part in zip(outcome, played, strict=True):
                whole[block] = part.reshape(whole[block].shape)
    return outcome


def random_actions_in(space: ActionSpace, count: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n, size=count)
    bounded = space.bounded_below & space.bounded_above
    low, high = np.where(bounded, space.low, -1).astype(float), np.where(bounded, space.high, 1).astype(float)
    return rng.uniform(low, high, (count, *space.shape)).clip(space.low, space.high).astype(space.dtype)


def _play(policies: Policies, simulator: Simulator, seeds: np.ndarray, random_actions: float) -> Outcome:
    space, slots = simulator.action_space, np.arange(seeds.size)
    observations = np.ascontiguousarray(simulator.reset(slots, seeds.ravel()))
    by_policy = observations.reshape(*seeds.shape, *observations.shape[1:])
    outcome = Outcome(*(part[0] for part in Outcome.zeros(1, seeds.size)))
    live, act, steps = np.ones(seeds.size, bool), policies.start(seeds), 0
    noise = [np.random.default_rng([seed, 1]) for seed in seeds.ravel()] if random_actions else []
    while len(slots):
        outputs = act(by_policy, live.reshape(seeds.shape)).reshape(seeds.size, -1)[slots]
        if not np.isfinite(outputs).all():
            sound = np.isfinite(outputs).all(axis=1)
            _require_finite_observations(observations[slots[~sound]], steps)
            outcome.returns[slots[~sound]], live[slots[~sound]] = np.nan, False
            slots, outputs = slots[sound], outputs[sound]
            if not len(slots):
                break
        if isinstance(space, spaces.Discrete):
            actions = outputs.argmax(axis=1)
        else:
            actions = outputs.clip(space.low, space.high).astype(space.dtype)
        for row, slot in enumerate(slots if noise else ()):
            if noise[slot].random() < random_actions:
                actions[row] = random_actions_in(space, 1, noise[slot])[0]

        step = simulator.step(slots, actions)
        steps += 1
        observations[slots] = step.observations
        outcome.returns[slots] += step.rewards
        if (over := step.terminated | step.truncated).any():
            ended = slots[over]
            if not np.isfinite(outcome.returns[ended]).all():
                raise ValueError("the environment's reward, or the metric, was NaN or infinite")
            outcome.lengths[ended], outcome.timed_out[ended], live[ended] = steps, ~step.terminated[over], False
            slots = slots[~over]
    return outcome


def _require_finite_observations(observations: np.ndarray, step: int) -> None:
    if not np.isfinite(observations["state"] if observations.dtype.names else observations).all():
        raise ValueError(f"the environment's observation was NaN or infinite after {step} steps")
