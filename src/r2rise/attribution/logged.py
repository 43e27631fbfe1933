"""A map from logged rollouts, whose policies are never played: cross-validation over the rollouts is its only test.

A policy has a score from each group of rollouts, and the groups' errors are independent.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from r2rise.attribution.estimators import Covariance
from r2rise.attribution.importance import BLOCK, fit_map
from r2rise.attribution.records import Records
from r2rise.attribution.steps import Batch, Evidence, Finding
from r2rise.attribution.tables import with_tables
from r2rise.seeds import stream
from r2rise.stats import Interval, is_positive, standardise

SHUFFLES = 1000
# Policies that are never played are cheap.
MASKS = 400
# Below this, more of the differences between policies' scores is the rollouts' luck than is not.
LEAST_RELIABILITY = 0.5


def logged_map_finding(evidence: Evidence, *, batches: Sequence[Batch], estimator: str) -> Finding:
    def blocks() -> Iterator[tuple[int, Records]]:
        """Most of a score is its group's own constant, which says nothing of the policy."""
        for batch in batches:
            for block in evidence.blocks(batch, BLOCK):
                usual = block.returns[block.succeeded].sum(axis=0) / max(block.succeeded.sum(), 1)
                yield batch.options["level"], dataclasses.replace(block, returns=block.returns - usual)

    found = fit_map(blocks, evidence.snippets.lengths, estimator, real_scores=False)
    # Where agreement says nothing, the map from the masks alone stands.
    if estimator == "covariance" and (plain := _plain_covariance(block for _, block in blocks())).any():
        found.arrays["score"] = plain * found.arrays["score"].std()
    consistency = rollouts_agree(np.concatenate([block.returns[block.succeeded] for _, block in blocks()]))
    # Held-out masks are scored by the same rollouts, so predicting them would show nothing.
    found.facts |= {"signal": is_signal(consistency), "over_rollouts": consistency}
    # The rollouts' own luck is in every retrain's score, so more masks do not average it out.
    luck = np.abs(found.arrays["score"]).mean() * np.sqrt(max(1 - (consistency["mean"] or 0), 0))
    for name in ("stderr", "shared_stderr"):
        found.arrays[name] = np.hypot(found.arrays[name], luck)
    return with_tables(found, evidence.dataset, evidence.snippets)


def _plain_covariance(blocks: Iterable[Records]) -> np.ndarray:
    """No episode's luck is in these scores, so nothing is gained by ranking them, or by shrinking the weak sums."""
    usable = (block[block.succeeded].with_agreement() for block in blocks if block.succeeded.sum() >= 2)
    return standardise(np.sum([each.scores @ Covariance().features(each.masks, each.agreement) for each in usable], 0))


def is_signal(reliability: Interval) -> bool:
    return is_positive(reliability) and (reliability["mean"] or 0) >= LEAST_RELIABILITY


def rollouts_agree(scores: np.ndarray) -> Interval:
    """How far each group of rollouts prefers the policies that the others do, from centred (policies, groups) scores.

    It is the share of the mean score's variance that is not the rollouts' own noise. Outcomes that have nothing to do
    with the actions make each group's sign a coin toss, and tossing those coins again gives the interval.
    """
    products = scores.T @ scores
    total, own = products.sum(), np.trace(products)
    if not total > 0:
        return Interval(mean=0.0, low=0.0, high=0.0)
    signs = stream("rollout signs").choice([-1.0, 1.0], (SHUFFLES, len(products)))
    chance = np.einsum("si,si->s", signs @ products, signs) - own
    low, high = (total - own - np.quantile(chance, [0.975, 0.025])) / total
    return Interval(mean=max(float(1 - own / total), -1.0), low=max(float(low), -1.0), high=min(float(high), 1.0))
