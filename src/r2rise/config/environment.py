"""Settings of the environment, and of the expert that is recorded in it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from r2rise.config.fields import (
    IMPORT_PATH,
    Count,
    Distinct,
    Filled,
    ImportPath,
    Listed,
    Natural,
    Number,
    Positive,
    Section,
    Share,
    one_of_or_import_path,
)

BUILT_IN_OPERATORS = ("misaimed", "contrary", "random")
Rows = Annotated[int, Field(ge=0, le=41), Number]
# The ways to sum up a number over an episode, and what each is called.
SUMMARIES = {"max": "best", "last": "final", "mean": "mean"}


def split_metric(metric: str) -> tuple[str, str | None]:
    """What is measured, and its summary if it has one: info.coverage.max gives ("info.coverage", "max")."""
    source, _, summary = metric.rpartition(".")
    return (source, summary) if summary in SUMMARIES and source != "info" else (metric, None)


def score_name(metric: str) -> str:
    """What a policy's score is called in results."""
    if metric == "return":
        return metric
    if ":" in metric:
        return "score"
    source, summary = split_metric(metric)
    name = source.removeprefix("info.").removeprefix("is_").replace("_", " ")
    return f"{SUMMARIES[summary]} {name}" if summary else f"{name} rate"


def _metric(value: str) -> str:
    if re.fullmatch(rf"return|info\.[^:]+|reward\.({'|'.join(SUMMARIES)})", value) or IMPORT_PATH.fullmatch(value):
        return value
    raise ValueError(
        "use return; info.KEY for a flag (info.is_success); info.KEY or reward followed by .max, .last or .mean for "
        "a number (info.coverage.max); or an import path my_module:score"
    )


def _wrapper(value: Any) -> Any:
    if isinstance(value, dict) and len(value) == 1:
        return next((path, kwargs or {}) for path, kwargs in value.items())
    return (value, {}) if isinstance(value, str) else value


class PPO(Section):
    """Unset values come from experts/recipe.py."""

    envs: Count | None = None
    n_steps: Annotated[int, Field(ge=2), Number] | None = None
    batch_size: Annotated[int, Field(ge=2), Number] | None = None
    n_epochs: Count | None = None
    learning_rate: Positive | None = None
    gamma: Share | None = None
    gae_lambda: Share | None = None
    clip_range: Positive | None = None
    ent_coef: Share | None = None


class Expert(Section):
    policy: str | None = None
    pretrained: bool = True
    steps: Count | None = None
    seed: Natural = 0
    ppo: PPO = PPO()


class Record(Section):
    episodes: Count = 20
    frames: Count | None = None
    greedy: bool | None = None
    seed: Natural = 0
    planted_share: Share = 0.0
    planted_operator: Annotated[str, one_of_or_import_path(*BUILT_IN_OPERATORS)] = "contrary"
    planted_offset: Annotated[list[float], Listed] | None = None

    def with_defaults(self, *, atari: bool) -> "Record":
        """Atari is recorded as in the paper."""
        defaults: dict[str, Any] = {"frames": 1000, "greedy": False} if atari else {"greedy": True}
        return Record(**defaults | self.model_dump(exclude_none=True))


class EnvironmentSettings(Section):
    env: Annotated[list[str], Listed, Distinct, Filled] = ["LunarLander-v3"]
    env_kwargs: dict[str, Any] = {}
    wrappers: Annotated[list[Annotated[tuple[ImportPath, dict[str, Any]], BeforeValidator(_wrapper)]], Listed] = []
    indicators: tuple[Rows, Rows] | None = None
    max_episode_steps: Count | None = None
    metric: Annotated[str, AfterValidator(_metric)] = "return"
    random_actions: Share | None = None
    expert: Expert = Expert()
    record: Record = Record()
