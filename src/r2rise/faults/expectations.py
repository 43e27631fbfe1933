"""What models that never saw an episode expect of it. Each is retrained with a fifth of the episodes masked."""

import functools
from collections.abc import Callable

import numpy as np

from r2rise.faults.retrain import cloned
from r2rise.faults.signals import WIDEST, Signals, principal_components
from r2rise.seeds import stream

FOLDS = 5
TRAINING_FRAMES = 15_000
BLOCK = 20_000
Features = Callable[[np.ndarray], np.ndarray]


class Expectations:
    """Each property has a row for each frame. None assumes that actions are positions, steps, speeds or choices."""

    def __init__(self, signals: Signals, seed: int) -> None:
        self.signals, self.seed = signals, seed
        folds = stream(seed, "audit", "folds").permutation(len(signals.ends)) % FOLDS
        self.fold = folds[signals.episode_of]
        self.soon = max(2, signals.window // 6)

    @functools.cached_property
    def policy(self) -> np.ndarray:
        """The action, from where the robot is and has just been."""
        return self._out_of_fold(self._around(self.signals.position, -self.soon, -1), self.signals.actions.values)

    @functools.cached_property
    def cause(self) -> np.ndarray:
        """The action, from the motion that followed it."""
        features = self._around(self.signals.position, -1, 1, 2, self.soon + 1, 2 * self.soon + 1)
        return self._out_of_fold(features, self.signals.actions.values)

    @functools.cached_property
    def effect(self) -> np.ndarray:
        """The state's change since the frame before, from the actions that led to it."""
        assert self.signals.state is not None
        actions = principal_components(self.signals.actions.values, WIDEST)
        features = self._around(actions, -1, -2, -self.soon - 1, -2 * self.soon - 1)
        return self._out_of_fold(features, self.signals.step(self.signals.state.values), linear=True)

    @functools.cached_property
    def share_left(self) -> np.ndarray:
        """How much of an episode is still to come, from its past."""
        return self._progress(1)

    @functools.cached_property
    def share_done(self) -> np.ndarray:
        """How much of an episode lies behind, from its future."""
        return self._progress(-1)

    def _progress(self, direction: int) -> np.ndarray:
        signals = self.signals

        def in_order(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
            return signals.each_episode(lambda part: function(part[::direction])[::direction], values)

        # Time counts only while the robot moves, so that waiting is no part of the task.
        active = np.minimum(signals.speed / (np.median(signals.speed) / 2 + 1e-9), 1)
        share = in_order(lambda part: 1 - np.cumsum(part) / max(part.sum(), 1e-9), active)
        # The ground covered so far tells the way out from the way back.
        covered = in_order(lambda path: np.maximum.accumulate(path) - np.minimum.accumulate(path), signals.path)
        velocity = signals.path - signals.path[signals.nearby(-direction * self.soon)]
        spent = [in_order(np.cumsum, amount)[:, None] for amount in (signals.speed, active)]
        parts = [part / (part.std() + 1e-9) for part in (signals.path, covered, velocity, *spent)]
        # There are only as many endings as episodes, and unblurred a network would learn each by heart.
        return self._out_of_fold(lambda rows: np.hstack([part[rows] for part in parts]), share[:, None], blur=0.4)[:, 0]

    def _around(self, values: np.ndarray, *offsets: int) -> Features:
        def features(frames: np.ndarray) -> np.ndarray:
            now = values[frames]
            return np.hstack([now, *(values[self.signals.nearby(offset, frames)] - now for offset in offsets)])

        return features

    def _out_of_fold(
        self, features: Features, targets: np.ndarray, *, linear: bool = False, blur: float = 0
    ) -> np.ndarray:
        """A linear fit, plus `bc` on what that leaves.

        Actions that are positions nearly equal the state, and a small network alone would copy it too coarsely.
        """
        rng = stream(self.seed, "audit", "frames")
        folds = range(self.fold.max() + 1)
        kept = [rng.permutation(np.flatnonzero(self.fold != fold))[:TRAINING_FRAMES] for fold in folds]
        inputs = [features(frames) for frames in kept]
        inputs = [seen + blur * rng.standard_normal(seen.shape, np.float32) for seen in inputs] if blur else inputs
        lines = [_robust_line(seen, targets[frames]) for seen, frames in zip(inputs, kept, strict=True)]
        rests = [targets[frames] - line(seen) for line, seen, frames in zip(lines, inputs, kept, strict=True)]
        networks = [] if linear else cloned(inputs, rests, self.seed)
        expected = np.empty_like(targets)
        for fold in folds:
            unseen = np.flatnonzero(self.fold == fold)
            for frames in np.array_split(unseen, len(unseen) // BLOCK + 1):
                seen = features(frames)
                expected[frames] = lines[fold](seen) + (networks[fold](seen) if networks else 0)
        return expected


def _robust_line(inputs: np.ndarray, targets: np.ndarray) -> Features:
    """Ridge regression, refitted with less weight on the frames that it misses, since those may be the faults."""
    mean, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3

    def design(rows: np.ndarray) -> np.ndarray:
        return np.hstack([(rows - mean) / scale, np.ones((len(rows), 1), np.float32)])

    rows, weights = design(inputs), np.ones((len(inputs), 1), np.float32)
    for _ in range(3):
        weighted = rows * weights
        gram = (weighted.T @ rows).astype(float) + 1e-3 * weights.sum() * np.eye(rows.shape[1])
        slopes = np.linalg.solve(gram, weighted.T @ targets).astype(np.float32)
        misses = np.linalg.norm(rows @ slopes - targets, axis=1, keepdims=True)
        weights = 1 / np.maximum(misses / (2 * np.median(misses) + 1e-6), 1) ** 2
    return lambda others: design(others) @ slopes
