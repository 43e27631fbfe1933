"""The imitation library's behavioural cloning: an independent check on ours."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from imitation.algorithms.bc import BC
from imitation.data.types import TransitionMapping
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN

from r2rise.learners import hardware, training
from r2rise.learners.policies import OnePolicy
from r2rise.learners.problem import Lesson, Problem
from r2rise.learners.sb3 import SilentLogger, finite_box, outputs_of


class ImitationBC:
    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        self.problem, self.steps, self.batch_size = problem, settings["steps"], settings["batch_size"]
        self.lr, self.schedule = settings["lr"], settings["schedule"]
        self.hidden = [] if problem.dataset.images else settings["hidden"]

    def fit(self, lessons: Sequence[Lesson]) -> OnePolicy:
        (lesson,), dataset = lessons, self.problem.dataset
        torch.manual_seed(lesson.init_seed)
        rng = np.random.default_rng(lesson.batch_seed)
        observation_space, action_space = self.problem.observation_space, self.problem.action_space
        if isinstance(action_space, spaces.Box):
            action_space = finite_box(action_space, dataset.actions[lesson.frames])
        options = {"features_extractor_class": NatureCNN} if dataset.images else {"activation_fn": torch.nn.ReLU}
        policy = ActorCriticPolicy(observation_space, action_space, lambda _: self.lr, self.hidden, **options)  # type: ignore[arg-type]
        trainer = BC(
            observation_space=observation_space,
            action_space=action_space,
            policy=policy,
            rng=rng,
            batch_size=self.batch_size,
            optimizer_kwargs={"lr": self.lr},
            device=hardware.device(),
            custom_logger=SilentLogger(),
        )
        standardise = (
            (lambda images: images) if dataset.images else training.standardiser(dataset.observations(lesson.frames))
        )
        trainer.set_demonstrations(
            _Batches(
                self, lesson.frames[rng.integers(len(lesson.frames), size=(self.steps, self.batch_size))], standardise
            )
        )
        rates = iter(training.learning_rates(self.lr, self.schedule, self.steps)[1:])
        trainer.train(
            n_batches=self.steps,
            on_batch_end=lambda: trainer.optimizer.param_groups[0].update(lr=next(rates, 0)),
            progress_bar=False,
        )
        outputs = outputs_of(policy)
        return OnePolicy(lambda observations: outputs(standardise(observations)))


@dataclasses.dataclass
class _Batches:
    """imitation iterates more than once, and its own loader would copy every frame."""

    learner: ImitationBC
    picks: np.ndarray
    standardise: training.Transform

    def __iter__(self) -> Iterator[TransitionMapping]:
        dataset = self.learner.problem.dataset
        for batch in self.picks:
            observations = self.standardise(dataset.observations(batch))
            yield {"obs": torch.from_numpy(observations), "acts": torch.from_numpy(dataset.actions[batch])}
