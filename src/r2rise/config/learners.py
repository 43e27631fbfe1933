"""Settings of the learners, and of the logged rollouts that can score them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from r2rise.config.data import Paths, Text
from r2rise.config.fields import (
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

BUILT_IN_LEARNERS = ("bc", "gail", "imitation_bc", "command")
Learner = Annotated[str, one_of_or_import_path(*BUILT_IN_LEARNERS)]
# Frames in a history or a chunk.
LONGEST_WINDOW = 1000


class ImitationBC(Section):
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
        return defaults | self.model_dump(exclude_none=True, exclude=None if images else {"network", "early_stop"})


class BC(ImitationBC):
    warmup: Natural = 0
    loss: Literal["squared", "l1", "flow"] = "squared"
    history: Annotated[Count, Field(le=LONGEST_WINDOW)] = 1
    chunk: Annotated[Count, Field(le=LONGEST_WINDOW)] = 1
    execute: Count | None = None
    relative_to: Annotated[list[Natural | str | None], Listed] | None = None
    features: ImportPath | None = None

    @model_validator(mode="after")
    def _executes_part_of_a_chunk(self) -> Self:
        if (self.execute or 1) > self.chunk:
            raise ValueError(f"execute is the part of a chunk that is carried out: set chunk to {self.execute} or more")
        return self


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


class RolloutSettings(Section):
    rollouts: Paths | None = None
    outcomes: Text | None = None

    @model_validator(mode="after")
    def _outcomes_are_of_rollouts(self) -> Self:
        if self.outcomes and not self.rollouts:
            raise ValueError("outcomes says how logged rollouts went. Set rollouts too, or remove it")
        return self


class LearnerSettings(RolloutSettings):
    learners: Annotated[list[Learner], Listed, Distinct, Filled] = ["bc"]
    bc: BC = BC()
    imitation_bc: ImitationBC = ImitationBC()
    gail: GAIL = GAIL()
    learner_kwargs: dict[ImportPath, dict[str, Any]] = {}
    retrain_seconds: Positive | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
