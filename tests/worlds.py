"""Worlds whose snippets have known effects, and whole studies run in them without training anything."""

import dataclasses
import types
from collections.abc import Callable
from pathlib import Path

import numpy as np

from r2rise.attribution import masks as masking
from r2rise.attribution.budget import Costs
from r2rise.attribution.design import designs
from r2rise.attribution.importance import fit_map
from r2rise.attribution.records import SKIPPED, Records
from r2rise.config import Config
from r2rise.data.snippets import Snippets
from r2rise.seeds import stream


def records(masks, scores, agreement=None):
    """A NaN score is a failed retrain. Without agreement, the records are those of a learner that gives none."""
    masks, scores = np.array(masks, bool), np.array(scores, float)
    count, returns = len(masks), scores.reshape(len(masks), -1)
    agreement = np.zeros((count, 0)) if agreement is None else agreement
    failure = np.where(masks.any(axis=1), np.where(np.isnan(returns).any(axis=1), "it broke", ""), SKIPPED)
    rest = (np.zeros(returns.shape, bool), failure, np.ones((count, 2)), np.zeros((count, 0, 2)))
    return Records(masks, np.array(agreement, np.float32), returns, *rest)


def halves(snippets, count, seed, level=50):
    return np.array([masking.random_mask(snippets, level, seed, i) for i in range(count)])


def fitted(estimator, *blocks):
    return fit_map(lambda: blocks, np.ones(blocks[0][1].masks.shape[1], int), estimator)


@dataclasses.dataclass
class World:
    """Evidence for a design. A policy's true score is `quality` of its mask, and training and episodes add noise."""

    count: int
    quality: Callable
    training_noise: float = 1.0
    episode_noise: float = 1.0
    # From masks and their policies' scores to their agreement.
    agreement: Callable | None = None
    expert_log_probability: np.ndarray | None = None
    groups: np.ndarray | None = None
    # Another learner's `quality`, by its name.
    others: dict = dataclasses.field(default_factory=dict)

    def run(self, costs=Costs(0.1, 0.1), **settings):  # noqa: B008
        ends = np.arange(1, self.count + 1)
        self.snippets, self.done = Snippets.cut(ends, 1), {}
        self.dataset = _Dataset(
            episode_ends=ends, rewards=None, planted=None, folder=Path(), groups=self.groups,
            expert_log_probability=self.expert_log_probability,
        )  # fmt: skip
        config = Config(**settings)
        learner = config.learners[0]
        self.design = designs("world", {learner: config}, {learner: costs, config.stand_in: costs})[learner]
        return self.found("summary").facts

    def found(self, name):
        return self.finding(self.design.reductions[name])

    def finding(self, reduction):
        if reduction not in self.done:
            self.done[reduction] = reduction.compute(self)
        return self.done[reduction]

    def blocks(self, batch, size):
        if batch not in self.done:
            self.done[batch] = self.retrain(batch)
        return (self.done[batch][start : start + size] for start in range(0, batch.count, size))

    def retrain(self, batch):
        trials, quality = (
            list(map(batch.trials(self), range(batch.count))),
            self.others.get(batch.learner, self.quality),
        )
        masks, scores = np.array([trial.mask for trial in trials]), np.full((batch.count, batch.episodes), np.nan)
        for row, trial in zip(scores, trials, strict=True):
            if trial.mask.any():
                rng = stream(trial.name, trial.mask.tobytes())
                # Policies on the same episodes share half of their luck.
                luck = stream(trial.episodes).normal(size=len(row)) + rng.normal(size=len(row))
                row[:] = quality(trial.mask) + self.training_noise * rng.normal() + self.episode_noise * luck / 2**0.5
        return records(masks, scores, self.agreement and self.agreement(masks, scores.mean(axis=1)))

    def random_play(self):
        return np.array([-1000.0, -1001])


class _Dataset(types.SimpleNamespace):
    def __len__(self):
        return len(self.episode_ends)
