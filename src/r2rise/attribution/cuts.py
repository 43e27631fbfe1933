"""The score against the share of a ranking removed, smoothed, since a few retrains a cut are too noisy to pick from.

Removing the worst snippets helps up to a point, then makes no difference, then hurts. Every curve of that shape is
fitted, and they are averaged by how well they fit. So a sudden gain and a slow one are both followed.
"""

import itertools

import numpy as np
import scipy

# How a rise flattens out, or a fall steepens.
BENDS = (1, 2, 4)


def expected_scores(removed: np.ndarray, means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """At each share `removed`, from the mean scores there and their standard errors."""
    if not errors.all() or len(means) < 3:
        return means
    scaled, weights = (means - means.mean()) / errors, 1 / errors
    level = weights / np.linalg.norm(weights)
    curves, misfits = [], []
    # A rise may still be under way at the deepest cut.
    knees = np.append(np.unique(removed), 1.0)
    for (peak, decline), bend in itertools.product(itertools.combinations_with_replacement(knees, 2), BENDS):
        rise = np.clip(1 - removed / peak, 0, None) ** bend if peak else 0 * removed
        fall = np.clip(removed - decline, 0, None) ** min(bend, 2)
        losses = -np.column_stack([rise, fall]) * weights[:, None]
        losses -= np.outer(level, level @ losses)
        fitted = losses @ scipy.optimize.nnls(losses, scaled)[0] + level * (level @ scaled)
        curves.append(fitted * errors + means.mean())
        misfits.append(((scaled - fitted) ** 2).sum())
    # When even the best fits badly, the errors were too small for these shapes.
    scatter = max(1, min(misfits) / max(len(means) - 4, 1))
    return scipy.special.softmax(-np.array(misfits) / scatter / 2) @ np.array(curves)
