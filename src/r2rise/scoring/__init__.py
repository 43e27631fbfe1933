"""Scorers: policies in, a score for each policy out."""

from typing import NamedTuple, Protocol

import numpy as np

from r2rise.learners import Policies


class Outcome(NamedTuple):
    """Arrays of (policies, episodes). A return is NaN when the policy gave NaN or infinity."""

    returns: np.ndarray
    # Steps that were played.
    lengths: np.ndarray
    timed_out: np.ndarray

    @classmethod
    def zeros(cls, policies: int, episodes: int) -> "Outcome":
        return cls(*(np.zeros((policies, episodes), kind) for kind in (float, int, bool)))


class Scorer(Protocol):
    # Where the scores come from: simulator, rollouts, command or hand.
    name: str

    def columns(self, episodes: int) -> int:
        """How many returns a policy gets when it is given this many seeds."""
        ...

    def score(self, policies: Policies, seeds: np.ndarray) -> Outcome:
        """`seeds` is (policies, episodes), and may have no columns."""
        ...
