"""The one expensive operation: masks in, a record for each mask out."""

import dataclasses
import logging
import time
from collections.abc import Sequence

import numpy as np

from r2rise.attribution.records import Records, Trial
from r2rise.data.snippets import Snippets
from r2rise.environments.simulator import Simulator
from r2rise.errors import DamagedCacheError, InputError
from r2rise.learners.interface import Learner, Lesson, Policies, Problem
from r2rise.scoring.simulated import evaluate
from r2rise.seeds import seed_for

# These say nothing about a mask, so they fail the job and are never cached as its result.
NOT_THE_MASKS_FAULT = (InputError, DamagedCacheError, ImportError, MemoryError, OSError)
OUT_OF_RESOURCES = ("out of memory", "can't allocate memory", "CUDA error", "CUBLAS_STATUS", "CUDNN_STATUS")


def agreement(policies: Policies, problem: Problem, snippets: Snippets) -> np.ndarray:
    """How closely each policy matches each snippet, summed over its frames.

    A frame counts sqrt(p) for a discrete action given probability p, and -log(1 + squared error / v) for a continuous
    one, where v is twice the actions' variance. Both temper the frames that a policy fits worst or best.
    """
    frames = problem.frames
    if not problem.discrete:
        radius = problem.action_units[1]
        scale = 2 * (frames.actions / radius).var(axis=0).sum() or 1.0
    per_frame = np.empty((len(policies), len(frames)), np.float32)
    size = 128 if frames.images else 256 if len(policies) > 1 else 4096
    for start in range(0, len(frames), size):
        part = slice(start, start + size)
        outputs, actions = policies.outputs(frames.observations(part)[None]), frames.actions[part]
        if problem.discrete:
            per_frame[:, part] = np.sqrt(outputs[:, np.arange(len(actions)), actions])
        else:
            per_frame[:, part] = -np.log1p((((outputs - actions) / radius) ** 2).sum(axis=2) / scale)
    return snippets.total(per_frame)


@dataclasses.dataclass
class Retrainer:
    learner: Learner
    problem: Problem
    snippets: Snippets
    simulator: Simulator
    episodes: int
    random_actions: float

    def retrain(self, trials: Sequence[Trial]) -> Records:
        """Train and evaluate trials together. One that fails is recorded as failed, and the others go on."""
        failure = "the mask keeps nothing"
        if all(trial.mask.any() for trial in trials):
            try:
                return self._attempt(trials)
            except Exception as error:
                if isinstance(error, NOT_THE_MASKS_FAULT) or any(sign in str(error) for sign in OUT_OF_RESOURCES):
                    raise
                logging.exception("a retrain failed")
                failure = f"{type(error).__name__}: {error}"[:300]
        if len(trials) > 1:
            return Records.join(self.retrain([trial]) for trial in trials)
        return Records(
            masks=trials[0].mask[None],
            agreement=np.full((1, len(self.snippets)), np.nan, np.float32),
            returns=np.full((1, self.episodes), np.nan),
            timed_out=np.zeros((1, self.episodes), bool),
            failure=np.array([failure]),
            seconds=np.zeros((1, 2)),
            curves=np.zeros((1, 0, 2)),
        )

    def _attempt(self, trials: Sequence[Trial]) -> Records:
        started = time.perf_counter()
        policies = self.learner.fit(
            [
                Lesson(self.snippets.frames(t.mask), seed_for("init", *t.name), seed_for("batches", *t.name))
                for t in trials
            ]
        )
        trained = time.perf_counter()
        seeds = np.array(
            [trial.episodes or [seed_for("episode", *trial.name, k) for k in range(self.episodes)] for trial in trials]
        )
        agreements = agreement(policies, self.problem, self.snippets)
        outcome = evaluate(policies, self.simulator, seeds, self.random_actions)
        finite = np.isfinite(outcome.returns).all(axis=1) & np.isfinite(agreements).all(axis=1)
        outcome.returns[~finite] = np.nan
        seconds = np.array([trained - started, time.perf_counter() - trained]) / len(trials)
        return Records(
            masks=np.array([trial.mask for trial in trials]),
            agreement=agreements,
            returns=outcome.returns,
            timed_out=outcome.timed_out,
            failure=np.where(finite, "", "the policy or the environment gave NaN or infinity; try a lower lr"),
            seconds=np.tile(seconds, (len(trials), 1)),
            curves=np.zeros((len(trials), 0, 2)) if policies.curves is None else policies.curves,
        )
