"""How much better than expected each step of some rollouts went: advantages, from a critic V(state, time).

Every value is cross-fitted: it comes from a ridge regression on other rollouts, so that no step explains itself.
"""

from typing import NamedTuple

import numpy as np

from r2rise.seeds import stream

FOLDS = 5
# Random ReLU features of the time alone, and of the state with the time.
TIME_FEATURES, STATE_FEATURES = 16, 256
LIGHT_RIDGE, RIDGE, HEAVY_RIDGE = 0.001, 0.03, 1.0
# Neighbouring frames are nearly copies, so evenly spaced ones are enough to fit to.
FITTED_FRAMES = 15_000
BLOCK = 50_000
# Beside 1 for the sharp estimate. More would favour policies for where they are sure, and not for what they do there.
SMOOTH_WEIGHT = 0.4


class Advantages(NamedTuple):
    # One for each frame, with mean 0 and standard deviation 1.
    values: np.ndarray
    used_critic: bool


def advantages(states: np.ndarray | None, rewards: np.ndarray, episode_ends: np.ndarray) -> Advantages:
    lengths = np.diff(episode_ends, prepend=0)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    time, folds = np.arange(len(rewards)) - (episode_ends - lengths)[episode], episode % FOLDS
    # Adding the same to every outcome must change nothing.
    rewards = rewards.astype(float)
    rewards[episode_ends - 1] -= rewards.sum() / len(lengths)
    returns = sums_ahead(rewards, episode_ends, 1.0)
    by_time = CrossFit(time[:, None], TIME_FEATURES, folds).predict(returns, LIGHT_RIDGE)
    plain = Advantages(_standardised(returns - by_time), used_critic=False)
    if states is None:
        return plain
    critic = CrossFit(np.column_stack([states, time.astype(np.float32)]), STATE_FEATURES, folds)
    by_state = by_time + critic.predict(returns - by_time, RIDGE)
    if np.square(returns - by_state).sum() >= np.square(returns - by_time).sum():
        return plain
    # Two estimates that err differently. The sharp one takes out what the state predicts of it, since a true advantage
    # averages zero in every state. The smooth one leans on the rewards, which is all that a policy that never varies
    # its actions leaves to learn from.
    sharp = generalised_advantages(rewards, critic.predict(returns, RIDGE), episode_ends, 0.9)
    sharp -= critic.predict(sharp, LIGHT_RIDGE)
    smooth = generalised_advantages(rewards, critic.predict(returns, HEAVY_RIDGE), episode_ends, 0.95)
    return Advantages(_standardised(_standardised(sharp) + SMOOTH_WEIGHT * _standardised(smooth)), used_critic=True)


def generalised_advantages(
    rewards: np.ndarray, values: np.ndarray, episode_ends: np.ndarray, decay: float
) -> np.ndarray:
    """GAE with lambda `decay` and no discount. An outcome is settled at the last step, so nothing follows that."""
    following = np.roll(values, -1)
    following[episode_ends - 1] = 0
    return sums_ahead(rewards + following - values, episode_ends, decay)


def sums_ahead(values: np.ndarray, episode_ends: np.ndarray, decay: float) -> np.ndarray:
    """For each frame, the sum of its episode's values from there on, each weighted by `decay` for each step away."""
    sums, lengths = values.astype(float), np.diff(episode_ends, prepend=0)
    for left in range(2, lengths.max() + 1):
        frames = episode_ends[lengths >= left] - left
        sums[frames] += decay * sums[frames + 1]
    return sums


class CrossFit:
    """Ridge regression on random features, where each fold is predicted from the others."""

    def __init__(self, inputs: np.ndarray, features: int, folds: np.ndarray) -> None:
        spread, rng, width = inputs.std(axis=0, dtype=float), stream("critic"), inputs.shape[1]
        standard = (inputs - inputs.mean(axis=0, dtype=float)) / np.where(spread > 0, spread, 1)
        self.inputs, self.folds = standard.clip(-5, 5).astype(np.float32), folds
        self.weights = rng.standard_normal((width, features), np.float32) / np.float32(width**0.5)
        self.biases = np.float32(0.7) * rng.standard_normal(features, np.float32)
        sample = np.arange(0, len(folds), -(-len(folds) // FITTED_FRAMES))
        self.samples = [sample[folds[sample] == fold] for fold in range(FOLDS)]
        self.designs = [self._features(frames).astype(float) for frames in self.samples]
        self.grams = np.array([design.T @ design for design in self.designs])

    def predict(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        products = np.array([targets[rows] @ design for rows, design in zip(self.samples, self.designs, strict=True)])
        # The first feature is the intercept, which is not shrunk.
        penalty = np.diag(np.r_[1e-9, np.full(products.shape[1] - 1, ridge * sum(map(len, self.samples)))])
        others = self.grams.sum(axis=0) - self.grams + penalty, (products.sum(axis=0) - products)[..., None]
        coefficients = np.linalg.solve(*others)[..., 0].T.astype(np.float32)
        blocks = (slice(start, start + BLOCK) for start in range(0, len(targets), BLOCK))
        by_fold = np.concatenate([self._features(block) @ coefficients for block in blocks])
        return by_fold[np.arange(len(targets)), self.folds].astype(float)

    def _features(self, frames: np.ndarray | slice) -> np.ndarray:
        inputs = self.inputs[frames]
        return np.hstack([np.ones_like(inputs[:, :1]), inputs, np.maximum(inputs @ self.weights + self.biases, 0)])


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
