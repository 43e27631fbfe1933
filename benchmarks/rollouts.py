"""The LDS of a map from 100 logged rollouts of one policy: ours, and CUPID's from the same rollouts."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.attribution_peers import influence, sampled_rollouts
from benchmarks.evidence import DAMPINGS, UNSEEN, WORK, lds, random_masks, retrained
from benchmarks.harness import random_batches, say
from r2rise.attribution.logged import MASKS, logged_map_finding
from r2rise.attribution.masks import random_trials
from r2rise.attribution.records import Records
from r2rise.data.dataset import Dataset, unpack
from r2rise.learners import Lesson
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.scoring.logged import LoggedScorer

LOGGING_POLICIES = 6


def compare(unseen: Experiment, seed: int, folder: Path) -> tuple[float, float]:
    retrainer, truth, stack = retrainer_for(unseen), random_masks(unseen), unseen.recipe.stack
    policy = retrainer.learner.fit([Lesson(np.arange(len(retrainer.dataset)), seed, seed)])
    rollouts = sampled_rollouts(retrainer, policy, seed)
    theirs = max(lds(influence(retrainer, policy, rollouts, damping, seed), truth) for damping in DAMPINGS)

    unpack(rollouts, folder, retrainer.dataset.target)
    offline = dataclasses.replace(retrainer, scorer=LoggedScorer(Dataset(folder), demos=retrainer.dataset))
    trials = list(map(random_trials(unseen, level=50, seed=0, episodes=0), range(MASKS)))
    records = Records.join(offline.retrain(trials[first : first + stack]) for first in range(0, MASKS, stack))
    evidence: Any = SimpleNamespace(dataset=unseen.dataset, snippets=unseen.snippets, blocks=lambda *_: [records])
    found = logged_map_finding(evidence, batches=[random_batches(unseen)[0].batch], estimator="covariance")
    return lds(found.arrays["score"], truth), theirs


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    say("task", "r2rise", "CUPID")
    with contextlib.chdir(WORK), tempfile.TemporaryDirectory() as scratch:
        for experiment in retrained(**UNSEEN):
            pairs = [compare(experiment, seed, Path(scratch)) for seed in range(LOGGING_POLICIES)]
            say(
                experiment.source.env,
                *(f"{np.mean(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in zip(*pairs, strict=True)),
            )
