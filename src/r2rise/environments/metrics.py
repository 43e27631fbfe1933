"""Scores other than the return."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from r2rise import usercode
from r2rise.errors import InputError


class Rollout(NamedTuple):
    """One evaluation episode, as a user's metric receives it. There is one more observation than actions."""

    observations: list[Any]
    actions: list[Any]
    rewards: list[float]
    infos: list[dict[str, Any]]


def success(key: str) -> Callable[[Rollout], float]:
    """1 when `info[key]` is true at any step."""

    def score(episode: Rollout) -> float:
        flags = [info[key] for info in episode.infos if key in info]
        if not flags:
            present = sorted({name for info in episode.infos for name in info})
            raise InputError(f"metric: no step's info has the key {key!r}. Its keys are {present}.")
        return float(any(flags))

    return score


class ScoreEpisode(gym.Wrapper):
    """Pays the metric as the last step's reward, so that everything downstream only sums rewards."""

    def __init__(self, env: gym.Env, metric: str) -> None:
        super().__init__(env)
        self.score = success(metric.removeprefix("info.")) if ":" not in metric else usercode.load(metric)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.episode = Rollout([copy.deepcopy(observation)], [], [], [])
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        step = (copy.deepcopy(observation), action, reward, dict(info))
        for history, value in zip(self.episode, step, strict=True):
            history.append(value)  # type: ignore[attr-defined]
        paid = float(self.score(self.episode)) if terminated or truncated else 0.0
        return observation, paid, terminated, truncated, info
