"""Choosing a better dataset in small steps, and checking it on seeds that played no part in the choice.

A map is a gradient: it says which way to move, not how far. So each snippet has a logit, each round retrains on masks
drawn from those logits, and each round's own map moves them a little.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from r2rise.attribution.estimators import ESTIMATORS, Fit
from r2rise.attribution.records import Records
from r2rise.stats import describe, is_positive, mean_interval, standardise

STEP = 1.0
ARMS = ("chosen", "all", "random")


def logits_after(rounds: Sequence[Records], snippets: int) -> np.ndarray:
    """A step whose round scores clearly worse than the last good one is taken again at half the length."""
    logits, start, direction = np.zeros((3, snippets))
    step, reference = STEP, None
    for records in rounds:
        good = records[records.succeeded]
        if reference is not None and (len(good) < 2 or _clearly_lower(good.scores, reference)):
            step /= 2
        elif len(good) >= 2:
            fit = Fit(ESTIMATORS["covariance"], snippets)
            fit.add(good.masks, good.returns, good.agreement)
            # Halfway to a t statistic: otherwise a few snippets take the whole step and most never move.
            direction = standardise(fit.sums / np.maximum(fit.feature_squares, 1e-30) ** 0.25)
            start, reference = logits, good.scores
        logits = start + step * direction
    return logits


def draw_mask(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.random(len(logits)) < expit(logits)


def choose(logits: np.ndarray) -> np.ndarray:
    return logits >= 0


def judge(rounds: Sequence[Records], check: Records) -> tuple[np.ndarray, dict[str, Any]]:
    """The snippets to keep, and the evidence. `check` holds one retrain of each arm in turn, on shared seeds."""
    chosen, everything, random = check.scores.reshape(-1, len(ARMS)).T
    over_all, over_random = mean_interval(chosen - everything), mean_interval(chosen - random)
    candidate = check.masks[0]
    adopted = is_positive(over_all) and bool(check.succeeded[:: len(ARMS)].all())
    facts = {
        "adopted": adopted,
        "snippets_chosen": int(candidate.sum()),
        "snippets": len(candidate),
        "repeats": len(chosen),
        "returns": {arm: mean_interval(scores) for arm, scores in zip(ARMS, (chosen, everything, random), strict=True)},
        "gain_over_all": over_all,
        "gain_over_random": over_random,
        "rounds": [mean_interval(records.scores) | {"kept": float(records.masks.mean())} for records in rounds],
        "retrains": len(check) + sum(map(len, rounds)),
        "failed": sum(int((~records.succeeded).sum()) for records in (*rounds, check)),
    }
    return candidate if adopted else np.ones_like(candidate), facts | {"verdict": _verdict(facts)}


def _clearly_lower(scores: np.ndarray, reference: np.ndarray) -> bool:
    error = np.sqrt(scores.var(ddof=1) / len(scores) + reference.var(ddof=1) / len(reference))
    return bool(scores.mean() < reference.mean() - 2 * error)


def _verdict(facts: dict[str, Any]) -> str:
    share = f"{facts['snippets_chosen'] / facts['snippets']:.0%} of the snippets"
    over_all, over_random = describe(facts["gain_over_all"], "+"), describe(facts["gain_over_random"], "+")
    fresh = f"On {facts['repeats']} fresh seeds"
    if not facts["adopted"]:
        unless = ", but some of its retrains failed" if is_positive(facts["gain_over_all"]) else ""
        return (
            f"Keep everything: curation found no set that is reliably better than all the data. {fresh} its best "
            f"candidate ({share}) scored {over_all} against all the data{unless}."
        )
    caveat = (
        "" if is_positive(facts["gain_over_random"]) else " So the gain may come from less data, not from this choice."
    )
    return (
        f"The curated set ({share}) trains a better policy. {fresh} it scored {over_all} against all the data, "
        f"and {over_random} against random sets of its size.{caveat}"
    )
