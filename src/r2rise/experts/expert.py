"""A stable-baselines3 policy as the recorder uses it: its actions, and how likely it finds any action."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy


@dataclasses.dataclass(frozen=True)
class Expert:
    policy: ActorCriticPolicy
    # From learners' observations to the policy's own.
    prepare: Callable[[np.ndarray], Any]
    greedy: bool = True

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return self.act(observations)[0]

    @torch.no_grad()
    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.policy.use_sde:
            self.policy.reset_noise(len(observations))
        distribution = self._distribution(observations)
        actions = self._in_bounds(distribution.get_actions(deterministic=self.greedy).numpy())
        return actions, self._log_probability(distribution, actions)

    @torch.no_grad()
    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self._log_probability(self._distribution(observations), actions)

    def _distribution(self, observations: np.ndarray) -> Distribution:
        return self.policy.get_distribution(self.policy.obs_to_tensor(self.prepare(observations))[0])

    def _in_bounds(self, actions: np.ndarray) -> np.ndarray:
        space = self.policy.action_space
        if not isinstance(space, spaces.Box):
            return actions
        scaled = self.policy.unscale_action(actions) if self.policy.squash_output else actions
        return scaled.clip(space.low, space.high).astype(space.dtype)

    def _log_probability(self, distribution: Distribution, actions: np.ndarray) -> np.ndarray:
        space = self.policy.action_space
        if self.policy.squash_output:
            actions = self.policy.scale_action(actions)
        elif isinstance(space, spaces.Box):
            # An action at a bound stands for all those beyond it, of which the likeliest may be the mean.
            mean = distribution.mode().numpy()
            actions = np.where(actions == self._in_bounds(mean), mean, actions)
        return distribution.log_prob(torch.from_numpy(actions)).float().numpy()


def bare_policy(observations: spaces.Space, actions: spaces.Space, options: dict[str, Any]) -> ActorCriticPolicy:
    """One that only acts, and awaits its weights."""
    no_optimiser: Any = lambda *args, **kwargs: None  # noqa: E731
    policy = ActorCriticPolicy(
        observations, actions, lambda _: 0.0, ortho_init=False, optimizer_class=no_optimiser, **options
    )
    policy.set_training_mode(False)
    return policy
