"""Following a map in small steps.

A map is a gradient: it says which way to move, not how far. So each snippet has a logit, each round retrains on masks
drawn from those logits, and each round's own map moves them a little. The study's map is the first step.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from r2rise.attribution.estimators import ESTIMATORS
from r2rise.attribution.masks import episode_seeds
from r2rise.attribution.records import Records, Trial
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of
from r2rise.seeds import stream
from r2rise.stats import standardise

# How far a round moves the logits, as a standard deviation over the snippets.
STEP = 0.75
# The logit of a snippet whose effect is beyond doubt: it is always kept, or never.
SETTLED = 30.0
# Policies that play the same episodes, so that an easy start cannot pose as a good policy.
SHARING = 10


def logits_after(found: Finding, rounds: Sequence[Records]) -> np.ndarray:
    """A step whose round scores clearly worse than the last good one is taken again at half the length."""
    score, standouts = found.arrays["score"].copy(), found.facts["standouts"]
    settled = SETTLED * np.sign(score[standouts] - np.median(score))
    score[standouts] = np.median(score)
    start = np.full(len(score), scipy.special.logit(found.arrays["kept_share"].mean()))
    # Tempered, like a round's direction, so that a few snippets do not take the whole step.
    direction = standardise(np.sign(score) * np.abs(score) ** 0.6)
    step, reference = STEP, None
    for records in rounds:
        good = records[records.succeeded].with_agreement()
        if len(good) < 2 or (reference is not None and _clearly_lower(good.scores, reference)):
            step /= 2
        else:
            start, direction, reference = start + step * direction, _direction(good, records.succeeded), good.scores
    logits = start + step * direction
    logits[standouts] = settled
    return logits


def round_trials(evidence: Evidence, *, found: Reduction, rounds: Sequence[Batch], seed: int, episodes: int) -> Trials:
    logits = logits_after(evidence.finding(found), [records_of(evidence, batch) for batch in rounds])
    name = ("search", seed, len(rounds))

    def trial(i: int) -> Trial:
        mask = stream("mask", *name, i).random(len(logits)) < scipy.special.expit(logits)
        return Trial(mask, (*name, i), episode_seeds((*name, i // SHARING), episodes))

    return trial


def _direction(good: Records, succeeded: np.ndarray) -> np.ndarray:
    returns, sharing = good.returns.copy(), np.flatnonzero(succeeded) // SHARING
    for block in np.unique(sharing):
        returns[sharing == block] -= returns[sharing == block].mean(axis=0)
    # Where all policies agree alike, being kept is all that tells snippets apart.
    estimator = ESTIMATORS["covariance" if np.ptp(good.agreement, axis=0).any() else "banzhaf"]
    features = estimator.features(good.masks, good.agreement).astype(float)
    spread = np.maximum(np.linalg.norm(features, axis=0), 1e-15)
    weights = _in_main_directions(estimator.weights(returns), features / spread)
    # Halfway to a t statistic: otherwise a few snippets take the whole step and most never move.
    return standardise(weights @ features / np.sqrt(spread))


def _in_main_directions(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Policies differ in a few broad ways, which can move the return, and in many small ones, which add only noise."""
    sizes, directions = np.linalg.eigh(features @ features.T)
    return directions @ (weights @ directions * sizes / (sizes + 2 * sizes.mean() + 1e-30))


def _clearly_lower(scores: np.ndarray, reference: np.ndarray) -> bool:
    """A false alarm throws a whole round away, so the bar is high."""
    return bool(scores.mean() < reference.mean() - 3 * np.hypot(_error(scores), _error(reference)))


def _error(scores: np.ndarray) -> float:
    """Of a round's mean. Policies that play the same episodes share their luck."""
    means = np.array([part.mean() for part in np.split(scores, range(SHARING, len(scores), SHARING))])
    return float(np.sqrt(max(each.var() / max(len(each) - 1, 1) for each in (scores, means))))
