"""The score against the share of a ranking removed, smoothed, since a few retrains a cut are too noisy to pick from.

Removing the worst snippets helps up to a point, then makes no difference, then hurts. Every curve of that shape is
fitted, and they are averaged by how well they fit. So a sudden gain and a slow one are both followed.
"""

import itertools

import numpy as np
import scipy

# What is left to gain at x times a rise's width: it ends at once, soon, or never quite.
RISES = (lambda x: np.clip(1 - x, 0, None), lambda x: np.exp(-2 * x), lambda x: 1 / (1 + 3 * x))
WIDTHS = (0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.8)
# The shares removed at which a fall may begin.
DECLINES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 1)
# Chance alone seldom leaves more than this much of the expected misfit.
CHANCE_SCATTER = 4


def expected_scores(removed: np.ndarray, means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """At each share `removed`, from the mean scores there and their standard errors."""
    if not errors.all() or len(means) < 3:
        return means
    scaled, weights = (means - means.mean()) / errors, 1 / errors
    level = weights / np.linalg.norm(weights)
    curves, misfits = [], []
    for rise, width, decline in itertools.product(RISES, WIDTHS, DECLINES):
        fall = np.clip(removed - decline, 0, None) ** 1.5
        losses = -np.column_stack([rise(removed / width), fall]) * weights[:, None]
        losses -= np.outer(level, level @ losses)
        fitted = losses @ scipy.optimize.nnls(losses, scaled)[0] + level * (level @ scaled)
        curves.append(fitted * errors + means.mean())
        misfits.append(((scaled - fitted) ** 2).sum())
    # When even the best fits badly, the true curve is another shape, and the means deserve more say.
    scatter = max(1, min(misfits) / max(len(means) - 4, 1))
    smooth = scipy.special.softmax(-np.array(misfits) / scatter / 2) @ np.array(curves)
    return means + (smooth - means) * min(1, CHANCE_SCATTER / scatter)
