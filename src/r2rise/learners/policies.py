"""Trained policies: acting in episodes, and agreeing with recorded ones."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from r2rise.data.dataset import Dataset
from r2rise.data.windows import Windows
from r2rise.learners.actions import Horizon, action_units, without_outliers

# From a step's (policies, episodes, ...) observations, and which episodes are live, to (policies, episodes, width).
Actor = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Agreement counts no error above this, in units of the actions' variance.
LARGEST_ERROR = 1e6
# That variance comes from up to this many evenly spaced frames.
SCALE_FRAMES = 50_000
# Recorded frames are shown to policies in parts of about this many, divided by the policies or by the history.
VECTORS_AT_ONCE, IMAGES_AT_ONCE = 6400, 128


class Recorded(NamedTuple):
    """Some frames of a dataset, with the chunk of actions that starts at each, and which of its steps are real."""

    frames: np.ndarray
    actions: np.ndarray
    valid: np.ndarray


class Policies:
    """Policies that run together. A subclass gives `chunks`, and gets the rest.

    An action comes as `width` numbers: a probability for each discrete action, or a continuous action's entries.
    """

    horizon = Horizon()
    # For each policy, rows of (environment steps, mean return), if the learner has any.
    curves: np.ndarray | None = None

    def __len__(self) -> int:
        return 1

    def __getitem__(self, members: slice) -> Self:
        return self

    def chunks(self, windows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """From (policies, N, history, ...) observations to (policies, N, chunk, width) actions.

        A first axis of 1 shows the same observations to all. `keys`, (policies, N), seed any sampling.
        """
        raise NotImplementedError

    def start(self, seeds: np.ndarray) -> Actor:
        """Begin the episodes of (policies, episodes) seeds. The result is called once a step."""
        return _ChunkActor(self, seeds)

    def predictions(self, dataset: Dataset, frames: np.ndarray | None = None) -> np.ndarray:
        """(policies, frames, width): the action that each would take next, at these recorded frames or at all."""
        parts = self._parts(dataset, np.arange(len(dataset)) if frames is None else frames)
        return np.concatenate([self.recorded_chunks(dataset, part)[:, :, 0] for part in parts], axis=1)

    def agreement(self, dataset: Dataset) -> np.ndarray:
        """(policies, frames): how closely each policy matches the chunk of actions that starts at each frame.

        A discrete action that is given probability p counts sqrt(p). Continuous ones count -log(1 + squared error / v),
        where v is twice the actions' variance. Both temper the frames that a policy fits worst or best.
        """
        windows, discrete = Windows(dataset.episode_ends), dataset.actions.ndim == 1
        weights = None if discrete else self._error_weights(dataset, windows)
        agreement = np.empty((len(self), len(dataset)), np.float32)
        for part in self._parts(dataset, np.arange(len(dataset))):
            ahead, valid = windows.ahead(part, self.horizon.chunk)
            recorded = Recorded(part, dataset.actions[ahead], valid)
            each = [_closeness(chunks, recorded, weights) for chunks in self.reconstructions(dataset, recorded)]
            agreement[:, part[0] : part[-1] + 1] = sum(each) / len(each)
        # A wild reading can overflow a sound policy. One that has diverged fails on most frames, and stays NaN.
        broken = np.isnan(agreement)
        agreement[broken & (broken.mean(axis=1, keepdims=True) < 0.5)] = 0 if discrete else -np.log1p(LARGEST_ERROR)
        return agreement

    def recorded_chunks(self, dataset: Dataset, frames: np.ndarray) -> np.ndarray:
        return self.chunks(self.recorded_windows(dataset, frames), frames[None])

    def recorded_windows(self, dataset: Dataset, frames: np.ndarray) -> np.ndarray:
        return dataset.observations(Windows(dataset.episode_ends).history(frames, self.horizon.history))[None]

    def reconstructions(self, dataset: Dataset, recorded: Recorded) -> Iterable[np.ndarray]:
        """The chunks that agreement compares with the recorded ones."""
        return [self.recorded_chunks(dataset, recorded.frames)]

    def _parts(self, dataset: Dataset, frames: np.ndarray) -> Iterator[np.ndarray]:
        size = IMAGES_AT_ONCE // self.horizon.history if dataset.images else VECTORS_AT_ONCE // len(self)
        return (frames[start : start + max(size, 1)] for start in range(0, len(frames), max(size, 1)))

    def _error_weights(self, dataset: Dataset, windows: Windows) -> np.ndarray:
        """What the squared error of each entry of an action is multiplied by. It is the same for all policies."""
        frames, horizon = np.arange(0, len(dataset), len(dataset) // SCALE_FRAMES + 1), self.horizon
        actions = dataset.actions[frames]
        if horizon.relative_to and dataset.state is not None:
            ahead, valid = windows.ahead(frames, horizon.chunk)
            actions = (dataset.actions[ahead] - horizon.origin(dataset.state[frames]))[valid]
        assert isinstance(dataset.action_space, spaces.Box)
        radius = action_units(dataset.action_space, actions, horizon.relative).radius
        variance = 2 * (without_outliers(actions) / radius).var(axis=0).sum() or 1.0
        return (1 / (variance * radius**2)).astype(np.float32)


def _closeness(chunks: np.ndarray, recorded: Recorded, weights: np.ndarray | None) -> np.ndarray:
    # With the frames last, every operation runs along a long axis.
    chunks, shares = np.moveaxis(chunks, 1, -1), (recorded.valid.T / recorded.valid.sum(axis=1)).astype(np.float32)
    if weights is None:
        steps, rows = np.indices(shares.shape, sparse=True)
        return (np.sqrt(chunks[:, steps, recorded.actions.T, rows]) * shares).sum(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.square(chunks - np.ascontiguousarray(np.moveaxis(recorded.actions, 0, -1), np.float32))
        errors *= shares[:, None] * weights[:, None]
        return -np.log1p(np.minimum(errors.sum(axis=(1, 2)), LARGEST_ERROR))


@dataclasses.dataclass
class _ChunkActor:
    """Remembers each episode's last observations, and the chunk that it is carrying out."""

    policies: Policies
    seeds: np.ndarray
    step: int = 0

    def __call__(self, observations: np.ndarray, live: np.ndarray) -> np.ndarray:
        horizon, newest = self.policies.horizon, observations[:, :, None]
        if horizon.history == 1:
            self.windows = newest
        elif self.step == 0:
            self.windows = newest.repeat(horizon.history, axis=2)
        else:
            self.windows = np.concatenate([self.windows[:, :, 1:], newest], axis=2)
        phase = self.step % horizon.execute
        if phase == 0:
            self.plan = self._plan(self.seeds + self.step, live)
        self.step += 1
        return self.plan[:, :, phase]

    def _plan(self, keys: np.ndarray, live: np.ndarray) -> np.ndarray:
        if len(self.policies) > 1 or live.all():
            return self.policies.chunks(self.windows, keys)
        some = self.policies.chunks(self.windows[live][None], keys[live][None])[0]
        plan = np.zeros((*live.shape, *some.shape[1:]), some.dtype)
        plan[live] = some
        return plan


@dataclasses.dataclass
class OnePolicy(Policies):
    """A policy from a function of a batch of single observations, to (N, width)."""

    function: Callable[[np.ndarray], np.ndarray]
    curves: np.ndarray | None = None

    def chunks(self, windows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.function(windows[0, :, 0])[None, :, None]
