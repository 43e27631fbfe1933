"""The parts of behavioural cloning that every network shares."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from r2rise.learners.interface import Problem

# Early stopping looks at the held-out loss this many times, and stops after this many looks without a new best.
CHECKS, PATIENCE = 30, 4
Transform = Callable[[np.ndarray], np.ndarray]


class Adam:
    """Fused Adam through torch's functional form, since the Optimizer class takes a second to import its compiler."""

    def __init__(self, parameters: Sequence[torch.Tensor], lr: float, schedule: str, steps: int) -> None:
        self.parameters = list(parameters)
        self.means, self.squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
        self.counts = [torch.zeros((), device=p.device) for p in parameters]
        self.rates = iter(learning_rates(lr, schedule, steps))

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor]) -> None:
        state: tuple[Any, ...] = (self.parameters, list(gradients), self.means, self.squares, [], self.counts)
        fixed = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
        adam(*state, lr=next(self.rates), fused=True, **fixed)  # type: ignore[arg-type, misc]


def learning_rate(lr: float, schedule: str, share_left: float) -> float:
    return lr * max(share_left, 0) if schedule == "linear" else lr


def learning_rates(lr: float, schedule: str, steps: int) -> list[float]:
    return [learning_rate(lr, schedule, 1 - step / steps) for step in range(steps)]


def targets(problem: Problem) -> np.ndarray:
    """What a network should output for each frame: one-hot probabilities, or actions in units of their range."""
    if problem.discrete:
        return np.eye(problem.width, dtype=np.float32)[problem.frames.actions]
    centre, radius = problem.action_units
    return (problem.frames.actions - centre) / radius


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and scale of each feature; a constant one has scale 1."""
    columns = np.ascontiguousarray(vectors.T)
    mean, std = columns.mean(axis=1), columns.std(axis=1)
    return mean, np.where(std > 1e-6 * np.maximum(np.abs(mean), 1e-3), std, 1)


def standardiser(vectors: np.ndarray) -> Transform:
    mean, std = moments(vectors)
    return lambda others: (others - mean) / std


def hold_out(frames: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Frames to train on, and frames to stop early by."""
    if not share or len(frames) < 2:
        return frames, frames
    held, rest = np.split(rng.permutation(frames), [max(1, int(share * len(frames)))])
    return rest, held


def loss_gradient(outputs: torch.Tensor, wanted: torch.Tensor, *, discrete: bool, axis: int = -1) -> torch.Tensor:
    """Gradient of cross-entropy, or of half the squared error, with respect to a network's outputs."""
    return (outputs.softmax(axis) if discrete else outputs) - wanted


def mean_loss(outputs: torch.Tensor, wanted: torch.Tensor, *, discrete: bool) -> float:
    each = -outputs.log_softmax(-1) * wanted if discrete else (outputs - wanted) ** 2
    return each.sum(-1).mean().item()


def as_policy_outputs(outputs: torch.Tensor, problem: Problem, axis: int = -1) -> np.ndarray:
    """A network's outputs as `Policies.outputs` promises them, with the actions' axis last."""
    values = (outputs.softmax(axis) if problem.discrete else outputs).movedim(axis, -1).cpu().numpy()
    if problem.discrete:
        return values
    centre, radius = problem.action_units
    return values * radius + centre
