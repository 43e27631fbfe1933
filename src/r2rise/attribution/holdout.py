"""How well a map predicts the returns of masks that it was not fitted on."""

import dataclasses

import numpy as np
import scipy

from r2rise.attribution.estimators import Fit
from r2rise.seeds import stream
from r2rise.stats import ranks, standardise

FOLDS, SHUFFLES = 10, 200
# Below this a rank correlation is too coarse for an interval.
FEWEST_MASKS = 8


@dataclasses.dataclass(frozen=True)
class Prediction:
    """Rank correlation of held-out masks' summed scores with their returns, and its 95% interval."""

    correlation: float
    low: float
    high: float
    # Return units for each unit of score, and that factor's standard error as a share of it.
    scale: float
    scale_error: float
    # Each retrain's summed scores, by the map of the other folds.
    predicted: np.ndarray


class Holdout:
    """Ten-fold cross-validation, done again on shuffled returns to learn how far chance moves the result.

    The folds' predictions depend on each other, so the textbook error of a correlation would be too small.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.snippets = len(fit.sums)
        # Row 0 is for the real returns and the others for shuffles of them.
        self.recentring = np.zeros((1 + SHUFFLES, self.snippets), np.float32)
        self.held_out = np.zeros((FOLDS, *self.recentring.shape), np.float32)
        self.blocks: list[tuple[np.ndarray, np.ndarray]] = []
        self.rng = stream("shuffles")

    def add(self, masks: np.ndarray, returns: np.ndarray, agreement: np.ndarray) -> None:
        weights, features = self.fit.add(masks, returns, agreement)
        orders = np.array([np.arange(len(masks)), *(self.rng.permutation(len(masks)) for _ in range(SHUFFLES))])
        shuffled = weights[orders].astype(np.float32)
        shifts, sums = np.zeros((1 + SHUFFLES, FOLDS), np.float32), np.zeros((FOLDS, self.snippets), np.float32)
        for fold in range(min(FOLDS, len(masks))):
            held, own = shuffled[:, fold::FOLDS], features[fold::FOLDS]
            if self.fit.estimator.centred:
                # Centre the other folds' weights afresh: their mean would give away the held-out returns.
                shifts[:, fold], sums[fold] = held.sum(axis=1) / max(len(masks) - len(own), 1), own.sum(axis=0)
            # held_out[fold] += weights @ own, without a temporary as large as the sum.
            scipy.linalg.blas.sgemm(
                1, own.T, (held + shifts[:, fold, None]).T, beta=1, c=self.held_out[fold].T, overwrite_c=True
            )
        self.recentring += shifts @ sums
        self.blocks.append((np.packbits(masks, axis=1), returns.mean(axis=1)[orders].T))

    def result(self) -> Prediction:
        maps, total = self.held_out, self.held_out.sum(axis=0) - self.recentring
        for fold in range(FOLDS):
            maps[fold] = self.fit.scores_from(total - maps[fold], share=1 - 1 / FOLDS)
            maps[fold] -= maps[fold].mean(axis=1, keepdims=True)
        correlations, return_squares, predicted_squares = np.zeros(1 + SHUFFLES), 0.0, 0.0
        real = []
        for packed, returns in self.blocks:
            masks = np.unpackbits(packed, axis=1, count=self.snippets)
            predicted = np.zeros_like(returns)
            for fold in range(FOLDS):
                predicted[fold::FOLDS] = masks[fold::FOLDS].astype(np.float32) @ maps[fold].T
            real.append(predicted[:, 0])
            pairs = (standardise(np.apply_along_axis(ranks, 0, values)) for values in (predicted, returns))
            correlations += np.prod(list(pairs), axis=0).sum(axis=0) / self.fit.retrains
            return_squares += len(masks) * returns[:, 0].var()
            predicted_squares += len(masks) * predicted[:, 0].var()

        fisher = np.arctanh(correlations.clip(-0.999, 0.999))
        error = max(fisher[1:].std(ddof=1), 1 / np.sqrt(max(self.fit.retrains - len(self.blocks) - 2, 1)))
        low, high = np.tanh(fisher[0] + scipy.special.ndtri([0.025, 0.975]) * error)
        if self.fit.retrains - len(self.blocks) + 1 < FEWEST_MASKS:
            low, high = -1, 1
        # Theory fixes the map's sign, so the scale uses the mean of the correlations that are not negative.
        z = fisher[0] / error
        positive = fisher[0] + error * np.exp(-(z**2) / 2 - scipy.special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        scale = np.tanh(positive) * np.sqrt(return_squares / predicted_squares) if predicted_squares else 0.0
        correlation, scale_error = float(correlations[0]), float(error / positive)
        return Prediction(correlation, float(low), float(high), float(scale), scale_error, np.concatenate(real))
