"""What the learners from the imitation library share."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium import spaces
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy


class SilentLogger(HierarchicalLogger):
    """imitation's own logger makes a temporary folder for every model."""

    def __init__(self) -> None:
        super().__init__(Logger(None, []), [])
        self._cached_loggers = dict.fromkeys(("disc", "gen", "bc"), self.default_logger)


def finite_box(space: spaces.Box, actions: np.ndarray) -> spaces.Box:
    """stable-baselines3 needs finite float32 bounds. A missing one is put well beyond the kept actions."""
    margin = np.ptp(actions, axis=0) + 1
    low = np.where(space.low > -1e30, space.low, actions.min(axis=0) - margin)
    high = np.where(space.high < 1e30, space.high, actions.max(axis=0) + margin)
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))


def outputs_of(policy: ActorCriticPolicy) -> Callable[[np.ndarray], np.ndarray]:
    """Action probabilities, or the mean action."""
    policy.set_training_mode(False)

    @torch.inference_mode()
    def outputs(observations: np.ndarray) -> np.ndarray:
        distribution = policy.get_distribution(torch.from_numpy(observations).to(policy.device)).distribution
        return (distribution.probs if hasattr(distribution, "probs") else distribution.mean).cpu().numpy()  # type: ignore[union-attr]

    return outputs
