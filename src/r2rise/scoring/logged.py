"""Scoring policies without playing them: by how far they agree with the logged steps that went well."""

from functools import cached_property

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.learners import Policies
from r2rise.scoring import Outcome
from r2rise.scoring.critic import Advantages, advantages
from r2rise.scoring.outcomes import logged_rewards


class LoggedScorer:
    """A policy gets a score for each rollout: its agreement with each step, weighted by that step's advantage."""

    name = "rollouts"

    def __init__(self, rollouts: Dataset, outcomes: str | None = None, metric: str = "return") -> None:
        self.rollouts, self.rewards = rollouts, logged_rewards(rollouts, outcomes, metric)

    @cached_property
    def advantages(self) -> Advantages:
        return advantages(self.rollouts.state, self.rewards, self.rollouts.episode_ends)

    def columns(self, episodes: int) -> int:
        return len(self.rollouts.episode_ends)

    def score(self, policies: Policies, seeds: np.ndarray) -> Outcome:
        starts = self.rollouts.episode_ends - self.rollouts.episode_lengths
        weighted = policies.agreement(self.rollouts) * self.advantages.values
        return Outcome.zeros(len(policies), len(starts))._replace(returns=np.add.reduceat(weighted, starts, axis=1))
