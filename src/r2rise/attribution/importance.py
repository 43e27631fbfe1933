"""The importance map: a score for each snippet, in memory that does not grow with the retrains' agreement."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from r2rise.attribution import regression
from r2rise.attribution.estimators import ESTIMATORS, Fit
from r2rise.attribution.failures import Failures
from r2rise.attribution.holdout import FOLDS, Holdout, Prediction
from r2rise.attribution.records import Records
from r2rise.attribution.regression import MaskMatrix
from r2rise.attribution.steps import Batch, Evidence, Finding
from r2rise.attribution.tables import with_tables
from r2rise.stats import Interval, correlation_interval, is_positive, rank_correlation

# Retrains in a block.
BLOCK = 500
# Reads the retrains from the start, as pairs of a level and a block of that level's records.
Blocks = Callable[[], Iterable[tuple[int, Records]]]


def map_finding(evidence: Evidence, *, batches: Sequence[Batch], estimator: str) -> Finding:
    def blocks() -> Iterator[tuple[int, Records]]:
        return ((batch.options["level"], block) for batch in batches for block in evidence.blocks(batch, BLOCK))

    found = fit_map(blocks, evidence.snippets.lengths, estimator, episodes=evidence.snippets.episode)
    return with_tables(found, evidence.dataset, evidence.snippets)


def fit_map(
    blocks: Blocks, lengths: np.ndarray, estimator: str, *, episodes: np.ndarray | None = None, real_scores: bool = True
) -> Finding:
    """`lengths` and `episodes` have each snippet's frames and episode.

    What stands out in a proxy for the score is the proxy's quirk.
    """
    tally = _Tally(np.arange(len(lengths)) if episodes is None else episodes)
    checks = {name: Holdout(Fit(ESTIMATORS[name], len(lengths))) for name in sorted({estimator, "rise"})}
    for level, block in blocks():
        tally.failures.add(block)
        for good in _usable([block]):
            tally.add(level, good)
            for check in checks.values():
                check.add(good.masks, good.returns, good.agreement)
    if not tally.masks.blocks:
        raise tally.failures.error()
    levels, returns, episode_noise = np.hstack(tally.per_retrain)
    standouts = regression.find_standouts(tally.masks, returns) if real_scores else np.zeros(0, int)
    if len(standouts) and estimator == "covariance":
        checks[estimator] = _refit_without(standouts, blocks, tally.masks, returns)

    predictions = {name: check.result() for name, check in checks.items()}
    held_out = {name: Interval(mean=p.correlation, low=p.low, high=p.high) for name, p in predictions.items()}
    fit = checks[estimator].fit
    if estimator == "covariance":
        scores = _in_return_units(fit, predictions[estimator], tally, standouts)
        held_out[estimator] = scores.held_out or held_out[estimator]
    else:
        scores = _Scores(fit.scores, fit.standard_errors, np.zeros(len(lengths)))
    facts: dict[str, Any] = {
        "estimator": estimator,
        "retrains": tally.failures.retrains,
        "signal": is_positive(held_out[estimator]),
        "held_out": held_out,
        "standouts": standouts.tolist(),
        "failures": tally.failures.facts(),
        "episodes_at_step_limit": float(tally.timed_out / max(tally.episodes, 1)),
    }
    dropped = np.where(tally.dropped > 0, tally.dropped * lengths, np.nan)
    arrays = {
        "score": scores.score,
        "stderr": scores.stderr,
        "shared_stderr": scores.shared_stderr,
        "rise": checks["rise"].fit.scores,
        "dropped_agreement": tally.dropped_agreement / dropped,
        "kept_share": 1 - tally.dropped / len(returns),
        # For each retrain; the last is the variance that its finite episodes add to its mean return.
        "levels": levels,
        "returns": returns,
        "episode_noise": episode_noise,
    }
    return Finding(facts, arrays)


@dataclasses.dataclass
class _Scores:
    score: np.ndarray
    stderr: np.ndarray
    # The part of the error that like snippets have in common, which does not average out over an episode.
    shared_stderr: np.ndarray
    held_out: Interval | None = None


def _in_return_units(fit: Fit, prediction: Prediction, tally: "_Tally", standouts: np.ndarray) -> _Scores:
    """The standouts' own effects; for the rest, the covariance's and what the masks explain beyond it.

    Masks of one size cannot see a constant added to every score, so zero is the average of the rest.
    """
    masks, (_, returns, noise) = tally.masks, np.hstack(tally.per_retrain)
    by_agreement = prediction.scale * prediction.predicted
    alone = not by_agreement.any()
    direct = regression.regress(masks, returns - by_agreement, standouts, alone=alone, episode_noise=noise.mean())
    covariance = prediction.scale * fit.scores
    covariance -= np.delete(covariance, standouts).mean()
    sampling = prediction.scale * fit.standard_errors
    covariance[standouts] = sampling[standouts] = 0
    error, shared = (np.hypot(sampling * part, covariance * prediction.scale_error) for part in (1, tally.coherence))
    if np.delete(direct.score, standouts).any():  # the regression has corrected the covariance's errors as well
        error, shared = np.minimum([error, shared], direct.stderr)
    held_out = _held_out(masks, returns, by_agreement) if direct.score.any() else None
    return _Scores(covariance + direct.score, np.maximum(error, direct.stderr), shared, held_out)


def _held_out(masks: MaskMatrix, returns: np.ndarray, by_agreement: np.ndarray) -> Interval:
    """The regressions are made afresh for each fold, on the folds that the covariance was tested on."""
    fold_of = np.concatenate([np.arange(len(block)) % FOLDS for block in masks.blocks])
    predicted, alone = by_agreement.copy(), not by_agreement.any()
    for fold in np.unique(fold_of):
        others, left = masks.select(fold_of != fold), (returns - by_agreement)[fold_of != fold]
        score = regression.regress(others, left, regression.find_standouts(others, left), alone=alone).score
        predicted[fold_of == fold] += masks.select(fold_of == fold).sum_kept(score - score.mean())
    correlation = rank_correlation(masks.centre(predicted), masks.centre(returns))
    # Each pair of masks counts twice, once as each one's evidence for the other, which doubles the variance.
    return correlation_interval(correlation, masks.degrees_of_freedom // 2)


def _refit_without(standouts: np.ndarray, blocks: Blocks, masks: MaskMatrix, returns: np.ndarray) -> Holdout:
    """A snippet that wrecks a policy changes its agreement with all the others, which would then share the blame."""
    check, columns = Holdout(Fit(ESTIMATORS["covariance"], masks.snippets)), masks.columns(standouts)
    explained = masks.split(columns @ regression.standout_effects(masks, returns, standouts).score)
    good_blocks = _usable(block for _, block in blocks())
    for good, kept, effect in zip(good_blocks, masks.split(columns), explained, strict=True):
        check.add(good.masks, good.returns - effect[:, None], regression.without(kept, good.agreement))
    return check


def _usable(blocks: Iterable[Records]) -> Iterator[Records]:
    for block in blocks:
        good = block if block.succeeded.all() else block[block.succeeded]
        if len(good) >= 2:
            yield good.with_agreement()


def _coherence(agreement: np.ndarray, episode_of: np.ndarray) -> np.ndarray:
    """For each snippet, how far its episode's agreements move together: 1 if as one, and less as they cancel."""
    firsts = np.flatnonzero(np.diff(episode_of, prepend=-1))
    together, apart = (
        np.add.reduceat(agreement, firsts, axis=1).std(axis=0),
        np.add.reduceat(agreement.std(axis=0), firsts),
    )
    return np.divide(together, apart, out=np.ones(len(firsts)), where=apart > 0).clip(0, 1)[episode_of]


class _Tally:
    def __init__(self, episode_of: np.ndarray) -> None:
        snippets, self.episode_of = len(episode_of), episode_of
        self.coherence = np.ones(snippets)
        self.masks, self.failures = MaskMatrix([], snippets), Failures(snippets)
        self.dropped_agreement, self.dropped = np.zeros((2, snippets))
        self.per_retrain: list[np.ndarray] = []
        self.timed_out = self.episodes = 0

    def add(self, level: int, good: Records) -> None:
        if not self.masks.blocks:
            self.coherence = _coherence(good.agreement, self.episode_of)
        self.masks.blocks.append(np.packbits(good.masks, axis=1))
        self.dropped_agreement += (good.agreement * ~good.masks).sum(axis=0)
        self.dropped += (~good.masks).sum(axis=0)
        noise = good.returns.var(axis=1) / max(good.returns.shape[1] - 1, 1)
        self.per_retrain.append(np.array([np.full(len(good), level), good.scores, noise]))
        self.timed_out += good.timed_out.sum()
        self.episodes += good.timed_out.size
