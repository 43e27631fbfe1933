"""Scores that come from an episode's infos, or from a user's function."""

import copy
import difflib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from r2rise import usercode
from r2rise.config.environment import split_metric
from r2rise.errors import InputError

SUMMARISE: dict[str, Callable[[list[float]], Any]] = {"max": np.max, "last": lambda values: values[-1], "mean": np.mean}


class Rollout(NamedTuple):
    """One evaluation episode, as a user's metric receives it. There is one more observation than actions."""

    observations: list[Any]
    actions: list[Any]
    rewards: list[float]
    infos: list[dict[str, Any]]


class ScoreEpisode(gym.Wrapper):
    """Pays the metric as the last step's reward, so that everything downstream only sums rewards."""

    def __init__(self, env: gym.Env, metric: str) -> None:
        super().__init__(env)
        self.metric = metric
        self.function = usercode.load(metric) if ":" in metric else None
        source, self.summary = split_metric(metric)
        self.key = source.removeprefix("info.")

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.episode = Rollout([copy.deepcopy(observation)], [], [], [])
        self.values: list[float] = []
        self.keys: set[str] = set()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.function:
            step = (copy.deepcopy(observation), action, reward, dict(info))
            for history, value in zip(self.episode, step, strict=True):
                history.append(value)  # type: ignore[attr-defined]
        elif self.key in info:
            self.values.append(self._number(info[self.key], f"info[{self.key!r}] is"))
        else:
            self.keys.update(map(str, info))
        return observation, self._score() if terminated or truncated else 0.0, terminated, truncated, info

    def _score(self) -> float:
        if self.function:
            return self._number(self.function(self.episode), f"{self.metric} returned")
        if self.summary is None:
            return self._ever_true()
        if not self.values:
            raise InputError(f"metric: no step of an episode has info[{self.key!r}]. The keys are {sorted(self.keys)}.")
        return float(SUMMARISE[self.summary](self.values))

    def _ever_true(self) -> float:
        """A missing flag is false, since some environments set it only on success, unless it looks misspelt."""
        if number := next((value for value in self.values if value not in (0, 1)), None):
            raise InputError(
                f"metric: info[{self.key!r}] is a number such as {number:.3g}, not true or false. Say which value "
                f"scores an episode: {self.metric}.max, {self.metric}.last or {self.metric}.mean."
            )
        spellings = {_bare(key): key for key in self.keys}
        if not self.values and (meant := difflib.get_close_matches(_bare(self.key), spellings, 1, cutoff=0.9)):
            raise InputError(f"metric: no step's info has the key {self.key!r}. Use info.{spellings[meant[0]]}.")
        return float(any(self.values))

    @staticmethod
    def _number(value: Any, source: str) -> float:
        try:
            number = float(value.item() if isinstance(value, np.ndarray) else value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"metric: {source} {value!r:.80}. Make it one finite number in every episode.")
        return number


def _bare(key: str) -> str:
    return key.lower().removeprefix("is_")
