"""The earlier call forms, until their callers have moved."""

from typing import Any

from r2rise.learners import problem
from r2rise.learners.policies import OnePolicy, Policies
from r2rise.learners.problem import Learner, Lesson

__all__ = ["Learner", "Lesson", "OnePolicy", "Policies", "Problem"]


class Problem(problem.Problem):
    def __init__(self, frames: Any, task: Any, simulator: Any, expert: Any = None) -> None:
        def torso() -> Any:
            import importlib

            load = importlib.import_module("r2rise.experts.load")
            return load.load_trained(expert, simulator)[0].features_extractor.torso

        super().__init__(frames, simulator, torso)

    @property
    def frames(self) -> Any:
        return self.dataset
