"""Recording an expert, with a share of the snippets optionally handed to a worse operator."""

import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces

from r2rise.config.environment import Record
from r2rise.data.store import Episode
from r2rise.environments.simulator import Simulator
from r2rise.errors import InputError
from r2rise.scoring.simulated import random_actions_in
from r2rise.seeds import seed_for, stream

Operator = Callable[[np.ndarray], np.ndarray]
# Episodes played side by side, and episodes tried for each one wanted.
WAVE, ATTEMPTS = 10, 10


@runtime_checkable
class StochasticOperator(Protocol):
    def __call__(self, observations: np.ndarray) -> np.ndarray: ...

    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions, and the log-probability of each."""
        ...

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray: ...


def record(
    simulator: Simulator, expert: Operator, second: Operator, settings: Record, snippet: int | str
) -> Iterator[Episode]:
    """With `settings.frames`, shorter episodes are discarded and longer ones cut, as in the paper."""
    kept, longest, allowed = 0, 0, ATTEMPTS * settings.episodes
    for first in range(0, allowed, WAVE):
        attempts = range(first, first + min(WAVE, allowed if settings.frames else settings.episodes - kept))
        for episode in _play(simulator, expert, second, settings, snippet, attempts):
            longest = max(longest, len(episode.actions))
            if len(episode.actions) >= (settings.frames or 1):
                kept += 1
                logging.info(
                    "episode %d: %d frames, return %.1f",
                    kept,
                    len(episode.actions),
                    np.sum(np.asarray(episode.rewards)),
                )
                yield episode
                if kept == settings.episodes:
                    return
    raise InputError(
        f"record.frames: only {kept} of {allowed} episodes reached {settings.frames} frames (the longest had "
        f"{longest}). Lower record.frames, or train the expert for longer."
    )


def second_operator(simulator: Simulator, expert: Operator, settings: Record) -> Operator:
    space, rng = simulator.action_space, stream("second operator", settings.seed)
    if settings.planted_operator == "random":
        return lambda observations: random_actions_in(space, len(observations), rng)
    if settings.planted_operator == "misaimed":
        offset = np.array(settings.planted_offset, np.float32)
        return lambda observations: expert(observations - offset)
    if isinstance(space, spaces.Discrete):
        return lambda observations: (expert(observations) + 1) % space.n
    mirror = np.where(
        space.bounded_below & space.bounded_above, np.nan_to_num(space.low) + np.nan_to_num(space.high), 0
    )
    return lambda observations: (mirror - expert(observations)).clip(space.low, space.high).astype(space.dtype)


def _play(
    simulator: Simulator, expert: Operator, second: Operator, settings: Record, snippet: int | str, attempts: range
) -> Iterator[Episode]:
    slots, seeds = np.arange(len(attempts)), [seed_for("record", settings.seed, i) for i in attempts]
    observations = simulator.reset(slots, np.array(seeds))
    stochastic = expert if isinstance(expert, StochasticOperator) else None
    turns = stream("turns", settings.seed, attempts[0])
    steps: list[list[tuple]] = [[] for _ in slots]
    endings = {}
    for time in itertools.count():
        if time == 0 or (isinstance(snippet, int) and time % snippet == 0):
            planted = turns.random(len(attempts)) < settings.planted_share
        if stochastic:
            actions, log_probability = stochastic.act(observations)
        else:
            actions, log_probability = expert(observations), np.zeros(len(slots))
        if (handed := planted[slots]).any():
            actions[handed] = second(observations[handed])
            if stochastic:
                log_probability[handed] = stochastic.log_probability(observations[handed], actions[handed])
        step = simulator.step(slots, actions)
        over = step.terminated | step.truncated | (time + 1 == settings.frames)
        for row, slot in enumerate(slots.tolist()):
            # A view would keep the whole wave's step in memory, for as long as any of its episodes.
            observation = observations[row : row + 1].copy()
            steps[slot].append((observation, actions[row], step.rewards[row], handed[row], log_probability[row]))
            if over[row]:
                endings[slot] = (step.observations[row, ...], bool(step.terminated[row]))
        slots, observations = slots[~over], step.observations[~over]
        if not len(slots):
            break
    for slot, seed in enumerate(seeds):
        frames, *columns = zip(*steps.pop(0), strict=True)
        actions, rewards, by_second, log_probability = map(np.array, columns)
        yield Episode(
            np.concatenate(frames),
            actions,
            rewards,
            *endings[slot],
            planted=by_second if settings.planted_share else None,
            seed=seed,
            expert_log_probability=log_probability if stochastic else None,
        )
