"""A user's own learner, as docs/plugins.md describes it."""

import dataclasses
import inspect
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from r2rise import usercode
from r2rise.config.learners import LearnerSettings
from r2rise.data.dataset import Dataset
from r2rise.data.windows import Windows
from r2rise.environments.simulator import ActionSpace
from r2rise.errors import InputError
from r2rise.learners.actions import Horizon, width_of
from r2rise.learners.policies import Actor, Policies
from r2rise.learners.problem import Learner, Lesson, Problem
from r2rise.learners.recipes import Recipe

FITS = ("fit_episodes", "fit_windows", "fit")
# Recorded episodes that a stateful policy is led through at once.
EPISODES_AT_ONCE = 100


class Piece(NamedTuple):
    """An unbroken run of kept frames: those of `episode` from frame `start` on."""

    observations: np.ndarray
    actions: np.ndarray
    episode: int
    start: int


class PluginRecipe(Recipe):
    def __init__(self, learner: str | type, config: LearnerSettings, *, images: bool) -> None:
        self.source = learner
        name = learner if isinstance(learner, str) else f"{learner.__module__}:{learner.__name__}"
        super().__init__(name, config, images=images)

    def prepare(self) -> None:
        self.settings = self.config.learner_kwargs.get(self.name, {})
        self.user_code = (self.name,) if isinstance(self.source, str) else ()
        self.seconds = 30.0 if self.images else 1.0

    def build(self, problem: Problem) -> Learner:
        # Loaded first, since whether it imports torch decides whether torch is set up.
        self.make = usercode.load(self.source) if isinstance(self.source, str) else self.source
        return super().build(problem)

    def learner(self, problem: Problem) -> Learner:
        try:
            inspect.signature(self.make).bind(None, None, seed=0, **self.settings)
        except TypeError as error:
            raise InputError(
                f"learners: {self.name} must take (observation_space, action_space, seed) and its learner_kwargs: "
                f"{error}."
            ) from error
        return PluginLearner(problem, self)


