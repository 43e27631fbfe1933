"""Every setting of a study, typed. docs/configuration.md describes them for users."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from r2rise.config.budget import BudgetSettings
from r2rise.config.command import CommandSettings
from r2rise.config.data import DataSettings
from r2rise.config.environment import EnvironmentSettings
from r2rise.config.fields import Listed, Section
from r2rise.config.learners import BUILT_IN_LEARNERS, LearnerSettings

STUDY_WIDE = ("name", "env", "device", "overrides")
BUDGETS = ("masks", "levels", "seeds", "controls", "curves", "curation", "retrain_seconds", "max_retrains", "stand_in")
PER_LEARNER = (*BUILT_IN_LEARNERS, *BUDGETS, "estimator")


def _folder_name(name: str) -> str:
    if not name or name.startswith(".") or len(os.fsencode(name)) > 200 or re.search(r"[/\\{}<>\x00-\x1f]", name):
        raise ValueError("it names one folder under results/: use up to 200 bytes, no / \\ { } < > and no leading dot")
    return name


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


class Config(BudgetSettings, CommandSettings, LearnerSettings, DataSettings, EnvironmentSettings):
    name: Annotated[str, AfterValidator(_folder_name)] = "study"
    watch: Annotated[list[str], Listed] = []
    overrides: list[Override] = []
