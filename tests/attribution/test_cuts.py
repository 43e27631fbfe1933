import numpy as np
import pytest

from r2rise.attribution.cuts import expected_scores

REMOVED = np.array([0, 0.01, 0.03, 0.07, 0.13, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
SHAPES = {
    "sudden gain": np.where(REMOVED > 0.02, 100.0, 0),
    "slow gain": 100 * (1 - np.exp(-REMOVED / 0.2)),
    "gain, then a cliff": 100 * np.minimum(REMOVED / 0.3, 1) - 900 * np.clip(REMOVED - 0.5, 0, None),
    "nothing": 0 * REMOVED,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_smoothing_comes_nearer_the_true_curve_than_the_raw_means(shape):
    rng, errors = np.random.default_rng(0), np.full(len(REMOVED), 15.0)
    misses = [expected_scores(REMOVED, rng.normal(SHAPES[shape], errors), errors) - SHAPES[shape] for _ in range(20)]
    assert np.sqrt(np.mean(np.square(misses))) < 0.9 * 15
