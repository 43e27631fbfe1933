"""stable-baselines3's PPO update for small tanh networks, with its gradients written out.

Autograd, distribution objects and logging take two thirds of the library's own update.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from stable_baselines3 import PPO
from torch import nn

from r2rise.learners.mlp import TANH, Layers, activations, backpropagate


class LeanPPO(PPO):
    """For an MlpPolicy on vectors, with PPO's default clipping."""

    def _setup_model(self) -> None:
        super()._setup_model()
        policy, parameters = self.policy, list(self.policy.parameters())
        # One flat tensor behind all the parameters, so that clipping and Adam are one call each.
        self.flat = nn.utils.parameters_to_vector(parameters).detach()
        self.flat.grad = self.gradient = torch.zeros_like(self.flat)
        nn.utils.vector_to_parameters(self.flat, parameters)
        for parameter, part in zip(parameters, self.gradient.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = part.view_as(parameter)
        self.adam = torch.optim.Adam([self.flat], self.lr_schedule(1), eps=1e-5, fused=True)
        self.actor = _layers([*policy.mlp_extractor.policy_net, policy.action_net])
        self.critic = _layers([*policy.mlp_extractor.value_net, policy.value_net])

    @torch.no_grad()
    def train(self) -> None:
        self._update_learning_rate(self.adam)
        buffer = self.rollout_buffer
        arrays = (buffer.observations, buffer.actions, buffer.log_probs, buffer.advantages, buffer.returns)
        columns = [torch.from_numpy(buffer.swap_and_flatten(array)).float() for array in arrays]
        for _ in range(self.n_epochs):
            order = torch.from_numpy(np.random.permutation(len(columns[0])))  # noqa: NPY002 (the stream that PPO seeds)
            shuffled = (column[order].T[None].split(self.batch_size, dim=2) for column in columns)
            for batch in zip(*shuffled, strict=True):
                self._find_gradient(*batch)
                self.gradient *= min(1, self.max_grad_norm / (self.gradient.norm().item() + 1e-6))
                self.adam.step()

    def _find_gradient(
        self,
        observations: torch.Tensor,
        actions: torch.Tensor,
        old_log_probabilities: torch.Tensor,
        advantages: torch.Tensor,
        returns: torch.Tensor,
    ) -> None:
        """Each argument is (1, width, batch)."""
        count, clip = observations.shape[2], self.clip_range(1)  # type: ignore[operator]
        values = activations(self.critic[0], observations, TANH)
        backpropagate(self.critic[0], values, (values[-1] - returns) * (2 * self.vf_coef / count), self.critic[1], TANH)

        if count > 1:
            spread, centre = torch.std_mean(advantages)
            advantages = (advantages - centre) / (spread + 1e-8)

        def slope(log_probability: torch.Tensor) -> torch.Tensor:
            """Of the clipped loss, with respect to each log probability."""
            ratio = (log_probability - old_log_probabilities).exp_()
            unclipped = advantages * ratio
            return torch.where(unclipped <= advantages * ratio.clamp(1 - clip, 1 + clip), unclipped / -count, 0)

        values = activations(self.actor[0], observations, TANH)
        if (log_std := getattr(self.policy, "log_std", None)) is not None:
            std = log_std.exp()[:, None]
            distance = (actions - values[-1]) / std
            squares = distance.square()
            constant = log_std.sum().item() + len(std) * math.log(2 * math.pi) / 2
            weight = slope(squares.sum(1, keepdim=True) / -2 - constant)
            delta = weight * distance / std
            log_std.grad.copy_((weight * (squares - 1)).sum((0, 2)) - self.ent_coef)
        else:
            log_probabilities, taken = values[-1].log_softmax(1), actions.long()
            weight, probabilities = slope(log_probabilities.gather(1, taken)), log_probabilities.exp()
            surprise = log_probabilities - (probabilities * log_probabilities).sum(1, keepdim=True)
            delta = (probabilities * (surprise * (self.ent_coef / count) - weight)).scatter_add_(1, taken, weight)
        backpropagate(self.actor[0], values, delta, self.actor[1], TANH)


def _layers(modules: Iterable[nn.Module]) -> tuple[Layers, Layers]:
    """A network's parameters and their gradients, as stacks of one."""
    linear = [module for module in modules if isinstance(module, nn.Linear)]
    parameters = [(each.weight.detach()[None], each.bias.detach()[None, :, None]) for each in linear]
    return parameters, [(each.weight.grad[None], each.bias.grad[None, :, None]) for each in linear]  # type: ignore[index]
