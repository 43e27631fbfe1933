"""The imitation library's behavioural cloning: an independent check on ours."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.data.types import TransitionMapping
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN

from r2rise.learners import hardware, training
from r2rise.learners.interface import Lesson, OnePolicy, Problem
from r2rise.learners.sb3 import SilentLogger, outputs_of


@dataclasses.dataclass
class ImitationBC:
    problem: Problem
    steps: int
    batch_size: int
    lr: float
    schedule: str
    hidden: Sequence[int] = ()
    network: str = "nature"
    early_stop: float = 0.0

    def fit(self, lessons: Sequence[Lesson]) -> OnePolicy:
        (lesson,), frames = lessons, self.problem.frames
        torch.manual_seed(lesson.init_seed)
        rng = np.random.default_rng(lesson.batch_seed)
        observation_space, action_space = self.problem.simulator.encoder.space, self.problem.action_space
        options = {"features_extractor_class": NatureCNN} if frames.images else {"activation_fn": torch.nn.ReLU}
        policy = ActorCriticPolicy(observation_space, action_space, lambda _: self.lr, list(self.hidden), **options)  # type: ignore[arg-type]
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
            (lambda images: images) if frames.images else training.standardiser(frames.observations(lesson.frames))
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
        frames = self.learner.problem.frames
        for batch in self.picks:
            observations = self.standardise(frames.observations(batch))
            yield {"obs": torch.from_numpy(observations), "acts": torch.from_numpy(frames.actions[batch])}
