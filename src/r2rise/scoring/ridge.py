"""Ridge regression on random features: models that are fitted in closed form, and are linear in their targets."""

from collections.abc import Iterator

import numpy as np

from r2rise.seeds import stream

FOLDS = 5
LIGHT_RIDGE = 0.001
# Neighbouring frames are nearly copies, so evenly spaced ones are enough to fit to.
FITTED_FRAMES = 20_000
BLOCK = 50_000


class Features:
    """A constant, then `count` random ReLUs of the inputs, then the inputs, which are standardised like `examples`."""

    def __init__(self, examples: np.ndarray, count: int) -> None:
        spread, rng, width = examples.std(axis=0, dtype=float), stream("critic"), examples.shape[1]
        self.mean, self.spread = examples.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1)
        self.weights = rng.standard_normal((width, count), np.float32) / np.float32(width**0.5)
        self.biases = np.float32(0.7) * rng.standard_normal(count, np.float32)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        standard = ((inputs - self.mean) / self.spread).clip(-5, 5).astype(np.float32)
        return np.hstack(
            [np.ones_like(standard[:, :1]), np.maximum(standard @ self.weights + self.biases, 0), standard]
        )

    def blocks(self, inputs: np.ndarray) -> Iterator[np.ndarray]:
        return (self(inputs[start : start + BLOCK]) for start in range(0, len(inputs), BLOCK))

    def predict(self, inputs: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return np.concatenate([block @ coefficients for block in self.blocks(inputs)])


def evenly(frames: np.ndarray, most: int = FITTED_FRAMES) -> np.ndarray:
    return frames[np.linspace(0, len(frames) - 1, min(most, len(frames))).astype(int)]


def fit(design: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    return _solve(design.T @ design, design.T @ targets.astype(np.float32), ridge * len(design))


def cross_fit(inputs: np.ndarray, targets: np.ndarray, episode: np.ndarray, count: int, ridge: float) -> np.ndarray:
    """Each frame's prediction from the episodes of other folds, so that none explains itself."""
    features, folds, sample = Features(inputs, count), episode % FOLDS, evenly(np.arange(len(inputs)))
    parts = [(features(inputs[rows]), targets[rows]) for rows in (sample[folds[sample] == k] for k in range(FOLDS))]
    grams = np.array([design.T @ design for design, _ in parts], float)
    products = np.array([design.T @ wanted for design, wanted in parts])[..., None]
    coefficients = _solve(grams.sum(axis=0) - grams, products.sum(axis=0) - products, ridge * len(sample))
    return features.predict(inputs, coefficients[..., 0].T)[np.arange(len(inputs)), folds].astype(float)


def leave_one_out(design: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """For few rows: the mean squared error on rows left out, and the coefficients, at the ridge that does best."""
    left, sizes, right = np.linalg.svd(design - design.mean(axis=0, dtype=float), full_matrices=False)
    along, fits = left.T @ targets, []
    for ridge in (0.001, 0.01, 0.1, 1, 10):
        inverse = sizes / (sizes**2 + ridge * (np.square(sizes).sum() / len(design) or 1))
        residuals = targets - targets.mean() - left @ (sizes * inverse * along)
        leverage = 1 / len(design) + left**2 @ (sizes * inverse)
        fits.append((float(np.square(residuals / (1 - leverage)).mean()), (inverse * along) @ right))
    return min(fits, key=lambda each: each[0])


def _solve(gram: np.ndarray, products: np.ndarray, penalty: float) -> np.ndarray:
    # The first feature is the constant, which is hardly shrunk.
    return np.linalg.solve(gram + penalty * np.diag(np.r_[1e-6, np.ones(gram.shape[-1] - 1)]), products).astype(
        np.float32
    )
