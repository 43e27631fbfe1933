"""Scores that users bring for their own command's policies: from an evaluation command, or by hand."""

import dataclasses
from typing import Any

import numpy as np

from r2rise.config.command import Command
from r2rise.learners.command_run import Run
from r2rise.scoring import Outcome
from r2rise.scoring.external_table import scores_by_hand


@dataclasses.dataclass
class ExternalScorer:
    """Episode k starts from the first seed plus k, as evaluation scripts usually do. Steps are not counted."""

    command: Command

    def __post_init__(self) -> None:
        self.name: str = self.command.scorer

    def columns(self, episodes: int) -> int:
        return episodes and (self.command.episodes or episodes)

    def score(self, policies: Any, seeds: np.ndarray) -> Outcome:
        episodes = self.columns(seeds.shape[1])
        outcome = Outcome.zeros(len(policies), episodes)
        for row, run in enumerate(policies.runs if episodes else ()):
            # Halved, so that the last episode's seed still fits in 31 bits.
            outcome.returns[row] = self._scores(run, episodes, int(seeds[row, 0]) // 2)
        return outcome

    def _scores(self, run: Run, episodes: int, seed: int) -> np.ndarray:
        if self.name == "hand":
            return scores_by_hand(run.folder.parent, run.folder.name, range(seed, seed + episodes))
        return run.evaluate(episodes, seed)