@dataclasses.dataclass
class PluginLearner:
    problem: Problem
    recipe: PluginRecipe

    def fit(self, lessons: Sequence[Lesson]) -> "PluginPolicy":
        (lesson,), problem, name = lessons, self.problem, self.recipe.name
        # A learner that ignores its seed should still be repeatable.
        random.seed(lesson.init_seed)
        np.random.seed(lesson.init_seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.manual_seed(lesson.init_seed)
        model = self.recipe.make(
            problem.observation_space, problem.action_space, seed=lesson.init_seed, **self.recipe.settings
        )
        fit = next((method for method in FITS if hasattr(model, method)), None)
        if not (fit and hasattr(model, "predict")):
            raise InputError(
                f"learners: {name} needs the methods fit(observations, actions) and predict(observations)."
            )
        dataset, frames, windows = problem.dataset, lesson.frames, Windows(problem.dataset.episode_ends, lesson.frames)
        horizon = None
        if fit == "fit_episodes":
            model.fit_episodes(list(_pieces(dataset, windows)))
        elif fit == "fit_windows":
            horizon = _horizon_of(model, name)
            ahead, valid = windows.ahead(frames, horizon.chunk)
            model.fit_windows(
                dataset.observations(windows.history(frames, horizon.history)), dataset.actions[ahead], valid
            )
        else:
            model.fit(dataset.observations(frames), dataset.actions[frames])
        policy = PluginPolicy(model, name, problem.action_space, horizon)
        return StatefulPolicy(model, name, problem.action_space, horizon) if policy.takes("starts") else policy


def _pieces(dataset: Dataset, windows: Windows) -> Iterator[Piece]:
    first = np.r_[0, dataset.episode_ends]
    for episode, start, stop in windows.pieces.tolist():
        frames = np.arange(start, stop) + first[episode]
        yield Piece(dataset.observations(frames), dataset.actions[frames], episode, start)


def _horizon_of(model: Any, name: str) -> Horizon:
    history, chunk = getattr(model, "history", 1), getattr(model, "chunk", 1)
    execute = getattr(model, "execute", chunk)
    if (
        not all(isinstance(count, int | np.integer) and count > 0 for count in (history, chunk, execute))
        or execute > chunk
    ):
        raise InputError(f"learners: {name} needs whole numbers from 1 for history, chunk and execute (at most chunk).")
    return Horizon(history, chunk, execute)


class PluginPolicy(Policies):
    """With a `horizon` the model takes windows and gives chunks; without, single observations and actions."""

    def __init__(self, model: Any, name: str, action_space: ActionSpace, horizon: Horizon | None) -> None:
        self.action_space, self.windowed, self.horizon = action_space, horizon is not None, horizon or Horizon()
        discrete = isinstance(action_space, spaces.Discrete)
        method = "predict_proba" if discrete and hasattr(model, "predict_proba") else "predict"
        self.predict, self.label = getattr(model, method), f"{name}.{method}"
        self.gives_choices = discrete and method == "predict"

    def takes(self, parameter: str) -> bool:
        try:
            return parameter in inspect.signature(self.predict).parameters
        except ValueError:  # a compiled method may have no signature
            return False

    def chunks(self, windows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self._checked(self.predict(windows[0] if self.windowed else windows[0, :, 0]), windows.shape[1])[None]

    def _checked(self, outputs: Any, count: int) -> np.ndarray:
        """As (count, chunk, width)."""
        values, steps, width = np.asarray(outputs, np.float32), self.horizon.chunk, width_of(self.action_space)
        shape = (count, *[steps] * self.windowed, *[width] * (not self.gives_choices))
        if values.size != np.prod(shape) or values.shape[:1] != (count,):
            raise InputError(f"learners: {self.label} gave shape {values.shape} where {shape} is needed.")
        if not self.gives_choices:
            return values.reshape(count, steps, width)
        one_hot = values.reshape(count, steps, 1) == np.arange(width)
        if not one_hot.any(axis=2).all():
            raise ValueError(f"{self.label} gave an action outside {self.action_space}")
        return one_hot.astype(np.float32)


class StatefulPolicy(PluginPolicy):
    """The model is called at every step, and told each row's episode and whether that has just started."""

    def __init__(self, model: Any, name: str, action_space: ActionSpace, horizon: Horizon | None) -> None:
        super().__init__(model, name, action_space, horizon)
        if self.windowed or not self.takes("episodes"):
            raise InputError(
                f"learners: a stateful {self.label} takes (observations, episodes, starts), and goes with fit or "
                "fit_episodes."
            )
        self.replayed: tuple[Dataset, np.ndarray] | None = None

    def start(self, seeds: np.ndarray) -> Actor:
        started = False

        def act(observations: np.ndarray, live: np.ndarray) -> np.ndarray:
            nonlocal started
            outputs = np.zeros((*live.shape, width_of(self.action_space)), np.float32)
            outputs[live] = self._step(observations[live], np.flatnonzero(live), starts=not started)
            started = True
            return outputs

        return act

    def recorded_chunks(self, dataset: Dataset, frames: np.ndarray) -> np.ndarray:
        if self.replayed is None or self.replayed[0] is not dataset:
            self.replayed = dataset, self._replay(dataset)
        return self.replayed[1][None, frames, None]

    def _replay(self, dataset: Dataset) -> np.ndarray:
        """Its output at every frame, when it is shown each recorded episode from the start."""
        outputs = np.empty((len(dataset), width_of(self.action_space)), np.float32)
        for group in range(0, len(dataset.episode_ends), EPISODES_AT_ONCE):
            ends, lengths = (
                each[group : group + EPISODES_AT_ONCE] for each in (dataset.episode_ends, dataset.episode_lengths)
            )
            for step in range(lengths.max()):
                live = np.flatnonzero(lengths > step)
                frames = ends[live] - lengths[live] + step
                outputs[frames] = self._step(dataset.observations(frames), live, starts=step == 0)
        return outputs

    def _step(self, observations: np.ndarray, episodes: np.ndarray, *, starts: bool) -> np.ndarray:
        outputs = self.predict(observations, episodes=episodes, starts=np.full(len(episodes), starts))
        return self._checked(outputs, len(episodes))[:, 0]
