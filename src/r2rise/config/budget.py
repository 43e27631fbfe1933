"""Settings of what a study retrains, and of what it gives."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from r2rise.config.fields import Count, Distinct, Filled, Listed, Natural, Number, Percent, Section

Estimator = Literal["covariance", "banzhaf", "rise"]
ExportFormat = Literal["npz", "imitation", "minari"]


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


class BudgetSettings(Section):
    masks: Annotated[int, Field(ge=2), Number] = 100
    levels: Annotated[list[Percent], Listed, Distinct, Filled] = [50]
    seeds: Annotated[list[Natural], Listed, Distinct, Filled] = [0]
    episodes: Count = 20
    estimator: Estimator = "covariance"
    controls: Natural = 10
    curves: Curves = Curves()
    curation: Curation = Curation()
    paper_figures: bool = False
