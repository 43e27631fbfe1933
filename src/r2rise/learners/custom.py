"""A user's own learner, as docs/extending.md describes it."""

import inspect
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise import usercode
from r2rise.errors import InputError
from r2rise.learners.interface import Lesson, OnePolicy, Problem


class CustomLearner:
    def __init__(self, problem: Problem, path: str, kwargs: dict[str, Any]) -> None:
        self.problem, self.path, self.kwargs = problem, path, kwargs
        self.build = usercode.load(path)
        try:
            inspect.signature(self.build).bind(None, None, seed=0, **kwargs)
        except TypeError as error:
            raise InputError(
                f"learners: {path} must take (observation_space, action_space, seed) and its learner_kwargs: {error}."
            ) from error

    def fit(self, lessons: Sequence[Lesson]) -> OnePolicy:
        (lesson,), frames = lessons, self.problem.frames
        # A learner that ignores its seed should still be repeatable.
        random.seed(lesson.init_seed)
        np.random.seed(lesson.init_seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.manual_seed(lesson.init_seed)
        spaces = (self.problem.simulator.encoder.space, self.problem.action_space)
        model = self.build(*spaces, seed=lesson.init_seed, **self.kwargs)
        if not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(
                f"learners: {self.path} needs the methods fit(observations, actions) and predict(observations)."
            )
        model.fit(frames.observations(lesson.frames), frames.actions[lesson.frames])
        return OnePolicy(lambda observations: self._outputs(model, observations))

    def _outputs(self, model: Any, observations: np.ndarray) -> np.ndarray:
        count, width, discrete = len(observations), self.problem.width, self.problem.discrete
        method = "predict_proba" if discrete and hasattr(model, "predict_proba") else "predict"
        values = np.asarray(getattr(model, method)(observations), np.float32)
        choices = discrete and method == "predict"
        if values.size != count * (1 if choices else width) or len(values) != count:
            shape = (count,) if choices else (count, width)
            raise InputError(f"learners: {self.path}.{method} gave shape {values.shape} where {shape} is needed.")
        if not choices:
            return values.reshape(count, width)
        one_hot = values.reshape(count, 1) == np.arange(width)
        if not one_hot.any(axis=1).all():
            raise ValueError(f"{self.path}.predict gave an action outside {self.problem.action_space}")
        return one_hot.astype(np.float32)
