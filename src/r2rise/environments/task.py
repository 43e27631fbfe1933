"""What identifies an environment, and building it in Gymnasium."""

import dataclasses
from typing import Any

import ale_py
import gymnasium as gym

from r2rise import limits, usercode
from r2rise.environments.metrics import ScoreEpisode
from r2rise.errors import InputError

gym.register_envs(ale_py)

# Rows of the 84 x 84 frame, from the top and from the bottom, that show the score and lives.
INDICATOR_ROWS = {"breakout": (10, 0), "beam_rider": (16, 11)}


@dataclasses.dataclass(frozen=True)
class Task:
    id: str
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: list[tuple[str, dict[str, Any]]] = dataclasses.field(default_factory=list)
    observation_keys: list[str] | None = None
    indicators: tuple[int, int] | None = None
    max_episode_steps: int | None = None
    metric: str = "return"

    @property
    def spec(self) -> gym.envs.registration.EnvSpec:
        module, _, name = self.id.rpartition(":")
        try:
            if module:
                usercode.import_module(module)
            return gym.spec(name)
        except (gym.error.Error, ImportError) as error:
            raise InputError(
                f"env: {self.id!r} is unknown. {error} Give a Gymnasium id such as LunarLander-v3, "
                "or module:Env-v0 for one that another module registers."
            ) from error

    @property
    def game(self) -> str | None:
        """The ROM's name, for Atari."""
        spec = self.spec
        return spec.kwargs["game"] if spec.entry_point == "ale_py.env:AtariEnv" else None

    @property
    def indicator_rows(self) -> tuple[int, int]:
        return self.indicators or INDICATOR_ROWS.get(self.game or "", (0, 0))

    @property
    def is_plain(self) -> bool:
        return not self.kwargs and not self.wrappers and self.metric == "return"

    @property
    def step_limit(self) -> int:
        return self.max_episode_steps or self.spec.max_episode_steps or limits.EPISODE_STEPS

    def make_env(self) -> gym.Env:
        try:
            env = gym.make(self.spec, max_episode_steps=self.step_limit, disable_env_checker=True, **self.kwargs)
            for path, kwargs in self.wrappers:
                env = usercode.load(path)(env, **kwargs)
        except (TypeError, ImportError, gym.error.Error) as error:
            raise InputError(f"env: cannot build {self.id}: {error}. Check env_kwargs and wrappers.") from error
        return env if self.metric == "return" else ScoreEpisode(env, self.metric)
