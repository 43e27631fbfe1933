"""What identifies an environment, and building it in Gymnasium."""

import contextlib
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from r2rise import limits, usercode
from r2rise.config.environment import split_metric
from r2rise.environments.metrics import ScoreEpisode
from r2rise.errors import InputError

gym.register_envs(ale_py)

# Rows of the 84 x 84 frame, from the top and from the bottom, that show the score and lives.
INDICATOR_ROWS = {"breakout": (10, 0), "beam_rider": (16, 11)}
ATARI_ENTRY_POINTS = ("ale_py.env:AtariEnv", "ale_py:AtariEnv", ale_py.AtariEnv)
ATARI_FRAME_SKIP = 4
# ALE's own limit of 30 minutes of play.
ATARI_FRAMES = 108_000


@dataclasses.dataclass(frozen=True)
class Task:
    # A Gymnasium id, module:Env-v0 or module:function. With a factory it is only a name.
    id: str
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: list[tuple[str, dict[str, Any]]] = dataclasses.field(default_factory=list)
    observation_keys: list[str] | None = None
    indicators: tuple[int, int] | None = None
    max_episode_steps: int | None = None
    metric: str = "return"
    # A function of `kwargs` that makes the environment.
    factory: Callable[..., gym.Env] | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """The registration, or None for an environment that a function makes."""
        source = self._source
        return source if isinstance(source, EnvSpec) else None

    @property
    def game(self) -> str | None:
        """The ROM's name, for Atari played from the screen."""
        spec = self.spec
        if spec and spec.entry_point in ATARI_ENTRY_POINTS and spec.kwargs.get("obs_type") != "ram":
            return spec.kwargs["game"]
        return None

    @property
    def indicator_rows(self) -> tuple[int, int]:
        return self.indicators or INDICATOR_ROWS.get(self.game or "", (0, 0))

    @property
    def reward_summary(self) -> str | None:
        source, summary = split_metric(self.metric)
        return summary if source == "reward" else None

    @property
    def scores_by_reward(self) -> bool:
        """Other metrics need each step's info, which only a single Gymnasium environment gives."""
        return self.metric == "return" or self.reward_summary is not None

    @property
    def is_unwrapped(self) -> bool:
        """Whether nothing but a step limit stands between the registered class and the policy."""
        spec = self.spec
        made_by_class = spec and not spec.additional_wrappers and inspect.isclass(_entry_point(spec))
        return bool(made_by_class) and not self.wrappers and self.scores_by_reward

    @property
    def is_plain(self) -> bool:
        return self.spec is not None and not self.kwargs and not self.wrappers and self.scores_by_reward

    @functools.cached_property
    def own_step_limit(self) -> int | None:
        source = self._source
        if isinstance(source, EnvSpec):
            return self._game_steps(source) if self.game else source.max_episode_steps
        with self._building(), contextlib.closing(self._checked(source(**self.kwargs))) as env:
            return env.spec.max_episode_steps if env.spec else None

    @property
    def step_limit(self) -> int:
        return self.max_episode_steps or self.own_step_limit or limits.EPISODE_STEPS

    def make_env(self) -> gym.Env:
        env = self._build(self.kwargs)
        return env if self.scores_by_reward else ScoreEpisode(env, self.metric)

    def make_rendering_env(self) -> gym.Env | None:
        """One whose `render` gives an RGB picture, if there is such. On Atari the observations are the pictures."""
        if self.game:
            return None
        env = self._build(self.kwargs)
        if env.render_mode == "rgb_array":
            return env
        env.close()
        source = self._source
        takes_mode = isinstance(source, EnvSpec) or "render_mode" in inspect.signature(source).parameters
        if takes_mode and "rgb_array" in env.metadata.get("render_modes", ()):
            return self._build(self.kwargs | {"render_mode": "rgb_array"})
        return None

    @property
    def _source(self) -> EnvSpec | Callable[..., gym.Env]:
        if self.factory:
            return self.factory
        module, _, name = self.id.rpartition(":")
        try:
            function = getattr(usercode.import_module(module), name, None) if module else None
            return function if callable(function) and name not in gym.registry else gym.spec(name)
        except (gym.error.Error, ImportError) as error:
            raise InputError(
                f"env: {self.id!r} is unknown. {error} Give a Gymnasium id such as LunarLander-v3, "
                "module:Env-v0 for one that another module registers, or module:function for one that it makes."
            ) from error

    def _build(self, kwargs: dict[str, Any]) -> gym.Env:
        source = self._source
        with self._building():
            if isinstance(source, EnvSpec):
                env = gym.make(source, max_episode_steps=self.step_limit, disable_env_checker=True, **kwargs)
            else:
                env = gym.wrappers.TimeLimit(self._checked(source(**kwargs)), self.step_limit)
            for path, options in self.wrappers:
                env = usercode.load(path)(env, **options)
        return env

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ImportError, gym.error.Error) as error:
            raise InputError(f"env: cannot build {self.id}: {error}. Check env_kwargs and wrappers.") from error

    def _checked(self, env: Any) -> gym.Env:
        if not isinstance(env, gym.Env):
            raise InputError(f"env: {self.id} must return one Gymnasium environment, but gave {env!r:.80}.")
        return env

    def _game_steps(self, spec: EnvSpec) -> int:
        """An id counts its limits in frames, or in steps of its own frame skip."""
        frames = (spec.kwargs | self.kwargs).get("max_num_frames_per_episode") or ATARI_FRAMES
        if spec.max_episode_steps:
            frames = min(frames, spec.max_episode_steps * np.mean(spec.kwargs.get("frameskip", ATARI_FRAME_SKIP)))
        return math.ceil(frames / self.kwargs.get("frameskip", ATARI_FRAME_SKIP))


def _entry_point(spec: EnvSpec) -> Any:
    named = spec.entry_point
    return gym.envs.registration.load_env_creator(named) if isinstance(named, str) else named
