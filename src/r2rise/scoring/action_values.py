"""What another action would have been worth in the logged states: the slope of Q(state, action).

A policy that always acts alike never shows what another action does. The demonstrations do, and need no rewards for it:
the rollouts' critic says whether each of their steps led to a better state.
"""

from typing import NamedTuple

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.learners import Policies
from r2rise.learners.actions import width_of, without_outliers
from r2rise.scoring import critic, ridge

# The slope's features, shared among an action's entries, and the most that one entry gets.
SLOPE_FEATURES, FEATURES_AN_ENTRY = 768, 96
# GAE's lambda.
DECAY = 0.85
# In standard deviations. Impacts make a few steps' values leap, whatever the action was.
LARGEST_GAIN = 4
SCORED_FRAMES = 8000


class ActionValues(NamedTuple):
    rollouts: Dataset
    frames: np.ndarray
    # (frames, entries of an action, groups). Each group's slopes come from its own rewards, and they add up.
    slopes: np.ndarray
    # The range of the actions that were seen, beyond which a slope says nothing.
    low: np.ndarray
    high: np.ndarray

    def of(self, policies: Policies) -> np.ndarray:
        """(policies, groups): what each policy's own actions would add to a rollout's return, up to a constant."""
        actions = np.nan_to_num(policies.predictions(self.rollouts, self.frames)).clip(self.low, self.high)
        return np.tensordot(actions.astype(float), self.slopes, 2)


def action_values(rollouts: Dataset, demos: Dataset, rewards: np.ndarray) -> ActionValues:
    """`rewards` is (frames, groups), with each rollout's in the column of its group."""
    ends = rollouts.episode_ends
    logged, logged_steps = _inputs_and_steps(rollouts)
    shown, shown_steps = _inputs_and_steps(demos)
    inputs = np.vstack([logged[logged_steps], shown[shown_steps]])
    features = ridge.Features(inputs, critic.STATE_FEATURES)
    design, sample = features(inputs), ridge.evenly(np.arange(len(logged)))
    value = ridge.fit(features(logged[sample]), critic.sums_ahead(rewards, ends, 1)[sample], critic.RIDGE)
    gains = np.vstack(
        [
            critic.generalised_advantages(rewards, features.predict(logged, value), ends, DECAY)[logged_steps],
            (features(shown[shown_steps + 1]) - design[len(logged_steps) :]) @ value,
        ]
    )
    total = np.abs(gains.sum(axis=1, keepdims=True))
    gains /= np.maximum(total / (LARGEST_GAIN * np.sqrt(np.square(total).mean()) or 1), 1)

    actions = np.vstack([_actions(rollouts, logged_steps), _actions(demos, shown_steps)])
    # Only the part of an action that its state does not predict tells the two apart.
    unusual = actions - actions.mean(axis=0, dtype=float)
    unusual -= design @ ridge.fit(design, unusual, ridge.LIGHT_RIDGE)
    spread = np.where(np.ptp(actions, axis=0) > 0, unusual.std(axis=0), np.inf)
    count = min(FEATURES_AN_ENTRY, SLOPE_FEATURES // actions.shape[1] + 1)
    crossed = (design[:, :count, None] * (unusual / spread).astype(np.float32)[:, None]).reshape(len(design), -1)
    coefficients = ridge.fit(crossed, gains, ridge.LIGHT_RIDGE).reshape(count, len(spread), -1) / spread[:, None]
    frames = ridge.evenly(np.arange(len(logged)), SCORED_FRAMES)
    slopes = np.tensordot(features(logged[frames])[:, :count], coefficients, 1)
    slopes *= len(logged) / len(frames) / len(ends)
    return ActionValues(rollouts, frames, slopes, actions.min(axis=0), actions.max(axis=0))


def _inputs_and_steps(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The critic's input at every frame, and some frames that another follows."""
    assert dataset.state is not None
    steps = np.delete(np.arange(len(dataset)), dataset.episode_ends - 1)
    return critic.timed(dataset.state, dataset.episode_ends), ridge.evenly(steps)


def _actions(dataset: Dataset, frames: np.ndarray) -> np.ndarray:
    """As policies predict them."""
    if dataset.actions.ndim == 1:
        return np.eye(width_of(dataset.action_space))[dataset.actions[frames]]
    return without_outliers(dataset.actions)[frames]
