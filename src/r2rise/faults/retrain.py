"""The audit's retrains: `bc`, stacked, with a network for each mask."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces

from r2rise.config.learners import LearnerSettings
from r2rise.data.dataset import Dataset, unpack
from r2rise.data.observations import Encoder, space_of
from r2rise.data.store import Episode
from r2rise.data.target import Target
from r2rise.learners import Lesson, Policies, Problem, recipe
from r2rise.seeds import seed_for

# With an absolute error, a few wild frames do not pull a network towards them.
SETTINGS = {"bc": {"steps": 600, "loss": "l1"}, "device": "cpu"}


def cloned(
    inputs: Sequence[np.ndarray], targets: Sequence[np.ndarray], seed: int
) -> list[Callable[[np.ndarray], np.ndarray]]:
    """For each table of inputs, a function from such inputs to its targets."""
    target = Target(Encoder(space_of(inputs[0]), None), spaces.Box(-np.inf, np.inf, targets[0].shape[1:]))
    with tempfile.TemporaryDirectory(prefix="r2rise-") as folder:
        unpack(map(Episode, inputs, targets), Path(folder), target)
        dataset = Dataset(Path(folder))
        lessons = [
            Lesson(frames, seed_for(seed, "audit", "init", mask), seed_for(seed, "audit", "batches", mask))
            for mask, frames in enumerate(np.split(np.arange(len(dataset)), dataset.episode_ends[:-1]))
        ]
        learner = recipe("bc", LearnerSettings.model_validate(SETTINGS), images=False).build(Problem(dataset))
        policies = learner.fit(lessons)
    return [functools.partial(_predict, policies[mask : mask + 1]) for mask in range(len(lessons))]


def _predict(policy: Policies, inputs: np.ndarray) -> np.ndarray:
    return policy.chunks(inputs[None, :, None], np.zeros((1, len(inputs)), int))[0, :, 0]
