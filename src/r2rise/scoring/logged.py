"""Scoring policies without playing them, from logged rollouts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.learners import Policies
from r2rise.scoring import Outcome, critic
from r2rise.scoring.action_values import action_values
from r2rise.scoring.outcomes import logged_rewards

# Rollouts are dealt into this many groups, which the verdict compares.
GROUPS = 20


class LoggedScorer:
    """A policy gets a score from each group of rollouts: the worth of its own actions in the logged states.

    Where no state predicts how a rollout goes, it is its agreement with each step, weighted by the return to come.
    """

    name = "rollouts"

    def __init__(
        self, rollouts: Dataset, outcomes: str | None = None, metric: str = "return", *, demos: Dataset
    ) -> None:
        self.rollouts, self.demos = rollouts, demos
        self.rewards, self.groups = logged_rewards(rollouts, outcomes, metric), min(GROUPS, len(rollouts.episode_ends))

    def columns(self, episodes: int) -> int:
        return self.groups

    def score(self, policies: Policies, seeds: np.ndarray) -> Outcome:
        return Outcome.zeros(len(policies), self.groups)._replace(returns=self._score(policies))

    @cached_property
    def _score(self) -> Callable[[Policies], np.ndarray]:
        rollouts, states, ends = self.rollouts, self.rollouts.state, self.rollouts.episode_ends
        rewards = critic.net_rewards(states, self.rewards, ends)
        returns = critic.sums_ahead(rewards, ends, 1)
        # The mean over the groups is then the score from all of them.
        shares = self.groups * (critic.episode_and_time(ends)[0][:, None] % self.groups == np.arange(self.groups))
        if states is not None and len(rollouts) > len(ends) and critic.state_predicts(states, returns, ends):
            return action_values(rollouts, self.demos, rewards[:, None] * shares).of
        weights = returns[:, None] * shares / len(ends)
        return lambda policies: policies.agreement(rollouts) @ weights
