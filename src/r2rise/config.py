"""Every setting of a study, typed. docs/configuration.md describes them for users."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

BUILT_IN_LEARNERS = ("bc", "gail", "imitation_bc")
BUILT_IN_OPERATORS = ("misaimed", "contrary", "random")
STUDY_WIDE = ("name", "env", "device", "overrides")
BUDGETS = ("masks", "levels", "seeds", "controls", "curves", "curation", "retrain_seconds")
PER_LEARNER = (*BUILT_IN_LEARNERS, *BUDGETS, "estimator")
IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")


def _not_yes_or_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("list each entry once")
    return values


def _folder_name(name: str) -> str:
    if not name or name.startswith(".") or len(os.fsencode(name)) > 200 or re.search(r"[/\\{}<>\x00-\x1f]", name):
        raise ValueError("it names one folder under results/: use up to 200 bytes, no / \\ { } < > and no leading dot")
    return name


def _one_of_or_import_path(*names: str) -> AfterValidator:
    def check(value: str) -> str:
        if value in names or IMPORT_PATH.fullmatch(value):
            return value
        raise ValueError(f"use {', '.join([*names, 'an import path such as my_module:Name'])}")

    return AfterValidator(check)


def _metric(value: str) -> str:
    if value == "return" or re.fullmatch(r"info\.[^:]+", value) or IMPORT_PATH.fullmatch(value):
        return value
    raise ValueError("use return, info.KEY for a success rate (info.is_success), or an import path my_module:score")


def _wrapper(value: Any) -> Any:
    if isinstance(value, dict) and len(value) == 1:
        return next((path, kwargs or {}) for path, kwargs in value.items())
    return (value, {}) if isinstance(value, str) else value


Number = BeforeValidator(_not_yes_or_no)
Count = Annotated[int, Field(ge=1), Number]
Natural = Annotated[int, Field(ge=0), Number]
Percent = Annotated[int, Field(ge=1, le=99), Number]
Rows = Annotated[int, Field(ge=0, le=41), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Positive = Annotated[float, Field(gt=0), Number]
Listed = BeforeValidator(_as_list)
Distinct = AfterValidator(_distinct)
Filled = Field(min_length=1)
ImportPath = Annotated[str, _one_of_or_import_path()]
Learner = Annotated[str, _one_of_or_import_path(*BUILT_IN_LEARNERS)]
Estimator = Literal["covariance", "banzhaf", "rise"]
ExportFormat = Literal["npz", "imitation", "minari"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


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
    planted_operator: Annotated[str, _one_of_or_import_path(*BUILT_IN_OPERATORS)] = "contrary"
    planted_offset: Annotated[list[float], Listed] | None = None


class BC(Section):
    """Unset values depend on the observations: see `for_observations`."""

    hidden: Annotated[list[Count], Listed] = [64, 64]
    network: Literal["nature", "compact"] = "nature"
    steps: Count | None = None
    batch_size: Count | None = None
    lr: Positive | None = None
    schedule: Literal["linear", "constant"] = "linear"
    early_stop: Annotated[float, Field(ge=0, le=0.5), Number] = 0.0

    def for_observations(self, *, images: bool) -> dict[str, Any]:
        defaults = (
            {"steps": 4000, "batch_size": 32, "lr": 1e-3} if images else {"steps": 1000, "batch_size": 64, "lr": 1e-2}
        )
        unused = {"hidden"} if images else {"network", "early_stop"}
        return defaults | self.model_dump(exclude_none=True, exclude=unused)


class GAIL(Section):
    steps: Count = 160_000
    hidden: Annotated[list[Count], Listed] = [64, 64]
    envs: Count = 16
    n_steps: Annotated[int, Field(ge=2), Number] = 128
    batch_size: Annotated[int, Field(ge=2), Number] = 256
    n_epochs: Count = 10
    lr: Positive = 2e-3
    schedule: Literal["linear", "constant"] = "linear"
    gamma: Share = 0.98
    ent_coef: Share = 0.0
    demo_batch_size: Count = 512
    discriminator_updates: Count = 8
    encoder: Literal["random", "expert"] = "random"


class Curves(Section):
    shares: Annotated[list[Percent], Listed, Distinct] = [10, 20, 30, 40, 50, 60, 70, 80, 90]
    repeats: Count = 3


class Curation(Section):
    budget: Natural = 300
    export: Annotated[list[ExportFormat], Listed, Distinct] = ["npz"]

    @model_validator(mode="after")
    def _enough_to_check(self) -> Self:
        if 0 < self.budget < 40:
            raise ValueError("budget must be 0, which skips curation, or at least 40 retrains")
        return self


class Override(Section):
    """Settings for some of a study's environments or learners; an empty list means all."""

    env: Annotated[list[str], Listed] = []
    learner: Annotated[list[str], Listed] = []
    set: dict[str, Any]

    @model_validator(mode="after")
    def _only_what_may_differ(self) -> Self:
        if shared := [key for key in self.set if key in STUDY_WIDE or (self.learner and key not in PER_LEARNER)]:
            raise ValueError(f"{shared} cannot differ between {'learners' if self.learner else 'environments'}")
        return self


class Config(Section):
    name: Annotated[str, AfterValidator(_folder_name)] = "study"
    env: Annotated[list[str], Listed, Distinct, Filled] = ["LunarLander-v3"]
    env_kwargs: dict[str, Any] = {}
    wrappers: Annotated[list[Annotated[tuple[ImportPath, dict[str, Any]], BeforeValidator(_wrapper)]], Listed] = []
    observation_keys: Annotated[list[str], Listed, Distinct, Filled] | None = None
    indicators: tuple[Rows, Rows] | None = None
    max_episode_steps: Count | None = None
    metric: Annotated[str, AfterValidator(_metric)] = "return"
    random_actions: Share | None = None

    demos: str | None = None
    action_scale: Literal["environment", "unit"] | None = None
    expert: Expert = Expert()
    record: Record = Record()
    snippet: Count = 10

    learners: Annotated[list[Learner], Listed, Distinct, Filled] = ["bc"]
    bc: BC = BC()
    imitation_bc: BC = BC()
    gail: GAIL = GAIL()
    learner_kwargs: dict[ImportPath, dict[str, Any]] = {}

    masks: Annotated[int, Field(ge=2), Number] = 100
    levels: Annotated[list[Percent], Listed, Distinct, Filled] = [50]
    seeds: Annotated[list[Natural], Listed, Distinct, Filled] = [0]
    episodes: Count = 20
    estimator: Estimator = "covariance"

    retrain_seconds: Positive | None = None
    controls: Natural = 10
    curves: Curves = Curves()
    curation: Curation = Curation()
    paper_figures: bool = False
    device: Literal["auto", "cpu", "cuda"] = "auto"
    overrides: list[Override] = []
