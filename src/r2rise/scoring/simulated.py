"""Playing policies: all their episodes at once, with one network call a step."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from r2rise.environments.simulator import ActionSpace, Simulator
from r2rise.learners.interface import Policies


class Outcome(NamedTuple):
    """Arrays of (policies, episodes). A return is NaN when the policy or the environment gave NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    timed_out: np.ndarray


def evaluate(policies: Policies, simulator: Simulator, seeds: np.ndarray, random_actions: float = 0.0) -> Outcome:
    """Play policy i greedily on the episodes of seeds[i], taking a random action with the given probability."""
    episodes = min(seeds.shape[1], simulator.capacity)
    together = simulator.capacity // episodes
    outcome = Outcome(np.zeros(seeds.shape), np.zeros(seeds.shape, int), np.zeros(seeds.shape, bool))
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
    outcome = Outcome(np.zeros(seeds.size), np.zeros(seeds.size, int), np.zeros(seeds.size, bool))
    live = np.ones(seeds.size, bool)
    noise = [np.random.default_rng([seed, 1]) for seed in seeds.ravel()] if random_actions else []
    steps = 0
    while len(slots):
        outputs = policies.outputs(by_policy, live.reshape(seeds.shape)).reshape(seeds.size, -1)[slots]
        if not np.isfinite(outputs).all():
            broken = slots[~np.isfinite(outputs).all(axis=1)]
            outcome.returns[broken], live[broken] = np.nan, False
            slots = np.flatnonzero(live)
            continue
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
            outcome.lengths[ended], outcome.timed_out[ended], live[ended] = steps, ~step.terminated[over], False
            slots = slots[~over]
    return outcome
