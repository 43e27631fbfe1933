"""Settings of what a study retrains, and of what it gives."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from r2rise.config.fields import Count, Distinct, Filled, Listed, Natural, Number, Percent, Section
from r2rise.config.learners import Learner

Estimator = Literal["covariance", "banzhaf", "rise"]
ExportFormat = Literal["source", "npz", "imitation", "minari", "mask", "episodes"]


class Curves(Section):
    shares: Annotated[list[Percent], Listed, Distinct] = [10, 20, 30, 40, 50, 60, 70, 80, 90]
    repeats: Count = 3


class Curation(Section):
    budget: Natural = 300
    export: Annotated[list[ExportFormat], Listed, Distinct] = ["source", "npz"]

    @model_validator(mode="after")
    def _enough_to_check(self) -> Self:
        if 0 < self.budget < 40:
            raise ValueError("budget must be 0, which skips curation, or at least 40 retrains")
        return self


class BudgetSettings(Section):
    # Unset counts follow from what a retrain costs: see attribution/budget.py.
    masks: Annotated[int, Field(ge=2), Number] | None = None
    levels: Annotated[list[Percent], Listed, Distinct, Filled] = [50]
    seeds: Annotated[list[Natural], Listed, Distinct, Filled] = [0]
    episodes: Count | None = None
    max_retrains: Annotated[int, Field(ge=4), Number] | None = None
    stand_in: Learner | None = None
    estimator: Estimator = "covariance"
    controls: Natural = 10
    curves: Curves = Curves()
    curation: Curation = Curation()
    paper_figures: bool = False

    @model_validator(mode="after")
    def _the_papers_experiments_have_their_own_size(self) -> Self:
        if self.paper_figures and (self.max_retrains or self.stand_in):
            raise ValueError("paper_figures has retrains of its own: remove it, or max_retrains and stand_in")
        return self
