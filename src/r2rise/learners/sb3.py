"""What the learners from the imitation library share."""

from collections.abc import Callable

import numpy as np
import torch
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy


class SilentLogger(HierarchicalLogger):
    """imitation's own logger makes a temporary folder for every model."""

    def __init__(self) -> None:
        super().__init__(Logger(None, []), [])
        self._cached_loggers = dict.fromkeys(("disc", "gen", "bc"), self.default_logger)


def outputs_of(policy: ActorCriticPolicy) -> Callable[[np.ndarray], np.ndarray]:
    """Action probabilities, or the mean action."""
    policy.set_training_mode(False)

    @torch.inference_mode()
    def outputs(observations: np.ndarray) -> np.ndarray:
        distribution = policy.get_distribution(torch.from_numpy(observations).to(policy.device)).distribution
        return (distribution.probs if hasattr(distribution, "probs") else distribution.mean).cpu().numpy()  # type: ignore[union-attr]

    return outputs
