"""Estimators: from retrains' masks, returns and agreement to a score for each snippet.

Each is a sum over retrains i of weight[i] * feature[i, j], taken block by block. A block holds masks of one level,
so neither the level nor memory depends on the other blocks.
"""

from typing import Protocol

import numpy as np

from r2rise.stats import normal_scores, ranks, standardise

# In standard deviations of a snippet's agreement: the most that being trained on it, or one odd policy, may move it.
CAP = 2.5
# A score of t standard errors is multiplied by t^2 / (t^2 + SHRINK).
SHRINK = 3.0
# Scores are divided by this power of their agreement's spread, since a wide spread brings noise with it.
DAMPING = 0.15


class Estimator(Protocol):
    # Whether weights and features sum to zero in a block, and whether scores are already in return units.
    centred: bool
    in_return_units: bool

    def weights(self, returns: np.ndarray) -> np.ndarray:
        """From the returns of (retrains, episodes)."""
        ...

    def features(self, masks: np.ndarray, agreement: np.ndarray) -> np.ndarray: ...

    def divisor(self, feature_squares: np.ndarray, retrains: int) -> np.ndarray | int: ...

    def shrink(self, sums: np.ndarray, feature_squares: np.ndarray) -> np.ndarray: ...


class Rise:
    """The paper's equation 3: score[j] = sum_i return[i] * mask[i, j] / (E[mask] * N)."""

    centred, in_return_units = False, True

    def weights(self, returns: np.ndarray) -> np.ndarray:
        return returns.mean(axis=1)

    def features(self, masks: np.ndarray, agreement: np.ndarray) -> np.ndarray:
        return masks * (masks.size / np.count_nonzero(masks))

    def divisor(self, feature_squares: np.ndarray, retrains: int) -> np.ndarray | int:
        return retrains

    def shrink(self, sums: np.ndarray, feature_squares: np.ndarray) -> np.ndarray:
        return sums


class Banzhaf(Rise):
    """score[j] = mean return of the masks that keep j - mean return of those that drop it."""

    centred = True

    def weights(self, returns: np.ndarray) -> np.ndarray:
        means = returns.mean(axis=1)
        return means - means.mean() if np.ptp(means) else np.zeros_like(means)

    def features(self, masks: np.ndarray, agreement: np.ndarray) -> np.ndarray:
        return masks - masks.mean(axis=0, dtype=np.float32)

    def divisor(self, feature_squares: np.ndarray, retrains: int) -> np.ndarray | int:
        return np.where(feature_squares > 0, feature_squares, 1)


class Covariance(Rise):
    """score[j] = mean_i rank_score(return[i]) * agreement[i, j], shrunk where it is weak.

    It asks whether policies that behave more like snippet j do better.
    """

    centred, in_return_units = True, False

    def weights(self, returns: np.ndarray) -> np.ndarray:
        # Ranking single episodes as well keeps one lucky landing from making a policy look good.
        by_episode = ranks(returns.ravel()).reshape(returns.shape).mean(axis=1)
        return standardise(normal_scores(returns.mean(axis=1)) + standardise(by_episode))

    def divisor(self, feature_squares: np.ndarray, retrains: int) -> np.ndarray | int:
        return retrains * np.maximum(feature_squares / retrains, 1e-30) ** (DAMPING / 2)

    def features(self, masks: np.ndarray, agreement: np.ndarray) -> np.ndarray:
        features = agreement - agreement.mean(axis=0)
        kept = masks - masks.mean(axis=0, dtype=np.float32)
        # A network that memorises its data agrees with a snippet because it was kept, and that would drown the rest.
        direct = np.einsum("ij,ij->j", features, kept) / np.maximum(_square_sums(kept), 1e-9)
        total, explained = _square_sums(features), direct**2 * _square_sums(kept)
        allowed = np.minimum(explained, CAP**2 * np.maximum(total - explained, 0))
        kept *= direct * (1 - np.sqrt(allowed / np.maximum(explained, 1e-30)))
        features -= kept
        limit = CAP * np.sqrt(_square_sums(features) / len(features))
        np.clip(features, -limit, limit, out=features)
        features -= features.mean(axis=0)
        return features

    def shrink(self, sums: np.ndarray, feature_squares: np.ndarray) -> np.ndarray:
        squares = sums**2
        return sums * squares / np.maximum(squares + SHRINK * feature_squares, 1e-30)


def _square_sums(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


ESTIMATORS: dict[str, Estimator] = {"rise": Rise(), "banzhaf": Banzhaf(), "covariance": Covariance()}


class Fit:
    """An estimator's running sums over blocks."""

    def __init__(self, estimator: Estimator, snippets: int) -> None:
        self.estimator, self.retrains = estimator, 0
        self.sums, self.feature_squares, self.variance = np.zeros((3, snippets))

    def add(self, masks: np.ndarray, returns: np.ndarray, agreement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add a block, and give back its weights and features."""
        weights, features = self.estimator.weights(returns), self.estimator.features(masks, agreement)
        sums, features = weights.astype(features.dtype) @ features, features.astype(np.float32, copy=False)
        squares = features**2
        count = len(masks)
        self.retrains += count
        self.sums += sums
        self.feature_squares += squares.sum(axis=0)
        spread = (weights**2).astype(features.dtype) @ squares - sums**2 / count
        self.variance += np.maximum(spread, 0) * count / max(count - 1 - self.estimator.centred, 1)
        return weights, features

    def scores_from(self, sums: np.ndarray, share: float = 1.0) -> np.ndarray:
        """Scores from sums over a share of the retrains."""
        shrunk = self.estimator.shrink(sums, (share * self.feature_squares).astype(sums.dtype))
        return shrunk / np.asarray(share * self.estimator.divisor(self.feature_squares, self.retrains), sums.dtype)

    @property
    def scores(self) -> np.ndarray:
        return self.scores_from(self.sums)

    @property
    def standard_errors(self) -> np.ndarray:
        return np.sqrt(self.variance) / self.estimator.divisor(self.feature_squares, self.retrains)
